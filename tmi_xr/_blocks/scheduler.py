"""Running tasks on Dask's active scheduler."""

import ctypes
import os
import sys
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from operator import getitem
from typing import TYPE_CHECKING, Any

import dask
import dask.threaded
import psutil
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import funcname
from threadpoolctl import ThreadpoolController, threadpool_limits

if TYPE_CHECKING:
    from distributed import Client, Future

_FAN_IN = 4  # a task of a tree holds this many sums at once, each as large as Y
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # their numbers in glibc's malloc.h


def task(
    function: Callable[..., object], *args: object, home: str | None = None, name: str = ""
) -> Delayed:
    """Return a lazy call. Arguments that are lazy calls themselves are computed first.

    Others are not opened. `dask.delayed` would search them, which takes longer than a small task.
    The worker at `home` is asked first, but an idle one may take the call over. Dask expects calls
    of one `name`, by default the function's, to take equally long.
    """
    key = f"{name or funcname(function)}-{uuid.uuid4().hex}"
    inputs: list[Any] = [arg for arg in args if isinstance(arg, Delayed)]
    given = (TaskRef(a.key) if isinstance(a, Delayed) else DataNode(None, a) for a in args)
    layer: dict[Any, Any] = {key: Task(key, function, *given)}
    with dask.annotate(workers=[home], allow_other_workers=True) if home else nullcontext():
        return Delayed(key, HighLevelGraph.from_collections(key, layer, inputs))


def shared(value: object) -> Delayed:
    """Wrap a value, unopened, so that it travels once however many tasks take it.

    Unlike scattered data it survives the death of a worker.
    """
    return task(getitem, [value], 0, name="constant")


def tree(combine: Callable[..., object], parts: Sequence[Delayed]) -> Delayed:
    """Reduce by `combine(*neighbours)` in a fixed order, so that sums repeat to the last bit."""
    parts = branches(combine, parts)
    return task(combine, *parts) if len(parts) > 1 else parts[0]


def branches(combine: Callable[..., object], parts: Sequence[Delayed]) -> Sequence[Delayed]:
    """Return what the last call of a `tree` would take, for a task that does more with them."""
    while len(parts) > _FAN_IN:
        parts = [task(combine, *parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts


def added(*parts: Any) -> Any:
    return sum(parts[1:], parts[0])


def compute(tasks: Iterable[Any]) -> list[Any]:
    """Compute lazy calls together."""
    return _run(dask.compute, list(tasks))


def persist(tasks: Iterable[Delayed]) -> list[Delayed]:
    """Compute lazy calls and keep the results where they were made."""
    return _run(dask.persist, list(tasks))


def fetch(persisted: Sequence[Delayed]) -> list[Any]:
    """Return the results of `persist`, sooner than `compute` would."""
    if client := active_client():
        return client.gather([futures_of(each)[0] for each in persisted])
    return [dask.core.get(each.dask, each.key) for each in persisted]


def _run(method: Callable[..., Any], tasks: list[Any]) -> list[Any]:
    """Inside a worker's task, work in that task's thread: the cluster may have no other free."""
    scheduler = None
    if _in_worker_task():
        scheduler = _get_from_cluster if futures_of(tasks) else dask.get
    with one_blas_thread(), warnings.catch_warnings():
        # Values go into the graph on purpose: see `shared`.
        warnings.filterwarnings("ignore", "Sending large graph")
        return list(method(*tasks, optimize_graph=False, scheduler=scheduler))


def _get_from_cluster(*args: Any, **options: Any) -> Any:
    """Unlike the client's other calls, `get` frees this task's thread while it waits."""
    return sys.modules["distributed"].get_client().get(*args, **options)


def _in_worker_task() -> bool:
    with suppress(KeyError, ValueError):  # `distributed` is not imported, or this is no worker
        return sys.modules["distributed"].get_worker() is not None
    return False


def futures_of(collection: object) -> list["Future"]:
    """Return the parts of a collection that a cluster's workers hold."""
    distributed = sys.modules.get("distributed")
    return distributed.futures_of(collection) if distributed else []


def active_client() -> "Client | None":
    """Return the `distributed.Client` that work goes to, if there is one."""
    if "distributed" not in sys.modules or _in_worker_task():
        return None
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, sys.modules["distributed"].Client) else None


def on_cluster() -> bool:
    return active_client() is not None


def thread_count() -> int:
    """Return how many tasks the active scheduler runs at once."""
    if client := active_client():
        return max(1, sum(client.nthreads().values()))
    return 1 if _in_worker_task() else dask.config.get("num_workers", None) or CPU_COUNT


def memory_bytes() -> int:
    """Return how much memory the active scheduler's workers have in all."""
    available = psutil.virtual_memory().available
    client = active_client()
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
    if not workers:
        return available
    return sum(worker["memory_limit"] or available // len(workers) for worker in workers)


@cache
def reuse_freed_memory() -> None:
    """Let a worker keep a little freed memory, up to what glibc allows any other process.

    Dask's default has it fetch every array of 128 kB from the system anew, which makes a fit
    about a quarter longer. A user's own setting is left alone.
    """
    if sys.platform == "linux" and os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536":
        mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)  # musl has none
        mallopt(_MMAP_THRESHOLD, 2**25)
        mallopt(_TRIM_THRESHOLD, 2**26)


_blas_lock = threading.Lock()
_blas_users = 0
_blas_limit: Any = None


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from starting threads inside Dask's.

    Users are counted, because overlapping limits would leave BLAS on one thread for good.
    """
    global _blas_users, _blas_limit
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit = _blas().limit(limits=1, user_api="blas")
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.restore_original_limits()


def _forget_threads() -> None:
    """A forked child has its parent's pools and client, but none of the threads that serve them."""
    global _blas_lock
    _blas_lock = threading.Lock()
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()
    if on_cluster():
        dask.config.set(scheduler=dask.threaded.get)
    if "sklearn.cluster" in sys.modules:  # GNU OpenMP's pool cannot be renewed, only left unused
        threadpool_limits(1, "openmp")


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_forget_threads)
