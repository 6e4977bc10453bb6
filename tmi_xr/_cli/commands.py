"""A function for each command, of the same name."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

import tmi_xr
from tmi_xr import InputError
from tmi_xr._cli import paths
from tmi_xr._cli.console import note, show, show_table, step
from tmi_xr._cli.describe import describe, size
from tmi_xr._cli.paths import call, flags_for, read_input, read_model, read_table, save
from tmi_xr._embed.modes import is_fitted
from tmi_xr._embed.ordination import check_labels
from tmi_xr._samples.new import without_rare_states
from tmi_xr._schema.arguments import values_along
from tmi_xr._schema.design import as_term
from tmi_xr._schema.model import as_model
from tmi_xr._schema.names import GENE_SYMBOLS, RANKS

_LISTED = 20  # findings, which fit on one screen
# How `report` counts texts by default. A word in one text, or in nearly all, marks no topic.
_FOR_TOPICS = {"min_df": 2, "max_df": 0.8, "max_words": 20_000, "stop_words": "english"}


def info(args: Namespace) -> None:
    show(describe(read_input(args)))


def ingest(args: Namespace) -> None:
    first, *others = args.input
    with step(args, f"Reading {first}" + (f" and {len(others):,} more" if others else "")):
        ds = call(tmi_xr.ingest, args, paths.inputs(args), args.output)
    note(args, f"Wrote {args.output}: {size(ds)}")


def _missing(args: Namespace) -> xr.DataArray | str | None:
    """A mask is read as the input is. Its cells above 0 are missing."""
    if args.missing in (None, "nan"):
        return args.missing
    mask = tmi_xr.read(args.missing, samples=args.samples, storage_options=args.storage_options)
    return mask["observed"] > 0


def _fit_inputs(args: Namespace, ds: xr.Dataset) -> dict[str, object]:
    """Return the arguments of a fit that its flags name only by a path."""
    init = None if args.init is None else read_model(args.init, args).load()
    found: dict[str, object] = {"missing": _missing(args), "init": init}
    if any(
        vars(args)[name] is not None for name in ("tree", "graph_coords", "neighbors", "epsilon")
    ):
        if not args.smoothness:
            raise InputError("A graph on the states needs --smoothness to have any effect.")
        found["graph"] = call(tmi_xr.state_graph, args, ds, coords=args.graph_coords)
    elif args.smoothness:
        raise InputError("--smoothness needs a graph on the states: add --tree or --graph-coords.")
    return found


def fit(args: Namespace) -> None:
    ds = read_table(args)
    with step(args, f"Fitting {size(ds)}"):
        model = call(ds.tmi.fit, args, **_fit_inputs(args, ds))
    show(describe(save(model, args)))


def select(args: Namespace) -> None:
    ds, sizes = read_table(args), [k for group in args.n_components for k in group]
    with step(args, f"Splitting and fitting {size(ds)}"):
        result = call(ds.tmi.select, args, n_components=sizes, **_fit_inputs(args, ds))
    table = save(result, args).drop_vars("null_perplexity").to_dataframe()
    print(table.to_csv(sep="\t", float_format="%.6g", lineterminator="\n"), end="", flush=True)
    best, null = result.attrs["best_n_components"], float(result["null_perplexity"])
    if not best:
        note(args, f"No K predicts better than the mean profile, whose perplexity is {null:.6g}.")
    else:
        note(args, f"The best K is {best}. The mean profile's perplexity is {null:.6g}.")


def _read_every_state(args: Namespace, model: xr.Dataset) -> xr.Dataset:
    """Read with no threshold on the states, since those that a model knows always count."""
    unset = dict.fromkeys(["min_df", "max_df", "max_words", "min_count", "min_prevalence"])
    return read_table(Namespace(**vars(args) | unset, like=model))


def transform(args: Namespace) -> None:
    ds = _read_every_state(args, model := read_model(args.model, args, or_topics=True))
    with step(args, f"Placing {size(ds)}"):
        placed = call(model.tmi.transform, args, ds, missing=_missing(args)).load()
    show(describe(save(placed, args)))


def update(args: Namespace) -> None:
    ds = _read_every_state(args, model := read_model(args.model, args))
    if any(limits := (args.min_count or 0, args.min_prevalence or 0)):
        ds = without_rare_states(as_model(model), ds, *limits).to_dataset()
    with step(args, f"Adding {size(ds)}"):
        model = call(model.tmi.update, args, ds)
    show(describe(save(model, args)))


def _refuse_flags_of_others(
    args: Namespace, chosen: Callable[..., object], others: list[Callable[..., object]], what: str
) -> None:
    typed = {name for other in others for name in flags_for(other, args)}
    if foreign := typed - flags_for(chosen, args).keys() - {"progress"}:
        flag = "-n" if "n" in foreign else f"--{min(foreign)}"
        raise InputError(f"{what} takes no {flag}. Leave it out.")


def embed(args: Namespace) -> None:
    if args.output is None and args.ordination is None:
        raise InputError("Say where the embedding goes, with -o STORE or --ordination FILE.")
    methods = tmi_xr.DatasetAccessor
    method = getattr(methods, args.method or ("mds" if args.divergence else "inpca"))
    _refuse_flags_of_others(
        args, method, [methods.inpca, methods.mds], f"--method {method.__name__}"
    )
    ds = read_input(args)
    if args.ordination is not None:
        for dim in {*(args.sample or ("sample", "step"))} & {*ds.coords}:
            check_labels(ds[dim].values.ravel(), dim)
    with step(args, f"Embedding {size(ds) or args.input[0]}"):
        embedding = call(method, args, ds.tmi)
    save(embedding, args)
    if args.ordination is not None:
        call(embedding.tmi.to_ordination, args, args.ordination)
        fitted = ", whose proportions are of the fitted variation" * is_fitted(embedding)
        note(args, f"Wrote {args.ordination}{fitted}")
    show(describe(embedding))


def _tested(
    test: Callable[..., xr.Dataset], args: Namespace, ds: xr.Dataset, **more: object
) -> xr.Dataset:
    """Run and save a test of the samples of `ds`."""
    by = args.by
    if args.categories and by in ds.variables and ds[by].ndim == 1:
        # Gaps are blanked first, since "NA" would count as one of the declared categories.
        names = ds[by].astype(str).where(as_term(ds[by]).notna().to_numpy(), "")
        by = names.assign_attrs({"categories": []} | ds[by].attrs)
    with step(args, f"Testing {size(ds)}"):
        result = call(test, args, by=by, **more)
    return save(result, args)


def permanova(args: Namespace) -> None:
    ds = read_input(args)
    show(describe(_tested(getattr(ds.tmi, args.command), args, ds)))


permdisp = permanova


def diversity(args: Namespace) -> None:
    ds = read_table(args)
    with step(args, f"Drawing from {size(ds)}"):
        result = save(call(ds.tmi.diversity, args), args)
    note(args, f"The depth is {result.attrs['depth']:,}.")
    show_table(result.reset_coords(drop=True).to_dataframe().reset_index())


def differential(args: Namespace) -> None:
    ds = read_table(args)
    result = _tested(ds.tmi.differential, args, ds)
    show(describe(result))
    table = result.drop_vars([n for n, v in result.coords.items() if not v.ndim]).to_dataframe()
    table = table[table["q_value"] < 0.05].nsmallest(_LISTED, "p_value").reset_index()
    if len(table):
        listed = "state", *GENE_SYMBOLS, "term", "level", "log_fold_change", "q_value"
        columns = [name for name in listed if name in table]
        if ranks := [rank for rank in RANKS[:-2] if rank in table]:
            table["taxon"] = table[ranks].where(table[ranks] != "").ffill(axis=1)[ranks[-1]]
            columns.append("taxon")
        print()
        show_table(table[columns])


def topics(args: Namespace) -> None:
    model = read_model(args.model, args)
    with step(args, f"Finding topics in {size(model)}"):
        data = None if args.data is None else paths.read_plain(args.data, args)
        like = None if args.like is None else paths.read_store(args.like, args)
        names = args.names and dict(args.names)
        found = call(model.tmi.topics, args, data=data, like=like, names=names)
    save(found, args)
    table = pd.DataFrame({n: found[n].values for n in ("topic", "coherence", "name") if n in found})
    table.insert(1, "prevalence", [f"{share:.1%}" for share in found["prevalence"].values])
    show_table(table.assign(states=[", ".join(map(str, row)) for row in found["state"].values]))


def nearest(args: Namespace) -> None:
    model = read_model(args.model, args)
    with step(args, f"Searching {size(model)}"):
        query: object = None
        if args.text is not None:
            args.text = {text: text for text in args.text}
        elif args.query is not None:
            query = paths.read_plain(args.query, args)
        else:
            query = _as_labels(args.label, model[model["intensive"].dims[0]])
        data = None if args.data is None else paths.read_plain(args.data, args)
        found = call(model.tmi.nearest, args, query=query, data=data)
    _show_neighbors(save(found, args))


def similar(args: Namespace) -> None:
    model = read_model(args.model, args)
    found = call(model.tmi.similar_states, args, state=_as_labels(args.state, model["state"]))
    _show_neighbors(save(found, args))


def _show_neighbors(found: xr.Dataset) -> None:
    titled = found.reset_coords([name for name in found.coords if name == "neighbor_title"])
    show_table(titled.reset_coords(drop=True).to_dataframe(found["neighbor"].dims).reset_index())


def prevalence(args: Namespace) -> None:
    found = paths.read_store(args.topics, args)
    table = save(call(found.tmi.prevalence, args), args)
    shares = table["prevalence"].to_pandas().map("{:.1%}".format).rename(columns=str)
    show_table(shares.assign(samples=table["n_samples"].values).reset_index())
    if args.plot is not None:
        from tmi_xr._plot.saving import save_plot

        draw = partial(found.tmi.plot.prevalence, args.by, period=args.period)
        save_plot(draw, paths.place(args.plot, args), args.overwrite)
        note(args, f"Wrote {args.plot}")


def compare(args: Namespace) -> None:
    ds = _read_every_state(args, found := paths.read_store(args.topics, args))
    show_table(_tested(found.tmi.compare, args, ds, data=ds).to_dataframe().reset_index())


def _as_labels(typed: list[str], coord: xr.DataArray) -> list[object]:
    """What is typed is text, though the labels may be numbers or dates."""
    labels = pd.Index(coord.values.ravel())
    known = dict(zip(labels.astype(str), labels, strict=True))
    return [known.get(text, text) for text in typed]


def export(args: Namespace) -> None:
    from tmi_xr._export.files import export

    results = [paths.read_store(path, args) for path in args.stores]
    folder = paths.place(args.output, args)
    for written in export(results, folder, args.format, args.overwrite, args.progress):
        note(args, f"Wrote {written}")


def anndata(args: Namespace) -> None:
    from tmi_xr._export.annotated import write_anndata

    model, source = read_model(args.model, args), args.adata and paths.place(args.adata, args)
    with step(args, f"Embedding {size(model)}"):
        write_anndata(model, source, args.key, paths.place(args.output, args), args.overwrite)
    note(args, f"Wrote {args.output}")


def plot(args: Namespace) -> None:
    from tmi_xr._plot.saving import save_plot

    ds = paths.read_store(args.input, args)
    if any(given := (args.states, args.by, args.collapse)) and not all(given[:2]):
        raise InputError("A plot of a table needs both --states and --by.")
    ds = paths.collapsed(ds, args)
    plots = ds.tmi.plot
    usual = plots.differential if "q_value" in ds else plots.embedding
    draw = plots.effects if args.effects else plots.abundance if args.states else usual
    kinds = [plots.embedding, plots.differential, plots.abundance]
    _refuse_flags_of_others(args, draw, kinds, f"A plot of {args.input}")
    if args.states is not None:
        args.states = _as_labels(args.states, ds.get("state", xr.DataArray([])))
    if args.new is not None:
        args.new = paths.read_store(args.new, args)
    if args.level is not None and "level" in ds.coords:
        [args.level] = _as_labels([args.level], ds["level"])
    with step(args, f"Drawing {size(ds)}"):
        save_plot(lambda: call(draw, args), paths.place(args.output, args), args.overwrite)
    note(args, f"Wrote {args.output}")


def report(args: Namespace) -> None:
    if args.text is not None or args.format == "texts":
        vars(args).update({n: v for n, v in _FOR_TOPICS.items() if vars(args)[n] is None})
    if isinstance(args.topics, str):
        args.topics = paths.read_store(args.topics, args)
    model = read_input(args)
    data = None if args.data is None else paths.read_plain(args.data, args)
    if "extensive" not in model:
        data, model = model, _fitted_for_report(paths.as_table(model, args), args)
    elif args.n_components is not None:
        raise InputError(f"{args.input[0]} is fitted already. Leave out -k.")
    with step(args, f"Describing {size(model)}"):
        call(model.tmi.report, args, args.output, data=data)
    if args.sample_label is None and "title" in model.coords:
        note(args, "To show and search the titles, add --sample-label title.")
    note(args, f"Wrote {args.output}")


def _fitted_for_report(ds: xr.Dataset, args: Namespace) -> xr.Dataset:
    for flag in ("color", "menu", "groups", "sample_label", "label"):  # a typo must not cost a fit
        for name in filter(None, np.ravel(vars(args)[flag] or []).tolist()):
            values_along(ds, name, "state" if flag == "label" else "sample", flag)
    with step(args, f"Fitting {size(ds)}"):
        return call(ds.tmi.fit, args)
