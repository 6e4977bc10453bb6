"""R's `.rds` files: a matrix, a data frame, or a phyloseq object.

rdata parses the file. Its own conversion is not used, since that loses the shape of a matrix of
text, and all but one of the columns that share a name.
"""

import bz2
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BufferedIOBase
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from tmi_xr._arrays import Array
from tmi_xr._errors import InputError, name_some
from tmi_xr._read.entries import Entries, Labels
from tmi_xr._read.formats.dense import no_side
from tmi_xr._read.formats.parquet import frame_table
from tmi_xr._read.input_file import InputFile
from tmi_xr._schema.taxonomy import with_ranks

if TYPE_CHECKING:
    from rdata.parser import RData, RObject

_XDR = b"X\n\0\0\0"  # starts what saveRDS writes, under its compression
# gzip is undone for every file.
_PACKED: dict[bytes, Callable[[IO[bytes]], BufferedIOBase]] = {
    b"BZh": bz2.BZ2File,
    b"\xfd7z": lzma.LZMAFile,
}
_SAVE_AGAIN = (
    "In R, save the counts alone with saveRDS(counts, path), as a matrix, a dgCMatrix, a data "
    "frame or a phyloseq object."
)


def is_rds(source: InputFile) -> bool:
    """A workspace counts too, so that it gets the right advice."""
    named = re.search(r"\.(?:rds|rda|rdata)$", source.name, re.IGNORECASE)
    return bool(re.match(_XDR + rb"|RD[XA][23]\n", source.head) or named)


def read_rds(source: InputFile, entries: Entries) -> Labels:
    with _opened(source) as value:
        if value.is_a("phyloseq", "otu_table"):
            return _phyloseq(source, value, entries)
        if value.is_a("dgCMatrix"):
            return _sparse(source, value, entries)
        frame = _frame(source, value)
    levels = int(not isinstance(frame.index, pd.RangeIndex))
    frame = frame.reset_index(drop=not levels, names="", allow_duplicates=True)
    frame.attrs["levels"] = levels
    return frame_table(source, iter([frame]), entries)


def rds_frame(source: InputFile) -> pd.DataFrame:
    """Read metadata, or a taxonomy such as DADA2's matrix of ranks."""
    with _opened(source) as value:
        return _frame(source, value)


@dataclass(frozen=True)
class _Value:
    """An object of R, with the encoding of its unmarked text."""

    node: "RObject"
    encoding: str

    def attribute(self, name: str) -> "_Value | None":
        """Return an attribute or a slot. An empty slot holds a symbol."""
        pair = self.node.attributes
        while pair is not None and pair.tag is not None:
            if (pair.tag.referenced_object or pair.tag).value.value == name.encode():
                is_null = pair.value[0].info.type.name in ("SYM", "REF", "NILVALUE")
                return None if is_null else replace(self, node=pair.value[0])
            pair = pair.value[1]
        return None

    def __getitem__(self, name: str) -> Array:
        found = self.attribute(name)
        return np.empty(0, object) if found is None else found.values()

    def is_a(self, *classes: str) -> bool:
        return not set(classes).isdisjoint([*self["class"], *self[".S3Class"]])

    def items(self) -> list["_Value"]:
        return [replace(self, node=node) for node in self.node.value]

    def values(self) -> Array:
        """Return a vector, with NA as None among text, and otherwise as NaN."""
        if (kind := self.node.info.type.name) == "STR":
            return np.array([self._text(node) for node in self.node.value], object)
        if kind not in ("LGL", "INT", "REAL"):
            return np.full(len(self.node.value or ()), None)  # such as a column of lists
        values = self.node.value
        if np.ma.is_masked(values):
            return values.astype(object if kind == "LGL" else float).filled(np.nan)
        return np.asarray(values)

    def _text(self, node: "RObject") -> str | None:
        from rdata.parser import CharFlags

        marks = {CharFlags.UTF8: "utf-8", CharFlags.LATIN1: "latin-1"}
        encoding = next((e for mark, e in marks.items() if node.info.gp & mark), self.encoding)
        return None if node.value is None else node.value.decode(encoding)

    def column(self) -> Array | pd.Categorical | pd.DatetimeIndex:
        values = self.values()
        if self.is_a("factor"):
            codes, levels = np.nan_to_num(values).astype(int), np.array([None, *self["levels"]])
            return pd.Categorical(levels[codes], pd.Index(levels).dropna())
        if self.is_a("Date", "POSIXct"):
            return pd.to_datetime(values, unit="D" if self.is_a("Date") else "s")
        return values

    def dim_names(self, attribute: str, shape: Array) -> list[pd.Index]:
        """Return the labels of the rows and of the columns. Without any, they count from 1."""
        found = self.attribute(attribute)
        names = [each.values() for each in found.items()] if found else [np.empty(0)] * 2
        return [
            pd.Index(map(str, own), object) if len(own) else pd.RangeIndex(1, size + 1)
            for own, size in zip(names, shape, strict=True)
        ]


