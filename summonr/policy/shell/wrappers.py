"""Programs that run other commands, and how to find those commands in their arguments."""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile

from msgspec import Struct
from msgspec.structs import replace

from summonr.policy.entries import has_flag
from summonr.policy.shell.command import UNKNOWN, Command, after_options, value_of

SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "csh", "tcsh"}
_FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}
_FIND_NAMES = {"-name", "-iname", "-path", "-ipath", "-wholename"}
_FIND_FILTERS = {"-empty", "-mtime", "-mmin", "-atime", "-ctime", "-newer", "-size", "-regex"}
_FIND_FILTERS |= {"-xtype", "-lname", "-inum"}


class Wrapper(Struct, frozen=True):
    valued: str = ""
    """Its options that take a value."""
    skip: int = 0
    """Operands of its own before the command, such as a duration or a host."""
    chdir: str = ""
    """Its options that name a folder to run in."""
    delegates: bool = False
    """Whether to allow it is to allow what it starts."""
    remote: bool = False
    joins: bool = False
    """Whether it joins the words into a script for a shell."""


_RUNNER = Wrapper("-p --package --from --with --spec -n --name -e", delegates=True)
_SUDO = Wrapper("-u -g -h -p -C -D -R -T -U --user --group", chdir="-D --chdir", delegates=True)
_CONTAINER = Wrapper("-u -e -w --user --env --workdir", skip=1, delegates=True, remote=True)
_WRAPPERS = {
    **dict.fromkeys(["command", "builtin", "nohup", "setsid", "busybox", "coproc"], Wrapper()),
    **dict.fromkeys(["npx", "bunx", "uvx", "pipx run", "pnpm dlx", "pnpm exec"], _RUNNER),
    **dict.fromkeys(["npm exec", "yarn exec", "bundle exec", "poetry run", "pdm run"], _RUNNER),
    **dict.fromkeys(["pipenv run", "conda run", "pixi run", "hatch run"], _RUNNER),
    **dict.fromkeys(["sudo", "doas", "pkexec"], _SUDO),
    **dict.fromkeys(["docker exec", "podman exec", "docker-compose exec"], _CONTAINER),
    "docker compose exec": _CONTAINER,
    "uv run": Wrapper(
        "-p --python --with --extra --group --package --project --directory --env-file",
        chdir="--directory",
        delegates=True,
    ),
    "ssh": Wrapper("-i -p -o -l -F -J -L -R -D", 1, delegates=True, remote=True, joins=True),
    "chroot": Wrapper(skip=1, remote=True),
    "env": Wrapper("-u -C --unset --chdir", chdir="-C --chdir"),
    "exec": Wrapper("-a"),
    "flock": Wrapper("-w -E", skip=1),
    "ionice": Wrapper("-c -n"),
    "nice": Wrapper("-n --adjustment"),
    "stdbuf": Wrapper("-i -o -e"),
    "strace": Wrapper("-e -o -p -s"),
    "taskset": Wrapper(skip=1),
    "time": Wrapper("-f -o"),
    "timeout": Wrapper("-s -k --signal --kill-after", skip=1),
    "watch": Wrapper("-n --interval", joins=True),
}


def started_by(command: Command) -> Iterator[Command]:
    """The commands that this one starts from its arguments."""
    program, arguments = command.program, command.arguments
    if program == "find":
        yield from _find_actions(command)
    elif program == UNKNOWN and arguments:  # `$RM -rf x`, or `$SUDO rm -rf x`.
        removes = arguments[0] in ("-rf", "-fr")
        yield replace(command, words=["rm", *arguments] if removes else arguments)
    elif program in ("xargs", "parallel"):
        yield _with_input(command)
    elif program in ("su", "flock", "script") and (text := value_of(arguments, "-c", "--command")):
        yield replace(command, words=["sh", "-c", text])
    elif program == "env" and arguments[:1] == ["-S"]:
        yield replace(command, words=["env", *" ".join(arguments[1:]).split()])
    elif program in ("kubectl", "oc") and "exec" in arguments and "--" in arguments:
        yield Command(arguments[arguments.index("--") + 1 :], (UNKNOWN,), command.stdin, True)
    elif re.fullmatch(r"python[\d.]*", program) and (words := _python_program(arguments)):
        yield replace(command, words=words, delegated=True)
    elif not (program == "command" and arguments[:1] in (["-v"], ["-V"])):
        for count in range(min(len(arguments), 2) + 1):
            if wrapper := _WRAPPERS.get(" ".join([program, *arguments[:count]])):
                yield _unwrapped(command, wrapper, arguments[count:])


