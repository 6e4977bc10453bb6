"""How words were counted. It is an attr of the `state` coord, so a model has its table's."""

import json
from dataclasses import asdict, dataclass

import xarray as xr

from tmi_xr._errors import InputError, name_some


@dataclass(frozen=True)
class Counting:
    stop_words: frozenset[str] = frozenset()  # as the tokenizer gives them
    tokenizer: str | None = None  # its name alone: code is never stored
    min_df: float | None = 1  # None if a vocabulary was given, which admits no other word
    n_words: int | None = None  # in the texts, if known; a table with fewer has left some out

    @classmethod
    def of(cls, labelled: xr.Dataset | xr.DataArray) -> "Counting | None":
        if (text := labelled["state"].attrs.get("tmi_words")) is None:
            return None
        fields = json.loads(text)
        return cls(**fields | {"stop_words": frozenset(fields["stop_words"])})

    @property
    def attrs(self) -> dict[str, str]:
        return {"tmi_words": json.dumps(asdict(self), default=sorted)}


def check_counted_alike(
    table: xr.Dataset | xr.DataArray, known: xr.Dataset | xr.DataArray, owner: str
) -> None:
    """Refuse a table of texts whose zeros may be words of `known` that were left uncounted."""
    if (new := Counting.of(table)) is None:
        return
    old = Counting.of(known) or Counting(tokenizer=new.tokenizer)
    call = f"tmi_xr.from_texts(texts{', tokenizer=...' if old.tokenizer else ''})"
    if bool(new.tokenizer) != bool(old.tokenizer):
        had = f"the tokenizer {old.tokenizer!r}, which is not stored" if old.tokenizer else None
        raise InputError(
            f"The {owner}'s words were counted with {had or 'no tokenizer'}. Count the new texts "
            f"in the same way, with {call}."
        )
    have, wanted = table.indexes["state"], known.indexes["state"]
    lost = wanted.isin(new.stop_words)
    if new.n_words is None or len(have) < new.n_words:
        lost |= ~wanted.isin(have)
    if len(words := wanted[lost & ~wanted.isin(old.stop_words)]):
        raise InputError(
            f"The new texts were counted with a threshold, a vocabulary or stop words that leave "
            f"out words which the {owner} knows: {name_some(words)}. Count every word, with {call}"
            " or with no options for read. To limit the new words, use update(..., min_df=)."
        )