@contextmanager
def _opened(source: InputFile) -> Iterator[_Value]:
    # rdata checks a file with assertions, and with whatever a wrong type or length then raises.
    errors = AssertionError, ValueError, TypeError, LookupError, AttributeError, UnboundLocalError
    of_archives = EOFError, OSError, lzma.LZMAError
    with (
        source.seekable() as raw,
        source.reporting_damage(".rds file", *errors, *of_archives, RecursionError),
    ):
        file = _PACKED[source.head[:3]](raw) if source.head[:3] in _PACKED else raw
        content = bytearray()
        while block := file.read(2**22):
            content += block
            source.check_unpacked(len(content))
        if not content.startswith(_XDR):
            raise source.error(f"this is not a file of one object of R. {_SAVE_AGAIN}")
        try:
            parsed = _parsed(content)
        except NotImplementedError as error:
            raise source.error(f"it cannot be read ({error}). {_SAVE_AGAIN}") from error
        encoding = source.options.encoding or parsed.extra.encoding or "utf-8"
        try:
            yield _Value(parsed.object, encoding)
        except UnicodeError as error:
            advice = source.options.advice("encoding", "cp1252")
            raise source.error(f"its text is not {encoding}. Name its own: {advice}.") from error


def _parsed(content: bytearray) -> "RData":
    try:
        from rdata.parser import DEFAULT_ALTREP_MAP, RObjectType
        from rdata.parser._xdr import ParserXDR
    except ImportError as error:
        raise InputError("Reading .rds needs rdata. Run: pip install 'rdata<1.2'") from error

    class Parser(ParserXDR):
        """Takes a raw vector, which rdata refuses, for a string. `refseq` holds one."""

        def parse_R_object(self, *args: Any, **options: Any) -> "RObject":
            with self.file.getbuffer() as buffer:
                if buffer[at := self.file.tell() + 3] == RObjectType.RAW.value:
                    buffer[at] = RObjectType.CHAR.value  # which has the same layout
            return super().parse_R_object(*args, **options)

    after_mark = memoryview(content)[2:]
    parser = Parser(after_mark, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
    return parser.parse_all()


def _frame(source: InputFile, value: _Value) -> pd.DataFrame:
    if value.is_a("data.frame"):
        columns = [each.column() for each in value.items()]
        # Rows that R only counts have the names NA and their number.
        names = value["row.names"]
        counted = names.dtype != object and (not len(names) or np.isnan(names[0]))
        index = pd.RangeIndex(1, len(columns[0]) + 1) if counted else pd.Index(names, names.dtype)
        return pd.DataFrame(dict(enumerate(columns)), index).set_axis(value["names"], axis=1)
    if len(shape := value["dim"]) != 2:
        kind = name_some(value["class"]) or "a list, a vector or an array"
        raise source.error(f"it holds {kind}, which is no table. {_SAVE_AGAIN}")
    rows, names = value.dim_names("dimnames", shape)
    return pd.DataFrame(value.values().reshape(shape, order="F"), rows, names.map(str))


def _sparse(source: InputFile, value: _Value, entries: Entries) -> Labels:
    rows, columns = value.dim_names("Dimnames", value["Dim"])
    if source.options.samples is None:
        raise no_side(source, list(rows[:3]), list(columns[:3]))
    matrix = sparse.csc_array((value["x"], value["i"], value["p"]), (len(rows), len(columns)))
    matrix.check_format(full_check=True)
    listed = matrix.tocoo()
    entries.add(listed.row, listed.col, listed.data)
    return pd.DataFrame(index=rows), pd.DataFrame(index=columns)


def _phyloseq(source: InputFile, value: _Value, entries: Entries) -> Labels:
    if source.options.samples or source.options.columns:
        raise source.error("phyloseq says where its samples are, so leave samples= out.")
    table = value.attribute("otu_table") or value
    counts = _frame(source, table)
    counts = counts.T if table["taxa_are_rows"][0] else counts
    slots = map(value.attribute, ("sam_data", "tax_table"))
    samples, states = (
        _frame(source, slot).reindex(labels) if slot else pd.DataFrame(index=labels)
        for slot, labels in zip(slots, counts.axes, strict=True)
    )
    entries.add_dense(counts.to_numpy())
    return samples, with_ranks(states, is_taxonomy=True)
