"""Upgrade one pinned dependency on a side branch, adapt the code to it, and write reports.

Usage: python bump.py PACKAGE VERSION BRANCH REPORT...
"""

import shlex
import sys

from summonr import Agent, Budget, SummonrError


def main(package: str, version: str, branch: str, *reports: str) -> int:
    pin = f"{package}=={version}"
    agent = Agent(budget=Budget(tokens=2_000_000, secs=1800))
    result = agent.run_goal(
        f"Pin {pin} in requirements.txt and adapt the code to that version",
        check=[
            f"grep -iwF -e {shlex.quote(pin)} requirements.txt",
            "python -m pip install -q -r requirements.txt",  # Into the worktree's own environment.
            "python -m pytest -q",
        ],
        protect=[".github/**"],
        branch=branch,
    )
    for path in reports:
        result.write_report(path)
    print(f"{result.status}; verified: {result.verified}")
    return result.exit_code


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    try:
        sys.exit(main(*sys.argv[1:]))
    except SummonrError as error:
        sys.exit(f"error: {error}")
