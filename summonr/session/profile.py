"""Where a session's time, tokens and money went."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from summonr.messages import Usage
from summonr.session.records import Header, Record, Said, Spend, Spent, TurnBegun

Row = dict[str, Any]


class ToolUse(Struct, frozen=True):
    tool: str
    secs: float
    failed: bool
    output_chars: int


class Profile(Struct):
    """Each model request and tool call, in order. Profiles add up, and `by_*` give table rows."""

    rounds: list[Spend] = []
    calls: list[ToolUse] = []

    @classmethod
    def of(cls, header: Header, records: Iterable[Record]) -> Profile:
        profile, tools = cls(), {}
        inherited = header.parent is not None  # What a fork copied was paid for by its parent.
        for record in records:
            match record:
                case TurnBegun(at) if at >= header.at:
                    inherited = False
                case _ if inherited:
                    pass
                case Spent(spend):
                    profile.rounds.append(spend)
                case Said(message) if message.role == "assistant":
                    tools = {call.id: call.name for call in message.calls}
                case Said(message, secs) if tool := tools.get(message.call_id):
                    profile.calls.append(ToolUse(tool, secs, message.failed, len(message.text)))
        return profile

    def __iadd__(self, other: Profile) -> Profile:
        self.rounds += other.rounds
        self.calls += other.calls
        return self

    def by_round(self) -> list[Row]:
        return [
            {"round": number, "role": spend.role, "model": spend.model} | _sums([spend])
            for number, spend in enumerate(self.rounds, 1)
        ]

    def by_role(self) -> list[Row]:
        groups = defaultdict(list)
        for spend in self.rounds:
            groups[spend.role, spend.model].append(spend)
        return [
            {"role": role, "model": model, "rounds": len(spends)} | _sums(spends)
            for (role, model), spends in groups.items()
        ]

    def by_tool(self) -> list[Row]:
        """The slowest first."""
        groups = defaultdict(list)
        for use in self.calls:
            groups[use.tool].append(use)
        rows: list[Row] = [
            {
                "tool": tool,
                "calls": len(uses),
                "failed": sum(use.failed for use in uses),
                "secs": sum(use.secs for use in uses),
                "output_chars": sum(use.output_chars for use in uses),
            }
            for tool, uses in groups.items()
        ]
        return sorted(rows, key=lambda row: -row["secs"])

    def total(self) -> Row:
        tools = {"calls": len(self.calls), "tool_secs": sum(use.secs for use in self.calls)}
        return {"rounds": len(self.rounds)} | _sums(self.rounds) | tools


def _sums(spends: Sequence[Spend]) -> Row:
    usage = sum((spend.usage for spend in spends), Usage())
    costs = [spend.cost for spend in spends if spend.cost is not None]
    return {
        "secs": sum(spend.secs for spend in spends),
        "input": usage.input,
        "cached": usage.cached,
        "cache_write": usage.cache_write,
        "output": usage.output,
        "cache_hit": usage.cached / (usage.prompt or 1),
        "cost": sum(costs) if len(costs) == len(spends) else None,
    }
