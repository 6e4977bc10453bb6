"""From a file to a report, with nothing between the client and its workers but a bucket."""

import sys
import tempfile

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import tmi_xr
from tests.fit.tables import planted
from tmi_xr._fit import checkpoint
from tmi_xr._fit.problem import Problem

# Dask's own sockets and threads outlive a cluster by a moment.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
TABLE = planted(60, 30, depth=50)[0]


def test_a_fit_runs_from_and_to_a_bucket(bucket, tmp_path, monkeypatch):
    source, store, progress, saved = (f"{bucket.url}/{name}" for name in ("t.csv", "t", "p", "m"))
    options, expected = (
        {"storage_options": bucket.options},
        tmi_xr.from_table(TABLE).tmi.fit(2, tol=1e-2),
    )
    frame = pd.DataFrame(TABLE).rename(index="s{}".format, columns="x{}".format)
    bucket.files.pipe(source, frame.to_csv().encode())
    one_pass, passes = Problem.one_pass, []

    def interrupted_once(self, state, **options):
        passes.append(len(state.losses))
        if len(passes) == 2:
            raise KeyboardInterrupt
        return one_pass(self, state, **options)

    def hide(folder):
        def refuse(event, args):
            if event in ("open", "os.mkdir", "os.listdir") and str(args[0]).startswith(folder):
                raise FileNotFoundError(args[0])

        sys.addaudithook(refuse)

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client, dask.config.set({"tmi.block-cells": 900}):
        client.run(hide, str(tmp_path))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 100)
        monkeypatch.setattr(Problem, "one_pass", interrupted_once)
        table = tmi_xr.ingest(source, store, samples="rows", **options)
        with pytest.raises(KeyboardInterrupt):
            table.tmi.fit(2, tol=1e-2, checkpoint=progress, **options)
        table.tmi.fit(2, tol=1e-2, checkpoint=progress, **options).tmi.save(saved, **options)
        model = tmi_xr.read(saved, **options)
        model.tmi.report(f"{bucket.url}/report.html", **options)
    assert passes[:3] == [0, 1, 1]
    assert model["loss"][-1].item() == pytest.approx(expected["loss"][-1].item(), rel=1e-4)
    page = bucket.files.cat_file(f"{bucket.url}/report.html").decode()
    assert "these 60 samples" in page
    assert "dummy-" not in page
