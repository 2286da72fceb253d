"""Finds a project's checks and runs them. The harness does this, never the model."""

from collections.abc import Sequence

from msgspec import Struct

from summonr.config import read_toml, validate
from summonr.errors import ConfigError
from summonr.events import CheckFinished, CheckStarted
from summonr.result import Check
from summonr.run import Run
from summonr.tools.context import Site

_NOT_FOUND = 127


class CheckFile(Struct, frozen=True):
    """`.summonr/check.toml`."""

    check: str | tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    setup: str | None = None

    @classmethod
    def read(cls, site: Site) -> "CheckFile":
        file = site.root / ".summonr/check.toml"
        return validate(read_toml(file), cls, file) if site.config.trust else cls()


async def run_checks(run: Run, commands: Sequence[str], stage: str) -> list[Check]:
    """Run `commands` in order, up to the first that fails."""
    checks: list[Check] = []
    for command in commands:
        checks.append(check := await _run_check(run, command, stage))
        if check.status == _NOT_FOUND and stage == "baseline":
            raise ConfigError(
                f"The check `{command}` cannot run: {check.output.strip()}. "
                "Install its program, or name another check."
            )
        if not check.ok:
            break
    return checks


async def _run_check(run: Run, command: str, stage: str) -> Check:
    site = run.site
    run.emit(CheckStarted(command))
    await run.feed.drain()
    done = await site.shell.run(command, timeout=(secs := site.config.limit.check_secs))
    output = done.output + (f"\n[timed out after {secs:g} s]" if done.timed_out else "")
    check = Check(command, done.status, site.redactor.redact(output), done.secs, stage)
    run.checks.append(check)
    run.emit(CheckFinished(check))
    return check


def describe(checks: Sequence[Check]) -> str:
    """The outcome of `checks`, for a model to read."""
    return "\n".join(
        f"`{c.command}` passes." if c.ok else f"`{c.command}` exits {c.status}:\n{c.output.strip()}"
        for c in checks
    )
