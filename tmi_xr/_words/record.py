"""How words were counted. It is an attr of the `state` coord, so a model has its table's."""

import json
from dataclasses import asdict, dataclass

import xarray as xr

from tmi_xr._errors import InputError, name_some

GIVEN_TOKENS = "<lists of tokens>"  # in place of a tokenizer's name


@dataclass(frozen=True)
class Counting:
    stop_words: frozenset[str] = frozenset()  # as the tokenizer gives them
    tokenizer: str | None = None  # its name alone: code is never stored
    min_df: float | None = 1  # None if a vocabulary was given, which admits no other word
    n_words: int | None = None  # in the texts, if known; a table with fewer has left some out
    lowercase: bool = True
    ngrams: tuple[int, int] = (1, 1)  # the fewest and the most words in a state
    too_common: frozenset[str] = frozenset()  # what max_df left out
    max_words: int | None = None

    @classmethod
    def of(cls, labelled: xr.Dataset | xr.DataArray) -> "Counting | None":
        # Topics hold their model's states under the second name.
        coords = [labelled[name] for name in ("state", "tmi_state") if name in labelled.coords]
        if not (texts := [c.attrs["tmi_words"] for c in coords if "tmi_words" in c.attrs]):
            return None
        fields = json.loads(texts[0])
        sets = {name: frozenset(fields[name]) for name in ("stop_words", "too_common")}
        return cls(**fields | sets | {"ngrams": tuple(fields["ngrams"])})

    @property
    def attrs(self) -> dict[str, str]:
        return {"tmi_words": json.dumps(asdict(self), default=sorted)}

    @property
    def left_out(self) -> frozenset[str]:
        return self.stop_words | self.too_common


def check_counted_alike(
    table: xr.Dataset | xr.DataArray, known: xr.Dataset | xr.DataArray, owner: str
) -> None:
    """Refuse a table of texts whose zeros may be words of `known` that were left uncounted."""
    if (new := Counting.of(table)) is None:
        return
    old = Counting.of(known) or new
    tokenizer = ", tokenizer=..." if old.tokenizer not in (None, GIVEN_TOKENS) else ""
    call = f"tmi_xr.from_texts(texts, like={owner}{tokenizer})"
    if bool(new.tokenizer) != bool(old.tokenizer):
        had = {None: "counted with no tokenizer", GIVEN_TOKENS: "given as lists of tokens"}.get(
            old.tokenizer, f"counted with the tokenizer {old.tokenizer!r}, which is not stored"
        )
        raise InputError(
            f"The {owner}'s words were {had}. Count the new texts in the same way, with {call}."
        )
    # A phrase skips the stop words, so other stop words make other phrases.
    shaping = ["lowercase", "ngrams", *["stop_words"] * (old.ngrams[1] > 1)]
    if unlike := [name for name in shaping if getattr(new, name) != getattr(old, name)]:
        raise InputError(
            f"The new texts were counted with another {unlike[0]}= than the {owner}'s. Count them "
            f"with {call}, or pass like= to read."
        )
    have, wanted = table.indexes["state"], known.indexes["state"]
    lost = wanted.isin(new.stop_words)
    if new.n_words is None or len(have) < new.n_words:
        lost |= ~wanted.isin(have)
    if old is not new:
        lost &= ~wanted.isin(old.stop_words)
    if lost.any():
        raise InputError(
            f"The new texts were counted with a threshold, a vocabulary or stop words that leave "
            f"out words which the {owner} knows: {name_some(wanted[lost])}. Count every word, with "
            f"{call}, or pass like= to read. To limit the new words, use update(..., min_df=)."
        )
