"""A path or an fsspec URL with its options, which shows no credential as text or in an error."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import fsspec

from tmi_xr._errors import InputError

StorageOptions = Mapping[str, Any] | None

_HIDDEN = "***"
_SHORTEST_SECRET = 4  # hiding less would garble a message
_LOGIN = re.compile(r"(?<=://)[^/\s]*(?=@)")
_QUERY = re.compile(r"(https?://[^\s?]*\?)[^\s'\"]*")


class AccessError(InputError, OSError):
    """A server could not be reached, or refused."""


@dataclass(frozen=True, repr=False)
class Location:
    """It pickles with its options, so that workers can go there themselves."""

    address: str  # an absolute path, or a URL that may hold a password: show `str(self)`
    options: dict[str, Any]

    def __repr__(self) -> str:
        return without_logins(self.address)

    def __truediv__(self, key: str) -> "Location":
        first, *chained = self.address.split("::") if self.is_url else [self.address]
        return replace(self, address="::".join([f"{first.rstrip('/')}/{key}", *chained]))

    @property
    def is_url(self) -> bool:
        return "://" in self.address

    def open(self) -> tuple[fsspec.AbstractFileSystem, str]:
        """Return the file system and the path in it. Use them under `reporting_errors`."""
        if not self.is_url:
            return fsspec.filesystem("file"), self.address
        with self.reporting_errors():
            files, path = fsspec.url_to_fs(self.address, **self.options)
        files.invalidate_cache()  # fsspec keeps listings, and another process may have written
        return files, path

    def is_file(self) -> bool:
        if not self.is_url:
            return os.path.isfile(self.address)
        files, path = self.open()
        with self.reporting_errors():
            return bool(files.exists(path))  # `isfile` would take a refusal for a no

    def content(self) -> bytes | None:
        files, path = self.open()
        with self.reporting_errors():
            try:
                return files.cat_file(path)
            except (FileNotFoundError, NotADirectoryError):
                return None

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

    def _explain(self, error: Exception) -> str:
        said = without_logins(str(error)).rstrip(".")
        for secret in sorted(_secrets(self.options), key=len, reverse=True):
            said = said.replace(secret, _HIDDEN)
        if not isinstance(error, ImportError):
            advice = "Check the URL, and the endpoint and credentials in storage_options."
            return f"{said} ({type(error).__name__}). {advice}"
        return f"{said}. Run: pip install s3fs" if "s3fs" in said else f"{said}."


def location_of(path: Any, storage_options: StorageOptions = None) -> Location:
    """Take a path, a `file://` URL or any other of fsspec's. A path ignores the options."""
    if isinstance(path, Location):
        return path
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(
            f"A store is named by a path, such as 'table.zarr', or a URL, not by {path!r}."
        )
    if not isinstance(storage_options, Mapping | None):
        raise InputError(
            "storage_options takes a dict, such as {'anon': True}, not a "
            f"{type(storage_options).__name__}."
        )
    text = os.fsdecode(path)
    if text.startswith("file://"):
        text = _path_of(text)
    if "://" not in text:
        return Location(os.path.abspath(os.path.expanduser(text)), {})
    return Location(text.rstrip("/"), _options_for(text, dict(storage_options or {})))


def without_logins(text: str) -> str:
    """Hide the user and password of each URL in a text, and the query, which may be a token."""
    return _QUERY.sub(rf"\1{_HIDDEN}", _LOGIN.sub(_HIDDEN, text))


def _path_of(url: str) -> str:
    from urllib.request import url2pathname

    literal = re.sub("^file://(localhost(?=/))?", "", url)
    path = url2pathname(literal)
    # A name that really holds "%20" is still found.
    return literal if os.path.lexists(literal) and not os.path.lexists(path) else path


def _options_for(url: str, options: dict[str, Any]) -> dict[str, Any]:
    """Options may be given by protocol, as fsspec takes them for a chain of URLs."""
    if "::" in url or not set(options) <= set(fsspec.available_protocols()):
        return options
    return dict(options.get(url.partition("://")[0], {}))


def _secrets(value: Any) -> set[str]:
    """Return every word among the options, but for URLs, since any may be a credential."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return set().union(*map(_secrets, value))
    words = value.split() if isinstance(value, str) else []
    return {word for word in words if len(word) >= _SHORTEST_SECRET and "://" not in word}
