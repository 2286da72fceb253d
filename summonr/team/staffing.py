"""Chooses a run's workers, and knows how a person gets to one."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from summonr.config import Config
from summonr.endpoint import choose
from summonr.errors import ConfigError
from summonr.team import vendors
from summonr.team.program import Program, has_tmux, summonr_program
from summonr.team.state import LaneResult, TeamResult
from summonr.team.vendors import BUILT_IN, VENDORS
from summonr.team.worker import BuiltIn, Worker


def chosen_vendor(vendor: str | None, *, has_endpoint: bool) -> str | None:
    vendor = vendor or (BUILT_IN if has_endpoint else os.environ.get("SUMMON_AGENT_VENDOR"))
    if vendor and vendor not in (known := (BUILT_IN, *VENDORS)):
        raise ConfigError(f"There is no vendor {vendor!r}. Use one of: {', '.join(known)}.")
    if has_endpoint and vendor != BUILT_IN:
        raise ConfigError(f"{vendor} workers use their own account. Give no endpoint with them.")
    return vendor or None


def hire(
    run: TeamResult, folder: Path, options: Mapping[str, Any], *, restricted: bool
) -> tuple[Worker, Worker | None]:
    """The unattended worker, and the attended one if the run has any. `options` are `Agent`'s."""
    vendor, config, model = run.settings["vendor"], options["config"], options["model"]
    # Landing finished work needs no model, no program and no tmux.
    needed = not run.lanes or any(lane.state == "waiting" for lane in run.lanes)
    if needed and run.attended and not has_tmux():
        raise ConfigError("Attended workers need tmux. Install it, and unset SUMMON_DISABLE_TMUX.")
    if (run.attended or vendor != BUILT_IN) and restricted:
        raise ConfigError(
            "A policy, or a cap on dollars or tokens, holds only for unattended built-in workers. "
            "Use those, or start a run without it."
        )
    if vendor == BUILT_IN:
        if needed:
            choose(options["endpoint"], config, model=model, effort=options["effort"])
        return BuiltIn(**options), _interface(folder, config, options) if run.attended else None

    def worker(words: str, *, attended: bool) -> Program:
        return Program(
            lambda session: vendors.command(vendor, words, session, model),
            folder,
            config,
            attended=attended,
            inherited=vendors.environment(vendor, config),
            reads_stdin=VENDORS[vendor].reads_stdin,
        )

    if needed:
        vendors.program(vendor)
    attended = worker(VENDORS[vendor].attended, attended=True) if run.attended else None
    return worker(VENDORS[vendor].headless, attended=False), attended


def _interface(folder: Path, config: Config, options: Mapping[str, Any]) -> Program:
    if not isinstance(options["endpoint"], str | None):
        raise ConfigError("An attended worker is another process. Give its endpoint by name.")
    flags = [f"--{key}={options[key]}" for key in ("endpoint", "model", "effort") if options[key]]
    command = [summonr_program(), *flags, *["--no-trust"] * (not config.trust)]
    return Program(lambda session: [*command, f"--name={session}"], folder, config, attended=True)


def way_in(run: TeamResult, lane: LaneResult) -> list[str] | None:
    """The command that attaches to a running worker, or resumes one that has ended."""
    vendor = run.settings["vendor"]
    if lane.state == "running":
        return ["tmux", "-L", lane.tmux, "attach"] if lane.tmux else None
    if not lane.session:
        raise ConfigError(f"No worker has started on {lane.slug}, so there is nothing to open.")
    if vendor == BUILT_IN:
        return [summonr_program(), "-C", lane.path or run.workspace, "--session", lane.session]
    if vendor == "codex" and run.attended:  # Only its headless form tells its session's id.
        return vendors.command(vendor, "resume --last", "")
    return vendors.command(vendor, VENDORS[vendor].resume, lane.session)
