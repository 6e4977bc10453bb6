"""Many files as one table, joined by state."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.names import sample_name
from tmi_xr._read.formats.stream import (
    Labels,
    NoSuchLevelError,
    Piece,
    Stream,
    check_unique,
    labelled,
)


def joined_by_state(files: list[InputFile], parse: Callable[[InputFile], Stream]) -> Stream:
    """Stream the files in turn. One with a single sample gives it its name; others keep theirs."""
    places: dict[Any, int] = {}
    states: list[pd.DataFrame] = []
    samples: list[pd.DataFrame] = []
    notes: dict[str, list[InputFile]] = defaultdict(list)
    failure, seen = None, 0
    for at, (file, name) in enumerate(zip(files, _sample_names(files), strict=True)):
        file.notes = []
        try:
            pieces, labels = _whole(parse(file))
        except NoSuchLevelError as error:
            failure, pieces, labels = failure or error, [], Labels(labelled([name]), labelled([]))
        if not len(labels.states):
            file.warn("nothing is listed at this level, so the sample is all zeros.")
        for note in file.notes:
            notes[note].append(file)
        check_unique(file, labels.states.index, "state", refuse=True)
        known = len(places)
        own = [places.setdefault(label, len(places)) for label in labels.states.index.tolist()]
        columns = np.array(own, np.int64)
        if len(places) > known:
            states.append(labels.states[columns >= known])
        for rows, at_states, values, _ in pieces:
            yield Piece(rows + seen, columns[at_states], values, (at + 1) / len(files))
        single = len(labels.samples) == 1
        samples.append(
            labels.samples.set_axis(labelled([name]).index) if single else labels.samples
        )
        seen += len(labels.samples)
    if failure and not places:
        raise failure
    for note, where in notes.items():
        warn(f"{name_some([file.name for file in where], 3)}: {note}")
    _check_one_kind(files, samples)
    merged = [file.name for file, frame in zip(files, samples, strict=True) if len(frame) > 1]
    if 0 < len(merged) < len(files):
        warn(
            f"{name_some(merged)}: these files hold several samples, and the others one each. If "
            "they were merged from the others, leave them out, or samples are read twice."
        )
    return Labels(pd.concat(samples), pd.concat(states or [labelled([])]))


def _whole(stream: Stream) -> tuple[list[Piece], Labels]:
    pieces = []
    while True:
        try:
            pieces.append(next(stream))
        except StopIteration as end:
            return pieces, end.value


def _sample_names(files: list[InputFile]) -> list[str]:
    """Name samples by their files or, where those are all called alike, by their folders."""
    if len({file.name for file in files}) == 1 < len(files):
        return [file.folder_name for file in files]
    return [sample_name(file.name) for file in files]


def _check_one_kind(files: list[InputFile], samples: list[pd.DataFrame]) -> None:
    """Refuse two files of one sample, such as its gene families and its pathways."""
    owners: dict[Any, InputFile] = {}
    for file, frame in zip(files, samples, strict=True):
        for label in frame.index.unique() if len(frame) > 1 else frame.index:
            if (owner := owners.setdefault(label, file)) is not file:
                raise InputError(
                    f"{owner.path} and {file.path} both hold the sample {name_some([label])}. "
                    "Pass a list of the files of one kind, with each sample in one of them."
                )
