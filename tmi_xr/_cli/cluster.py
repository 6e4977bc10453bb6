"""Where the work runs: on threads, on worker processes here, or on a running cluster."""

import logging
import os
import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tmi_xr import InputError
from tmi_xr._cli.console import note

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10


@contextmanager
def scheduler(args: Namespace) -> Iterator[None]:
    if args.workers is None and args.scheduler is None:
        yield
        return
    from dask.system import CPU_COUNT
    from distributed import Client, KilledWorker, LocalCluster

    with ExitStack() as stack:
        if args.scheduler is None:
            with _deaf_to_ctrl_c():
                cluster = LocalCluster(
                    n_workers=args.workers,
                    threads_per_worker=max(1, CPU_COUNT // args.workers),
                    host=_LOOPBACK,
                    # The scheduler opens a status port even without a dashboard.
                    scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
                    dashboard_address=None,
                    silence_logs=logging.CRITICAL,
                )
                stack.enter_context(cluster)
            stack.enter_context(Client(cluster))
        else:
            try:
                client = stack.enter_context(Client(args.scheduler, timeout=_CONNECT_SECONDS))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No scheduler answers at {args.scheduler} ({error}). Give the address that "
                    "`dask scheduler` prints, such as tcp://HOST:8786."
                ) from error
            if not client.nthreads():
                note(args, "Waiting for the scheduler to get a worker")
                client.wait_for_workers(1)
        try:
            yield
        except KeyboardInterrupt:
            logging.disable()  # Dask logs a traceback for each result that nobody waits for
            raise
        except KilledWorker as error:
            raise InputError(
                "Workers keep dying, most likely for lack of memory. Use fewer and larger ones."
            ) from error


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Workers inherit this, so on Ctrl-C they wait to be closed and print no traceback."""
    if os.name != "posix":
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
