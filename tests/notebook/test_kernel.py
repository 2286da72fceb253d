"""summonr in a real Jupyter kernel, seen from the front end."""

import base64
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from summonr.testing import call, fail, reply
from tests.support import alive, eventually, write_files

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
BOTH_WAYS = pytest.mark.parametrize("run", ["agent.run", "await agent.arun"])
HOSTILE = (
    '"><script>alert(1)</script><img src=x onerror=alert(1)> ![a](https://example.com/a.png) '
    '[b](javascript:alert(1)) \x1b[31m\n\n<style>*{}</style>\n\n```"><img>\n<img>\n```\n'
)


def markup(page):
    """The tags and attributes that a browser would find."""
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attrs: found.update([tag, *dict(attrs)])
    parser.feed(page)
    return found


@BOTH_WAYS
def test_jupyter_draws_progress_then_the_result_once(kernel, script, workspace, run):
    write_files(workspace, {"a.py": "x = 1\n"})
    wait = "echo working-away; until [ -e ../go ]; do sleep 0.01; done"
    script += [call("edit", path="a.py", old="1", new="2"), call("run_command", command=wait)]
    script += ["It is **two** now."]

    def let_it_finish(cell):
        if any(">working-away<" in frame for frame in cell.frames):
            (workspace.parent / "go").touch()

    cell = kernel.run(f"agent = Agent()\n{run}('Change it')", stop_when=let_it_finish)
    assert len(cell.outputs) == 1
    for shown in ("<strong>two</strong>", '.2)">+x = 2', '.2)">-x = 1', "2 tool calls", "tokens"):
        assert shown in cell.html
    assert "+x = 2" in kernel.run("_").html
    assert "Restored a.py" in kernel.run("agent.undo()").html
    assert kernel.run("import sys; 'nest_asyncio' in sys.modules").text == "False"


def test_a_goal_shows_its_checks_and_cost(kernel, script, model):
    script += [call("write", path="made", content="x"), "Made.", "done"]
    priced = f"Endpoint(base_url={model.url!r}, model='m', price={{'input': 9, 'output': 9}})"
    page = kernel.run(f"Agent({priced}).run_goal('Make it', check='test -e made')").html
    for shown in ("test -e made", "exit 1", "passed", "verified", "$0.0"):
        assert shown in page


def test_outside_text_is_never_html_or_an_image(kernel, script):
    script += [reply(HOSTILE, calls=[call("write", path="<img>", content=HOSTILE)])]
    script += [[call("read", path="<img>"), call("<img>", HOSTILE)], HOSTILE]
    cells = [f"result = Agent().run({HOSTILE!r})", "result.session", "result.session.profile()"]
    for cell in map(kernel.run, cells):
        for page in cell.frames:
            assert not markup(page) & {"script", "img", "onerror", "src"}
            assert "<style" not in page and 'href="javascript' not in page and "\x1b" not in page
        assert "\x1b" not in cell.text and "mathjax_ignore" in cell.html


def test_sessions_and_profiles_have_displays(kernel, script):
    script += [call("search", pattern="x"), "Nothing there."]
    assert (
        kernel.run("agent = Agent(on_event=lambda event: None)\nagent.run('Look');").outputs == {}
    )
    page = kernel.run("Session.list()[0]").html
    assert "1 turn" in page and "Look" in page and "Nothing there." in page
    page = kernel.run("agent.session.profile()").html
    assert "2 rounds" in page and "timeline" in page and "search" in page
    assert "0 turns" in kernel.run("Agent().session").html


@BOTH_WAYS
def test_cancel_by_the_stop_button_during_a_slow_tool(kernel, script, model, workspace, run):
    script += [call("run_command", command="echo $$ > pid; echo asleep; exec sleep 60"), "Back."]
    cell = kernel.run(
        f"agent = Agent()\n{run}('Wait')",
        stop_when=lambda cell: any(">asleep<" in frame for frame in cell.frames),
        fails=True,
    )
    assert "cancelled" in cell.html
    assert cell.error["traceback"] == ["The run was cancelled. The agent can run again."]
    eventually(lambda: not alive(int((workspace / "pid").read_text())))
    assert kernel.run("agent.session.usage.total > 0").text == "True"
    assert "Back." in kernel.run(f"{run}('Again')").html
    assert [m.role for m in model.requests[-1].messages] == ["user", "assistant", "tool", "user"]


@BOTH_WAYS
def test_the_stop_button_ends_python_code_and_a_question(kernel, script, workspace, run):
    spin = "try:\n    while True: open('began', 'w').close()\nfinally:\n    log.append(1)"
    script += [call("python", code=spin), call("run_command", command="touch a")]
    kernel.run("log = []; agent = Agent(variables={'log': log}, policy=Policy(ask=['touch']))")
    kernel.run(f"{run}('Spin')", stop_when=lambda _: (workspace / "began").exists(), fails=True)
    eventually(lambda: kernel.run("print(log)").text == "[1]\n")
    kernel.run(f"{run}('Ask')", answers=[], stop_when=lambda cell: cell.prompts, fails=True)
    assert not (workspace / "a").exists()


