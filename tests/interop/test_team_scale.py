"""Prints what eight lanes cost against one. Run it with `-s`, on an idle Linux machine."""

import subprocess
import sys
import time

from summonr.testing import ScriptedModel, call, reply
from tests.team.support import commit, files_on, slug_of

ROUND_SECS = 2
SCRIPT = """
import sys
from summonr import Lane, Plan, Team
lanes = [Lane(slug=s, instructions="Make it.", files=[s]) for s in sys.argv[1:]]
assert Team(check="true").run(Plan(lanes=lanes)).ok
print(*(line for line in open("/proc/self/status") if "VmHWM" in line))
"""


def answer(request):
    slug = slug_of(request)
    calls = [
        call("read", path="README.md"),
        call("write", path=f"{slug}/main.py", content="x = 1\n"),
        call("edit", path=f"{slug}/main.py", old="1", new="2"),
        call("run_command", command=f"test -f {slug}/main.py"),
    ]
    done = sum(message.role == "assistant" for message in request.messages)
    return reply("Going on.", calls=calls[done : done + 1], delay=ROUND_SECS)


def test_eight_lanes_of_five_rounds_against_one(repo, monkeypatch):
    commit(repo, {"app.py": ""})

    def measure(*slugs):
        began = time.monotonic()
        peak = subprocess.check_output([sys.executable, "-c", SCRIPT, *slugs], text=True)
        secs = time.monotonic() - began
        print(f"\n{len(slugs)} lanes: {secs:.2f} s, peak {int(peak.split()[1]) / 1024:.1f} MiB")
        return secs

    with ScriptedModel(answer) as model:
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        monkeypatch.setenv("SUMMONR_MODEL", "scripted")
        one = measure("one")
        print(f"ratio {measure(*'abcdefgh') / one:.2f}")
    assert len(model.requests) == 9 * 5
    assert len(files_on(repo, "main")) == 1 + 9
