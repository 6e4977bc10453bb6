"""No command writes over what it reads, or leaves a stub."""

import os
from pathlib import Path

import fsspec
import pytest

import tmi_xr
from tests.cli.test_commands import files


@pytest.fixture
def stores(table):
    model = tmi_xr.make_model([[0.0, 1.0], [1.0, 0.0], [2.0, 2.0]], [[1, 0, 0], [0, 1, 0]])
    for name in ("model", "other"):
        model.tmi.save(f"{name}.zarr")
    (0 * table).tmi.save("mask.zarr")
    Path("tree.nwk").write_text("(a,b);")
    Path("link.tsv").symlink_to("samples.tsv")
    Path("docword.nips.txt").write_text("2\n2\n3\n1 1 4\n1 2 1\n2 2 3\n")
    Path("vocab.nips.txt").write_text("ash\nelm\n")


@pytest.mark.parametrize(
    "line",
    [
        "embed TABLE --metadata samples.tsv --ordination samples.tsv",
        "embed TABLE --metadata link.tsv --ordination ./samples.tsv",
        "embed TABLE --taxonomy samples.tsv --ordination link.tsv",
        "embed docword.nips.txt -n 1 --ordination vocab.nips.txt",  # found without being named
        "embed model.zarr -o new --ordination new/modes.txt",
        "fit TABLE -k 2 --missing mask.zarr -o mask.zarr",
        "fit TABLE -k 2 --missing mask.zarr --checkpoint mask.zarr/kept -o new",
        "select TABLE -k 2 --init model.zarr -o model.zarr",
        "transform model.zarr TABLE --missing mask.zarr -o mask.zarr",
        "nearest model.zarr --query other.zarr -o other.zarr",
        "plot model.zarr --new other.zarr -o other.zarr/figure.html",
        "report model.zarr -o model.zarr/zarr.json",
        "export model.zarr -o model.zarr/tables",
    ],
)
def test_no_output_overlaps_what_is_read(tmi, stores, line):
    before = files()
    status, _, err = tmi(f"{line} --overwrite")
    assert (status, "would overlap" in err[-1]) == (1, True), err
    assert files() == before


def test_two_results_of_one_kind_are_not_exported_over_each_other(tmi, stores):
    status, _, [message] = tmi("export model.zarr other.zarr -o tables --overwrite")
    assert (status, "'model_samples.tsv'" in message) == (1, True)
    assert not Path("tables").exists()


def test_an_export_of_several_stores_is_whole_or_absent(tmi, stores):
    Path("data_observed.tsv").write_text("mine")
    before = files()
    assert tmi("export model.zarr mask.zarr -o .")[0] == 1
    assert files() == before


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_plot_keeps_the_old_one_on_a_full_disk(tmi, stores):
    import resource

    Path("figure.html").write_text("the old figure")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        status, _, [message] = tmi("plot model.zarr -o figure.html --overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, "figure.html cannot be written" in message) == (1, True)
    assert Path("figure.html").read_text() == "the old figure"


def test_a_plot_and_an_ordination_go_to_urls(tmi, stores, tmp_path):
    before, url = files(), f"memory://{tmp_path.name}"
    assert tmi(f"plot model.zarr -o {url}/figure.html")[0] == 0
    assert tmi(f"embed model.zarr -n 1 --ordination {url}/modes.txt")[0] == 0
    assert len(fsspec.filesystem("memory").ls(url)) == 2
    assert files() == before
