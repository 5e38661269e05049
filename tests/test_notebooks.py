import ast

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT

SMALL = {"horizon": 60, "instances": 4, "seeds": 2, "steps": 2, "log_rows": 2000}
SMALL |= {"waves": 8, "trials": 128}
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

pytestmark = pytest.mark.slow


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def plots(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_at_a_small_size_it_draws_as_many_plots_as_are_saved(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    saved = plots(notebook)
    assert [x for x in outputs(notebook) if x.get("name") == "stderr"] == []

    (sizes,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    names = [node.id for node in ast.walk(ast.parse(sizes.source)) if isinstance(node, ast.Name)]
    strict = "import warnings; warnings.simplefilter('error', DeprecationWarning)"
    sizes.source = "\n".join([strict, *(f"{name} = {SMALL[name]}" for name in names)])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert plots(notebook) == saved > 0
