"""The parts of `summonr team`, and `summon-agents`, which is the same command."""

import sys


def main() -> None:
    from summonr_cli.commands.team import team
    from summonr_cli.main import invoke

    sys.exit(invoke(team, sys.argv[1:], "summon-agents"))


def own_command() -> list[str]:
    """How to start `summon-agents` without PATH, of which an editor may have its own."""
    return [sys.executable, "-P", "-m", __name__]
