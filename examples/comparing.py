"""Do body sites differ, and in which genera? The figures of docs/comparing.md.

python examples/comparing.py DATA [OUTPUT]

DATA is a folder with table.qza, taxonomy.qza and sample-metadata.tsv of QIIME 2's "Moving Pictures"
tutorial (Caporaso et al. 2011).
"""

import sys
from pathlib import Path

import holoviews as hv

import tmi_xr


def main(data: str, output: str = ".") -> None:
    source, folder = Path(data), Path(output)
    ds = tmi_xr.read(
        source / "table.qza",
        metadata=source / "sample-metadata.tsv",
        taxonomy=source / "taxonomy.qza",
    )
    model = ds.tmi.fit(5)
    print(model.tmi.permanova("body-site", groups="subject").to_pandas())
    changes = ds.tmi.collapse("genus").tmi.differential("body-site", groups="subject")

    early = model.sel(sample=model["days-since-experiment-start"] < 140)
    late = model.drop_sel(sample=early["sample"].values)
    modes, early_modes = model.tmi.iskl(), early.tmi.iskl()
    placed = early_modes.tmi.project(late, early)

    hv.extension("matplotlib")
    figures = {
        "ordination": modes.tmi.plot.embedding(color="body-site", marker="subject", ellipses=True),
        "new_points": early_modes.tmi.plot.embedding(color="body-site", new=placed),
        "volcano": changes.tmi.plot.differential(level="tongue"),
    }
    for name, figure in figures.items():
        hv.save(figure, folder / f"{name}.png", dpi=90)
    page = folder / "report.html"
    model.tmi.report(page, color="body-site", groups="subject", title="Moving Pictures")


if __name__ == "__main__":
    main(*sys.argv[1:])
