import pandas as pd
import pytest

import tmi_xr


@pytest.fixture
def model(table):
    fitted = table.assign_coords(room=("sample", [1, 2, 3, 4, 5] * 6)).tmi.fit(2, baseline=True)
    fitted.tmi.save("model.zarr")
    return fitted


def test_from_a_table_to_tests_figures_and_tables(tmi, table, model, tmp_path):
    status, out, _ = tmi("permanova model.zarr --by batch --covariates age -o test.zarr")
    expected = model.tmi.permanova("batch", covariates="age")["statistic"].item()
    assert (status, f"{expected:.4g}" in out, "3 categories" in out) == (0, True, True)
    line = "permanova TABLE --metadata samples.tsv --by batch --divergence hellinger --min-count 1"
    of_table = table.tmi.permanova("batch", divergence="hellinger")["statistic"].item()
    assert f"{of_table:.4g}" in tmi(line)[1]
    assert "a number" in tmi("permanova model.zarr --by room")[1]
    assert "5 categories" in tmi("permanova model.zarr --by room --categories")[1]

    status, out, _ = tmi(
        "differential TABLE --metadata samples.tsv --by batch --reference b -o d.zarr"
    )
    changes = table.tmi.differential("batch", reference="b")
    assert tmi_xr.read("d.zarr")["q_value"].values == pytest.approx(changes["q_value"].values)
    assert out.split("q_value")[1].split()[0] == changes["p_value"].min("level").idxmin().item()
    assert "with q < 0.05" in tmi("info d.zarr")[1]

    assert tmi("export model.zarr test.zarr d.zarr -o tables --format csv")[0] == 0
    assert pd.read_csv("tables/permanova.csv")["statistic"].item() == pytest.approx(expected)
    assert "--overwrite" in tmi("export d.zarr -o tables --format csv")[2][0]

    model.isel(sample=[0, 1]).tmi.save("two.zarr")
    assert (
        tmi("plot model.zarr --color batch --marker room --ellipses --new two.zarr -o a.svg")[0]
        == 0
    )
    assert "new points" in (tmp_path / "a.svg").read_text()
    assert tmi("plot d.zarr --level c -o b.html")[0] == 0
    assert "batch: c against b" in (tmp_path / "b.html").read_text(encoding="utf-8")


def test_a_study_by_ecological_distances(tmi, table, tmp_path):
    tree = "({});".format(",".join(f"{s}:{n + 1}" for n, s in enumerate(table["state"].values)))
    (tmp_path / "tree.nwk").write_text(tree)
    assert tmi("ingest TABLE --metadata samples.tsv -o study.zarr")[0] == 0
    options = {"divergence": "weighted_unifrac", "tree": tree}
    flags = "study.zarr --divergence weighted_unifrac --tree tree.nwk"
    expected = table.tmi.permanova("batch*age", **options)["statistic"].sel(term="batch:age")
    assert f"{expected.item():.4g}" in tmi(f"permanova {flags} --by batch*age")[1]
    spread = table.tmi.permdisp("batch", **options)["statistic"].item()
    assert f"{spread:.4g}" in tmi(f"permdisp {flags} --by batch -o spread.zarr")[1]
    assert "weighted_unifrac" in tmi(f"embed {flags} -o pcoa.zarr")[1]
    assert "simpson" in tmi("diversity study.zarr --depth 20 -o diversity.zarr")[1]
    assert tmi("export diversity.zarr spread.zarr -o tables --format csv")[0] == 0
    shannon = pd.read_csv("tables/diversity_samples.csv")["shannon"].to_numpy()
    assert shannon == pytest.approx(table.tmi.diversity(20)["shannon"].values)
    assert "batch[b]" in tmi("differential study.zarr --by batch+age -o d.zarr")[1]
    assert tmi("plot d.zarr --effects -n 3 --level batch[b] -o effects.html")[0] == 0
    assert tmi("plot study.zarr --states t0 t1 --by batch -o taxa.html")[0] == 0
    assert "share of the sample" in (tmp_path / "taxa.html").read_text(encoding="utf-8")


def test_refusals_are_one_line(tmi, model):
    for line, said in [
        ("permanova model.zarr --by diet", "--by must name"),
        ("differential model.zarr --by batch", "holds no table"),
        ("export counts.csv -o tables", "Pass a store"),
        ("plot model.zarr -o figure.jpg", "must end in"),
        ("plot model.zarr -o counts.csv", "--overwrite"),
        ("plot model.zarr --level a -o figure.html", "takes no --level"),
        ("plot model.zarr -n 3 -o figure.html", "takes no -n."),
        ("plot model.zarr --by batch -o figure.html", "both --states and --by"),
        ("embed model.zarr --method pca --tree counts.csv -o e.zarr", "takes no --tree"),
    ]:
        status, _, [message] = tmi(line)
        assert (status, said in message) == (1, True), message