def script_of(command: Command) -> list[str] | None:
    """The script that a shell is handed as text, followed by its `$0`, `$1` and so on."""
    program, arguments = command.program, command.arguments
    if program not in SHELLS and program not in ("source", "."):
        return None
    dashed = [word.replace("+", "-", 1) if word.startswith("+") else word for word in arguments]
    operands = after_options(dashed, ("-o", "-O", "--rcfile"))
    options = arguments[: len(arguments) - len(operands)]
    if has_flag(options, "-n", "--version", "--help"):
        return None
    if has_flag(options, "-c"):
        return operands or None
    if not operands or operands[0] == "/dev/stdin" or has_flag(options, "-s"):
        return None if command.stdin is None else [command.stdin]
    return operands if operands[0] == UNKNOWN else None


def found_by(command: Command) -> list[str]:
    """A glob for each kind of path that a `find` would match."""
    arguments = [word for word in command.arguments if word not in ("-H", "-L", "-P", "-E")]
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments))
    tests = list(takewhile(lambda word: word not in {"-delete", *_FIND_ACTIONS}, arguments))
    if "-prune" in tests and "-o" in tests[tests.index("-prune") :]:
        tests = tests[tests.index("-o", tests.index("-prune")) :]
    branches = [list(words) for is_or, words in groupby(tests, "-o".__eq__) if not is_or]
    names = [name for branch in branches or [[]] for name in _names_tested(branch)]
    return [f"{root}/{name}" for root in roots or ["."] for name in names]


def _names_tested(tests: list[str]) -> list[str]:
    """A test of age or size matches only some files, as a narrow glob does."""
    return [
        "some?" if test in _FIND_FILTERS else name.removeprefix("./")
        for before, test, name in zip(["", *tests], tests, [*tests[1:], ""], strict=False)
        if before not in ("!", "-not") and (test in _FIND_NAMES or test in _FIND_FILTERS)
    ] or ["*"]


def _unwrapped(command: Command, wrapper: Wrapper, arguments: list[str]) -> Command:
    words = after_options(arguments, wrapper.valued.split())
    folder = value_of(arguments[: len(arguments) - len(words)], *wrapper.chdir.split())
    words = words[wrapper.skip :]
    folders = tuple(command.located(folder)) if folder else command.folders
    if wrapper.joins:
        words = ["sh", "-c", " ".join(words)] if words else ["sh"]
    delegated = command.delegated or wrapper.delegates
    return Command(words, (UNKNOWN,) if wrapper.remote else folders, command.stdin, delegated)


def _python_program(arguments: list[str]) -> list[str]:
    words = after_options(arguments, ("-W", "-X"))
    return [] if "-c" in arguments[: len(arguments) - len(words)] else words


def _find_actions(command: Command) -> Iterator[Command]:
    arguments = iter(command.arguments)
    for word in arguments:
        if word == "-delete":
            yield replace(command, words=["rm", "-r", "--", *found_by(command)], delegated=True)
        elif word in _FIND_ACTIONS:
            words = list(takewhile(lambda each: each not in (";", "+"), arguments))
            for path in found_by(command):
                yield replace(command, words=[each.replace("{}", path) for each in words])


def _with_input(command: Command) -> Command:
    """What `xargs` or `parallel` makes of its input."""
    valued = ("-n", "-P", "-I", "-L", "-d", "-a", "-s", "-E", "-j", "--max-args", "--max-procs")
    words = after_options(command.arguments, valued) or ["echo"]
    options = command.arguments[: -len(words)]
    items = (command.stdin or UNKNOWN).split()
    mark = value_of(options, "-I", "--replace") or "{}"
    if not any(mark in word for word in words):
        return replace(command, words=words + items, stdin=None)
    item = items[0] if len(items) == 1 else UNKNOWN
    return replace(command, words=[word.replace(mark, item) for word in words], stdin=None)
