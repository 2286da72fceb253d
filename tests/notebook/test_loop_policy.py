import subprocess
import sys

SCRIPT = """
import asyncio
from summonr import Agent
from summonr.testing import ScriptedModel, call

class Unfit(asyncio.DefaultEventLoopPolicy):
    def new_event_loop(self):
        raise NotImplementedError

asyncio.set_event_loop_policy(policy := Unfit())
model = ScriptedModel([call("run_command", command="echo $((6 * 7))"), "Done."])
Agent(model.endpoint).run("Go")
print("42" in model.requests[1].last, asyncio.get_event_loop_policy() is policy)
"""


def test_windows_jupyter_loop_policy_is_neither_used_nor_replaced():
    """On Windows, Jupyter sets a policy whose loops cannot start a process."""
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "True True\n"
