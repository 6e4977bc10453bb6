"""What a report says about a model, all of it found without the data."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed import methods
from tmi_xr._errors import InputError
from tmi_xr._interpret.top_states import loadings
from tmi_xr._interpret.topics import topics
from tmi_xr._plot import style
from tmi_xr._plot.components import both_ends
from tmi_xr._plot.diagnostics import decade_ticks
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import (
    component_name,
    shortened,
    state_names,
)
from tmi_xr._schema.model import Model

_INPCA_SAMPLES, _INPCA_PRODUCTS = 5000, 2e11  # N and N²·d, up to which InPCA takes seconds
_MOST_CELLS, _FEWEST_DRAWN = 2**31, 20_000  # of q that an embedding visits
_MOST_COMPONENTS, _STATES_AT_AN_END, _WORST = 24, 8, 10
_MOST_TOPICS, _SAMPLES_A_TOPIC, _STATES_OF_A_TOPIC = 24, 4, 8
_DEPTH_CORRELATION = 0.5


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def headline(model: Model) -> dict[str, str]:
    ds, (n_samples, n_components) = model.dataset, model.intensive.shape
    cards = {
        "samples": f"{n_samples:,}",
        "states": f"{model.extensive.sizes['state']:,}",
        "components": str(n_components),
    }
    if (depths := model.depths) is not None:
        cards["median depth"] = _number(np.median(depths))
    if "kl" in ds:
        cards["median KL, nats"] = _number(float(ds["kl"].median()))
    return cards


def settings(model: Model) -> dict[str, str]:
    ds, recipe = model.dataset, model.extensive.attrs
    facts = {"Family": model.family.name.title()}
    if "tmi_weights" in recipe and model.family.normalised:
        facts["Weights"] = recipe["tmi_weights"].removeprefix("coord:")
    numbers = {**ds.attrs, "pseudocount": model.pseudocount}
    for name in ("ridge", "dispersion", "pseudocount", "smoothness"):
        if name in numbers and (numbers[name] or name == "ridge"):
            facts[name.capitalize()] = _number(numbers[name])
    if "known_covariate" in ds.coords:
        names = dict.fromkeys(name or "baseline" for name in ds["known_covariate"].values)
        facts["Known components"] = ", ".join(names)
    if "converged" in ds.attrs:
        reason = ds.attrs.get("stop_reason", "stopped")
        facts["Converged"] = "yes" if ds.attrs["converged"] else f"no ({reason})"
    if "loss" in ds:
        facts["Passes"] = f"{ds.sizes['iteration']:,}"
        facts["Objective"] = f"{ds['loss'].values[-1]:,.8g}"
    if "method" in ds.attrs:
        facts["Method"] = ds.attrs["method"]
    if "tol" in ds.attrs:
        facts["Tolerance"] = _number(ds.attrs["tol"])
    return facts


def components(model: Model, label: str | None) -> list[dict[str, Any]]:
    """Return each component's name, and the name, bar and slope of the states at its two ends."""
    found, cards = loadings(model), []
    for place, score in enumerate(found.score[:_MOST_COMPONENTS]):
        states = both_ends(score, _STATES_AT_AN_END)
        rows = [
            {
                "name": shortened(name),
                "whole_name": name,
                "percent": round(100 * abs(score[state]) / np.abs(score).max()),
                "slope": found.slope[place, state],
            }
            for state, name in zip(states, state_names(model, states, label), strict=True)
        ]
        high, low = [r for r in rows if r["slope"] > 0], [r for r in rows if r["slope"] < 0]
        cards.append({"name": component_name(model, place), "high": high, "low": low[::-1]})
    return cards


