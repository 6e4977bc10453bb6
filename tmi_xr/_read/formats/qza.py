"""QIIME 2 artifacts: zip archives with a `metadata.yaml` and a `data` folder."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from tmi_xr._read.formats.biom import read_biom
from tmi_xr._read.formats.input_file import InputFile, Member
from tmi_xr._read.formats.stream import Options, Stream

# zipfile raises the later ones for bad offsets, names, methods and encryption.
ZIP_ERRORS = zipfile.BadZipFile, OSError, ValueError, RuntimeError
_PAYLOADS = {"FeatureTable": "feature-table.biom", "FeatureData[Taxonomy]": "taxonomy.tsv"}


def is_zip(source: InputFile) -> bool:
    return source.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def read_qza(source: InputFile, options: Options) -> Stream:
    with artifact(source, "FeatureTable") as table:
        return (yield from read_biom(table, options))


@contextmanager
def artifact(source: InputFile, wanted: str) -> Iterator[InputFile]:
    """Open the payload of an artifact whose semantic type starts with `wanted`."""
    with source.seekable() as raw, source.reporting_damage("archive", *ZIP_ERRORS):
        yield _payload(source, zipfile.ZipFile(raw), wanted)


def _payload(source: InputFile, archive: zipfile.ZipFile, wanted: str) -> InputFile:
    # The root folder is the artifact's UUID. Provenance holds more metadata.yaml, further down.
    entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
    if "metadata.yaml" not in entries:
        spreadsheet = "workbook.bin" in entries or "content.xml" in archive.namelist()
        raise source.error(
            "this kind of spreadsheet is not read. Save it as .xlsx or CSV."
            if spreadsheet
            else "this zip archive is not a QIIME 2 artifact or a workbook. Unpack it and read the "
            "table inside; load an .npz with NumPy or SciPy, and pass it to tmi_xr.from_table."
        )
    described = Member(source, archive, entries["metadata.yaml"]).head
    found = re.search(r"^type: *['\"]?([^'\"\r\n]*)", described.decode(errors="replace"), re.M)
    kind = found[1] if found else "nothing that is named"
    if not kind.startswith(wanted):
        hint = "Pass it as taxonomy=." if "[Taxonomy]" in kind else "Choose another artifact."
        raise source.error(f"this QIIME 2 artifact holds {kind}, not a {wanted}. {hint}")
    if (name := f"data/{_PAYLOADS[wanted]}") not in entries:
        raise source.error(f"this {kind} artifact lacks {name}. Export it again.")
    return Member(source, archive, entries[name])
