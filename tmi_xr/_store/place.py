"""Where a store lies, and whether one can be put there: in a folder, or at a URL."""

import os
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from tmi_xr._store import folders, objects
from tmi_xr._store.layout import MARKS
from tmi_xr._store.location import Location, StorageOptions, location_of


def target_of(store: Any, storage_options: StorageOptions = None) -> Location:
    """Return a URL, or a path without links that any worker can use."""
    location = location_of(store, storage_options)
    if location.is_url:
        return location
    return replace(location, address=os.path.realpath(location.address))


def locate(store: Any, storage_options: StorageOptions = None) -> Location:
    """Return the place of a store to read, even if a killed writer had set it aside."""
    location = target_of(store, storage_options)
    return location if location.is_url else folders.found(location)


def is_store(path: Any, storage_options: StorageOptions = None) -> bool:
    """Tell whether a path or URL is a Zarr store, ours or not."""
    location = locate(path, storage_options)
    if location.address.startswith(("http://", "https://")) and "?" in location.address:
        return False  # a key added to its query would name the same file
    return any((location / key).is_file() for key in MARKS)


def check_writable(store: Any, *, overwrite: bool, storage_options: StorageOptions = None) -> None:
    """Refuse a place that `save` would refuse."""
    location = target_of(store, storage_options)
    if location.is_url:
        objects.check_vacant(location, overwrite)
        objects.try_writing(location)
    else:
        folders.check_vacant(location, overwrite)


def staged(target: Location, overwrite: bool) -> AbstractContextManager[Location]:
    """Give a place to write in, which becomes the store at `target` if nothing goes wrong."""
    return (objects if target.is_url else folders).staged(target, overwrite)
