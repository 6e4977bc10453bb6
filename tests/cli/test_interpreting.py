import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.interpret.corpus import planted


@pytest.fixture
def model(table):
    corpus = planted(40)[0].assign_coords(sample=np.arange(40))
    corpus.tmi.save("corpus.zarr")
    corpus.tmi.fit(3, tol=1e-3).tmi.save("model.zarr")
    return tmi_xr.read("model.zarr")


def test_topics_prints_and_saves_what_the_method_gives(tmi, model):
    status, out, _ = tmi("topics model.zarr -n 3 --n-states 2 --data corpus.zarr -o topics.zarr")
    expected = model.tmi.topics(3, n_states=2, data=tmi_xr.read("corpus.zarr"))
    assert status == 0
    xr.testing.assert_equal(tmi_xr.read("topics.zarr"), expected)
    header, first, *_ = out.splitlines()
    assert header.split() == ["topic", "prevalence", "coherence", "states"]
    assert first.endswith(", ".join(expected["state"].values[0]))
    status, _, err = tmi("topics model.zarr -n 3 --data corpus.zarr -o corpus.zarr --overwrite")
    assert status
    assert "overlap" in err[-1]


def test_nearest_takes_labels_texts_and_tables(tmi, model):
    for flags, query in [
        ("--label 7 3", [7, 3]),
        ("--text 1_0,1_1", 10 * tmi_xr.from_texts(["1_0 1_1"])),
        ("--query corpus.zarr", tmi_xr.read("corpus.zarr")),
    ]:
        status, out, _ = tmi(f"nearest model.zarr {flags} -n 2")
        printed = [int(line.split()[2]) for line in out.splitlines()[1:]]
        assert (status, printed) == (
            0,
            model.tmi.nearest(query, 2)["neighbor"].values.ravel().tolist(),
        )
    status, _, err = tmi("nearest model.zarr --text unheard")
    assert status
    assert "known word" in err[-1]
