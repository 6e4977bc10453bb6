"""What marks a store, what marks one as ours, and which may be replaced."""

from collections.abc import Callable, Iterable

from tmi_xr._errors import InputError, name_some
from tmi_xr._store.location import Location

OWN_GROUP = "_tmi"
METADATA = "zarr.json"
MANIFEST = f"{OWN_GROUP}/{METADATA}"
MARKS = (METADATA, ".zmetadata", ".zgroup", ".zarray", MANIFEST)
WORK_PREFIX = ".tmi-"


def check_replaceable(
    location: Location, overwrite: bool, keys: Callable[[], Iterable[str]]
) -> None:
    """Refuse to write where something lies already. `keys` lists the files there."""
    if not (location / MANIFEST).is_file():
        raise InputError(
            f"{location} exists and is not a store that tmi_xr wrote, so it is never replaced, "
            "even with overwrite=True. Choose another path, or remove it yourself."
        )
    if not overwrite:
        raise InputError(
            f"{location} exists. Choose another path, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )
    if foreign := sorted({key.partition("/")[0] for key in keys() if _is_foreign(key)}):
        raise InputError(
            f"{location} also holds {name_some(foreign)}, which tmi_xr did not write and would be "
            "lost. Move that out, or choose another path."
        )


def _is_foreign(key: str) -> bool:
    first, *rest = key.split("/")
    if first.startswith(".") or first in (METADATA, OWN_GROUP):
        return False
    # An array's folder, whole or damaged, holds its metadata and its chunks and nothing else.
    return not rest or rest[0] not in (METADATA, "c", ".DS_Store")


def overtaken(location: object) -> InputError:
    return InputError(
        f"Another write to {location} began during this one, and took its place. "
        "Give each writer a path of its own."
    )
