"""Kills a working agent, resumes it, and checks that nothing finished is lost or run twice."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from summonr import Agent, Config, Session, tool
from summonr.testing import ScriptedModel, call


def worker(name):
    """Works until it is killed. Each call leaves its mark in a file, and each request on stdout."""
    marks = os.open("marks", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def answer(request):
        if (last := request.messages[-1]).role == "tool":
            os.write(1, f"{last.text.split()[0]}\n".encode())
        if random.random() < 0.1:
            return "Done."
        return [call("mark", token=os.urandom(8).hex()) for _ in range(random.randint(1, 3))]

    @tool(read_only=True)
    async def mark(token: str) -> str:
        """Leave a mark."""
        os.write(marks, f"{token}\n".encode())
        return f"{token} " + "é" * random.choice([1, 100, 20000])

    endpoint = ScriptedModel(answer).endpoint
    agent = Agent(endpoint, tools=[mark], builtin_tools=[], session=Session.open(name))
    while True:
        agent.run("Work")


def kill_and_resume(name, chance):
    """Returns how many calls the kill left without a result."""
    with subprocess.Popen([sys.executable, __file__, name], stdout=subprocess.PIPE) as process:
        try:
            seen = process.stdout.readline()
            time.sleep(chance.uniform(0, 0.03))
        finally:
            process.kill()
        seen += process.stdout.read()
    assert process.returncode == -signal.SIGKILL
    session = Session.load(name)
    before, marks = session.journal.read_bytes(), Path("marks").read_text().split()

    model = ScriptedModel(["Resumed."])
    assert Agent(model.endpoint, session=name, config=Config()).run("Go on").text == "Resumed."

    after = session.journal.read_bytes()
    assert after.startswith(before[: before.rfind(b"\n") + 1])
    assert all(json.loads(line) for line in after.splitlines())
    assert Path("marks").read_text().split() == marks
    assert len(marks) == len(set(marks))
    messages = Session.load(name).messages
    calls = {c.id: json.loads(c.arguments)["token"] for m in messages for c in m.calls}
    results = {calls[m.call_id]: m.text for m in messages if m.role == "tool"}
    assert len(results) == len(calls)
    assert set(marks) <= set(results), "a call ran before it was on record"
    assert all(results[token].startswith(token) for token in seen.decode().split())
    unknown = [text for token, text in results.items() if not text.startswith(token)]
    assert all("outcome is unknown" in text for text in unknown)
    os.unlink("marks")
    return len(unknown)


if __name__ == "__main__":
    worker(sys.argv[1])
