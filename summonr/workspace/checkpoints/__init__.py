"""Checkpoints, kept in private git directories under the summonr home."""

from summonr.workspace.checkpoints.checkpoints import Checkpoints
from summonr.workspace.checkpoints.disk import File, put_back
from summonr.workspace.checkpoints.recording import Recording
from summonr.workspace.checkpoints.restore import Restored
from summonr.workspace.checkpoints.uncommitted import workspace_diff

__all__ = ["Checkpoints", "File", "Recording", "Restored", "put_back", "workspace_diff"]
