"""The `%%summonr` cell magic."""

import functools
from typing import Any

from IPython.core.error import UsageError

import summonr
from summonr.config import suggest

AGENT = "summonr_agent"


def register(shell: Any) -> None:
    magic = functools.wraps(_summonr)(functools.partial(_summonr, shell.user_ns))
    shell.register_magic_function(magic, "cell", "summonr")


def _summonr(names: dict[str, Any], line: str, cell: str) -> Any:
    """Send the cell to the agent as a prompt: `%%summonr [VARIABLE ...]`.

    The variables that you name are open to its `python` tool, for this cell. The agent is
    `summonr_agent`, which is made on first use unless you have set it.
    """
    lent = {name: _variable(name, names) for name in line.replace(",", " ").split()}
    agent = _agent(names)
    own = dict(agent.variables)
    agent.variables |= lent
    try:
        return agent.run(cell.strip())
    finally:
        for name in lent:
            names[name] = agent.variables.pop(name)
        agent.variables |= {name: own[name] for name in lent.keys() & own.keys()}


def _variable(name: str, names: dict[str, Any]) -> object:
    if name not in names:
        raise UsageError(
            f"There is no variable '{name}'.{suggest(name, names)} "
            "The first line names variables; the prompt goes on the lines below it."
        )
    return names[name]


def _agent(names: dict[str, Any]) -> "summonr.Agent":
    if AGENT not in names:
        try:
            names[AGENT] = summonr.Agent(variables={})
        except summonr.SummonrError as error:
            raise UsageError(str(error)) from None
    if not isinstance(agent := names[AGENT], summonr.Agent):
        raise UsageError(f"`{AGENT}` is not an Agent. Set it to one, or delete it.")
    return agent
