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


def test_refusals_are_one_line(tmi, model):
    for line, said in [
        ("permanova model.zarr --by diet", "--by must name"),
        ("differential model.zarr --by batch", "holds no table"),
        ("export counts.csv -o tables", "Pass a store"),
        ("plot model.zarr -o figure.jpg", "must end in"),
        ("plot model.zarr -o counts.csv", "--overwrite"),
        ("plot model.zarr --level a -o figure.html", "takes no --level"),
    ]:
        status, _, [message] = tmi(line)
        assert (status, said in message) == (1, True), message
