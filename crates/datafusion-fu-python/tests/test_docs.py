import contextlib
import io
import re

import nbclient
import nbformat
import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_print_what_the_manual_shows(repository, page):
    """The `python` blocks of a page run in turn. A `text` block right below one is its output."""
    examples = re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", (repository / page).read_text(), re.DOTALL)
    assert examples
    names = {}
    for code, shown in examples:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)  # noqa: S102
        if shown:
            assert printed.getvalue() == shown, code


def test_the_notebook_runs_and_shows_pages(repository, folder):
    notebook = nbformat.read(repository / "examples/flights.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder / "examples"}}).execute()
    pages = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum('class="dfu"' in page for page in pages) >= 4
