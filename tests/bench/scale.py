"""Time what the peer benchmark does not, at a usual size and ten times it: scale.py [CASE...]

Everything happens in a temp folder with its own HOME, against a scripted model.
"""

import asyncio
import contextlib
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from summonr import Agent, Config, Endpoint, Job, Lane, Plan, Session, Team, arun_many, events, tool
from summonr.testing import ScriptedModel, call, raw, reply

SUMMONR = Path(sys.executable).with_name("summonr")
# The least that git does for four lanes and their merge.
BARE_TEAM = """set -e
for n in 0 1 2 3; do git worktree add -q --no-checkout -b w$n ../w$n; done
for n in 0 1 2 3; do
  (cd ../w$n; git reset -q --hard; date +%N > f$n; git add f$n; git commit -qm f) &
done
wait
git worktree add -q -b w4 ../w4
for n in 0 1 2 3; do git -C ../w4 merge -q --no-edit w$n; done
git merge -q --ff-only w4
for n in 0 1 2 3 4; do git worktree remove --force ../w$n; git branch -qD w$n; done"""


def timed(work, reps=3):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return median(once() for _ in range(reps))


def program(*argv):
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    return lambda: subprocess.run(argv, check=True, **quiet)


def shell(command):
    return program("bash", "-c", command)


