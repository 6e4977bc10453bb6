"""The files that a path, a folder or a list of paths stands for, read as one table."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmi_xr._errors import InputError, name_some, warn
from tmi_xr._read.entries import Entries, Labels, labelled
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.profiles import NoSuchLevelError
from tmi_xr._read.formats.single_cell import matrices_in
from tmi_xr._read.formats.texts import TEXT_FILE, read_documents, read_text_column
from tmi_xr._read.input_file import InputFile
from tmi_xr._read.registry import FORMATS, ONE_SAMPLE, detect, opened
from tmi_xr._schema.single_cell import with_suffixes
from tmi_xr._store import is_store

_FILES_JUDGED = 20  # enough to tell a folder of prose from one of tables


class Inputs(NamedTuple):
    """`whole` stands for the files in messages. It is one of them, or their folder."""

    whole: InputFile
    files: list[InputFile]
    format: str
    many: bool = False

    def read(self, entries: Entries) -> Labels:
        """Fill the entries, and return the labels of the samples and of the states."""
        if self.whole.options.text is not None:
            return read_text_column(self.files, entries)
        if not self.many:
            return FORMATS[self.format].read_oriented(self.whole, entries)
        if self.format == "texts":
            return read_documents(self.files, [file.name for file in self.files], entries)
        return _joined_by_state(self.files, self.format, entries)


def find_inputs(sources: list[InputFile], format: str | None, *, is_list: bool) -> Inputs:
    first, alone = sources[0], len(sources) == 1
    if alone and (format == "zarr" or (not format and is_store(first.location))):
        return Inputs(first, sources, "zarr")
    if alone and first.is_folder():
        return _folder(first, format)
    for each in sources:
        if format == "zarr" or each.is_folder():
            raise each.error("a list may hold only files. Read each folder or store by itself.")
    if is_list and format is None and _are_texts(sources):
        format = "texts"
    files, formats = zip(*(opened(source, format) for source in sources), strict=True)
    for file, own in zip(files, formats, strict=True):
        if own != formats[0]:
            raise file.error(
                f"this is in the {own} format, but {files[0].path} is in the {formats[0]} format. "
                "Pass files of one kind."
            )
    return Inputs(files[0], list(files), formats[0], is_list)


def _folder(folder: InputFile, format: str | None) -> Inputs:
    if folder.options.text is None and format in ("10x", "texts"):
        return Inputs(folder, [folder], format)
    files, kind_of = [folder.inside(name) for name in folder.files_below(depth=1)], cache(_kind)
    if folder.options.text is None and format is None:
        format = _folder_format(folder, files, map(kind_of, files))
        if format not in ONE_SAMPLE:
            return Inputs(folder, [folder], format)
    # A format that is named may be one that the content does not show.
    chosen = [file for file in files if kind_of(file) and format in (kind_of(file), None)] or files
    if not chosen:
        raise folder.error("this folder holds no files.")
    if others := sorted({file.name for file in files} - {file.name for file in chosen}):
        folder.warn(f"these files are of another kind and are left out: {name_some(others)}.")
    return find_inputs(chosen, format, is_list=True)._replace(whole=folder)


def _folder_format(folder: InputFile, files: list[InputFile], kinds: Iterator[str | None]) -> str:
    """`kinds` are the files' formats, which are detected only if they are needed."""
    if matrices_in(folder):
        return "10x"
    texts = [file for file in files if file.is_named(".txt")]
    if 2 * len(texts) > len(files) and _are_texts(texts):
        return "texts"
    if tools := sorted(set(ONE_SAMPLE).intersection(kinds), key=ONE_SAMPLE.index):
        if len(tools) == 1:
            return tools[0]
        raise folder.error(
            f"this folder holds files of several tools. Pass format= one of {name_some(tools)}."
        )
    # Texts may lie in folders of their own.
    names = folder.files_below()
    below = [name for name in names if name.lower().endswith(TEXT_FILE)]
    if any("/" in name for name in below) and _are_texts(list(map(folder.inside, below))):
        return "texts"
    if len(files) > 1:
        detect(files[0])  # its error, such as one of encoding, may be the cause
    raise folder.error(
        "this folder is neither a Zarr store nor a 10x folder, and holds no texts or reports of "
        f"one sample each; it holds {name_some(names) or 'nothing'}. Pass the path "
        "of a table. To read every file, pass format=, such as format='tsv' or format='texts'."
    )


def _kind(file: InputFile) -> str | None:
    try:
        return detect(file)
    except InputError:
        return None


def _are_texts(files: list[InputFile]) -> bool:
    """Tell `.txt` files of prose from tables, by some that are spread over the list."""
    options, some = files[0].options, files[:: -(-len(files) // _FILES_JUDGED)]
    if options.samples or options.text or not all(file.is_named(".txt") for file in files):
        return False
    of_a_tool = any(_kind(file) in ONE_SAMPLE for file in some)
    return not of_a_tool and 2 * sum(map(_is_mostly_numbers, some)) < len(some)


def _is_mostly_numbers(file: InputFile) -> bool:
    _, chunk = next(file.chunks(), (0, ""))
    words = chunk[: 2**13].translate(str.maketrans(",;:", "   ")).split()
    return 3 * sum(map(is_number, words)) > len(words)


def _joined_by_state(files: list[InputFile], format: str, entries: Entries) -> Labels:
    places: dict[Hashable, int] = {}
    sample_frames, state_frames, n_samples, failure = [], [], 0, None
    notes: dict[str, list[str]] = defaultdict(list)  # so that each warning is given once
    for at, file in enumerate(files, 1):
        file.notes, own = [], Entries()
        try:
            samples, states = FORMATS[format].read_oriented(file, own)
        except NoSuchLevelError as error:
            failure, samples, states = failure or error, labelled([""]), labelled([])
        if not len(states):
            file.warn("nothing is listed at this level, so the sample is all zeros.")
        known, labels = len(places), with_suffixes(states.index, "state", file.warn)
        columns = np.array([places.setdefault(each, len(places)) for each in labels.tolist()], int)
        if len(places) > known:
            state_frames.append(states.set_axis(labels)[columns >= known])
        for own_rows, own_columns, values in own.parts:
            entries.add(own_rows + n_samples, columns[own_columns], values, at / len(files))
        sample_frames.append(samples)
        n_samples += len(samples)
        for note in file.notes:
            notes[note].append(file.name)
    if failure and not places:
        raise failure
    for note, names in notes.items():
        warn(f"{name_some(names, 3)}: {note}")
    states = pd.concat(state_frames or [labelled([])])
    return _samples(files, sample_frames, format in ONE_SAMPLE), states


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
