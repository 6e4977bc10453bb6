import pytest

from _tmi_cli import main
from tests.assess.planted import with_batches


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A table, which is also in the working folder as counts.csv and samples.tsv."""
    monkeypatch.chdir(tmp_path)
    ds = with_batches(n=30, d=12)[0]
    ds["observed"].to_pandas().to_csv("counts.csv")
    ds[["batch", "age"]].to_dataframe().to_csv("samples.tsv", sep="\t")
    return ds


@pytest.fixture
def tmi(table, capsys):
    """Run a command in this process; return its status, stdout and the lines of stderr."""

    def run(line):
        try:
            status = main(line.replace("TABLE", "counts.csv --samples rows").split())
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, out, err.splitlines()

    return run
