"""How results, teams, sessions and profiles look in a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from summonr.config import Limits
from summonr.describe import counted, subject, summary
from summonr.notebook import markup as m

if TYPE_CHECKING:
    from summonr import Check, Message, Result, Session, Undone
    from summonr.session import Profile
    from summonr.team import TeamResult

_TITLE_CHARS = 100
_BAR_PIXELS = 80
_TOKEN_TINTS = {"cached": m.GREY, "cache_write": m.AMBER, "input": m.BLUE, "output": m.GREEN}


def result(result: Result[Any], steps: str = "") -> m.Bundle:
    """`steps` is how the run got there, which only the cell that ran it knows."""
    limit, line = result.session.config.limit, summary(result)
    tint = m.GREEN if result.ok else m.AMBER if result.status == "cancelled" else m.RED
    status, *facts = line.split(" | ")
    reason = "" if result.ok else result.reason
    parts = [
        steps,
        m.markdown(result.text, limit.notebook_text_chars),
        m.diff(result.diff, limit.notebook_text_chars),
        *checks(result.checks, limit),
        *(
            m.line(m.badge("denied", m.RED), title(no.tool, no.arguments), " ", m.faint(no.reason))
            for no in result.denied
        ),
        reason and m.line(reason),
        m.line(m.badge(status, tint), m.faint(" · ".join(facts))),
    ]
    return m.panel(tint, parts, "\n".join(filter(None, [result.text, reason, line])))


def checks(checks: Sequence[Check], limit: Limits) -> Iterator[m.Html]:
    """Only a red check that stayed red is open."""
    for check in checks[-limit.notebook_steps :]:
        mark = m.badge("passed", m.GREEN) if check.ok else m.badge(f"exit {check.status}", m.RED)
        facts = " · ".join(filter(None, [check.stage, f"{check.secs:.1f} s"]))
        yield m.fold(
            [mark, m.mono(check.command), " ", m.faint(facts)],
            [m.block(check.output, limit.notebook_output_chars)],
            open=check is checks[-1] and not check.ok,
        )


def title(tool: str, arguments: dict[str, Any]) -> m.Html:
    return m.join([m.tag("b", tool), " ", m.faint(m.mono(_headline(subject(arguments))))])


def _headline(text: str) -> str:
    first = text.strip().partition("\n")[0][:_TITLE_CHARS]
    return first if first == text.strip() else f"{first} …"


def team(run: TeamResult) -> m.Bundle:
    """The lanes and the checks. The report, which has the next steps, is open if there are any."""
    limit, is_live = Limits(), run.status == "running"
    tint = m.BLUE if is_live else m.GREEN if run.ok else m.AMBER
    lanes = [
        {
            "lane": lane.slug,
            "state": m.badge(lane.state, m.GREEN if lane.ok else m.BLUE if is_live else m.AMBER),
            "files": len(lane.changed),
            "time": f"{lane.secs:.0f} s",
            "cost": _dollars(lane.cost),
            "note": _headline(lane.reason or lane.text or lane.activity),
        }
        for lane in run.lanes
    ]
    facts = [run.branch and f"on branch {run.branch}", _dollars(run.cost), f"team run {run.id}"]
    report = m.block(str(run), limit.notebook_text_chars)
    parts = [
        m.table(lanes, left=["lane", "state", "note"]),
        *checks(run.checks, limit),
        m.fold(["Report"], [report], open=not (run.ok or is_live)),
        m.line(m.badge(run.status, tint), m.faint(" · ".join(filter(None, facts)))),
    ]
    return m.panel(tint, parts, str(run))


def undone(undone: Undone) -> m.Bundle:
    first, *rest = str(undone).split("\n")
    parts = [m.line(first), *(m.line(m.faint(row)) for row in rest)]
    return m.panel(m.AMBER if undone.left else m.GREY, parts, str(undone))


def session(session: Session) -> m.Bundle:
    """The conversation, folded by prompt, with the last one open."""
    limit, messages = session.config.limit, session.messages
    shown = messages[-limit.notebook_steps :]
    facts = [
        counted(len(session.turns), "turn"),
        f"{session.usage.total:,} tokens",
        _dollars(session.cost),
        str(session.workspace),
    ]
    name = f"Session {session.name or session.short_id}"
    parts = [m.line(m.tag("b", name), " ", m.faint(" · ".join(filter(None, facts))))]
    if hidden := len(messages) - len(shown):
        parts.append(m.line(m.faint(f"{counted(hidden, 'earlier message')}: see to_markdown()")))
    starts = [at for at, message in enumerate(shown) if message.role == "user" or not at]
    for start, end in zip(starts, [*starts[1:], len(shown)], strict=False):
        prompt = shown[start].text if shown[start].role == "user" else "…"
        body = _exchange(shown[start:end], limit)
        parts.append(m.fold([_headline(prompt)], body, open=end == len(shown)))
    return m.panel(m.GREY, parts, " | ".join(filter(None, [name, *facts])))


def _exchange(messages: Sequence[Message], limit: Limits) -> Iterator[m.Html]:
    most = limit.notebook_output_chars
    outputs = {message.call_id: message.text for message in messages if message.role == "tool"}
    for message in messages:
        if message.role == "assistant":
            yield m.markdown(message.text, limit.notebook_text_chars)
            for call in message.calls:
                output = m.block(outputs.get(call.id, ""), most)
                yield m.fold([title(call.name, {"command": call.arguments})], [output])
        elif message.role == "user" and _headline(message.text) != message.text.strip():
            yield m.block(message.text, most)


def profile(profile: Profile) -> m.Bundle:
    """A timeline of the rounds, with their tokens and cost, and then the time in tools."""
    total, rounds = profile.total(), profile.by_round()[-Limits().notebook_steps :]
    facts = [
        counted(total["rounds"], "round"),
        f"{total['secs']:.1f} s in the model",
        f"{total['tool_secs']:.1f} s in tools",
        f"{total['cache_hit']:.0%} cached",
        _dollars(total["cost"]),
    ]
    heading = " · ".join(filter(None, facts))
    tools = [
        {key: row[key] for key in ("tool", "calls", "failed")} | {"time": f"{row['secs']:.1f} s"}
        for row in profile.by_tool()
    ]
    parts = [
        m.line(m.tag("b", "Profile"), " ", m.faint(heading)),
        m.table(list(_timeline(rounds)), left=["role", "model", "timeline", "tokens"]),
        m.line(*(m.badge(kind.replace("_", " "), tint) for kind, tint in _TOKEN_TINTS.items())),
        m.table(tools, left=["tool"]),
    ]
    return m.panel(m.GREY, parts, heading)


def _timeline(rounds: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, object]]:
    elapsed, secs = 0.0, sum(row["secs"] for row in rounds) or 1
    tallest = max((sum(row[kind] for kind in _TOKEN_TINTS) for row in rounds), default=0) or 1
    for row in rounds:
        yield {key: row[key] for key in ("round", "role", "model")} | {
            "timeline": _bar(row["secs"] / secs, m.BLUE, after=elapsed / secs),
            "time": f"{row['secs']:.1f} s",
            "tokens": m.join(_bar(row[k] / tallest, tint) for k, tint in _TOKEN_TINTS.items()),
            "in": f"{row['input'] + row['cached'] + row['cache_write']:,}",
            "out": f"{row['output']:,}",
            "cost": _dollars(row["cost"]),
        }
        elapsed += row["secs"]


def _bar(share: float, tint: str, after: float = 0) -> m.Html:
    size = f"width:{max(share * _BAR_PIXELS, 1):.0f}px;margin-left:{after * _BAR_PIXELS:.0f}px"
    style = f"display:inline-block;height:9px;{size};background-color:rgba({tint},.7)"
    return m.tag("span", style=style) if share else m.Html()


def _dollars(cost: float | None) -> str:
    return f"${cost:.4f}" if cost else ""
