"""What the page calls samples, states and topics, for a reader who does not know those terms."""

from typing import NamedTuple

from tmi_xr._schema.model import Model
from tmi_xr._schema.names import RANKS
from tmi_xr._words.record import Counting


class Nouns(NamedTuple):
    sample: str = "sample"  # its plural adds an s, as that of `topic` does
    state: str = "feature"
    states: str = "features"
    topic: str = "type"
    depth: str = "total count"


def nouns_of(model: Model) -> Nouns:
    if Counting.of(model.extensive):
        return Nouns("document", "word", "words", "topic", "length")
    if any(rank in model.extensive.coords for rank in RANKS):
        return Nouns("sample", "taxon", "taxa", "community type", "depth")
    return Nouns()
