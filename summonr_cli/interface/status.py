"""The header, printed once a session, and the footer under the composer."""

import contextlib
from pathlib import Path

from summonr import Agent, SummonrError, __version__
from summonr.endpoint import effort_levels
from summonr.workspace.git import git
from summonr_cli.interface.text import ACCENT, BOLD, DIM, WARN, Line, amount, cells, clip

_FULL_SHARE = 0.8


def header(agent: Agent | None, workspace: Path, rule: str) -> list[Line]:
    top = [(f"{ACCENT} {BOLD}", "summonr"), (DIM, f" {__version__}  {_short(workspace)}")]
    if not agent:
        return [top]
    endpoint, session = agent.endpoint, agent.session
    remarks = (f" ({rule})" if rule else "") + (f" · {session.name}" if session.name else "")
    return [top, [("", f"{endpoint.name or endpoint.host} · {endpoint.model}"), (DIM, remarks)]]


def footer(agent: Agent, effort: str | None, branch: str, width: int) -> Line:
    """The seat on the left and the spending on the right. The left gives way first."""
    left = (
        agent.endpoint.model,
        f"effort {effort}" if effort and effort_levels(agent.endpoint) else "",
        "workflow" if agent.workflow and agent.workflow.roles else "",
        branch,
    )
    spent, is_full = _spending(agent)
    line = [(WARN, "  read-only")] if agent.policy.read_only else []
    line.append((DIM, "  " + " · ".join(filter(None, left))))
    return [
        *clip(line, max(width - cells(spent) - 3, 12)),
        (WARN if is_full else DIM, f"   {spent}"),
    ]


def _spending(agent: Agent) -> tuple[str, bool]:
    session, window = agent.session, agent.endpoint.context_window
    usage, tokens = session.usage, session.prompt_tokens if session.turns else 0
    used = f"{tokens / window:.0%} of {amount(window)}" if window else amount(tokens)
    parts = (
        f"context {used}",
        f"cache {usage.cached / usage.prompt:.0%}" if usage.prompt else "",
        f"${session.cost:.{2 if session.cost >= 1 else 4}f}" if session.cost else "",
    )
    return " · ".join(filter(None, parts)), bool(window and tokens > window * _FULL_SHARE)


def branch_of(workspace: Path) -> str:
    with contextlib.suppress(SummonrError):
        return git("branch", "--show-current", cwd=workspace) or "detached"
    return ""


def _short(folder: Path) -> str:
    inside = folder.is_relative_to(home := Path.home())
    return str("~" / folder.relative_to(home) if inside else folder)
