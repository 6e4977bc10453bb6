"""Every variable that a result can hold, and the kinds of Dataset that they make."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import xarray as xr

from tmi_xr._errors import InputError

# A result has the oldest format that reads it rightly. A dispersion needs 2, and a learned prior 3.
FORMAT, NEWEST_FORMAT = 1, 3
RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species", "strain")
TESTS = ("permanova", "permdisp", "differential")
# The coord that holds them, as 10x's files, scanpy, CELLxGENE, GTF and Bioconductor name it.
GENE_SYMBOLS = (
    "gene_symbol",
    "gene_symbols",
    "feature_name",
    "gene_name",
    "symbol",
    "Symbol",
    "SYMBOL",
)

LONG_NAMES = {
    "intensive": "λ",
    "extensive": "Y",
    "ridge_factor": "F, where the penalty on a sample is ½‖λF‖²",
    "prior_factor": "the parts of a learned prior, beside the ridge factor",
    "fit_profile": "mean q of the samples in the fit",
    "known_shift": "change in the mean of λ for a unit of known λ",
    "fit_information": "how much the fitted counts tell of the state",
    "known_intensive": "known λ",
    "known_extensive": "Y of the known components",
    "known_mean": "mean known λ of the training samples",
    "fit_weight": "weight in the objective",
    "fit_total": "total of the sample, with any pseudocount",
    "kl": "KL(x‖q) in nats",
    "null_kl": "KL from the model's mean profile, in nats",
    "unexplained": "whether the model explains the sample worse than its mean profile does",
    "loss": "objective",
}


def variable(name: str, dims: tuple[str, ...], values: object, **attrs: object) -> xr.Variable:
    """Make a result's variable, with its `long_name`."""
    return xr.Variable(dims, values, {"long_name": LONG_NAMES[name], **attrs})


def kind_of(obj: xr.Dataset | xr.DataArray) -> Literal["data", "model", "embedding"]:
    """Tell what an object is. A path is a model, and so is a model merged with its data."""
    if isinstance(obj, xr.Dataset):
        if {"intensive", "extensive"} & set(obj.data_vars):
            return "model"
        if {"embedding", "eigenvalue"} <= set(obj.data_vars):
            return "embedding"
    return "data"


def check_format(attrs: Mapping, what: str) -> None:
    """Refuse what a later release wrote in a format that this one does not know."""
    found = attrs.get("tmi_format", FORMAT)
    if found > NEWEST_FORMAT:
        raise InputError(
            f"This {what} has format {found}, and this tmi_xr reads formats up to "
            f"{NEWEST_FORMAT}. Please upgrade tmi_xr."
        )


def check_formats(ds: xr.Dataset, what: str) -> None:
    for attrs in (ds.attrs, *(variable.attrs for variable in ds.variables.values())):
        check_format(attrs, what)


def format_of(ds: xr.Dataset) -> int:
    """Return the format that a store of this Dataset needs."""
    return max([FORMAT, *(int(v.attrs.get("tmi_format", FORMAT)) for v in ds.variables.values())])


def refuse_raw_view(obj: xr.Dataset | xr.DataArray) -> None:
    """`xr.open_zarr` shows a sparse store without its table, which saving would then destroy."""
    if "tmi_hint" in obj.attrs:
        raise InputError(
            "This is a sparse store's raw layout, which lacks the table itself. Open it with "
            "tmi_xr.read(store)."
        )


def coords_over(obj: xr.Dataset | xr.DataArray, *dims: Hashable) -> dict[Any, xr.Variable]:
    """Return the coords that lie along these dims and no other, loaded, without encodings."""
    return {
        name: xr.Variable(coord.dims, coord.variable.compute().data, coord.attrs)
        for name, coord in obj.coords.items()
        if coord.dims and set(coord.dims) <= set(dims)
    }
