"""`doctor`: is the installation sound, and did any run die?"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import summonr
from summonr import Config, Policy, SummonrError, WorkspaceError
from summonr.endpoint import choose
from summonr.session import LoggedRun, logged_runs
from summonr_cli.output import json_option, listing, say, say_json, when
from summonr_cli.settings import load_config


@click.command()
@click.option("--logs", is_flag=True, help="List the latest per-run diagnostic logs.")
@json_option
def doctor(logs: bool, as_json: bool) -> int:
    """Check the program, git and the settings, and report runs that crashed or never ended."""
    try:
        config = load_config()
    except SummonrError:  # The `config` line reports it. The logs are in the same home.
        config = Config()
    runs, most = logged_runs(config), config.limit.logs_listed
    if logs:
        listing([_row(run) for run in runs[:most]], as_json, "No run has been logged yet.")
        return 0
    checks = [_check(name, look) for name, look in _CHECKS.items()]
    died = [_row(run) for run in runs if run.state in ("crashed", "incomplete")]
    if as_json:
        say_json({"checks": checks, "runs": died})
    else:
        listing([check | {"ok": "ok" if check["ok"] else "FAILED"} for check in checks], False)
        say(f"\nCrashed or incomplete runs: {len(died) or 'none'}")
        if died:
            listing(died[:most], False)
            say("`summonr --session ID` resumes one, with every finished step intact.")
    return 0 if all(check["ok"] for check in checks) else 1


def _row(run: LoggedRun) -> dict[str, Any]:
    return {
        "started": when(run.started),
        "state": run.state,
        "session": run.session and run.session[:12],
        "log": run.path,
        "detail": run.detail,
    }


def _check(name: str, look: Callable[[], str]) -> dict[str, Any]:
    try:
        return {"check": name, "ok": True, "detail": look()}
    except (SummonrError, OSError) as error:
        return {"check": name, "ok": False, "detail": str(error)}


def _git() -> str:
    if not (program := shutil.which("git")):
        raise WorkspaceError("git is not on PATH. Install it: undo, diffs and search need it.")
    done = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise WorkspaceError(f"{program} does not run: {done.stderr.strip()}. Reinstall it.")
    return f"{program} ({done.stdout.strip()})"


def _home() -> str:
    home = Config().home
    if home.exists() and not (home.is_dir() and os.access(home, os.W_OK)):
        raise SummonrError(f"{home} is not a writable folder. Set SUMMONR_HOME to one.")
    return str(home)


def _config() -> str:
    config = Config.load()
    Policy().merged(config, Path.cwd())
    return str(config.file) if config.file.exists() else f"defaults ({config.file} is absent)"


def _endpoint() -> str:
    try:
        choice = choose(None, Config.load())
    except summonr.AuthError:  # A new installation is not a broken one.
        return "none is ready yet; `summonr login` lists the providers"
    return f"{choice.endpoint.name} {choice.endpoint.model} ({choice.rule})"


_CHECKS: dict[str, Callable[[], str]] = {
    "program": lambda: f"{os.path.abspath(sys.argv[0])} (summonr {summonr.__version__})",
    "python": lambda: f"{sys.executable} ({sys.version.split()[0]})",
    "git": _git,
    "home": _home,
    "config": _config,
    "endpoint": _endpoint,
}
