"""The name of a sample, from that of its file."""

import re

_EXTENSION = re.compile(r"(?<=.)\.[A-Za-z]{2,}[0-9]?$")
# What the tools and the usual pipelines put after the sample's name.
_SUFFIXES = re.compile(
    r"(?<=.)(?:[._-](?:txt|tsv|csv|k2?report2?|report|kraken(?:2|uniq)?|bracken(?:_species)?"
    r"|metaphlan[234]?|profile|bugs_list|humann[234]?|featurecounts"
    r"|htseq|counts?|ReadsPerGene\.out"
    r"|(?:2_)?genefamilies|(?:3_)?reactions|(?:4_)?pathabundance|(?:5_)?pathcoverage))+$",
    re.IGNORECASE,
)


def sample_name(file_name: str) -> str:
    return without_suffixes(_EXTENSION.sub("", file_name.removesuffix(".gz")))


def without_suffixes(name: str) -> str:
    return _SUFFIXES.sub("", name)
