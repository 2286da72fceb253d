import sys
import types

import pytest


@pytest.fixture
def notebook(monkeypatch):
    """Passes for a kernel whose user allows everything. Returns what that user was asked."""
    asked = []

    async def approve(approval):
        asked.append(approval)
        return True

    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    monkeypatch.setattr("summonr.notebook.in_kernel", lambda: True)
    monkeypatch.setattr("summonr.notebook.dialogs.approve", approve)
    return asked
