"""What the report shares with the `tmi` command: its mark, and how a model was fitted."""

import xarray as xr

from tmi_xr._store.outputs import Kind

REPORT = Kind("a report", b'<meta name="generator" content="tmi_xr')


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def settings(ds: xr.Dataset) -> dict[str, str]:
    attrs = {k.removeprefix("tmi_"): v for k, v in ds["extensive"].attrs.items()} | ds.attrs
    facts = {name[6:]: words for name, words in attrs.items() if name.startswith("about_")}
    facts["family"] = attrs.get("family", "unknown")
    if "weights" in attrs and attrs.get("family") != "poisson":
        facts["weights"] = attrs["weights"].removeprefix("coord:")
    for name in ("ridge", "dispersion", "pseudocount", "smoothness", "method", "tol"):
        if name in attrs and (attrs[name] or name == "ridge"):
            facts[name] = attrs[name] if isinstance(attrs[name], str) else number(attrs[name])
    if attrs.get("prior") == "learned":
        facts["ridge"] = "learned"
    if "known_covariate" in ds.coords:
        names = dict.fromkeys(name or "baseline" for name in ds["known_covariate"].values)
        facts["known components"] = ", ".join(names)
    if "loss" in ds:
        facts["objective"] = f"{ds['loss'].values[-1]:.8g} after {ds.sizes['iteration']:,} passes"
    if "converged" in attrs:
        reason = attrs.get("stop_reason", "stopped")
        facts["converged"] = "yes" if attrs["converged"] else f"no ({reason})"
    return facts
