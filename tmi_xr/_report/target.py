"""The file that a report goes to, here or at a URL."""

import os
import uuid
from pathlib import Path
from typing import Any

from tmi_xr._errors import InputError
from tmi_xr._store import Location, StorageOptions, location_of

_MARK = b'<meta name="generator" content="tmi_xr'


def checked_target(path: Any, overwrite: bool, storage_options: StorageOptions) -> Location:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"A report is written to a path, such as 'report.html', not {path!r}.")
    target = location_of(path, storage_options)
    files, name = target.open()
    with target.reporting_errors():
        exists = files.exists(name)
        if exists and not files.isfile(name):
            raise InputError(f"{target} is not a file. Name one, such as 'report.html'.")
        start = files.head(name, 300) if exists and not overwrite else b""
    if start and _MARK not in start:
        raise InputError(
            f"{target} exists and is not a report. Choose another path, or replace it with "
            "overwrite=True."
        )
    if not target.is_url:
        folder = next(up for up in Path(name).resolve().parents if up.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(
                f"{folder} is not a folder that you can write in. Choose another path."
            )
    return target


def write_page(target: Location, text: str) -> None:
    """An object is written all or nothing, and a file is made so by a rename."""
    files, name = target.open()
    if target.is_url:
        with target.reporting_errors():
            files.pipe_file(name, text.encode())
        return
    place = Path(name).resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    draft = place.with_name(f".tmi-{uuid.uuid4().hex}.html")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)
