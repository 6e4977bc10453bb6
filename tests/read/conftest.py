import pytest


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Cut even a small file into many chunks, pieces, runs and blocks."""
    monkeypatch.setattr("tmi_xr._read.input_file.CHUNK_CHARACTERS", 16)
    monkeypatch.setattr("tmi_xr._read.formats.hdf5.BATCH_CELLS", 3)
    monkeypatch.setattr("tmi_xr._read.entries.BATCH_CELLS", 3)
    monkeypatch.setattr("tmi_xr._read.entries._FEWEST_ROWS", 1)
    monkeypatch.setattr("tmi_xr._read.entries.BLOCK_ENTRIES", 5)
