"""Many files as one table, joined by state."""

from collections import defaultdict
from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.stream import Labels, NoSuchLevelError, Piece, Pieces, Stream, labelled
from tmi_xr._schema.single_cell import with_suffixes


def joined_by_state(
    files: list[InputFile], read: Callable[[InputFile], Stream], *, of_one_sample: bool
) -> Stream:
    """Stream the files in turn. `of_one_sample` says that their tool writes one for each sample."""
    places: dict[Hashable, int] = {}
    states: list[pd.DataFrame] = []
    samples: list[pd.DataFrame] = []
    notes: dict[str, list[str]] = defaultdict(list)
    failure, seen = None, 0
    for at, file in enumerate(files, 1):
        file.notes = []
        try:
            held = list(pieces := Pieces(read(file)))
            labels = pieces.labels
        except NoSuchLevelError as error:
            failure, held, labels = failure or error, [], Labels(labelled([""]), labelled([]))
        if not len(labels.states):
            file.warn("nothing is listed at this level, so the sample is all zeros.")
        known, own = len(places), with_suffixes(labels.states.index, "state", file.warn)
        columns = np.array([places.setdefault(label, len(places)) for label in own.tolist()], int)
        if len(places) > known:
            states.append(labels.states.set_axis(own)[columns >= known])
        for piece in held:
            yield Piece(piece.samples + seen, columns[piece.states], piece.values, at / len(files))
        samples.append(labels.samples)
        seen += len(labels.samples)
        for note in file.notes:
            notes[note].append(file.name)
    if failure and not places:
        raise failure
    for note, names in notes.items():
        warn(f"{name_some(names, 3)}: {note}")
    return Labels(_samples(files, samples, of_one_sample), pd.concat(states or [labelled([])]))


def _samples(
    files: list[InputFile], frames: list[pd.DataFrame], of_one_sample: bool
) -> pd.DataFrame:
    """Name a file's only sample after the file, unless each has a label of its own."""
    numbered = any(isinstance(frame.index, pd.RangeIndex) for frame in frames)
    if of_one_sample or numbered or not pd.concat(frames).index.is_unique:
        alike = len({file.name for file in files}) == 1 < len(files)
        names = [file.folder_name if alike else file.sample_name for file in files]
        frames = [
            frame.set_axis(pd.Index([name], object)) if len(frame) == 1 else frame
            for name, frame in zip(names, frames, strict=True)
        ]
    owners: dict[Hashable, InputFile] = {}
    for file, frame in zip(files, frames, strict=True):
        for label in frame.index:
            if (owner := owners.setdefault(label, file)) is not file:
                raise InputError(
                    f"{owner.path} and {file.path} both hold the sample {name_some([label])}. "
                    "Pass a list of the files of one kind, with each sample in one of them."
                )
    merged = [file.name for file, frame in zip(files, frames, strict=True) if len(frame) > 1]
    if of_one_sample and 0 < len(merged) < len(files):
        warn(
            f"{name_some(merged)}: these files hold several samples, and the others one each. If "
            "they were merged from the others, leave them out, or samples are read twice."
        )
    return pd.concat(frames)
