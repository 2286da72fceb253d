"""Copy a small broken project to a temp folder, and have an agent work until its tests pass."""

import contextlib
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from summonr import Agent, AuthError, Budget, Config, ConfigError, SummonrError, events
from summonr.testing import ScriptedModel, call

CHECK = f"{shlex.quote(sys.executable)} -B -m unittest"
FIX = """\
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return (low + high) / 2"""
SCRIPT = [
    call("read", path="stats.py"),
    call("edit", path="stats.py", old="    return ordered[len(ordered) // 2]", new=FIX),
    call("run_command", command=CHECK),
    "median() now averages the two middle values, and the tests pass.",
    "done. The fix is in the source, and the check passes.",  # The judge's verdict.
]


def show(event: events.Event) -> None:
    match event:
        case events.ToolStarted():
            print(f"  {event.tool}: {event.arguments.get('path') or event.arguments!r:.100}")
        case events.CheckFinished():
            print(f"  check ({event.check.stage}): {'green' if event.check.ok else 'red'}")


def make_agent(project: Path, stack: contextlib.ExitStack) -> Agent:
    config = Config.load()
    options = {"workspace": project, "budget": Budget(tokens=100_000, secs=300), "on_event": show}
    try:
        agent = Agent(config=config, **options)
    except (AuthError, ConfigError):
        print("No endpoint is set up (see `summonr login`), so a script plays the model.")
        print("The HTTP, the tools, the edits and the check are real.")
        model = stack.enter_context(ScriptedModel(SCRIPT))
        return Agent(model.endpoint, config=Config(home=project.parent / "home"), **options)
    print(f"Using {agent.endpoint.name} ({agent.endpoint.model}), within {agent.budget}.")
    return agent


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        project = Path(folder, "project")
        shutil.copytree(Path(__file__).with_name("broken_project"), project)
        result = make_agent(project, stack).run_goal("Make the tests pass", check=CHECK)
    print(f"\n{result.text}\n\n{result.diff}\n{result.status}; verified: {result.verified}")
    return result.exit_code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SummonrError as error:
        sys.exit(f"error: {error}")
