"""Finds a project's checks and runs them. The harness does this, never the model."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from summonr.config import read_toml, validate
from summonr.engine.run import Run
from summonr.errors import ConfigError
from summonr.events import CheckFinished, CheckStarted
from summonr.result import Check
from summonr.tools.context import Site
from summonr.work.excerpt import useful

CHECK_FILE = ".summonr/check.toml"
_DETECTED = {"Cargo.toml": "cargo test", "go.mod": "go test ./..."}
_PYTHON_TOOLS = "pytest|nox|tox|ruff|mypy|pyright|flake8|pylint|black|coverage"
# A missing file of the project's own, such as `./check.sh`, is red: the work may be to create it.
_ELSEWHERE = r"(?:/|\S*venv/bin/|\S*node_modules/)\S+"
_NOT_FOUND = rf": (?:[^\s/]+: (?:command )?not found|{_ELSEWHERE}: No such file or directory)$"
_NOT_INSTALLED = (
    rf"^\S*python\S*: No module named (?:{_PYTHON_TOOLS})$"
    r"|^make\S*: [^\s/]+: (?:No such file or directory|Command not found)\n.*Error 127$"
)


class CheckFile(Struct, frozen=True):
    """`.summonr/check.toml`."""

    check: str | tuple[str, ...] | None = None
    protect: str | tuple[str, ...] = ()
    setup: str | None = None

    @classmethod
    def read(cls, site: Site) -> "CheckFile":
        """The file, or an empty one if the workspace is not trusted."""
        if not site.config.trust:
            return cls()
        file = site.root / CHECK_FILE
        found = validate(read_toml(file), cls, file)
        listed(found.check, f"{file}: check")
        return found


def listed(value: str | Iterable[str] | None, name: str = "") -> tuple[str, ...]:
    """One text or several, as a tuple. An empty command would always pass, so it is refused."""
    texts = (value,) if isinstance(value, str) else tuple(value or ())
    if not all(map(str.strip, texts)):
        raise ConfigError(f"{name} has an empty entry. Fill it in, or remove it.")
    return texts


def project_checks(run: Run, file: CheckFile) -> tuple[str, ...]:
    """The file's checks, or else those that the kind of project implies."""
    if file.check is not None:
        return listed(file.check)
    if not run.site.config.trust:
        run.tell(f"The run has no check, since an untrusted project's {CHECK_FILE} is not read.")
        return ()
    if found := detected(run.site.root):
        names = ", ".join(f"`{command}`" for command in found)
        run.tell(f'Detected the check {names}. To use another, put check = "CMD" in {CHECK_FILE}.')
    else:
        run.tell(f'The project has no check. To set one, put check = "CMD" in {CHECK_FILE}.')
    return found


def detected(root: Path) -> tuple[str, ...]:
    found = [command for name, command in _DETECTED.items() if (root / name).is_file()]
    script = npm_scripts(root).get("test")
    if script and "no test specified" not in str(script):  # What `npm init` writes.
        found.append("npm test")
    return tuple(found)


def npm_scripts(root: Path) -> dict[str, object]:
    try:
        return dict(json.loads((root / "package.json").read_bytes())["scripts"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


async def require_programs(run: Run, commands: Iterable[str]) -> None:
    """Refuse, without running it, a command that begins with a program that is not installed."""
    starts = (re.match(r"\s*(?:\w+=[^\s'\"$`]*\s+)*([\w.+-]+)(?:\s|$)", c) for c in commands)
    if users := {start[1]: start.string for start in starts if start}:
        probe = f"for p in {shlex.join(users)}; do command -v -- $p >/dev/null || echo $p; done"
        done = await run.site.shell.run(probe, timeout=run.site.config.limit.check_secs)
        for program in users.keys() & done.output.split():
            raise _cannot_run(users[program], f"{program} is not installed")


def require_installed(check: Check) -> None:
    """Refuse a check whose output says that its program is missing."""
    missing = f"{_NOT_INSTALLED}|{_NOT_FOUND}" if check.status == 127 else _NOT_INSTALLED
    if not check.ok and (found := re.search(missing, check.output, re.M | re.A)):
        raise _cannot_run(check.command, found[0].lstrip(": ").partition("\n")[0])


def _cannot_run(command: str, cause: str) -> ConfigError:
    return ConfigError(
        f"The check `{command}` cannot run: {cause}. Install its program, or name another check."
    )


async def run_checks(
    run: Run, commands: Sequence[str], stage: str, env: Mapping[str, str] | None = None
) -> list[Check]:
    """Run `commands` in order, up to the first that fails."""
    checks: list[Check] = []
    limit = run.site.config.limit
    for command in commands:
        run.emit(CheckStarted(command))
        await run.feed.drain()
        done = await run.site.shell.run(
            command, timeout=limit.check_secs, keep_bytes=limit.check_read_bytes, env=env
        )
        output = useful(done.output, limit.check_output_bytes)
        if done.timed_out:
            output += f"\n[timed out after {limit.check_secs:g} s]"
        checks.append(record(run, Check(command, done.status, output, done.secs, stage)))
        if done.status:
            break
    return checks


def record(run: Run, check: Check) -> Check:
    run.checks.append(check)
    run.emit(CheckFinished(check))
    return check


def passed(checks: Iterable[Check]) -> bool:
    return all(check.ok for check in checks)


def describe(checks: Sequence[Check]) -> str:
    """The outcome of `checks`, for a model to read."""
    return "\n".join(
        f"`{c.command}` passes." if c.ok else f"`{c.command}` exits {c.status}:\n{c.output.strip()}"
        for c in checks
    )