def repository(files):
    for n in range(files):
        folder = Path(f"pkg{n % 50}/sub{n % 1000}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"m{n}.py").write_text(f"def f{n}(x):\n    return x + {n}\n" * 20)
    shell("git init -qb main && git add . && git -c gc.auto=0 commit -qm start")()
    time.sleep(1)  # Until then git rereads files that are as new as its index.
    shell("git status")()


def tool_secs(*calls):
    """How long the last of these calls takes, from its start to its result."""
    agent, times = Agent(ScriptedModel([*calls, "Done."]).endpoint), []
    for event in agent.stream("Go"):
        if isinstance(event, events.ToolStarted | events.ToolFinished):
            assert getattr(event, "ok", True), event
            times.append(time.perf_counter())
    return times[-1] - times[-2]


def commands(size):
    """The command's own start, beside stored sessions"""
    model = ScriptedModel(lambda _: "Hello.")
    for _ in range(count := 500 * size):
        Agent(model.endpoint).run("Say hello")
    arrivals = []
    with ScriptedModel(lambda _: arrivals.append(time.perf_counter()) or "Hi.") as model:
        table = f'[endpoint.local]\nbase_url = "{model.url}"\nmodel = "scripted"\n'
        Config().file.write_text(table)
        waits = []
        for _ in range(7):
            began = time.perf_counter()
            program(SUMMONR, "-p", "Hi")()
            waits.append(arrivals[-1] - began)
        figures = {"sessions stored": count, "-p to first request s": median(waits)}
        for word in ("--version", "--help", "endpoints", "sessions"):
            figures[f"{word} s"] = timed(program(SUMMONR, word), reps=7)
    return figures


def long_session(size):
    """A long session"""
    rounds, step = 1000 * size, tool(lambda n: f"result {n} " * 20, name="step", read_only=True)
    script = [call("step", n=n) for n in range(50)]
    session = Agent(ScriptedModel([*script, "Done."]).endpoint, tools=[step]).run("Go").session
    lines = session.journal.read_bytes().splitlines(keepends=True)
    turn = b"".join(lines[next(n for n, line in enumerate(lines) if b'"turn"' in line) :])
    with session.journal.open("ab") as journal:
        for n in range(rounds // 50 - 1):
            journal.write(turn.replace(b'"call_', b'"call_%d' % n))
    return {
        "rounds": rounds,
        "resume s": timed(lambda: Session.load(session.id).context),
        "export s": timed(program(SUMMONR, "export", session.id)),
        "profile s": timed(program(SUMMONR, "profile", session.id)),
    }


def big_repository(size):
    """Search and checkpoints in a large repository"""
    repository(files := 5000 * size)
    agent = Agent(ScriptedModel(lambda r: "Done." if r.last != "Go" else touch()).endpoint)

    def touch():
        return call("run_command", command=f"echo {time.time()} > pkg0/sub0/m0.py")

    first = timed(lambda: agent.run("Go"), reps=1)
    return {
        "files": files,
        "search s": median(tool_secs(call("search", pattern=r"def f4999\(")) for _ in range(5)),
        "rg s": timed(program("rg", "-n", r"def f4999\(", "."), reps=5),
        "first writing turn s": first,
        "later writing turn s": timed(lambda: agent.run("Go"), reps=7),
        "git status s": timed(program("git", "status", "--porcelain"), reps=7),
    }


def big_data(size):
    """A large file, and a command that floods"""
    megabytes = 5 * size
    shell(f"seq -f 'line %094g' {megabytes * 10_000} > big.txt; echo needle >> big.txt")()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    flood = f"yes | head -c {100 * size}M"
    first_write = call("write", path="small", content="")
    return {
        "file MB": megabytes,
        "read s": tool_secs(call("read", path="big.txt", offset=megabytes * 10_000)),
        "wc -l s": timed(program("wc", "-l", "big.txt")),
        "edit s": tool_secs(first_write, call("edit", path="big.txt", old="needle", new="pin")),
        "sed -i s": timed(program("sed", "-i", "s/pin/needle/", "big.txt")),
        "flood MB": 100 * size,
        "flood s": tool_secs(call("run_command", command=flood)),
        "bare pipe s": timed(shell(f"{flood} | cat"), reps=1),
        "memory gained MiB": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024,
    }


def long_arguments(size):
    """A tool call whose arguments stream in 20 bytes at a time"""

    def event(finish=None, **function):
        delta = {"tool_calls": [{"index": 0, "function": function}]} if function else {}
        return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n"

    text = json.dumps({"text": "x" * 100_000 * size})
    pieces = (event(arguments=text[at : at + 20]) for at in range(0, len(text), 20))
    body = event(name="take") + "".join(pieces) + event("tool_calls")
    take = tool(lambda text: len(text), name="take", read_only=True)

    def run():
        with ScriptedModel([raw(body), "Done."]) as model:
            Agent(model.endpoint, tools=[take]).run("Go")

    return {"kB": 100 * size, "run s": timed(run)}


def overhead(size):
    """A goal and a team of four, with a model and a check that take no time"""
    repository(files := 100 * size)

    def answer(request):
        if not request.tools or request.messages[-1].role == "tool":
            return "done"
        lane = next((n for n in range(4) if f"Your lane: l{n}" in request.last), 0)
        return call("write", path=f"lane{lane}/{time.time_ns()}.txt", content="made")

    parts = [
        Lane(slug=f"l{n}", instructions=f"Fill lane{n}", files=[f"lane{n}/**"]) for n in range(4)
    ]
    endpoint = ScriptedModel(answer).endpoint

    def goal():
        assert Agent(endpoint).run_goal("Fill lane0", check="true").verified

    def team():
        assert Team(endpoint).run(Plan(lanes=parts)).ok

    figures = {"files": files, "first goal s": timed(goal, reps=1), "later goal s": timed(goal)}
    shell("git clean -qfd")()
    return figures | {"team s": timed(team), "bare git s": timed(shell(BARE_TEAM))}


def lanes(size):
    """Eight lanes against one, each of five rounds that take 2 s"""
    repository(10 * size)

    def answer(request):
        slug = re.search(r"Your lane: (\w+)", request.messages[0].text)[1]
        calls = [
            call("read", path="pkg0"),
            call("write", path=f"{slug}/main.py", content="x = 1\n"),
            call("edit", path=f"{slug}/main.py", old="1", new="2"),
            call("run_command", command=f"test -f {slug}/main.py"),
        ]
        done = sum(message.role == "assistant" for message in request.messages)
        return reply("Going on.", calls=calls[done : done + 1], delay=2)

    def build(*slugs):
        plan = Plan(lanes=[Lane(slug=s, instructions="Make it.", files=[s]) for s in slugs])
        assert Team(model.endpoint, check="true").run(plan).ok

    with ScriptedModel(answer) as model:
        return {
            "files": 10 * size,
            "one lane s": timed(lambda: build("one"), reps=1),
            "eight lanes s": timed(lambda: build(*"abcdefgh"), reps=1),
            "peak MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        }


def fleet(size):
    """`run_many` against the same agents, of ten rounds each, gathered by hand"""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16384), hard))
    count, add = 100 * size, tool(lambda a, b: a + b, name="add", read_only=True)

    async def by_hand():
        agents = (Agent(endpoint, tools=[add]) for _ in range(count))
        return await asyncio.gather(*(agent.arun("Go") for agent in agents))

    async def in_a_fleet():
        jobs = [Job("Go", endpoint=endpoint, tools=[add]) for _ in range(count)]
        return await arun_many(jobs, concurrency=count)

    def finish(work):
        assert all(result.ok for result in asyncio.run(work()))

    with fake_model() as url:
        endpoint = Endpoint(base_url=url, model="noop-10@50")
        ways = (by_hand, in_a_fleet)
        pairs = [[timed(partial(finish, way), reps=1) for way in ways] for _ in range(3)]
    hand, many = map(median, zip(*pairs, strict=True))
    return {"agents": count, "by hand s": hand, "run_many s": many}


@contextlib.contextmanager
def fake_model():
    argv = [sys.executable, Path(__file__).with_name("fakemodel.py")]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


CASES = [commands, long_session, big_repository, big_data, long_arguments, overhead, lanes, fleet]


def measure(case, size):
    """One case, in a process and a HOME of its own."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "project").mkdir()
        Path(home, ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
        env = {"PATH": os.environ["PATH"], "HOME": home}
        argv = [sys.executable, Path(__file__).resolve(), "--one", case.__name__, str(size)]
        return json.loads(subprocess.check_output(argv, env=env, cwd=Path(home, "project")))


def main(names):
    for case in CASES:
        if case.__name__ in names or not names:
            small, large = measure(case, 1), measure(case, 10)
            print(f"\n{case.__doc__}")
            for key in small:
                print(f"  {key:24}{small[key]:10.5g}{large[key]:12.5g}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(globals()[sys.argv[2]](int(sys.argv[3]))))
    else:
        main(sys.argv[1:])
