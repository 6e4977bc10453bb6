"""Where a store lies, what marks it as ours, and which of its files are."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from tmi_xr._store import folders
from tmi_xr._store.location import HIDDEN_PREFIX, Location, Place, StorageOptions, location_of

Note: TypeAlias = dict[str, Any]  # an object of JSON: the manifest, or its note on a variable

OWN_GROUP = "_tmi"
METADATA = "zarr.json"
MANIFEST = f"{OWN_GROUP}/{METADATA}"
_MARKS = (METADATA, ".zmetadata", ".zgroup", ".zarray", MANIFEST)
# What macOS, Windows and NFS leave in any folder, unasked.
_SYSTEM_FILES = r"(.*/)?(\.DS_Store|\._[^/]*|Thumbs\.db|\.nfs[0-9a-f]+)"


def locate(store: Place, storage_options: StorageOptions = None) -> Location:
    """Return the place of a store to read, even if a killed writer had set it aside."""
    location = location_of(store, storage_options).resolved()
    if location.is_url or os.path.lexists(location.address):
        return location
    return location_of(folders.set_aside_from(location) or location)


def is_store(path: Place, storage_options: StorageOptions = None) -> bool:
    """Tell whether a path or URL is a Zarr store, ours or not."""
    location = locate(path, storage_options)
    if location.address.startswith(("http://", "https://")) and "?" in location.address:
        return False  # a key added to its query would name the same file
    return any((location / key).exists() for key in _MARKS)


def manifest_or_empty(location: Location) -> Note:
    """Return a store's manifest, which is empty if it is missing or damaged."""
    content = (location / MANIFEST).content()
    with suppress(ValueError, KeyError, TypeError):
        return dict(json.loads(content or "")["attributes"])
    return {}


def followed(location: Location) -> Location:
    """Return where a store's arrays lie: in a hidden folder, if the manifest points to one."""
    folder = str(manifest_or_empty(location).get("folder"))
    return (
        location / folder if re.fullmatch(rf"{re.escape(HIDDEN_PREFIX)}\w+", folder) else location
    )


def foreign_keys(location: Location, rewritten: Iterable[str]) -> list[str]:
    """Return those of a store's keys that tmi_xr did not write, but for the `rewritten` arrays."""
    manifest = manifest_or_empty(location)
    arrays = "|".join(map(re.escape, [OWN_GROUP, *manifest.get("variables", ()), *rewritten]))
    if "folder" in manifest:  # a write is unfinished, and the old store's names are not known
        arrays = r"[^./][^/]*(?=/)"
    ours = re.compile(
        rf"({OWN_GROUP}/)?({arrays})(/indptr|/indices|/data)?(/{METADATA}|/c(/\d+)*)?"
        rf"|{METADATA}|{re.escape(HIDDEN_PREFIX)}.*|{_SYSTEM_FILES}"
    )
    return [key for key in location.listing() if not ours.fullmatch(key)]
