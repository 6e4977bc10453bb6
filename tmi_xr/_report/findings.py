"""What a report says about a model, all of it found without the data."""

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from tmi_xr._arrays import Array
from tmi_xr._embed import methods
from tmi_xr._errors import InputError
from tmi_xr._interpret.top_states import loadings
from tmi_xr._interpret.topics import topics
from tmi_xr._plot.cloud import Axis, Cloud
from tmi_xr._plot.components import both_ends
from tmi_xr._plot.diagnostics import decade_ticks
from tmi_xr._plot.points import scatter
from tmi_xr._plot.states import component_name, state_names
from tmi_xr._plot.text import as_text, shortened
from tmi_xr._report.settings import number
from tmi_xr._schema.model import Model

MOST_DRAWN = 20_000  # points, which a browser recolours at once
_INPCA_SAMPLES, _INPCA_PRODUCTS = 5000, 2e11  # N and N²·d, up to which InPCA takes seconds
_MOST_CELLS = 2**31  # of q, which isKL visits in seconds
_MODES, _MOST_CARDS, _STATES_A_LIST, _WORST = 10, 24, 8, 10  # each about fills its section
_SAMPLES_A_TOPIC = 4  # fewer would make topics of single samples
_DEPTH_CORRELATION = 0.5  # at which depth explains a quarter of a mode's ranks


def headline(model: Model) -> dict[str, str]:
    ds, (n_samples, n_components) = model.dataset, model.intensive.shape
    cards = {
        "samples": f"{n_samples:,}",
        "states": f"{model.extensive.sizes['state']:,}",
        "components": str(n_components),
    }
    if (depths := model.depths) is not None:
        cards["median depth"] = number(np.median(depths))
    if "kl" in ds:
        cards["median KL, nats"] = number(float(ds["kl"].median()))
    return cards


def _bars(names: Array, scores: Array, longest: float) -> list[dict[str, object]]:
    return [
        {"name": shortened(name), "whole_name": name, "percent": round(100 * abs(score) / longest)}
        for name, score in zip(names, scores, strict=True)
    ]


def components(model: Model, label: str | None) -> list[dict[str, object]]:
    """Return each component's name, and the name, bar and slope of the states at its two ends."""
    found, cards = loadings(model), []
    for place, score in enumerate(found.score[:_MOST_CARDS]):
        card: dict[str, object] = {"name": component_name(model, place)}
        both = both_ends(score, _STATES_A_LIST)
        for end, states in ("high", both[score[both] > 0]), ("low", both[score[both] < 0][::-1]):
            bars = _bars(state_names(model, states, label), score[states], np.abs(score).max())
            slopes = found.slope[place, states]
            card[end] = [bar | {"slope": slope} for bar, slope in zip(bars, slopes, strict=True)]
        cards.append(card)
    return cards


def topics_of(ds: xr.Dataset) -> xr.Dataset | None:
    """Return as many topics as components, if there are samples enough for some."""
    count = min(max(ds.sizes["component"], 3), _MOST_CARDS, ds.sizes["sample"] // _SAMPLES_A_TOPIC)
    try:
        return topics(ds, count, _STATES_A_LIST)
    except InputError:
        return None


def topic_cards(found: xr.Dataset, model: Model, label: str | None) -> list[dict[str, object]]:
    cards = []
    for topic in found["topic"].values:
        one = found.sel(topic=topic)
        names = state_names(model, model.states.get_indexer(one["state"].values), label)
        scores, prevalence = one["score"].values, f"{float(one['prevalence']):.1%}"
        bars = _bars(names[scores > 0], scores[scores > 0], scores[0])
        cards.append({"topic": topic, "prevalence": prevalence, "states": bars})
    return cards


def drawn_at_random(n: int, most: int) -> Array:
    """Return at most so many of n positions, in order."""
    return np.sort(np.random.default_rng(0).permutation(n)[:most])


def quick_embedding(model: Model) -> tuple[xr.Dataset, Array, str]:
    """Return an embedding that takes seconds, the rows of its samples, and what to call it."""
    n_samples, n_states = len(model.intensive), len(model.states)
    rows = drawn_at_random(n_samples, max(MOST_DRAWN, _MOST_CELLS // n_states))
    if n_samples <= _INPCA_SAMPLES and n_samples**2 * n_states <= _INPCA_PRODUCTS:
        return methods.inpca(model.dataset, _MODES), rows, "InPCA of the fitted distributions"
    name = "isKL of the fitted distributions"
    if len(rows) < n_samples:
        name += f" of {len(rows):,} samples, drawn at random"
    return methods.iskl(model.dataset.isel(sample=rows), _MODES), rows, name


def depth_check(
    model: Model, modes: xr.Dataset, rows: Array
) -> tuple[dict[str, object] | None, hv.Layout | None]:
    """Return how the leading modes go with depth, and pictures of the worst and of the misfit."""
    depths = model.depths
    if depths is None:
        return None, None
    if depths.max() < 1.01 * depths.min():
        return {"even": True}, None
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
        "range": f"{number(depths.min())} to {number(depths.max())}",
    }
    against = [Axis("worst_mode", f"mode {worst}", points[:, worst])]
    if "kl" in model.dataset:
        against.append(Axis("kl", "KL, nats", model.dataset["kl"].values[rows]))
    x, cloud = Axis("depth", "depth", depth), Cloud(hover={"sample": modes["sample"].values})
    frame = {
        "frame_width": 320,
        "frame_height": 260,
        "xticks": decade_ticks(depth.min(), depth.max()),
    }
    panels = [scatter([x, y], cloud, **frame) for y in against]
    return found, hv.Layout(panels)


def worst_fitted(model: Model, color: xr.DataArray | None) -> list[dict[str, object]]:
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
            caption = {"caption": f"Among samples with a depth of {number(least)} or more"}
            tables.append(_sample_table(model, order[deep][:_WORST], color) | caption)
    return tables


def _sample_table(model: Model, rows: Array, color: xr.DataArray | None) -> dict[str, object]:
    texts = [("Sample", as_text(model.dataset["sample"].values[rows]))]
    if color is not None:
        texts.append((str(color.name or "color"), as_text(color.values[rows])))
    numbers = [("KL, nats", map(number, model.dataset["kl"].values[rows]))]
    if (depths := model.depths) is not None:
        numbers.insert(0, ("Depth", map(number, depths[rows])))
    headings, columns = zip(*texts, *numbers, strict=True)
    return {"headings": headings, "n_texts": len(texts), "rows": list(zip(*columns, strict=True))}
