import numpy as np
import pytest
import xarray as xr

import tmi_xr
from tests.fit.tables import labelled, planted

DATA = labelled(planted(12, 8)[0].astype(float))


@pytest.mark.parametrize(
    ("value", "word"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "infinite")]
)
@pytest.mark.parametrize("chunked", [False, True])
def test_bad_values_are_named(value, word, chunked):
    data = DATA.copy()
    data[9, 5] = value
    with pytest.raises(tmi_xr.InputError, match=f"1 {word}.*sample 's9', state 'w5'"):
        (data.chunk(4) if chunked else data).tmi.fit(2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign_coords(sample=list("abcdefghijaa")), "sample labels are repeated: 'a'"),
        (DATA.assign_coords(state=list("abcdefgg")), "state labels are repeated: 'g'"),
        (DATA.rename(state="otu"), "otu.*rename"),
        (DATA.expand_dims(run=2), "must have the dims"),
        (DATA.astype(str), "real numbers"),
        (DATA * 0, "Every sample is empty"),
        (DATA[:0], "no samples"),
        (DATA[:, :1], "one state"),
        (xr.Dataset({"a": DATA, "b": DATA}), r"ds\['a'\].tmi"),
        (DATA.assign_coords(loss=("sample", np.arange(12))), "'loss'.*Rename"),
    ],
)
def test_bad_tables(data, message):
    with pytest.raises(tmi_xr.InputError, match=message):
        data.tmi.fit(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 8}, "Use 7 or fewer"),
        ({"n_components": 0}, "whole number"),
        ({"n_components": 2.5}, "whole number"),
        ({"family": "normal"}, "'gibbs', 'poisson'"),
        ({"ridge": -1}, "ridge"),
        ({"ridge": "best"}, "'auto'"),
        ({"pseudocount": np.nan}, "pseudocount"),
        ({"tol": -1}, "tol"),
        ({"rng": "a"}, "rng"),
        ({"weights": "depth"}, "not 'total', 'equal' or a sample coord"),
        ({"weights": np.ones(12)}, "DataArray"),
        ({"weights": DATA[1:, 0] + 1}, "weight: 's0'"),
        ({"weights": DATA[:, 0] + 1, "family": "poisson"}, "omit weights"),
        ({"smoothness": 1}, "needs a graph"),
        ({"smoothness": 1, "graph": np.ones((8, 8)), "ridge": 0}, "needs a ridge"),
        ({"covariates": ["batch"]}, "'batch' is not a sample coord"),
        ({"init": DATA}, "Call fit first"),
        ({"init": tmi_xr.make_model(np.ones((2, 1)), np.ones((1, 8)))}, "shares no state"),
        ({"init": tmi_xr.make_model(np.ones((2, 3)), np.ones((3, 8)))}, "3 components"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(tmi_xr.InputError, match=message):
        DATA.tmi.fit(**{"n_components": 2, **options})


def test_a_model_method_on_data_says_to_fit():
    with pytest.raises(tmi_xr.InputError, match="Call fit first"):
        DATA.tmi.reconstruct()


def test_broadcast_and_newer_models_are_refused():
    model = DATA.tmi.fit(2)
    with pytest.raises(tmi_xr.InputError, match=r"model.sel\(sample=mask\)"):
        model.where(model["kl"] > 0).tmi.reconstruct()
    model["extensive"].attrs["tmi_format"] = 99
    with pytest.raises(tmi_xr.InputError, match="upgrade"):
        model.tmi.reconstruct()


def test_known_factors_must_fit_together():
    with pytest.raises(tmi_xr.InputError, match="transposed"):
        tmi_xr.make_model(np.ones((5, 2)), np.ones((7, 2)))
    with pytest.raises(tmi_xr.InputError, match="NaN or infinite values at sample 1"):
        tmi_xr.make_model([[0], [np.nan]], np.ones((1, 7)))
