"""The facts that the command prints about a table, a model, an embedding or a test."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._report.settings import number, settings
from tmi_xr._schema.names import TESTS


def describe(ds: xr.Dataset) -> dict[str, object]:
    if "extensive" in ds:
        facts = _model(ds)
    elif "embedding" in ds:
        facts = _embedding(ds)
    elif ds.attrs.get("test") in TESTS:
        return _test(ds)
    elif "n_components" in ds.dims:
        facts = {"kind": "selection", "tried": _some(ds["n_components"].values), **ds.attrs}
    elif len(tables := table_names(ds)) == 1:
        facts = _table(ds[tables[0]].to_dataset())
    else:
        facts = {"kind": "other", "dims": _some([f"{dim} ({n:,})" for dim, n in ds.sizes.items()])}
        facts["variables"] = _some(list(ds), 40)
    for dim in ("sample", "state"):
        if dim in ds.dims:
            facts[f"{dim} labels"] = _some(ds[dim].values, 3)
            if names := [n for n, coord in ds.coords.items() if coord.dims == (dim,) and n != dim]:
                facts[f"{dim} coords"] = _some(names, 40)
    return facts


def table_names(ds: xr.Dataset) -> list[Hashable]:
    return [name for name, values in ds.items() if set(values.dims) == {"sample", "state"}]


def size(ds: xr.Dataset) -> str:
    return " × ".join(f"{ds.sizes[d]:,} {d}s" for d in ("sample", "state") if d in ds.sizes)


def _some(values: Sequence[object] | Array, limit: int = 10) -> str:
    return ", ".join(str(value)[:60] for value in values[:limit]) + ", ..." * (len(values) > limit)


def _spread(values: Array) -> str:
    low, middle, high = map(number, np.quantile(values, [0, 0.5, 1]))
    return f"{low} to {high}, median {middle}"


def _table(ds: xr.Dataset) -> dict[str, object]:
    summary = ds.tmi.summary()
    depth = summary["depth"].values
    return {
        "kind": "table",
        "size": size(ds),
        "total": number(depth.sum()),
        "non-zeros": f"{int(summary['richness'].sum()):,} ({1 - float(summary['sparsity']):.2%})",
        "depth": _spread(depth),
        "empty": f"{(depth == 0).sum():,} samples, {int((summary['count'] == 0).sum()):,} states",
    }


def _model(ds: xr.Dataset) -> dict[str, object]:
    facts = {"kind": "model", "size": size(ds), "components": ds.sizes.get("component", 1)}
    facts |= settings(ds)
    if "kl" in ds and ds["kl"].count():
        facts["kl"] = _spread(ds["kl"].values[ds["kl"].notnull().values])
    return facts


def _embedding(ds: xr.Dataset) -> dict[str, object]:
    return {
        "kind": "embedding",
        "size": f"{size(ds)} × {ds['eigenvalue'].size} modes",
        "divergence": ds.attrs.get("divergence", "given"),
        "eigenvalues": _some([f"{value:+.4g}" for value in ds["eigenvalue"].values.ravel()]),
        "explained stress": f"{ds['explained_stress'].values.max():.3f}",
    }


def _test(ds: xr.Dataset) -> dict[str, object]:
    attrs = ds.attrs
    facts = {"kind": attrs["test"], "by": attrs["by"]}
    if (n_levels := attrs.get("n_levels")) is not None:
        facts["by"] += f" ({n_levels:,} categories)" if n_levels else " (a number)"
    facts["samples"] = f"{attrs['n_samples']:,}"
    named = ("reference", "covariates", "groups", "compared", "permutations", "variation")
    facts |= {name: attrs[name] for name in named if name in attrs}
    if attrs.get("counts_kept", 1) < 1:
        facts["counts kept"] = f"{attrs['counts_kept']:.1%}, to make the depths alike"
    if "q_value" not in ds:
        for name, values in ds.items():
            labels = [f" of {label}" for dim in values.dims for label in ds[dim].values] or [""]
            pairs = zip(labels, values.values.ravel(), strict=True)
            facts |= {f"{name}{label}": f"{value:.4g}" for label, value in pairs}
        return facts
    q_values = ds["q_value"].transpose("state", ...).values.reshape(ds.sizes["state"], -1)
    facts["states tested"] = f"{np.isfinite(q_values).any(axis=1).sum():,} of {len(q_values):,}"
    return facts | {"with q < 0.05": f"{(q_values < 0.05).any(axis=1).sum():,}"}
