"""What a few common commands print, so that `$(mktemp -d)` or `find | xargs` can be followed."""

import os
import re
from pathlib import Path

from summonr.policy.entries import has_flag
from summonr.policy.shell.command import UNKNOWN, Command, value_of
from summonr.policy.shell.words import unescape
from summonr.policy.shell.wrappers import found_by


def printed_by(command: Command) -> str:
    match command.program, command.operands:
        case "echo", _:
            return unescape(re.sub(r"^(?:-[neE]+ )+", "", " ".join(command.arguments)))
        case "printf", [template, *values]:
            rest = iter(values)
            return unescape(re.sub("%s", lambda _: next(rest, ""), template)) + "\n".join(rest)
        case ("cat" | "sort" | "uniq" | "head" | "tail", []) | ("grep", [_]):
            return command.stdin or UNKNOWN
        case "pwd", _:
            return "\n".join(command.folders)
        case "git", ["rev-parse"] if "--show-toplevel" in command.arguments:
            return "\n".join(map(_repository, command.folders))
        case "find", _ if not has_flag(command.arguments, "-exec*", "-printf"):
            return "\n".join(found_by(command))
        case ("which" | "command" | "realpath" | "ls", [_, *_] as names) if _echoes(command):
            return "\n".join(names)
        case "mktemp", templates:
            return _temporary(command, templates)
        case "seq" | "date", _:
            return "1"
    return UNKNOWN


def _echoes(command: Command) -> bool:
    """Whether it prints other names for its operands."""
    return has_flag(command.arguments, "-d") if command.program == "ls" else True


def _repository(folder: str) -> str:
    holders = (Path(folder), *Path(folder).parents)
    return next((str(each) for each in holders if os.path.exists(each / ".git")), UNKNOWN)


def _temporary(command: Command, templates: list[str]) -> str:
    folder = value_of(command.arguments, "-p", "--tmpdir")
    if folder or not templates or has_flag(command.arguments, "-t", "--tmpdir"):
        return os.path.join(folder or "/tmp", "tmp.XXXXXX")
    return templates[0]
