"""Write one tiny store of each kind in today's format. Frozen stores are never written again.

python -m tests.promises.freeze
"""

import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import sparse

import tmi_xr
from tmi_xr._schema.names import NEWEST_FORMAT

FOLDER = Path(__file__).with_name("frozen")
COUNTS = np.array(
    [
        [70000, 900, 0, 5, 40],
        [31, 12, 3, 0, 1],
        [9, 20, 11, 2, 0],
        [2, 14, 25, 9, 3],
        [0, 3, 17, 28, 6],
        [1, 0, 4, 19, 33],
    ]
)
SAMPLES = ["001", "1e5", "NA", "null", "Zoë", "a/b"]
STATES = ["v", "w", "x", "y", "z"]
COORDS = {
    "batch": ("sample", np.array(["a", "b", "a", "b", "a", "b"], object)),
    "body/site": ("sample", np.array(["gut", "gut", np.nan, "skin", "skin", "skin"], object)),
    "day": ("sample", np.arange("2020-01-01", "2020-01-07", dtype="datetime64[D]").astype("M8[s]")),
    "genus": ("state", np.array(["A", "A", "B", "B", "C"], object)),
}
FIT = {"n_components": 2, "covariates": ["batch"]}
CHECKPOINTED = {
    "covariates": FIT,
    "poisson": {"n_components": 2, "family": "poisson", "pseudocount": 0.5, "rng": 7},
    "smooth": {
        "n_components": 2,
        "weights": "equal",
        "graph": np.eye(5, k=1) + np.eye(5, k=-1),
        "smoothness": 0.01,
        "init": tmi_xr.make_model([[1.0]], [[-2.0, -1, 0, 1, 2]]).assign_coords(state=STATES),
    },
}
CHECKPOINTED_SINCE_2 = {
    "dispersed": {"n_components": 2, "dispersion": 0.05},
    "sampled": {"n_components": 2, "method": "sampled", "weights": "equal"},
}


def table():
    labelled = tmi_xr.from_table(sparse.csr_array(COUNTS), sample=SAMPLES, state=STATES)
    return labelled.assign_coords(COORDS)


def freeze(folder):
    table().tmi.save(folder / "data.zarr")
    model = table().tmi.fit(**FIT)
    model.tmi.save(folder / "model.zarr")
    model.tmi.inpca(5).tmi.save(folder / "embedding.zarr")
    model.tmi.geodesic("001", "a/b", n_steps=4).tmi.save(folder / "path.zarr")
    xr.Dataset({"observed": table()["observed"].compute()}).tmi.save(folder / "dense.zarr")
    table().tmi.fit(1, baseline=True, dispersion=0.05).tmi.save(folder / "dispersed.zarr")


def freeze_checkpoints(folder):
    for name, options in (CHECKPOINTED | CHECKPOINTED_SINCE_2).items():
        with warnings.catch_warnings(category=tmi_xr.ConvergenceWarning, action="ignore"):
            table().tmi.fit(**options, max_iter=5, checkpoint=folder / f"{name}.zarr")


if __name__ == "__main__":
    for name, write in ("format", freeze), ("checkpoints", freeze_checkpoints):
        if (archive := FOLDER / f"{name}-{NEWEST_FORMAT}.zip").exists():
            print(f"{archive} is frozen. Raise the format number to write another.")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch))
            shutil.make_archive(str(archive.with_suffix("")), "zip", scratch)
