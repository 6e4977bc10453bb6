"""A file as bytes, as numbered lines or as a seekable copy, with errors that name it."""

import errno
import gzip
import io
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, cast

from tmi_xr._errors import InputError, warn
from tmi_xr._read.options import Options
from tmi_xr._store import location_of, note_input, without_logins

MAX_LABELS = 10**8  # which take some GB as Python's strings
MAX_CELLS = 10**13  # a larger shape is more likely a damaged number than a table
# A small gzip file can unpack to any size, so what is held or copied has a limit.
MAX_LINE_CHARACTERS = 2**28  # a header of half a million DNA sequences
MAX_UNPACKED_BYTES = 2**33  # what a temporary folder can be expected to hold
CHUNK_CHARACTERS = 2**18  # enough that NumPy does the work, and few enough to stay in the cache
_HEAD_BYTES = 512  # which hold every signature: tar's comes last
_EXTENSION = re.compile(r"(?<=.)\.[A-Za-z]{2,}[0-9]?$")
# What the tools and the usual pipelines put after the sample's name.
TOOL_SUFFIXES = re.compile(
    r"(?<=.)(?:[._-](?:txt|tsv|csv|k2?report2?|report|kraken(?:2|uniq)?|bracken(?:_species)?"
    r"|metaphlan[234]?|profile|bugs_list|humann[234]?|featurecounts"
    r"|htseq|counts?|ReadsPerGene\.out"
    r"|(?:2_)?genefamilies|(?:3_)?reactions|(?:4_)?pathabundance|(?:5_)?pathcoverage))+$",
    re.IGNORECASE,
)


class MissingFileError(InputError, FileNotFoundError):
    """There is no such file."""


