"""A path or an fsspec URL with its options, which shows no credential as text or in an error."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TypeAlias, cast
from urllib.request import url2pathname

import fsspec

from tmi_xr._errors import InputError

StorageOptions = Mapping[str, object] | None
Place: TypeAlias = "str | os.PathLike[str] | Location"

HIDDEN_PREFIX = ".tmi-"  # of all that is written before it takes its place
_HIDDEN = "***"
_SHORTEST_SECRET = 4  # hiding less would garble a message
_LOGIN = re.compile(r"(?<=://)[^/\s]*(?=@)")
_QUERY = re.compile(r"(https?://[^\s?]*\?)[^\s'\"]*")
_CACHE = re.compile(r"(^|(?<=::))((simple|file|block)cache|cached)(://)?::")
_ON_DISK = re.compile(r"^(file|local)://(localhost(?=/))?")


class AccessError(InputError, OSError):
    """A disk or a server could not be reached, or refused."""


@dataclass(frozen=True, repr=False)
class Location:
    """It pickles with its options, so that workers can go there themselves."""

    address: str  # an absolute path, or a URL that may hold a password: show `str(self)`
    options: dict[str, object]

    def __repr__(self) -> str:
        return without_logins(self.address)

    def __truediv__(self, key: str) -> "Location":
        # In a chain such as simplecache::zip://a::s3://b, the first link with a path has the files.
        links = self.address.split("::") if self.is_url else [self.address]
        at = next((at for at, link in enumerate(links) if "://" in link), 0)
        links[at] += key if links[at].endswith("/") else f"/{key}"
        return replace(self, address="::".join(links))

    @property
    def is_url(self) -> bool:
        return "://" in self.address

    def resolved(self) -> "Location":
        """Return the place itself, without symbolic links and without fsspec's caches.

        A cache would hide a later write, and could mix the chunks of two stores.
        """
        if self.is_url:
            return location_of(_CACHE.sub("", self.address), self.options)
        return replace(self, address=os.path.realpath(self.address))

    def open(self) -> tuple[fsspec.AbstractFileSystem, str]:
        """Return the file system and the path in it. Use them under `reporting_errors`."""
        if not self.is_url:
            return fsspec.filesystem("file"), self.address.replace(os.sep, "/")
        with self.reporting_errors():
            files, path = fsspec.url_to_fs(self.address, **self.options)
        files.invalidate_cache()  # fsspec keeps listings, and another process may have written
        return files, path

    def exists(self) -> bool:
        files, path = self.open()
        with self.reporting_errors():
            return bool(files.exists(path))

    def content(self) -> bytes | None:
        files, path = self.open()
        with self.reporting_errors(), suppress(FileNotFoundError, NotADirectoryError):
            return files.cat_file(path)
        return None

    def listing(self, *, nested: bool = True) -> list[str]:
        """Return the keys under it, or else what lies directly in it, which is far quicker."""
        files, root = self.open()
        with self.reporting_errors(), suppress(FileNotFoundError):
            paths = files.find(root) if nested else files.ls(root, detail=False)
            # A console makes a "folder" as an empty object whose name ends in a slash.
            return [path.removeprefix(f"{root.rstrip('/')}/") for path in paths if path[-1] != "/"]
        return []

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Turn what a remote file system raises into an error that quotes no credential."""
        try:
            yield
        except Exception as error:  # each file system has errors of its own
            if isinstance(error, InputError) or not self.is_url:
                raise
            # Without its cause, which a traceback would print.
            raise AccessError(f"{self} cannot be used: {self._explain(error)}") from None

    @contextmanager
    def reporting_failed_write(self) -> Iterator[None]:
        """Name this place in an error, where the system would name a hidden draft or nothing."""
        try:
            with self.reporting_errors():
                yield
        except OSError as error:
            if isinstance(error, InputError):
                raise
            failure = AccessError(
                f"{self} cannot be written: {error.strerror or error}. Fix that, or choose "
                "another path."
            )
            failure.errno = error.errno
            raise failure from error

    def _explain(self, error: Exception) -> str:
        said = without_logins(str(error)).rstrip(".")
        for secret in sorted(_secrets(self.options), key=len, reverse=True):
            said = said.replace(secret, _HIDDEN)
        if not isinstance(error, ImportError):
            advice = "Check the URL, and the endpoint and credentials in storage_options."
            return f"{said} ({type(error).__name__}). {advice}"
        return f"{said}. Run: pip install s3fs" if "s3fs" in said else f"{said}."


def location_of(path: Place, storage_options: StorageOptions = None) -> Location:
    """Take a path, a `file://` URL or any other of fsspec's. A path ignores the options."""
    if isinstance(path, Location):
        return path
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"Expected a path or a URL, not {path!r}.")
    if not isinstance(storage_options, Mapping | None):
        raise InputError(
            "storage_options takes a dict, such as {'anon': True}, not a "
            f"{type(storage_options).__name__}."
        )
    text, options = os.fsdecode(path), dict(storage_options or {})
    uncached, protocols = _CACHE.sub("", text), set(fsspec.available_protocols())
    protocol, _ = fsspec.core.split_protocol(uncached)
    if protocol in (None, "file", "local"):
        if ":/" in uncached and not protocol and uncached.partition(":")[0] in protocols:
            raise InputError(
                f"This {uncached.partition(':')[0]} URL has one slash after its colon, as when "
                "pathlib has handled it. Pass it as a string, with ://."
            )
        return Location(os.path.abspath(os.path.expanduser(_unescaped(uncached))), {})
    # Options may be given by protocol, as fsspec takes them for a chain of URLs.
    if "::" not in text and set(options) & protocols:
        options = dict(cast(Mapping[str, object], options.get(protocol, {})))
    return Location(text.rstrip("/"), options)


def make_parent(files: fsspec.AbstractFileSystem, path: str) -> None:
    """fsspec's object stores are asynchronous. The rest, such as disks, need folders made."""
    if not files.async_impl:
        files.makedirs(posixpath.dirname(path), exist_ok=True)


def overtaken(location: Location) -> InputError:
    return InputError(
        f"Another write to {location} began during this one, and took its place. "
        "Give each writer a path of its own."
    )


def without_logins(text: str) -> str:
    """Hide the user and password of each URL in a text, and the query, which may be a token."""
    return _QUERY.sub(rf"\1{_HIDDEN}", _LOGIN.sub(_HIDDEN, text))


def _unescaped(url: str) -> str:
    """Return the path of a `file://` URL. A name that really holds "%20" is still found."""
    literal = _ON_DISK.sub("", url)
    path = url if literal == url else url2pathname(literal)
    return literal if os.path.lexists(literal) and not os.path.lexists(path) else path


def _secrets(value: object) -> set[str]:
    """Return every word among the options, but for URLs, since any may be a credential."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return set().union(*map(_secrets, value))
    words = value.split() if isinstance(value, str) else []
    return {word for word in words if len(word) >= _SHORTEST_SECRET and "://" not in word}
