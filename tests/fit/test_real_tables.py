import dask
import numpy as np
import pytest

import tmi_xr
from tests.benchmarks import paper_tables
from tests.benchmarks.common import nips_table
from tests.benchmarks.race import BEST_KNOWN

pytestmark = pytest.mark.usefixtures("shared_data")


@pytest.mark.parametrize("name", paper_tables.TABLE_ONE)
@pytest.mark.parametrize("size", [2, 10])
def test_cells_of_table_one(name, size):
    printed = paper_tables.TABLE_ONE[name][paper_tables.SIZES.index(size)]
    ours = paper_tables.tmi_kl(*paper_tables.prepared(name), size)
    assert ours <= paper_tables.highest_allowed(printed)


def test_a_cell_of_table_two():
    printed, bar = paper_tables.TABLE_TWO[10]
    assert paper_tables.tmi_accuracy(10)[0] >= printed - bar


def test_fits_under_a_ridge_end_near_the_best_known_objective(shared_data):
    hmp = tmi_xr.read(shared_data / "corpora" / "hmp.biom")
    for data, best in zip((tmi_xr.from_table(nips_table()), hmp), BEST_KNOWN.values(), strict=True):
        model = data.tmi.fit(10, baseline=False, dispersion=0, ridge=3)
        assert model["loss"][-1] / model["fit_total"].sum() < 1.035 * best


def test_the_number_of_threads_leaves_a_sensitive_fit(shared_data):
    hmp = tmi_xr.read(shared_data / "corpora" / "hmp.biom").isel(sample=slice(None, None, 6))
    models = []
    for count in 1, 3:
        with dask.config.set(num_workers=count):
            models.append(hmp.tmi.fit(20, tol=2e-3))
    np.testing.assert_allclose(models[0]["intensive"], models[1]["intensive"], atol=1e-4)


def test_shuffling_a_survey_with_several_minima_leaves_its_fit(shared_data):
    hmp = tmi_xr.read(shared_data / "corpora" / "hmp.biom").isel(sample=slice(None, None, 4))
    hmp = hmp.tmi.filter(min_depth=1000, min_prevalence=10)
    rng = np.random.default_rng(0)
    mixed = hmp.isel({dim: rng.permutation(size) for dim, size in hmp.sizes.items()})
    first, second = (each.tmi.fit(5, baseline=True).tmi.reconstruct() for each in (hmp, mixed))
    assert abs(first - second).max() < 2e-3