class InputFile:
    """A local path or an fsspec URL, gzipped or not, and the options that hold for it."""

    def __init__(self, path: str | os.PathLike[str], options: Options) -> None:
        self._given, self.options = os.fspath(path), options
        self.location = location_of(path, options.storage_options)
        self._files, self._key = self.location.open()
        # These go into messages and labels, so they hold no credentials.
        self.path = without_logins(self._given)
        bare = without_logins(self._key).removesuffix("?***")
        *_, self.folder_name, self.name = f"/{bare.rstrip('/')}".split("/")
        self.sample_name = TOOL_SUFFIXES.sub("", _EXTENSION.sub("", self.name.removesuffix(".gz")))
        self.done = 0.0  # the share of the file that has been read
        self.notes: list[str] | None = None  # one of many files holds its warnings here

    def is_named(self, *endings: str) -> bool:
        return self.name.lower().removesuffix(".gz").endswith(endings)

    @cached_property
    def _facts(self) -> dict[str, str | int]:
        """Ask a server once. A refusal is an error, and is not taken for a missing file."""
        with self.location.reporting_errors():
            try:
                return dict(self._files.info(self._key))
            except (FileNotFoundError, NotADirectoryError):
                return {}

    def is_file(self) -> bool:
        return self._facts.get("type") == "file"

    def is_folder(self) -> bool:
        # A web server's folder is a page of links.
        if self._facts.get("mimetype") == "text/html":
            with self.location.reporting_errors():
                return bool(self._files.isdir(self._key))
        return self._facts.get("type") == "directory"

    def files_below(self, depth: int | None = None) -> list[str]:
        """List the files of a folder by their paths in it, without the hidden ones."""
        with self.location.reporting_errors():
            paths = self._files.find(self._key, maxdepth=depth)
        names = (path[len(self._key.rstrip("/")) + 1 :] for path in paths)
        return sorted(name for name in names if "/." not in f"/{name}")

    def inside(self, name: str) -> "InputFile":
        local, remote = f"{self._given.rstrip('/')}/{name}", (self.location / name).address
        return InputFile(remote if "://" in self._given else local, self.options)

    def beside(self, *names: str) -> "InputFile | None":
        """Return the first of these neighbours that exists, gzipped or not."""
        path = self.location.address if "://" in self._given else self._given
        if not path.endswith(self.name):
            return None  # a signed link, or a file in an archive, opens only itself
        folder = path.removesuffix(self.name)
        found = (
            InputFile(folder + n + suffix, self.options) for n in names for suffix in ("", ".gz")
        )
        return next((source for source in found if source._files.isfile(source._key)), None)

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {message}")

    def warn(self, message: str) -> None:
        if self.notes is None:
            warn(f"{self.path}: {message}")
        else:
            self.notes.append(message)

    @contextmanager
    def reporting_damage(self, what: str, *errors: type[Exception]) -> Iterator[None]:
        """Report the errors by which a library refuses a file's content, and no others."""
        try:
            yield
        except errors as error:
            # A disk or a network raises OSError too, but as a subclass or with an errno.
            plain = type(error) in errors and getattr(error, "errno", None) in (None, errno.EINVAL)
            if isinstance(error, InputError) or (isinstance(error, OSError) and not plain):
                raise
            raise self.error(
                f"the {what} is damaged or cut short ({error!s:.200}). Copy or save it again."
            ) from error

    def check_limit(self, size: int, limit: int, unit: str, fix: str) -> None:
        if size > limit:
            raise self.error(f"it is past the limit of {limit:,} {unit}. {fix}")

    def check_shape(self, rows: int, columns: int) -> None:
        fix = "Check that the file is not damaged, or split the table."
        self.check_limit(max(rows, columns), MAX_LABELS, "samples or states", fix)
        self.check_limit(rows * columns, MAX_CELLS, "cells", fix)

    def check_unpacked(self, size: int) -> None:
        fix = "Unpack it yourself, and read the table that it holds."
        self.check_limit(size, MAX_UNPACKED_BYTES, "bytes unpacked", fix)

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Open the file as it is stored, and unpacked."""
        if not self.is_file():
            raise MissingFileError(f"{self.path}: there is no such file. Check the path.")
        note_input(self.location)
        with (
            self.location.reporting_errors(),
            self._files.open(self._key, "rb") as raw,
            self.reporting_damage("archive", EOFError, zlib.error, gzip.BadGzipFile),
        ):
            packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            try:
                yield raw, cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw
            except UnicodeError as error:
                raise self._not_text(getattr(error, "reason", str(error))) from error

    def _not_text(self, reason: str, line: int | None = None) -> InputError:
        return self.error(
            f"this is not {self.options.encoding or 'UTF-8'} text ({reason}). Name its encoding: "
            f"Excel in western countries writes CSV in {self.options.advice('encoding', 'cp1252')}"
            f", and 'Unicode Text' in {self.options.advice('encoding', 'utf-16')}.",
            line,
        )

    @cached_property
    def head(self) -> bytes:
        with self.open() as (_, unpacked):
            return unpacked.read(_HEAD_BYTES)

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Yield runs of whole lines, each with the number of its first line."""
        encoding = self.options.encoding or "utf-8"
        with self.open() as (raw, unpacked), io.TextIOWrapper(unpacked, encoding) as text:
            size, number = int(self._facts.get("size") or 0), 1
            while chunk := text.read(CHUNK_CHARACTERS):
                rest = text.readline(MAX_LINE_CHARACTERS + 1)
                fix = "Save the table with its longer side down the rows, or as BIOM HDF5."
                self.check_limit(len(rest), MAX_LINE_CHARACTERS, "characters in a line", fix)
                chunk = (chunk + rest).removeprefix("\ufeff")
                if "\0" in chunk:
                    reason = "it holds a zero byte, so it may also be binary or damaged"
                    raise self._not_text(reason, number + chunk.count("\n", 0, chunk.index("\0")))
                self.done = raw.tell() / size if size else 0.0
                yield number, chunk
                number += chunk.count("\n")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield numbered lines, without their ends."""
        for first, chunk in self.chunks():
            yield from enumerate(chunk.removesuffix("\n").split("\n"), first)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Open the unpacked bytes for random access."""
        with self.open() as (raw, unpacked):
            if unpacked is raw:
                yield raw
                return
            with tempfile.TemporaryFile() as copy:
                while block := unpacked.read(2**22):
                    copy.write(block)
                    self.check_unpacked(copy.tell())
                copy.seek(0)
                yield copy
