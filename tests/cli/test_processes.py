"""The command as a process of its own, and on clusters that these tests start on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import LocalCluster

import tmi_xr
from tests.assess.planted import planted

# Ctrl-C at its worst moments, which a busy machine hits by chance: it lands in a finaliser, which
# drops it, and the unwinding is then so slow that Dask's own thread notices.
WORST_MOMENTS = """
import gc, os, signal, sys, threading, time, distributed, _tmi_cli
release, finalise = distributed.Future.release, distributed.Future.__del__
def slowly(self):
    release(self)
    if sys.exc_info()[0] is KeyboardInterrupt:
        time.sleep(0.1)
        gc.collect()
def interrupted(self):
    if os.path.exists("kept") and threading.current_thread() is threading.main_thread():
        distributed.Future.__del__ = finalise
        signal.raise_signal(signal.SIGINT)
    finalise(self)
distributed.Future.release, distributed.Future.__del__ = slowly, interrupted
sys.exit(_tmi_cli.main())
"""
LONG_FIT = "fit long.zarr -k 10 --ridge 0 --checkpoint kept -o model.zarr"
RESUMES = ["tmi: interrupted. The same command resumes from the checkpoint."]


def start(workers, program=("-m", "tmi_xr")):
    planted(n=600, d=400, depth=100)[0].tmi.save("long.zarr")
    return subprocess.Popen(
        [sys.executable, *program, *f"{LONG_FIT} --tol 0 --workers {workers}".split()],
        env=os.environ | {"PYTHONPATH": str(Path(tmi_xr.__file__).parents[1])},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # Tests that run in the background ignore Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def messages(err):
    return [line for line in err.splitlines() if not line.startswith("Fitting")]


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_ctrl_c_is_quiet_at_the_worst_moments(tmi):
    with start(1, ["-c", WORST_MOMENTS]) as process:
        try:
            _, err = process.communicate(timeout=150)
        finally:
            process.kill()
    assert (process.returncode, messages(err)) == (130, RESUMES)


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_workers_stay_on_loopback_and_ctrl_c_is_quiet(tmi):
    with start(2) as process:
        try:
            deadline = time.monotonic() + 90
            while not Path("kept").exists():
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.05)
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
            addresses = {each.laddr.ip for member in family for each in member.net_connections()}
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            _, err = process.communicate(timeout=60)  # ends when the workers close stderr too
        finally:
            process.kill()
    assert addresses == {"127.0.0.1"}
    assert process.returncode == 130
    assert messages(err) == RESUMES
    assert not Path("model.zarr").exists()
    assert tmi(f"{LONG_FIT} --tol 0.1")[0] == 0


def test_a_running_scheduler_does_the_work(tmi, table):
    with LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        address = cluster.scheduler_address
        assert tmi(f"fit TABLE -k 2 --tol 1e-3 -o model.zarr --scheduler {address}")[0] == 0
        assert cluster.scheduler.n_tasks > 10
    expected = table.tmi.fit(2, tol=1e-3)["kl"]
    np.testing.assert_allclose(tmi_xr.read("model.zarr")["kl"], expected, rtol=1e-6)
