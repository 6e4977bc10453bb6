"""Run tutorials, and store the outputs that a reader needs: text, tables and small pictures.

python docs/refresh.py text predictions
"""

import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_output

_PICTURE = re.compile(r"data:image/png;base64,([\w+/=]+)")


def for_readers(output: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    """Leave out progress bars, and the scripts with which HoloViews sets up a page."""
    if output.output_type == "stream":
        return [output] if output.name == "stdout" else []
    html = output.data.get("text/html", "")
    if output.output_type == "execute_result" and "<img" in html:
        return [new_output("display_data", {"image/png": png}) for png in _PICTURE.findall(html)]
    if output.output_type != "execute_result":
        return []
    # xarray's HTML is mostly a style sheet.
    kinds = ["text/plain"] if "xr-wrap" in html else ["text/plain", "text/html"]
    output.data = {kind: output.data[kind] for kind in kinds if kind in output.data}
    return [output]


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    metadata = dict(notebook.metadata)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, timeout=600, record_timing=False).execute(cwd=folder)
    notebook.metadata = metadata | {"language_info": {"name": "python"}}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [kept for output in cell.outputs for kept in for_readers(output)]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(__file__).parent / "tutorials" / f"{name}.ipynb")
