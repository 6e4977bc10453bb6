"""SVMlight and LIBSVM: a line for each sample, with a target and then each `feature:value`."""

import io
import re

import numpy as np

from tmi_xr._arrays import Array, Rows
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, Options, Piece, Stream, check_shape, numbered
from tmi_xr._read.formats.vocabulary import find_vocabulary, states_named

_COMMENT = re.compile("#.*")
# What scikit-learn writes for a sample with no class and no feature, and skips when it reads.
_EMPTY_ROW = re.compile("^ $", re.MULTILINE)


def read_svmlight(source: InputFile, options: Options) -> Stream:
    vocabulary = find_vocabulary(source, options.vocabulary)
    if options.first_feature not in (None, 0, 1):
        raise InputError(f"first_feature must be 0 or 1, not {options.first_feature!r}.")
    shown = _first_feature(source) if options.first_feature is None else options.first_feature
    first = 1 if shown is None else shown
    targets: list[tuple[float, ...]] = []
    queries: list[int] = []
    width = 0
    for number, chunk in source.chunks():
        rows, own_targets, own_queries = _load(source, number, _EMPTY_ROW.sub("nan", chunk), first)
        width = max(width, int(rows.indices.max(initial=-1)) + 1)
        check_shape(source, len(targets) + len(own_targets), width)
        entries = rows.tocoo()
        yield Piece(entries.row + len(targets), entries.col, entries.data, source.done)
        targets += own_targets
        queries += own_queries.tolist()
    size = max(width, len(vocabulary[1])) if vocabulary else width
    if shown is None and width < size:
        raise source.error(
            f"it uses neither feature 0 nor feature {size}, so the first word of the vocabulary "
            "could be either 0 or 1. Pass first_feature=0 if scikit-learn wrote it, or "
            "first_feature=1 for SVMlight, LIBSVM and gensim."
        )
    described = numbered(len(targets), 0).assign(target=_target_column(targets))
    if len(queries) == len(targets):
        described["qid"] = queries
    return Labels(described, states_named(source, vocabulary, size, first))


def _first_feature(source: InputFile) -> int | None:
    """The format counts from 1, but scikit-learn writes from 0, and may say so in a comment."""
    for _, chunk in source.chunks():
        if said := re.search("# Column indices are (zero|one)-based", chunk):
            return int(said[1] == "one")
        text = "\n" + _COMMENT.sub("", chunk)
        if any(f"{space}0:" in text for space in " \t\n"):
            return 0
    return None


def _load(
    source: InputFile, number: int, text: str, first: int
) -> tuple[Rows, list[tuple[float, ...]], Array]:
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(
            io.BytesIO(text.encode()), multilabel=True, zero_based=not first, query_id=True
        )
    except (ValueError, OverflowError) as error:
        lines = text.removesuffix("\n").split("\n")
        if half := len(lines) // 2:  # the loader does not say where, so try each half
            _load(source, number, "\n".join(lines[:half]), first)
            _load(source, number + half, "\n".join(lines[half:]), first)
        raise source.error(
            f"expected a target and then feature:value pairs in rising order, not "
            f"{name_some(lines[:1])} ({str(error).rstrip('.'):.100}).",
            number,
        ) from error


def _target_column(targets: list[tuple[float, ...]]) -> Array | list[str]:
    """Return numbers or, where a sample may have several classes, text such as '1,3'."""
    if any(len(target) != 1 for target in targets):
        return [",".join(f"{v:.15g}" for v in target if not np.isnan(v)) for target in targets]
    values = np.array(targets).ravel()
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return values.astype(np.int64) if whole else values
