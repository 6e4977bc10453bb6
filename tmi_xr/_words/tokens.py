"""From a text to its words."""

import unicodedata
from collections.abc import Callable, Iterable

import regex

from tmi_xr._errors import InputError

Tokenizer = Callable[[str], Iterable[str]]

# Two or more of Unicode's word characters (UTS #18), which an apostrophe may join (UAX #29).
# `(?w)\b` is not used: most releases of `regex` lose a quoted word that begins with a vowel.
_WORD = regex.compile(r"[^\W\p{Mark}\p{Format}](?:'?\w)+")
_CLITIC = regex.compile(r"'s\b|\b(?:[cdjlmnst]|qu)'")  # as in "moon's" and "l'eau"
_VARIANT = regex.compile("[\ufb00-\uffef]+")  # ligatures, and letters of full or half width

# scikit-learn's English list has no contractions.
_PRONOUNS = "i you he she it we they that there who what"
_NEGATED = "ai are ca could did do does had has have is must need sha should was were wo would"
_CONTRACTIONS = [
    *(f"{word}'{end}" for word in _PRONOUNS.split() for end in ("d", "ll", "m", "re", "ve")),
    *(f"{word}'ve" for word in ("could", "might", "must", "should", "would")),
    *(f"{word}n't" for word in _NEGATED.split()),
]


def normalised(text: str) -> str:
    """Return a text in lower case, with one spelling for each accent, ligature and apostrophe."""
    text = _VARIANT.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).lower()
    # The lower case of İ has a second dot, and a soft hyphen only marks where a line may break.
    text = text.replace("i\u0307", "i").replace("\u00ad", "").replace("’", "'")
    return unicodedata.normalize("NFC", text)


def words_of(text: str, tokenizer: Tokenizer | None) -> list[str]:
    text = normalised(text)
    if tokenizer is None:
        return _WORD.findall(_CLITIC.sub("", text) if "'" in text else text)
    found = tokenizer(text)
    listed = isinstance(found, Iterable) and not isinstance(found, str)
    words = list(found) if listed else []
    if not listed or not all(isinstance(word, str) for word in words):
        raise InputError(
            f"The tokenizer must return a list of strings, but for {text[:40]!r} it gave "
            f"{found!r:.60}. Split the text in it, as in lambda text: map(stem, text.split())."
        )
    return [word for word in words if word.strip()]


def stop_set(listed: list[str], tokenizer: Tokenizer | None) -> frozenset[str]:
    """Return the stop words as they are written, and as the tokenizer splits or stems them."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    stops = {normalised(word) for word in listed if word != "english" and word.strip()}
    if "english" in listed:
        stops.update(ENGLISH_STOP_WORDS, _CONTRACTIONS)
    return frozenset(stops.union(*(words_of(word, tokenizer) for word in stops)))
