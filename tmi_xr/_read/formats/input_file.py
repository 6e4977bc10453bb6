"""A file as bytes, as numbered lines or as a seekable copy, with errors that name it."""

import gzip
import io
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import fsspec

from tmi_xr._errors import InputError

MAX_LINE_CHARACTERS = 2**28
MAX_BLANK_CHARACTERS = 2**22
MAX_UNPACKED_BYTES = 2**33
CHUNK_CHARACTERS = 2**18


class MissingFileError(InputError, FileNotFoundError):
    """There is no such file."""


class InputFile:
    """A local path or an fsspec URL, gzipped or not."""

    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"Expected a path or a URL, not {type(path).__name__}. "
                "For a table in memory, use tmi_xr.from_table(table)."
            )
        self.path = os.fspath(path)
        if "://" in self.path:
            self._files, self._key = fsspec.url_to_fs(self.path)
        else:
            self._files = fsspec.filesystem("file")
            self._key = os.path.abspath(os.path.expanduser(self.path))
        self.name = self._key.rstrip("/").replace(os.sep, "/").rpartition("/")[2]
        # How much of the file `chunks` has read, from 0 to 1.
        self.done = 0.0

    def is_file(self) -> bool:
        return bool(self._files.isfile(self._key))

    def is_folder(self) -> bool:
        return bool(self._files.isdir(self._key))

    def names_inside(self) -> list[str]:
        entries = self._files.ls(self._key, detail=False)
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in entries)

    def inside(self, name: str) -> "InputFile":
        return InputFile(f"{self.path.rstrip('/')}/{name}")

    def beside(self, *names: str) -> "InputFile | None":
        """Return the first of these neighbours that exists, gzipped or not."""
        folder = self.path.removesuffix(self.name)
        found = (InputFile(folder + name + suffix) for name in names for suffix in ("", ".gz"))
        return next((source for source in found if source.is_file()), None)

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {message}")

    @contextmanager
    def _raw(self) -> Iterator[IO[bytes]]:
        if not self.is_file():
            raise MissingFileError(f"{self.path}: there is no such file. Check the path.")
        with self._files.open(self._key, "rb") as raw:
            yield raw

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], Any]]:
        """Open the file as it is stored, and unpacked."""
        with self._raw() as raw:
            packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            try:
                yield raw, gzip.GzipFile(fileobj=raw) if packed else raw
            except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
                raise self.error(
                    f"the archive is damaged or cut short ({error}). Copy or download it again."
                ) from error
            except UnicodeDecodeError as error:
                raise self.error(
                    f"this is not UTF-8 text (byte {error.object[error.start]:#04x}). Save it with "
                    "the UTF-8 encoding; in a spreadsheet, choose 'CSV UTF-8'."
                ) from error

    def head(self, size: int) -> bytes:
        with self._open() as (_, unpacked):
            return bytes(unpacked.read(size))

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Yield runs of whole lines, each with the number of its first line."""
        with self._open() as (raw, unpacked), io.TextIOWrapper(unpacked, "utf-8-sig") as text:
            size, number, blank = self._size(), 1, 0
            while chunk := text.read(CHUNK_CHARACTERS):
                rest = text.readline(MAX_LINE_CHARACTERS)
                if len(rest) == MAX_LINE_CHARACTERS:
                    raise self.error(
                        f"this line passes the limit of {MAX_LINE_CHARACTERS:,} characters. "
                        "Save the table with its longer side down the rows, or as BIOM HDF5.",
                        number + chunk.count("\n"),
                    )
                chunk += rest
                if (at := chunk.find("\0")) >= 0:
                    raise self.error(
                        "this is not UTF-8 text, since it holds a zero byte. The file is binary, "
                        "damaged or UTF-16: save it as UTF-8.",
                        number + chunk.count("\n", 0, at),
                    )
                blank = blank + len(chunk) if chunk.isspace() else 0
                if blank > MAX_BLANK_CHARACTERS:
                    raise self.error(
                        f"the blank space here passes the limit of {MAX_BLANK_CHARACTERS:,} "
                        "characters. Check that the file is not damaged.",
                        number,
                    )
                self.done = raw.tell() / size if size else 0.0
                yield number, chunk
                number += chunk.count("\n")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield numbered lines, without their ends."""
        for first, chunk in self.chunks():
            yield from enumerate(chunk.removesuffix("\n").split("\n"), first)

    def _size(self) -> int | None:
        size: int | None = self._files.size(self._key)
        return size

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Open the unpacked bytes for random access."""
        with self._open() as (raw, unpacked):
            if unpacked is raw and not isinstance(raw, zipfile.ZipExtFile):
                yield raw
                return
            with tempfile.TemporaryFile() as copy:
                while block := unpacked.read(2**22):
                    copy.write(block)
                    self.check_unpacked(copy.tell())
                copy.seek(0)
                yield copy

    def check_unpacked(self, size: int) -> None:
        if size > MAX_UNPACKED_BYTES:
            raise self.error(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB. "
                "Unpack it yourself, and read the table that it holds."
            )


class Member(InputFile):
    """A file inside an open zip archive."""

    def __init__(self, parent: InputFile, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._archive, self._entry = archive, entry
        self.name = entry.filename.rpartition("/")[2]
        self.path = f"{parent.path} ({self.name})"
        self.done = 0.0
        self.check_unpacked(entry.file_size)

    def _size(self) -> int:
        return self._entry.file_size

    @contextmanager
    def _raw(self) -> Iterator[IO[bytes]]:
        with self._archive.open(self._entry) as raw:
            yield raw
