"""The `[modules]` switches, from the user's config and from a project's."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from summonr.config import Config, expect, suggest
from summonr.config.validate import read_toml, validate
from summonr.errors import ConfigError

_MODULES = {
    "skills": (True, "Skills, and the skill tool"),
    "mcp": (True, "MCP servers"),
    "lsp": (True, "Language servers"),
    "jobs": (True, "Background commands"),
    "task": (False, "Child agents with no definition; on in the interface"),
}


class Module(Struct, frozen=True):
    """A switch, and who set it: `default`, `user` or `project`."""

    name: str
    on: bool
    source: str
    description: str


def module_states(config: Config, workspace: str | Path = ".") -> list[Module]:
    """Each module as an agent in `workspace` would find it."""
    off, _ = read_project(config, Path(workspace).resolve())
    states = []
    for name, (_, description) in _MODULES.items():
        if name in off:
            states.append(Module(name, False, "project", description))
        else:
            source = "user" if name in config.modules else "default"
            states.append(Module(name, is_on(config, name), source, description))
    return states


def set_module(config: Config, name: str, on: bool) -> None:
    """Write a switch to the user's `config.toml`. It applies when that is next loaded."""
    from summonr.config.edit import edit_config

    _require_known([name], config.file)
    with edit_config(config) as document:
        document.setdefault("modules", {})[name] = expect("on", on, bool)


def narrowed(config: Config, workspace: Path) -> Config:
    """`config`, without the modules that the project switches off."""
    if off := read_project(config, workspace)[0]:
        return dataclasses.replace(config, modules=config.modules | dict.fromkeys(off, False))
    return config


def is_on(config: Config, name: str) -> bool:
    return config.modules.get(name, _MODULES[name][0])


def project_folder(config: Config, workspace: Path) -> str | None:
    """The project's `.summonr`, if it is trusted. In the user's home folder there is none."""
    folder = f"{workspace}/.summonr"
    if not (config.trust and os.path.isdir(folder)):
        return None
    homes = os.path.realpath(config.home), os.path.realpath(os.path.expanduser("~/.summonr"))
    return None if os.path.realpath(folder) in homes else folder


def read_project(config: Config, workspace: Path) -> tuple[list[str], list[str]]:
    """The modules that the project switches off, and a note on whatever else it tries to set."""
    _require_known(config.modules, config.file)
    folder = project_folder(config, workspace)
    if not (folder and os.path.isfile(file := Path(folder, "config.toml"))):
        return [], []
    data = read_toml(file)
    for key in data.keys() - (known := Config.__dataclass_fields__):
        raise ConfigError(f"{file}: unknown key '{key}'.{suggest(key, known, cutoff=0)}")
    switches = validate(data.pop("modules", {}), dict[str, bool], file, "modules")
    _require_known(switches, file)
    refused = [f"modules.{name}" for name, on in switches.items() if on and not is_on(config, name)]
    notes = [
        f"{file}: '{key}' is ignored, since a project can only switch modules off. "
        f"Set it in {config.file}."
        for key in (*data, *refused)
    ]
    return [name for name, on in switches.items() if not on], notes


def _require_known(names: Iterable[str], file: Path) -> None:
    for name in names:
        if name not in _MODULES:
            near = suggest(name, _MODULES, cutoff=0)
            raise ConfigError(f"{file}: unknown key 'modules.{name}'.{near}")