def topics_of(model: Model) -> xr.Dataset | None:
    """Return as many topics as components, if there are samples enough for some."""
    n_samples, n_components = model.intensive.shape
    count = min(max(n_components, 3), _MOST_TOPICS, n_samples // _SAMPLES_A_TOPIC)
    try:
        return topics(without_metadata(model), count, _STATES_OF_A_TOPIC)
    except InputError:
        return None


def topic_cards(found: xr.Dataset, model: Model, label: str | None) -> list[dict[str, Any]]:
    cards = []
    for topic in found["topic"].values:
        one = found.sel(topic=topic)
        names = state_names(model, model.states.get_indexer(one["state"].values), label)
        scores = one["score"].values
        rows = [
            {"name": shortened(name), "whole_name": name, "percent": round(100 * score / scores[0])}
            for name, score in zip(names, scores, strict=True)
            if score > 0
        ]
        cards.append(
            {"topic": topic, "prevalence": f"{float(one['prevalence']):.1%}", "states": rows}
        )
    return cards


def without_metadata(model: Model) -> xr.Dataset:
    """Their names could clash with a result's own."""
    ds = model.dataset
    return ds.drop_vars(
        [n for n, c in ds.coords.items() if c.dims == ("sample",) and n != "sample"]
    )


def embedded(model: Model) -> tuple[xr.Dataset, str]:
    """Return an embedding that takes seconds, and what to call it."""
    ds, n_samples, n_states = without_metadata(model), len(model.intensive), len(model.states)
    if n_samples <= _INPCA_SAMPLES and n_samples**2 * n_states <= _INPCA_PRODUCTS:
        return methods.inpca(ds, 10), "InPCA of the fitted distributions"
    most = max(_FEWEST_DRAWN, _MOST_CELLS // n_states)
    if n_samples <= most:
        return methods.iskl(ds, 10), "isKL of the fitted distributions"
    drawn = np.sort(np.random.default_rng(0).choice(n_samples, most, replace=False))
    name = f"isKL of the fitted distributions of {most:,} samples, drawn at random"
    return methods.iskl(ds.isel(sample=drawn), 10), name


def rows_of(model: Model, modes: xr.Dataset) -> Array:
    return model.intensive.indexes["sample"].get_indexer(modes.indexes["sample"])


def depth_check(model: Model, modes: xr.Dataset) -> tuple[dict[str, Any] | None, Any]:
    """Return how the leading modes go with depth, and pictures of the worst and of the misfit."""
    depths = model.depths
    if depths is None:
        return None, None
    if depths.max() < 1.01 * depths.min():
        return {"even": True}, None
    rows = rows_of(model, modes)
    depth, points = np.log10(depths[rows]), modes["embedding"].values[:, :3]
    real = np.abs(modes["eigenvalue"].values[:3]) > 1e-12
    ranks = pd.DataFrame(np.column_stack([depth, points * real])).rank()
    rho = ranks.corr().fillna(0).to_numpy()[0, 1:]
    worst = int(np.abs(rho).argmax())
    # Student's t must pass 3, or a few samples would raise the alarm by chance.
    sure = rho[worst] ** 2 * (len(rows) + 7) > 9
    found = {
        "correlations": rho.tolist(),
        "mode": worst,
        "tracks": bool(sure and abs(rho[worst]) > _DEPTH_CORRELATION),
        "range": f"{_number(depths.min())} to {_number(depths.max())}",
    }
    against = {f"mode {worst}": points[:, worst]}
    if "kl" in model.dataset:
        against["KL, nats"] = model.dataset["kl"].values[rows]
    panels = [
        scatter(
            depth,
            values,
            labels=("depth", name),
            names=("depth", f"against_{i}"),
            hover={"sample": modes["sample"].values},
            frame_width=320,
            frame_height=260,
            xticks=decade_ticks(depth.min(), depth.max()),
        )
        for i, (name, values) in enumerate(against.items())
    ]
    return found, hv.Layout(panels)


def worst_fitted(model: Model, color: xr.DataArray | None) -> list[dict[str, Any]]:
    """Return a table of the worst samples, and one of the deep ones if shallow ones fill that."""
    if "kl" not in model.dataset:
        return []
    order, depths = np.argsort(-model.dataset["kl"].values, kind="stable"), model.depths
    order = order[: int(model.dataset["kl"].count())]  # an update leaves NaN, which sorts last
    tables = [_sample_table(model, order[:_WORST], color)]
    if depths is not None and len(order) > 2 * _WORST:
        least = np.median(depths) / 2
        deep = depths[order] >= least
        if deep[:_WORST].mean() < 0.5:
            caption = {"caption": f"Among samples with a depth of {_number(least)} or more"}
            tables.append(_sample_table(model, order[deep][:_WORST], color) | caption)
    return tables


def _sample_table(model: Model, rows: Array, color: xr.DataArray | None) -> dict[str, Any]:
    texts = [("Sample", style.as_text(model.dataset["sample"].values[rows]))]
    if color is not None:
        texts.append((str(color.name or "color"), style.as_text(color.values[rows])))
    numbers = [("KL, nats", map(_number, model.dataset["kl"].values[rows]))]
    if (depths := model.depths) is not None:
        numbers.insert(0, ("Depth", map(_number, depths[rows])))
    headings, columns = zip(*texts, *numbers, strict=True)
    return {"headings": headings, "n_texts": len(texts), "rows": list(zip(*columns, strict=True))}
