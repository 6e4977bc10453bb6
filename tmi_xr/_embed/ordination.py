"""The ordination file that scikit-bio, QIIME 2 and Emperor read."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tmi_xr._arrays import Array
from tmi_xr._embed.modes import as_embedding, is_whole
from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._store import Location
from tmi_xr._store.outputs import Kind, write_file


def shares(embedding: xr.Dataset) -> Array:
    """Return each eigenvalue over the sum of all the positive ones, as PCoA does, or else NaN."""
    values, attrs = embedding["eigenvalue"].values, embedding.attrs
    whole = "norm" in attrs and is_whole(embedding)
    inertia = attrs.get("inertia", values[values > 0].sum() if whole else np.nan)
    return values / (inertia or 1)


def check_labels(labels: ArrayLike, dim: str = "sample") -> None:
    """Refuse labels that the file would change: it has no quoting, and its reader strips lines."""
    texts = map(str, np.asarray(labels, dtype=object))
    if unfit := [s for s in texts if "\t" in s or s != s.strip() or len(s.splitlines()) != 1]:
        raise InputError(
            "An ordination file cannot hold labels that are empty, that have tabs or line breaks, "
            f"or that begin or end with a space: {name_some(unfit)}. Change them with "
            f".assign_coords({dim}=...)."
        )


def to_ordination(obj: xr.Dataset | xr.DataArray, target: Location, overwrite: bool) -> None:
    embedding, dim = as_embedding(obj)
    labels = embedding[dim].to_index().astype(str).tolist()
    check_labels(labels, dim)
    values, points = embedding["eigenvalue"].values, embedding["embedding"].values
    if (time_like := values < 0).any():
        warn(
            f"The ordination format cannot mark time-like modes, so other tools will draw mode(s) "
            f"{name_some(embedding['mode'].values[time_like])} as ordinary axes. Only the sign of "
            "the eigenvalue tells them apart. To leave them out, write "
            "embedding.sel(mode=embedding.signature > 0)."
        )
    if np.isnan(explained := shares(embedding)).any():
        warn(
            "This embedding does not record the sum of all its eigenvalues, so the proportions "
            "are of the modes that it holds, and too large. Embed anew to get the true ones."
        )
        explained = values / (values[~time_like].sum() or 1)
    sections = [
        [f"Eigvals\t{len(values)}", _row(values)],
        [f"Proportion explained\t{len(values)}", _row(np.where(time_like, 0.0, explained))],
        ["Species\t0\t0"],
        [f"Site\t{len(points)}\t{len(values)}"]
        + [f"{label}\t{_row(row)}" for label, row in zip(labels, points, strict=True)],
        ["Biplot\t0\t0"],
        ["Site constraints\t0\t0"],
    ]
    text = "\n\n".join("\n".join(lines) for lines in sections) + "\n"
    write_file(target, text.encode(), overwrite, Kind("an ordination", b"Eigvals\t"))


def _row(values: Array) -> str:
    return "\t".join(map(repr, values.tolist()))
