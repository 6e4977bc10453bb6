"""The files that a path, a folder or a list of paths stands for, and their format."""

from typing import NamedTuple

from tmi_xr._errors import InputError, name_some
from tmi_xr._read.formats.corpus import TEXT_FILE, read_documents
from tmi_xr._read.formats.documents import noting_prose, read_text_column
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.numbers import is_number
from tmi_xr._read.formats.registry import FORMATS, ONE_SAMPLE, detect, detect_table
from tmi_xr._read.formats.single_cell import matrices_in
from tmi_xr._read.formats.stream import Options, Stream
from tmi_xr._read.formats.workbook import Worksheet, is_workbook
from tmi_xr._read.many import joined_by_state

_FILES_JUDGED = 20  # enough to tell a folder of prose from one of tables


class Inputs(NamedTuple):
    """`whole` stands for the files in messages. It is one of them, or their folder."""

    whole: InputFile
    files: list[InputFile]
    format: str
    many: bool = False

    def stream(self, options: Options) -> Stream:
        read = FORMATS[self.format].read
        if options.text is not None:
            return read_text_column(self.files, options)
        if not self.many:
            return read(self.whole, options)
        if self.format == "texts":
            return read_documents(self.files, [file.name for file in self.files], options)
        tool = self.format in ONE_SAMPLE
        return joined_by_state(self.files, lambda file: read(file, options), of_one_sample=tool)


def one_input(source: InputFile, format: str | None, options: Options) -> Inputs:
    if not source.is_folder():
        source, format = _opened(source, format, options)
    elif options.text is not None or format not in ("10x", "texts"):
        return _folder(source, format, options)
    return Inputs(source, [source], format)


def listed_inputs(sources: list[InputFile], format: str | None, options: Options) -> Inputs:
    if format is None and _are_texts(sources, options):
        format = "texts"
    files, formats = zip(*(_opened(source, format, options) for source in sources), strict=True)
    for file, own in zip(files, formats, strict=True):
        if own != formats[0]:
            raise file.error(
                f"this is in the {own} format, but {files[0].path} is in the {formats[0]} format. "
                "Pass files of one kind."
            )
    return Inputs(files[0], list(files), formats[0], many=True)


def _opened(source: InputFile, format: str | None, options: Options) -> tuple[InputFile, str]:
    """Return the file or its sheet, and the format."""
    if options.text is not None and format in (None, "csv", "tsv", "xlsx", "parquet", "texts"):
        return Worksheet(source) if is_workbook(source) else source, "texts"
    with noting_prose(source):
        name = format or detect(source, options)
    if name == "xlsx" or (format and "header" in FORMATS[name].options and is_workbook(source)):
        source = Worksheet(source)
    return source, detect_table(source, options) if name == "xlsx" else name


def _folder(folder: InputFile, format: str | None, options: Options) -> Inputs:
    if format is None and matrices_in(folder):
        return Inputs(folder, [folder], "10x")
    files = [folder.inside(name) for name in folder.files_below(depth=1)]
    texts = [file for file in files if file.name.lower().endswith(TEXT_FILE)]
    if format is None and 2 * len(texts) > len(files) and _are_texts(texts, options):
        return Inputs(folder, [folder], "texts")
    kinds = [_kind(file, options) for file in files]
    if format is None and options.text is None:
        if not (found := [name for name in ONE_SAMPLE if name in kinds]):
            return _other_folder(folder, files, options)
        if len(found) > 1:
            raise folder.error(
                f"this folder holds files of several tools. Pass format= one of {name_some(found)}."
            )
        format = found[0]
    # A format that is named may be one that the content does not show.
    chosen = [f for f, kind in zip(files, kinds, strict=True) if kind and format in (kind, None)]
    if not (chosen := chosen or files):
        raise folder.error("this folder holds no files.")
    if others := sorted({file.name for file in files} - {file.name for file in chosen}):
        folder.warn(f"these files are of another kind and are left out: {name_some(others)}.")
    return listed_inputs(chosen, format, options)._replace(whole=folder)


def _other_folder(folder: InputFile, files: list[InputFile], options: Options) -> Inputs:
    """Take a folder with no tool's files for texts, which may lie in folders of their own."""
    names = folder.files_below()
    below = [name for name in names if name.lower().endswith(TEXT_FILE)]
    if any("/" in name for name in below) and _are_texts(list(map(folder.inside, below)), options):
        return Inputs(folder, [folder], "texts")
    if len(files) > 1:
        detect(files[0], options)  # its error, such as one of encoding, may be the cause
    raise folder.error(
        "this folder is neither a Zarr store nor a 10x folder, and holds no texts or reports of "
        f"one sample each; it holds {name_some(names) or 'nothing'}. Pass the path "
        "of a table. To read every file, pass format=, such as format='tsv' or format='texts'."
    )


def _kind(file: InputFile, options: Options) -> str | None:
    try:
        return detect(file, options)
    except InputError:
        return None


def _are_texts(files: list[InputFile], options: Options) -> bool:
    """Tell `.txt` files of prose from tables, by some that are spread over the list."""
    named = all(file.name.lower().endswith(TEXT_FILE) for file in files)
    if options.samples or options.text or not named:
        return False
    some = files[:: -(-len(files) // _FILES_JUDGED)]
    if any(_kind(file, options) in ONE_SAMPLE for file in some):
        return False
    return 2 * sum(map(_is_mostly_numbers, some)) < len(some)


def _is_mostly_numbers(file: InputFile) -> bool:
    _, chunk = next(file.chunks(), (0, ""))
    words = chunk[: 2**13].translate(str.maketrans(",;:", "   ")).split()
    return 3 * sum(map(is_number, words)) > len(words)
