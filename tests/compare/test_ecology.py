"""Ecological distances, `permdisp` and `diversity`, against scikit-bio."""

import numpy as np
import pytest
import xarray as xr
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform
from skbio import DistanceMatrix, TreeNode
from skbio.diversity import alpha_diversity, beta_diversity
from skbio.stats.composition import clr
from skbio.stats.distance import permanova, permdisp
from skbio.stats.ordination import pcoa

import tmi_xr
from tests.compare.test_permanova import along, points
from tmi_xr import InputError

RNG = np.random.default_rng(0)
TIPS, SIDE = [f"otu_{i}" for i in range(40)], np.repeat([*"abc"], [6, 8, 10])
TREE = TreeNode.from_linkage_matrix(linkage(RNG.normal(size=(40, 3)), "average"), TIPS)
TAXA = list(RNG.permutation(TIPS)[:30])
COUNTS = RNG.multinomial(200, RNG.dirichlet(np.full(30, 0.4), 24))
TABLE = along(tmi_xr.from_table(COUNTS, state=TAXA), side=SIDE)
THEIRS = {
    "bray_curtis": lambda: beta_diversity("braycurtis", COUNTS),
    "jaccard": lambda: beta_diversity("jaccard", COUNTS),
    "aitchison": lambda: DistanceMatrix(squareform(pdist(clr(COUNTS + 1)))),
    "unifrac": lambda: beta_diversity("unweighted_unifrac", COUNTS, taxa=TAXA, tree=TREE),
    "weighted_unifrac": lambda: beta_diversity("weighted_unifrac", COUNTS, taxa=TAXA, tree=TREE),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning:skbio")  # of PCoA's negative eigenvalues
@pytest.mark.parametrize("kind", THEIRS)
def test_distances_axes_and_statistics_are_scikit_bios(kind, tmp_path):
    theirs, tree = THEIRS[kind](), {"tree": str(TREE)} if "unifrac" in kind else {}
    np.testing.assert_allclose(TABLE.tmi.divergence(kind, **tree), theirs.data**2, rtol=1e-8)
    TABLE.tmi.mds(2, divergence=kind, **tree).tmi.save(tmp_path / "modes.zarr")
    modes, axes = tmi_xr.read(tmp_path / "modes.zarr"), pcoa(theirs)
    np.testing.assert_allclose(abs(modes["embedding"]), abs(axes.samples.values[:, :2]), atol=1e-8)
    expected = {
        "permanova": permanova(theirs, SIDE, permutations=0),
        "permdisp": permdisp(axes, SIDE, test="centroid", permutations=0),
    }
    for test, result in expected.items():
        of_table = getattr(TABLE.tmi, test)("side", divergence=kind, permutations=0, **tree)
        for found in of_table, getattr(modes.tmi, test)("side", permutations=0):
            assert found["statistic"].item() == pytest.approx(result["test statistic"], rel=1e-7)


@pytest.mark.parametrize("kind", ["bray_curtis", "weighted_unifrac"])
def test_a_samples_total_makes_no_difference(kind):
    tree = {"tree": str(TREE)} if "unifrac" in kind else {}
    scaled = tmi_xr.from_table(COUNTS * np.geomspace(1e-3, 50, 24)[:, None], state=TAXA)
    expected = THEIRS[kind]().data ** 2
    np.testing.assert_allclose(scaled.tmi.divergence(kind, **tree), expected, rtol=1e-8)


def test_a_tree_may_be_a_file_whose_root_has_three_branches(tmp_path):
    (tmp_path / "tree.nwk").write_text("(a:1,b:2,(c:3,d:4):5);")
    table = tmi_xr.from_table([[1, 1, 0], [0, 1, 1]], state=[*"abc"])
    found = table.tmi.divergence("unifrac", tree=tmp_path / "tree.nwk")[0, 1]
    assert found.item() == pytest.approx((9 / 11) ** 2)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TABLE, {"divergence": "unifrac"}, "needs tree="),
        (TABLE, {"divergence": "jaccard", "tree": "(a,b);"}, "Leave out tree="),
        (TABLE, {"divergence": "unifrac", "tree": "(a,b);"}, "not tips of the tree"),
        (TABLE, {"divergence": "jaccard", "pseudocount": 1}, "Leave out pseudocount"),
        (TABLE / 200, {"divergence": "aitchison"}, "has zeros. Pass pseudocount"),
        (tmi_xr.make_model([[0.0], [1]], [[-1.0, 1]]), {"divergence": "jaccard"}, "on the table"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(InputError, match=message):
        source.tmi.mds(**options)


def test_permdisp_finds_a_wider_group_and_permanova_does_not_take_it_for_a_shift():
    rng, small, found = np.random.default_rng(0), np.arange(40) < 6, []
    for _ in range(10):
        study = points(rng.normal(size=(40, 20)) * 3 ** small[:, None], small=small)
        spread = study.tmi.permdisp("small", permutations=99)
        shift = study.tmi.permanova("small", permutations=99)
        found.append([spread["p_value"], shift["p_value"], shift["statistic"], *spread["spread"]])
    p_spread, p_shift, statistic, narrow, wide = np.transpose(found)
    assert p_spread.max() <= 0.02
    assert statistic.mean() > 2.5  # which plain permutations would find every time
    assert 0.3 < p_shift.mean() < 0.7
    np.testing.assert_allclose([narrow.mean(), wide.mean()], np.sqrt([20, 180]), rtol=0.05)


def test_a_level_of_few_subjects_does_not_seem_narrow():
    rng, subject = np.random.default_rng(0), np.arange(120) // 5
    values = rng.normal(size=(24, 400))[subject] + 0.5 * rng.normal(size=(120, 400))
    found = points(values, few=subject < 3, who=subject).tmi.permdisp("few", groups="who")
    np.testing.assert_allclose(found["spread"], np.sqrt(500), rtol=0.04)
    assert found["p_value"] > 0.05


def test_permdisp_takes_cells_and_refuses_what_has_no_spread():
    study = along(TABLE, odd=np.arange(24) % 2 == 1, age=np.arange(24.0), two=np.arange(24) < 2)
    assert study.tmi.permdisp("side:odd", divergence="jaccard").sizes["level"] == 6
    for by, message in [("age", "categories"), ("side + odd", "one coord"), ("two", "needs 3")]:
        with pytest.raises(InputError, match=message):
            study.tmi.permdisp(by, divergence="jaccard")


def test_diversity_is_scikit_bios_of_the_rarefied_table():
    found, drawn = TABLE.tmi.diversity(80, rng=3), TABLE.tmi.rarefy(80, rng=3)["observed"].values
    for ours, theirs in {"richness": "sobs", "shannon": "shannon", "simpson": "simpson"}.items():
        np.testing.assert_allclose(found[ours], alpha_diversity(theirs, drawn))
    xr.testing.assert_equal(found["side"], TABLE["side"])


def test_diversity_does_not_follow_depth_and_a_failed_sample_does_not_set_it():
    depths = np.r_[3, np.tile([500, 4000], 30)]
    table = tmi_xr.from_table(RNG.multinomial(depths, RNG.dirichlet(np.full(400, 0.3))))
    with pytest.warns(UserWarning, match="1 sample.*fewer than 500"):
        richness = table.tmi.diversity()["richness"].values
    assert richness[::2].mean() == pytest.approx(richness[1::2].mean(), rel=0.03)
    with pytest.raises(InputError, match=r"diversity draws.*raw counts"):
        (table / 7).tmi.diversity()
