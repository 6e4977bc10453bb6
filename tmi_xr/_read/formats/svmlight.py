"""SVMlight and LIBSVM: a line for each sample, with a target and then each `feature:value`."""

import io
import re
from typing import Any

import numpy as np

from tmi_xr._errors import name_some
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import (
    Labels,
    Options,
    Piece,
    Stream,
    check_shape,
    numbered,
)
from tmi_xr._read.formats.vocabulary import find_vocabulary, states_named

_COMMENT = re.compile("#.*")


def read_svmlight(source: InputFile, options: Options) -> Stream:
    vocabulary = find_vocabulary(source, options.vocabulary)
    # The format counts from 1, but scikit-learn writes from 0.
    first = int(not any(_counts_from_zero(chunk) for _, chunk in source.chunks()))
    targets: list[tuple[float, ...]] = []
    queries: list[int] = []
    width = 0
    for number, chunk in source.chunks():
        rows, own_targets, own_queries = _load(source, number, chunk, first)
        if rows.nnz:
            width = max(width, int(rows.indices.max()) + 1)
        check_shape(source, len(targets) + len(own_targets), width)
        samples = np.repeat(np.arange(len(own_targets)), np.diff(rows.indptr)) + len(targets)
        yield Piece(samples, rows.indices, rows.data, source.done)
        targets += own_targets
        queries += own_queries.tolist()
    described = numbered(len(targets), 0).assign(target=_target_column(targets))
    if len(queries) == len(targets):
        described["qid"] = queries
    size = max(width, len(vocabulary[1])) if vocabulary else width
    return Labels(described, states_named(source, vocabulary, size, first))


def _counts_from_zero(chunk: str) -> bool:
    if "# Column indices are zero-based" in chunk:
        return True
    text = "\n" + _COMMENT.sub("", chunk)
    return any(f"{space}0:" in text for space in " \t\n")


def _load(source: InputFile, number: int, text: str, first: int) -> tuple[Any, Any, Any]:
    from sklearn.datasets import load_svmlight_file

    try:
        loaded = load_svmlight_file(
            io.BytesIO(text.encode()), multilabel=True, zero_based=not first, query_id=True
        )
    except (ValueError, OverflowError) as error:
        lines = text.removesuffix("\n").split("\n")
        if len(lines) > 1:
            # The loader does not say where, so try each half.
            half = len(lines) // 2
            _load(source, number, "\n".join(lines[:half]), first)
            _load(source, number + half, "\n".join(lines[half:]), first)
        raise source.error(
            f"expected a target and then feature:value pairs in rising order, not "
            f"{name_some(lines[:1])} ({str(error).rstrip('.'):.100}).",
            number,
        ) from error
    return loaded[0], loaded[1], loaded[2]


def _target_column(targets: list[tuple[float, ...]]) -> Any:
    """Return numbers or, where a sample may have several classes, text such as '1,3'."""
    if any(len(target) != 1 for target in targets):
        return [",".join(f"{value:.15g}" for value in target) for target in targets]
    values = np.array(targets).ravel()
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return values.astype(np.int64) if whole else values
