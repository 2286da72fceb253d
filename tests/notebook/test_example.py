import shutil

import nbformat
from nbclient import NotebookClient

from tests.notebook.example_script import SCRIPT
from tests.support import ROOT


def test_the_example_notebook_runs(model, script, workspace, monkeypatch):
    shutil.copytree(ROOT / "examples/notebook", workspace, dirs_exist_ok=True)
    monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
    monkeypatch.setenv("SUMMONR_MODEL", "scripted")
    script += SCRIPT

    notebook = NotebookClient(nbformat.read("sales.ipynb", 4)).execute()

    _, plot, goal, profile, undo = (c.outputs for c in notebook.cells if c.cell_type == "code")
    answer, figure = plot  # The figure was shown and saved, and appears once.
    assert "<strong>south</strong>" in answer.data["text/html"] and "image/png" in figure.data
    seen = model.requests[1].messages
    assert "2026-03  south" in seen[2].text and sum(len(m.images) for m in seen) == 1
    assert "verified" in goal[0].data["text/html"] and len(goal) == 1
    assert "4 rounds" in profile[0].data["text/html"]
    assert "Restored report.py" in undo[0].data["text/html"]
