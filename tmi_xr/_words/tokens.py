"""From a text to its words."""

import unicodedata
from collections.abc import Callable, Iterable

import regex
from icu4py.breakers import WordBreaker

from tmi_xr._errors import InputError

Text = str | Iterable[str]  # a string, or its tokens
Tokenizer = Callable[[str], Iterable[str]]

# Two or more of Unicode's word characters (UTS #18), which an apostrophe may join (UAX #29), or one
# Chinese character. `(?w)\b` is not used: most releases of `regex` lose a quoted word that begins
# with a vowel.
_WORD = regex.compile(r"[^\W\p{Mark}\p{Format}](?:'?\w)+|\p{Han}")
_CLITIC = regex.compile(r"'s\b|\b(?:[cdjlmnst]|qu)'", regex.IGNORECASE)  # "moon's" and "l'eau"
_VARIANT = regex.compile("[\ufb00-\uffef]+")  # ligatures, and letters of full or half width
# Scripts that put no spaces between words, for which ICU has dictionaries.
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]+"
)

# scikit-learn's English list has no contractions.
_PRONOUNS = "i you he she it we they that there who what"
_NEGATED = "ai are ca could did do does had has have is must need sha should was were wo would"
_ENDINGS = ("'d", "'ll", "'m", "'re", "'ve")
_CONTRACTIONS = [
    *(word + end for word in _PRONOUNS.split() for end in _ENDINGS),
    *(f"{word}'ve" for word in ("could", "might", "must", "should", "would")),
    *(f"{word}n't" for word in _NEGATED.split()),
    *(*_ENDINGS, "'s", "n't"),  # which spaCy and NLTK make tokens of
]


def normalised(text: str, lowercase: bool) -> str:
    """Return a text with one spelling for each accent, ligature and apostrophe."""
    if text.isascii():
        return text.lower() if lowercase else text
    text = _VARIANT.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    if lowercase:  # in which İ would get a second dot
        text = text.lower().replace("i\u0307", "i")
    # A soft hyphen only marks where a line may break.
    return unicodedata.normalize("NFC", text.replace("\u00ad", "").replace("’", "'"))


def words_of(text: str, tokenizer: Tokenizer | None, lowercase: bool) -> list[str]:
    text = normalised(text, lowercase)
    if tokenizer is None:
        if not text.isascii():
            text = _UNSPACED.sub(lambda run: f" {' '.join(WordBreaker(run[0], 'und'))} ", text)
        return _WORD.findall(_CLITIC.sub("", text) if "'" in text else text)
    if (words := as_tokens(found := tokenizer(text))) is None:
        raise InputError(
            f"The tokenizer must return a list of strings, but for {text[:40]!r} it gave "
            f"{found!r:.60}. Split the text in it, as in lambda text: map(stem, text.split())."
        )
    return words


def as_tokens(given: object) -> list[str] | None:
    """Return the strings of a list of tokens, such as a spaCy `Doc`, or None if it is not one."""
    if not isinstance(given, Iterable) or isinstance(given, str | bytes | dict):
        return None
    tokens = [getattr(token, "text", token) for token in given]
    words = [token for token in tokens if isinstance(token, str)]
    return [word for word in words if word.strip()] if len(words) == len(tokens) else None


def stop_set(listed: list[str], tokenizer: Tokenizer | None, lowercase: bool) -> frozenset[str]:
    """Return the stop words as they are written, and as the tokenizer splits or stems them."""
    stops = {normalised(word, lowercase) for word in listed if word != "english" and word.strip()}
    if "english" in listed:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        stops.update(ENGLISH_STOP_WORDS, _CONTRACTIONS)
    if not lowercase:  # "The" begins a sentence, but "WHO" and "US" are names
        stops |= {word[0].upper() + word[1:] for word in stops}
    return frozenset(stops.union(*(words_of(word, tokenizer, lowercase) for word in stops)))
