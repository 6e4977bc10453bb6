import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from tests.interpret.corpus import planted, planted_texts
from tmi_xr import TMI, InputError

TABLE = planted(90)[0]
COUNTS = TABLE["observed"].values


def test_it_passes_scikit_learns_checks():
    results = check_estimator(TMI(2, tol=1e-3), on_skip=None)
    # That one runs only where SciPy was imported with SCIPY_ARRAY_API set.
    skipped = {each["check_name"] for each in results if each["status"] != "passed"}
    assert len(results) > 40
    assert skipped <= {"check_array_api_input"}


@pytest.mark.parametrize(
    "options", [{}, {"baseline": True, "ridge": 1, "weights": "equal"}, {"dispersion": 0.01}]
)
def test_it_is_the_accessors_fit(options):
    model, estimator = TABLE.tmi.fit(3, rng=5, **options), TMI(3, random_state=5, **options)
    found = estimator.fit_transform(sparse.coo_matrix(COUNTS))
    np.testing.assert_allclose(found, model["intensive"], atol=1e-3)
    assert estimator.model_.attrs["dispersion"] == pytest.approx(model.dispersion, rel=1e-3)
    np.testing.assert_allclose(estimator.components_, -model["extensive"], atol=1e-3)
    np.testing.assert_allclose(estimator.inverse_transform(found), model.tmi.reconstruct(), 1e-2)


def test_empty_rows_keep_their_place_and_a_small_table_its_width():
    rows = np.array([[9, 1, 1], [0, 0, 0], [1, 9, 3], [2, 2, 9]])
    estimator = TMI(4)
    found = estimator.fit_transform(rows)
    assert found.shape == (4, 4)
    np.testing.assert_allclose(found[1], found[[0, 2, 3]].mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(estimator.transform(rows), found, atol=1e-3)
    np.testing.assert_array_equal(estimator.transform(rows[1:2]), found[1:2])
    np.testing.assert_allclose(
        estimator.inverse_transform(found),
        softmax(found @ estimator.components_ + estimator.intercept_, axis=1),
    )
    for call, message in [(TMI(1).fit, "nothing to fit"), (estimator.score, "too few counts")]:
        with pytest.raises(InputError, match=message):
            call(0 * rows)


def test_a_search_finds_the_planted_size():
    rng = np.random.default_rng(0)
    q = softmax(rng.normal(size=(200, 2)) @ rng.normal(size=(2, 40)), axis=1)
    search = GridSearchCV(TMI(tol=1e-4), {"n_components": [1, 2, 8]}, cv=KFold(2), refit=False)
    assert search.fit(rng.multinomial(100, q)).best_params_ == {"n_components": 2}


def test_shares_are_scored_whole():
    estimator, shares = TMI(3, dispersion=0).fit(COUNTS), COUNTS / 7
    q = estimator.inverse_transform(estimator.transform(shares))
    assert estimator.score(shares) == pytest.approx(np.sum(shares * np.log(q)) / shares.sum())


def test_a_pipeline_keeps_names_and_survives_a_pickle():
    frame, truth = TABLE["observed"].to_pandas(), TABLE["topic"].values
    pipeline = make_pipeline(TMI(4), LogisticRegression()).set_output(transform="pandas")
    stored = pickle.dumps(pipeline.fit(frame[:60], truth[:60]))
    assert b"tmi_xr._estimator" not in stored
    pipeline = pickle.loads(stored)
    assert pipeline.score(frame[60:], truth[60:]) > 0.7  # chance is 0.4
    placed = pipeline[0].transform(frame[60:])
    assert placed.columns.tolist() == ["tmi0", "tmi1", "tmi2", "tmi3"]
    assert placed.index.equals(frame.index[60:])
    assert pipeline[0].model_["state"].values.tolist() == frame.columns.tolist()


def test_batches_learn_what_the_first_lacked():
    true = TABLE["topic"].values
    first, later = COUNTS[true < 2], np.vstack([0 * COUNTS[:1], COUNTS[true >= 2]])
    estimator, rows = TMI(3).partial_fit(first), COUNTS[true >= 2]
    before = estimator.score(rows)
    estimator.partial_fit(later).partial_fit(later[:1])
    whole = TMI(3).fit(COUNTS).score(rows)
    assert whole - estimator.score(rows) < 0.3 * (whole - before)
    assert estimator.n_samples_seen_ == 92
    assert estimator.model_["sample"].values.tolist() == [
        *range(len(first)),
        *range(len(first) + 1, 91),
    ]


def test_the_model_of_a_pipeline_has_the_vectorizers_words():
    steps = CountVectorizer(stop_words="english"), TMI(3), LogisticRegression()
    pipeline = make_pipeline(*steps).fit(planted_texts(90), TABLE["topic"].values)
    words = TMI.model_of(pipeline).tmi.topics(4, n_states=5)["state"].values
    assert sorted("".join({word[0] for word in row}) for row in words) == list("0123")
    with pytest.raises(InputError, match="Pipeline with a TMI"):
        TMI.model_of(pipeline[:1])


def test_scikit_learn_is_loaded_only_on_use():
    program = "import sys, tmi_xr; print('sklearn' in sys.modules, 'TMI' in dir(tmi_xr))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False True\n"
