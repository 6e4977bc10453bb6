"""Lineages, and the coords of ranks that come from them."""

import re

import numpy as np
import pandas as pd

from tmi_xr._arrays import Array
from tmi_xr._schema.names import RANKS

RANK_OF_PREFIX = dict(zip("dkpcofgst", RANKS, strict=True)) | {"sk": "domain"}

_BY_POSITION = RANKS[1:-1]
_LINEAGE_NAMES = ("taxonomy", "taxon", "consensuslineage", "lineage", "otumetadata", "taxa")
# k__Bacteria (Greengenes), D_0__Bacteria (SILVA 132), d:Bacteria (SINTAX)
_PREFIXED = re.compile(r"(?:(sk|[dkpcofgst])(?:__|:)|D_([0-9]{1,2})__)(.*)", re.DOTALL)
_CONFIDENCE = re.compile(r"\([0-9.]+\)$")
_UNASSIGNED = ("", "__", "na", "unassigned", "unclassified", "unknown", "no blast hit")


def is_lineage_name(name: object) -> bool:
    return re.sub(r"[ _.-]", "", str(name)).lower() in _LINEAGE_NAMES


def with_ranks(states: pd.DataFrame, *, is_taxonomy: bool = False) -> pd.DataFrame:
    """Return the frame with a `taxonomy` column and one for each rank, if it has either."""
    text = [name for name in states.columns if _is_text(states[name])]
    ranks = {str(name).lower(): name for name in text if str(name).lower() in RANKS}
    lineages = [name for name in text if is_lineage_name(name)]
    lineages.sort(key=lambda name: name != "taxonomy")
    if is_taxonomy and not lineages and not ranks:
        lineages = text[:1]
    # A lone column called "class" or "order" need not be a rank.
    if len(ranks) < (1 if is_taxonomy else 2):
        ranks = {}
    if not lineages and not ranks:
        return states
    columns = {rank: _parsed_ranks(states[ranks[rank]], rank) for rank in RANKS if rank in ranks}
    rows = zip(*columns.values(), strict=True)
    of_ranks = np.array(["; ".join(row).rstrip("; ") for row in rows], dtype=object)
    lineage = _strings(states[lineages[0]]) if lineages else of_ranks
    # A lineage that was made of the ranks may skip some, so its positions say nothing.
    if not np.array_equal(lineage, of_ranks):
        columns = _split(lineage) | columns
    used = [*ranks.values(), *lineages[:1]]
    others = {name: states[name].array for name in states.columns if name not in used}
    ordered = {rank: columns[rank] for rank in RANKS if rank in columns}
    found = {"taxonomy": lineage, **ordered}
    return pd.DataFrame(found | others | found, index=states.index)


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufmM" or bool(column.isna().all())


def _strings(column: pd.Series) -> Array:
    def string(value: object) -> str:
        if isinstance(value, list | tuple):
            return "; ".join(map(str, value))
        return "" if pd.isna(value) else str(value)

    return np.array([string(value) for value in column], dtype=object)


def _parsed_ranks(column: pd.Series, rank: str) -> Array:
    codes, names = pd.factorize(_strings(column))
    return np.array([_taxon(name, rank)[1] for name in names], dtype=object)[codes]


def _split(lineages: Array) -> dict[str, Array]:
    codes, distinct = pd.factorize(lineages)
    parsed = [_ranks_of(lineage) for lineage in distinct]
    return {
        rank: np.array([taxa.get(rank, "") for taxa in parsed], dtype=object)[codes]
        for rank in RANKS
        if any(rank in taxa for taxa in parsed)
    }


def _ranks_of(lineage: str) -> dict[str, str]:
    parts = re.split(r"[;|]|,(?=\s*[a-z](?:__|:))", lineage.strip("; "))
    if parts[0].strip().lower() in ("root", "r__root"):
        parts = parts[1:]
    prefixed = any(_PREFIXED.match(part.strip()) for part in parts)
    # Without prefixes, only a lineage of the usual seven ranks at most can be placed.
    by_position = _BY_POSITION if not prefixed and len(parts) <= len(_BY_POSITION) else ()
    taxa = (_taxon(part, by_position[at] if by_position else "") for at, part in enumerate(parts))
    return {rank: name for rank, name in taxa if rank and (name or prefixed)}


def _taxon(part: str, rank: str) -> tuple[str, str]:
    """Return the rank and the name of one part of a lineage. `rank` serves if it has no prefix."""
    name = _CONFIDENCE.sub("", part.strip()).strip('"')
    if found := _PREFIXED.fullmatch(name):
        letter, depth, name = found.groups()
        rank = (
            RANK_OF_PREFIX[letter] if letter else dict(enumerate(_BY_POSITION)).get(int(depth), "")
        )
    return rank, "" if name.strip().lower() in _UNASSIGNED else name.strip()
