"""Embeddings of data or of a model."""

from tmi_xr._accessor.base import Methods


class EmbeddingMethods(Methods):
    pass


class EmbeddingPlots(Methods):
    pass
