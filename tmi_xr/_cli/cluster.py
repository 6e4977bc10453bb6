"""Where the work runs: on threads, on worker processes here, or on a running cluster."""

import logging
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from tmi_xr import InputError
from tmi_xr._cli.console import note

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10  # Dask's 30 is a long wait to learn of a mistyped address


@contextmanager
def scheduler(args: Namespace) -> Iterator[None]:
    if vars(args).get("workers") is None and vars(args).get("scheduler") is None:
        yield
        return
    from dask.system import CPU_COUNT
    from distributed import Client, KilledWorker, LocalCluster

    with _on_ctrl_c(_give_up), ExitStack() as stack:
        if args.scheduler is None:
            # Workers inherit this, so they wait to be closed and print no traceback.
            with _on_ctrl_c(signal.SIG_IGN):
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
        except KilledWorker as error:
            raise InputError(
                "Workers keep dying, most likely for lack of memory. Use fewer and larger ones."
            ) from error


def _give_up(number: int, frame: FrameType | None) -> None:
    """Stop the work, and let nothing disturb the shutdown.

    Unwinding releases results that Dask's own thread still waits for, and it would log each of
    them. So logging ends before the unwinding begins.
    """
    logging.disable()
    sys.unraisablehook = _interrupt_again
    raise KeyboardInterrupt


def _interrupt_again(swallowed: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that lands in a finaliser, and Dask's futures have many."""
    if swallowed.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()


@contextmanager
def _on_ctrl_c(
    handler: Callable[[int, FrameType | None], None] | signal.Handlers,
) -> Iterator[None]:
    before = signal.getsignal(signal.SIGINT)
    if before is signal.SIG_IGN or threading.current_thread() is not threading.main_thread():
        yield  # a job in the background ignores Ctrl-C, and only the main thread gets signals
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
