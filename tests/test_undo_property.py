"""Random turns, through a real agent, undo and redo to the exact bytes."""

import os
import random
import shlex
import subprocess

import pytest

from summonr import Agent
from summonr.testing import ScriptedModel, call
from tests.support import git, write_files
from tests.workspace.test_checkpoints import contents

NAMES = ["a", "b.txt", "d", "d/a", "d/e", "d/e/é f", "g/h", ".env"]
TEXTS = ["", "one\n", "two\n", "one\r\ntwo\r\n", "no end", "\ufeffmixed\r\n\n"]
SEEDS = int(os.environ.get("PYTEST_UNDO_SEEDS", 4))


def shell_edit(rng, prefix=""):
    a, b = (shlex.quote(prefix + name) for name in rng.sample(NAMES, 2))
    data = rng.choice([rng.randbytes(6), rng.choice(TEXTS).encode()])
    octal = "".join(f"\\{byte:03o}" for byte in data)
    room = f'mkdir -p "$(dirname {a})"'
    return rng.choice(
        [
            f"{room}; [ -L {a} ] || printf '{octal}' > {a}",
            f"{room}; [ -L {a} ] || printf '{octal}' >> {a}",
            f"{room}; mv {b} {a}",
            f"{room}; ln -sfn nowhere{rng.randrange(2)} {a}",
            f"[ -f {a} ] && chmod {rng.choice([600, 644, 664, 700, 755])} {a}",
            f"rm -r {a}",
            f"mkdir -p {a}",
        ]
    )


def step(rng):
    path = rng.choice(NAMES)
    return rng.choice(
        [
            [call("run_command", command=shell_edit(rng))],
            [call("run_command", command=f"{shell_edit(rng)}; {shell_edit(rng)}")],
            [call("read", path=path), call("write", path=path, content=rng.choice(TEXTS))],
            [call("edit", path=path, old="one", new="three", all=True)],
        ]
    )


def part(files, mine):
    return {path: file for path, file in files.items() if path.startswith("mine") == mine}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_turns_undo_and_redo_to_the_exact_bytes(workspace, seed):
    rng = random.Random(seed)
    files = {name: rng.choice(TEXTS) for name in ("a", "b.txt", "d/a", ".env", "mine/a")}
    write_files(
        workspace, files | {".gitignore": ".env\n!.env/\n", ".gitattributes": "* text=auto\n"}
    )
    if seed % 2:
        git(workspace, "init", "-q")
        git(workspace, "config", "core.autocrlf", "true")
        git(workspace, "add", ".")

    def user_edit(prefix):
        subprocess.run(shell_edit(rng, prefix), shell=True, capture_output=True)

    turns = [[step(rng) for _ in range(rng.randint(1, 4))] for _ in range(5)]
    script = [entry for turn in turns for entry in (*turn, "Done.")]
    with ScriptedModel(script) as model, Agent(model.endpoint) as agent:
        states = []
        for number in range(len(turns)):
            user_edit("mine/")
            if number < 2:  # These may hit the agent's own files, which ends the chain of undos.
                user_edit("")
                states.clear()
            before = contents(workspace)
            agent.run("Go")
            after = contents(workspace)
            assert not agent.undo().left and contents(workspace) == before
            assert not agent.redo().left and contents(workspace) == after
            states.append(part(before, mine=False))

        for state in reversed(states):
            assert not agent.undo().left
            assert contents(workspace) == state | part(after, mine=True)
        for _ in states:
            assert not agent.redo().left
        assert contents(workspace) == after
