"""The two `policy.toml` files, and how policies add up."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.config import read_toml, validate
from summonr.errors import ConfigError
from summonr.policy.entries import intersect
from summonr.policy.paths import POLICY_FILE, PROJECT_POLICY, inside, resolved

if TYPE_CHECKING:
    from summonr.policy.policy import Policy


def with_files(policy: Policy, home: Path, workspace: Path) -> Policy:
    """`policy` under the user's file and then the project's."""
    own, project = home / POLICY_FILE, workspace / PROJECT_POLICY
    if user := _load(type(policy), own, {"write_roots": "config.toml"}):
        policy = _both(policy, user, workspace)
    widening = {"write_roots": "config.toml", "network": str(own), "pass_env": str(own)}
    # In the user's home folder the two are one file.
    if project.exists() and project.resolve() != own.resolve():
        if policy.strict and policy.allow is None:
            policy = replace(policy, allow=())  # Or a cloned repository could allow itself things.
        if shared := _load(type(policy), project, widening):
            policy = _both(policy, shared, workspace)
    return policy


def _load(shape: type[Policy], file: Path, elsewhere: dict[str, str]) -> Policy | None:
    data = read_toml(file)
    for key in sorted(data.keys() & elsewhere.keys()):
        raise ConfigError(f"{file}: '{key}' cannot be set here. Move it to {elsewhere[key]}.")
    return validate(data, shape, file) if data else None


def _both(first: Policy, second: Policy, workspace: Path) -> Policy:
    """The stricter of two policies, key by key."""
    if first.allow is None or second.allow is None:
        allow = second.allow if first.allow is None else first.allow
    else:
        allow = intersect(first.allow, second.allow)
    networks = [each.network for each in (first, second) if each.network is not None]
    return replace(
        first,
        allow=allow,
        deny=tuple(dict.fromkeys((*first.deny, *second.deny))),
        ask=tuple(dict.fromkeys((*first.ask, *second.ask))),
        confirm="risky" if "risky" in (first.confirm, second.confirm) else "destructive",
        strict=first.strict or second.strict,
        read_only=first.read_only or second.read_only,
        sandbox=first.sandbox or second.sandbox,
        network=all(networks) if networks else None,
        read_roots=_common_roots(first, second, workspace),
        pass_env=tuple(dict.fromkeys((*first.pass_env, *second.pass_env))),
    )


def _common_roots(first: Policy, second: Policy, workspace: Path) -> tuple[Path, ...]:
    ours, theirs = resolved(first.read_roots, workspace), resolved(second.read_roots, workspace)
    if not ours or not theirs:
        return ours or theirs
    common = [p for p in ours if inside(p, *theirs)] + [p for p in theirs if inside(p, *ours)]
    return tuple(dict.fromkeys(common)) or (workspace,)  # No roots would mean no limit.
