"""Give an agent tools of your own, approve one of them by hand, and get a typed answer."""

from typing import Literal

from pydantic import BaseModel

from summonr import Agent, Approval, Policy, tool

TICKETS = {7: "The median of [1, 2, 3, 4] comes out as 3."}


class Triage(BaseModel):
    severity: Literal["low", "high"]
    files: list[str]


@tool(read_only=True)
def read_ticket(number: int) -> str:
    """Read a ticket."""
    return TICKETS[number]


@tool
def comment(number: int, text: str) -> str:
    """Post a comment that the ticket's author will see."""
    print(f"Posted on ticket {number}: {text}")
    return "Posted."


def approve(approval: Approval) -> bool:
    return input(f"Allow {approval.tool} {approval.arguments}? [y/N] ") == "y"


agent = Agent(
    tools=[read_ticket, comment],
    builtin_tools=["read", "search"],
    policy=Policy(ask=["comment"]),
    approve=approve,
)
triage = agent.run("Find the cause of ticket 7, and tell its author.", output=Triage).output
print(f"Severity {triage.severity}, in {', '.join(triage.files)}")
