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
from tests.analysis.planted import planted


def start(line):
    root = str(Path(tmi_xr.__file__).parents[1])
    return subprocess.Popen(
        [sys.executable, "-m", "tmi_xr", *line.split()],
        env=os.environ | {"PYTHONPATH": root},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_workers_stay_on_loopback_and_ctrl_c_is_quiet(tmi):
    planted(n=600, d=400, depth=100)[0].tmi.save("long.zarr")
    line = "fit long.zarr -k 10 --ridge 0 --checkpoint kept -o model.zarr"
    with start(f"{line} --tol 0 --workers 2") as process:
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
    assert [line for line in err.splitlines() if not line.startswith("Fitting")] == [
        "tmi: interrupted. The same command resumes from the checkpoint."
    ]
    assert not Path("model.zarr").exists()
    assert tmi(f"{line} --tol 0.1")[0] == 0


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
