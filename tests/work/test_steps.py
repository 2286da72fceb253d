import random
from pathlib import Path

import pytest

from summonr import Agent, Config, ConfigError, Steps
from summonr.testing import ScriptedModel
from summonr.work.plan import parse
from tests.support import write_files
from tests.work.scripts import PROJECT, UNITTEST, WEAKEN, sh

PLAN = """\
# Letters

Keep it small.

1. Not a step.

## Steps

### Start
1. Make a. Run `test -f a`.
2. Make b.

### Finish
3. Make c. Run
   `test -f c`.

## Notes
1. Nor this.
"""
LEDGER = """\
I. Start
  [x] 1. Make a. Run `test -f a`.
  [{}] 2. Make b.
II. Finish
  [ ] 3. Make c. Run `test -f c`."""


def test_each_step_has_its_check_and_the_last_has_all(workspace):
    write_files(workspace, {"PLAN.md": PLAN, ".summonr/check.toml": "check = 'true'"})
    script = ["Hm.", sh("touch a"), "A.", "B.", sh("touch c"), "C."]
    with ScriptedModel(script) as model:
        *events, end = Agent(model.endpoint).stream(Steps("PLAN.md"))
    assert (end.result.status, end.result.verified) == ("done", True)
    assert [(c.stage, c.command, c.ok) for c in end.result.checks if c.command != "true"] == [
        ("step 1 turn 1", "test -f a", False),
        ("step 1 turn 2", "test -f a", True),
        ("step 3 turn 1", "test -f a", True),
        ("step 3 turn 1", "test -f c", True),
    ]
    ledgers = [event.text for event in events if event.type == "ledger"]
    assert len(ledgers) == 5 and ledgers[2] == LEDGER.format("/") and ledgers[4].count("[x]") == 3
    assert ledgers[2] in model.requests[3].last and "Keep it small." in model.requests[3].last


def test_a_blocked_step_ends_the_run_and_is_where_it_resumes():
    steps = Steps(PLAN, check="test ! -f bad")
    with ScriptedModel([sh("touch a"), "A.", sh("touch bad"), "B.", "B.", "B."]) as model:
        *events, end = Agent(model.endpoint).stream(steps)
    assert (end.result.status, end.result.exit_code) == ("check_failed", 2)
    assert events[-1].text == LEDGER.format("!")
    with ScriptedModel([sh("rm bad"), "B.", sh("touch c"), "C."]) as model:
        result = Agent(model.endpoint, session=end.result.session.id).run(steps)
    assert "Do step 2" in model.requests[0].last
    assert result.verified and result.changed == ["a", "c"]


@pytest.mark.parametrize("line", ["2.B", "2 . B", "\x1b[1m2.\x1b[0m B"])
def test_a_mistyped_step_is_skipped_without_a_word(line):
    with pytest.raises(ConfigError, match="looks like a step"):
        parse(f"## Steps\n1. A\n{line}\n3. C")
    assert len(parse(f"1. A\n   {line}\n2.5 is new, as of\n2024.Then B\n2. C").steps) == 2


def test_an_undone_step_is_done_again():
    with ScriptedModel(["A.", "B.", "B.", "B.", "A.", sh("touch b"), "B."]) as model:
        agent = Agent(model.endpoint)
        agent.run_steps(plan := "1. Think.\n2. Run `test -f b`")
        for _ in range(4):
            agent.undo()
        assert agent.run_steps(plan).ok
    assert "Do step 1" in model.requests[4].last


def test_steps_report_test_edits_without_stopping(workspace):
    write_files(workspace, PROJECT)
    with ScriptedModel([sh(WEAKEN), "Done.", "Done."]) as model:
        result = Agent(model.endpoint).run_steps("1) Fix add\n2) Tidy", check=UNITTEST)
    assert (result.ok, result.verified) == (True, False)
    assert "tests/test_calc.py" in result.reason


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("missing.md", "no steps"),
        (Path("missing.md"), "Cannot read"),
        ("1. Early\n## Steps\n- a bullet", "no steps"),
        ("1. A\n```\n2. B", "never ends"),
        ("1. Run `no-such-program`", "not installed"),
        (3, "text or a path"),
    ],
)
def test_a_bad_plan_is_refused_before_any_request(plan, message):
    with ScriptedModel() as model, pytest.raises(ConfigError, match=message):
        Agent(model.endpoint).run_steps(plan)


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        ("Run `a` and Run: `b`.", ("a", "b")),
        ("Build it, then run `a`.", ("a",)),
        ("Build it.\n   - **Run** ``echo `a` b``", ("echo `a` b",)),
        ("Users can run `a`. Do not Run `b`. Never\n   run `c`.", ()),
        ("Write:\n   ```\n   Run `a`\n   ```", ()),
    ],
)
def test_which_words_name_a_check(text, checks):
    assert parse(f"1. {text}").steps[0].checks == checks


@pytest.mark.parametrize("seed", range(4))
def test_plans_read_the_same_however_they_are_written(seed, workspace):
    pick = random.Random(seed).choice
    extras = [
        *("", "\n", "\nwrapped", "\n    wrapped", "\n    - nested\n    1. deeper", "\n\t1) tab"),
        *("\n\n    ```\n    ## Steps\n    ```", "\n~~~\n# x\n9. y\n~~~", "\n<!--\n5. old\n-->"),
    ]
    for _ in range(100):
        heading = pick(["## Steps", "## STEPS:", "# steps", "Steps\n-----", "## **Steps** ##"])
        lines, expected, phase = [heading], [], ""
        for n in range(1, pick([2, 5, 13])):
            if pick([0, 0, 1]):
                lines.append(f"### {(phase := f'Phase {n}')}")
            item = f"{pick([n, 1])}{pick('.)')} Do {n}. Run{pick([' ', chr(10) + '   '])}`t{n}`."
            lines.append(item + pick(extras))
            expected.append((phase, (f"t{n}",)))
        text = pick(["", "\ufeff"]) + "\n".join(lines).replace("\n", pick(["\n", "\r\n", "  \n"]))
        write_files(workspace, {"plan.md": text})
        assert Steps(text).ledger() == Steps("plan.md").ledger()
        assert [(s.phase, s.checks) for s in parse(text.lstrip("\ufeff")).steps] == expected, text


def test_the_size_of_a_plan_follows_the_agents_limit(workspace):
    plan = workspace / "plan.md"
    plan.write_text("1. Look.\n\n" + "x" * Config().limit.attachment_bytes)
    with ScriptedModel() as model, pytest.raises(ConfigError, match="plan is over 1,048,576"):
        Agent(model.endpoint).run_steps(plan)
    with ScriptedModel(["Looked."], context_window=2_000_000) as model:
        config = Config(limits={"attachment_bytes": 2_000_000})
        assert Agent(model.endpoint, config=config).run_steps(plan).ok
    with ScriptedModel() as model, pytest.raises(ConfigError, match="plan is over 5 "):
        Agent(model.endpoint, config=Config(limits={"attachment_bytes": 5})).run_steps("1. Look.")
