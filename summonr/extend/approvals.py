"""Approving the code that a project ships, other than its MCP servers."""

from pathlib import Path

from summonr.config import Config, read_toml, validate
from summonr.config.trust import approve
from summonr.errors import ConfigError
from summonr.extend.programs import fingerprint, project_bin


def approve_bin(config: Config, workspace: str | Path = ".") -> list[str]:
    """Put the project's `.summonr/bin` on PATH until a file in it changes. Returns the files."""
    root = Path(workspace).resolve()
    folder = project_bin(config, root)
    if not (folder and (contents := fingerprint(folder))):
        raise ConfigError(f"{root} has no programs in .summonr/bin. Run this in the project.")
    approve(config, root, "bin", "bin", contents)
    return list(contents)


def approve_setup(config: Config, workspace: str | Path = ".") -> str:
    """Let the project's `setup` command run in new worktrees until it changes. Returns it."""
    root = Path(workspace).resolve()
    file = root / ".summonr" / "check.toml"
    if not (command := validate(read_toml(file).get("setup", ""), str, file, "setup")):
        raise ConfigError(f"There is no `setup` command in {file}. Run this in the project.")
    approve(config, root, "setup", "setup", command)
    return command
