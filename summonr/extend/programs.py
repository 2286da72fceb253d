"""`bin/` folders on the path of the model's commands."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.config import Config
from summonr.config.trust import is_approved
from summonr.extend.modules import project_folder
from summonr.ports import Extension, Offer
from summonr.runtime import in_thread

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation

_WAITING = (
    "The project's .summonr/bin is not on PATH, since it is new or has changed. "
    "Read it, then run `summonr approve bin`."
)


class Programs(Extension):
    def __init__(self, folders: Sequence[Path], workspace: Path) -> None:
        self._folders, self._workspace, self._told = folders, workspace, False

    async def offer(self, conversation: Conversation) -> Offer:
        config, roots = conversation.config, list(self._folders)
        if project := project_bin(config, self._workspace):
            contents = await in_thread(fingerprint, project)
            if is_approved(config, self._workspace, "bin", "bin", contents):
                roots.append(project)
            elif contents and not self._told:
                conversation.run.warn(_WAITING)
                self._told = True
        programs = [file for root in roots for file in _files(root) if os.access(file, os.X_OK)]
        names = ", ".join(sorted({program.name for program in programs}))
        return Offer(
            instructions=f"Extra programs on PATH: {names}" if names else "",
            path=list(dict.fromkeys(program.parent for program in programs)),
        )


def project_bin(config: Config, workspace: Path) -> Path | None:
    folder = project_folder(config, workspace)
    return Path(folder, "bin") if folder and os.path.isdir(f"{folder}/bin") else None


def fingerprint(folder: Path) -> dict[str, str]:
    """A hash of each file that the folder could put on the path. An approval is bound to these."""
    from summonr.workspace.files import digest

    return {
        ascii(file.relative_to(folder).as_posix())[1:-1]: digest(file).hex()
        for file in _files(folder)
        if os.access(file, os.R_OK)
    }


def _files(root: Path) -> list[Path]:
    """The files in a `bin` folder and in its `NAME/` folders."""
    names = (name for depth in ("*", "*/*") for name in glob.glob(depth, root_dir=root))
    return [root / name for name in sorted(names) if os.path.isfile(root / name)]
