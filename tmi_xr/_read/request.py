"""The arguments of `read` or `ingest`, checked, and with the files that they name opened."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import xarray as xr

from tmi_xr import _store as stores
from tmi_xr._errors import InputError
from tmi_xr._read.formats.dialect import LOCAL_HABITS, OVERRIDES, dialect_of
from tmi_xr._read.formats.input_file import InputFile
from tmi_xr._read.formats.registry import DELIMITED, FORMATS, NAMES
from tmi_xr._read.formats.stream import Options
from tmi_xr._read.formats.workbook import Worksheet
from tmi_xr._read.inputs import Inputs, listed_inputs, one_input
from tmi_xr._read.metadata import Join, joined
from tmi_xr._schema.arguments import one_of

_JOINS = {"metadata": "sample", "taxonomy": "state"}


class Request:
    """`inputs` is None if the path names a store. `given` has the arguments by name."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given
        self.options = Options(**{field.name: given[field.name] for field in fields(Options)})
        self._overrides = {name: given[name] for name in OVERRIDES if given[name] is not None}
        if self.options.samples is not None:
            one_of("samples", self.options.samples, ("rows", "columns"))
        format = None if given["format"] is None else one_of("format", given["format"], NAMES)
        sources = [self._file(path, "table", OVERRIDES) for path in _paths(given["path"])]
        self._source, self.inputs = sources[0], self._inputs(sources, format)
        taken = self._check_options()
        # What the table has no use for is meant for the files that are joined to it.
        plain = (*LOCAL_HABITS, *(name for name in OVERRIDES if name not in taken))
        self.joins = {
            dim: self._join(role, plain) for role, dim in _JOINS.items() if given[role] is not None
        }

    def stored(self) -> xr.Dataset:
        return joined(stores.open_store(self._source.location), self.joins)

    def _file(self, path: object, role: str, plain: tuple[str, ...]) -> InputFile:
        return InputFile(
            path, dialect_of(role, self._overrides, plain), self._given["storage_options"]
        )

    def _inputs(self, sources: list[InputFile], format: str | None) -> Inputs | None:
        source, *others = sources
        if not others and (format == "zarr" or (not format and stores.is_store(source.location))):
            return None
        if _is_one_path(self._given["path"]) or (not others and source.is_folder()):
            return one_input(source, format, self.options)
        for each in sources:
            if format == "zarr" or each.is_folder():
                raise each.error("a list may hold only files. Read each folder or store by itself.")
        return listed_inputs(sources, format, self.options)

    def _join(self, role: str, plain: tuple[str, ...]) -> Join:
        given, taken = self._given[role], None
        if _is_one_path(given):
            given = self._file(given, role, plain)
            table = self.inputs and self.inputs.whole
            if isinstance(table, Worksheet) and given.path == self._source.path:
                taken = table.sheet_name
        return Join(given, _JOINS[role], taken)

    def _check_options(self) -> set[str]:
        """Refuse an option that nothing takes, and return those that the table does."""
        source, options = self._source, self.options
        name = "zarr"
        taken: set[str] = set()
        if self.inputs:
            name = self.inputs.format
            taken = {"samples", *FORMATS[name].options, *(DELIMITED if options.text else ())}
            if isinstance(self.inputs.files[0], Worksheet):
                taken = taken - {"encoding", "delimiter"} | {"sheet"}
            _check_side(source, name, options)
            name = "xlsx" if "sheet" in taken and name == "csv" else name
        used = [field.name for field in fields(options) if getattr(options, field.name) is not None]
        if not any(_is_one_path(self._given[role]) for role in _JOINS):
            used += self._overrides
        for option in used:
            if option not in (*taken, "like"):  # which a table that is counted has no need of
                raise source.error(f"{option}= does not apply to the {name} format. Leave it out.")
        return taken


def _check_side(source: InputFile, name: str, options: Options) -> None:
    side = FORMATS[name].samples
    if side and options.samples not in (None, side):
        raise source.error(
            f"the {name} format has its samples in {side}, so leave samples= out. "
            "If this file was transposed, follow with .rename(sample='state', state='sample'); "
            "if it is a plain table, pass format='csv'."
        )
    if options.samples and options.columns is not None:
        raise source.error("columns= says where the samples are, so leave samples= out.")


def _is_one_path(path: object) -> bool:
    return isinstance(path, str | os.PathLike)


def _paths(path: object) -> list[object]:
    """Return one path, or those of a list. Anything else is left for `InputFile` to refuse."""
    if _is_one_path(path) or not isinstance(path, Iterable) or getattr(path, "ndim", 1) != 1:
        return [path]
    if not (paths := list(path)):
        raise InputError("The list of paths is empty. Check the pattern that made it.")
    if not all(map(_is_one_path, paths)) or isinstance(path, Mapping):
        return [path]
    # A glob's order differs from one disk to another.
    return paths if hasattr(path, "__getitem__") else sorted(paths, key=str)