@BOTH_WAYS
def test_approvals_are_asked_in_the_cell(kernel, script, workspace, run):
    script += [[call("run_command", command=f"touch {name}") for name in "ab"], "Done."]
    script += [call("run_command", command="touch c"), "Nobody there."]
    kernel.run("agent = Agent(policy=Policy(ask=['touch']))")
    cell = kernel.run(f"{run}('Go')", answers=["y", ""])
    assert "\ntouch a\n" in cell.prompts[0]["prompt"] and "denied" in cell.html
    assert "denied" in kernel.run(f"{run}('Go')").html
    assert [path.name for path in workspace.iterdir()] == ["a"]


def test_passwords_and_forms_are_asked_in_the_cell(kernel, script, model):
    code = """
fields = {"n": {"type": "integer", "minimum": 1}, "ok": {"type": "boolean"}, "note": {}}
async def ask(context: ToolContext):
    password = await context.ask(Question("password", "sudo", "Password:"))
    form = Question("form", "shop", "Order?", {"properties": fields, "required": ["n"]})
    return [len(password), await context.ask(form)]
Agent(tools=[ask]).run("Go")"""
    script += [call("ask"), "Done."]
    cell = kernel.run(code, answers=["hunter2", "y", "", "0", "3", "no", "", "y"])
    assert cell.prompts[0]["password"] and "minimum" in cell.prompts[4]["prompt"]
    assert model.requests[-1].last == '[7,{"n":3,"ok":false}]'


def test_an_outage_is_one_line_and_keeps_the_partial_run(kernel, script):
    script += [call("write", path="a", content="kept\n"), fail(401, "Bad key")]
    cell = kernel.run("Agent().run('Go')", fails=True)
    assert "+kept" in cell.html
    assert [line.split(":")[0] for line in cell.error["traceback"]] == ["AuthError"]


def test_the_magic_lends_variables_for_one_cell(kernel, script, model):
    script += [call("python", code="rows = [*rows, 3]\nrows"), "Added.", "Yes."]
    kernel.run("%load_ext summonr\nrows = [1, 2]")
    assert len(kernel.run("%%summonr rows\nAdd {one} for $rows").outputs) == 1
    assert model.requests[0].last == "Add {one} for $rows"
    assert kernel.run("rows").text == "[1, 2, 3]"
    kernel.run("%%summonr\nSure?")
    assert "python" not in model.requests[-1].tools and len(model.requests[-1].messages) == 5
    assert kernel.run("len(summonr_agent.session.turns)").text == "2"
    assert "'rows'" in kernel.run("%%summonr rosw\nGo", fails=False).text


def test_commands_use_the_kernels_python_and_new_images_are_seen(kernel, script, model, workspace):
    write_files(workspace, {"old.png": PNG, "../private.png": PNG})
    copy = "mkdir out; cp old.png out/new.png; ln -s ../private.png link.png; command -v python"
    script += [call("run_command", command=copy), "Done."]
    cell = kernel.run("Agent().run('Plot')")
    assert [base64.b64decode(data) for data in cell.all("image/png")] == [PNG]
    request = model.requests[-1]
    assert [image.data for message in request.messages for image in message.images] == [PNG]
    (output,) = (message.text for message in request.messages if message.role == "tool")
    assert str(Path(sys.executable).with_name("python")) in output
    assert "New images: out/new.png" in output


def test_a_fleet_draws_no_panel_for_each_job(kernel, script, workspace):
    script += ["Done."]
    assert kernel.run("results = run_many([Job('Go', workspace='.')])").outputs == {}


def test_a_team_result_shows_its_lanes_and_next_steps(kernel):
    code = """
from summonr.team import LaneResult, TeamResult
lane = LaneResult(slug="api", instructions="", files=(), state="clean", text="<b>Built</b>")
where = dict(workspace=".", target="main", base="0")
TeamResult(id="1", plan="", started=0, status="review", lanes=[lane], **where)"""
    page = kernel.run(code).html
    assert ">api<" in page and "&lt;b&gt;Built" in page and "summonr team merge" in page


@pytest.mark.parametrize("run", ["team.run", "await team.arun"])
def test_a_team_draws_its_lanes_stops_and_resumes(kernel, script, repo, run):
    started = repo.parent / "started"
    script += [call("run_command", command=f"touch {started}; sleep 60")]
    kernel.run(
        "team = Team(check=[], config=Config(limits={'lanes_refresh_secs': 0.02}))\n"
        "plan = Plan(lanes=[Lane(slug='api', instructions='Greet', files=['hi.txt'])])"
    )
    cell = kernel.run(
        f"{run}(plan)",
        stop_when=lambda cell: started.exists() and ">api<" in "".join(cell.frames),
        fails=True,
    )
    assert ">running<" in cell.frames[0] and ">interrupted<" in cell.html
    assert "resume()" in cell.error["traceback"][0]
    script += [call("write", path="hi.txt", content="hi"), "<b>Built</b>"]
    page = kernel.run("team.resume()").html
    assert "&lt;b&gt;Built" in page and ">done<" in page and (repo / "hi.txt").exists()
