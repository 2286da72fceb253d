import pytest

from summonr import Agent, Config, Extension, ProviderError, Session, Usage, Workflow
from summonr.testing import ScriptedModel, call, fail, reply
from tests.session.long_turn import TASK, LongTurn, page


class Watcher(Extension):
    def __init__(self):
        self.triggers = []

    async def before_compact(self, trigger):
        self.triggers.append(trigger)


def test_old_output_is_cleared_first_and_the_journal_keeps_it():
    turn, watcher = LongTurn(40, 2000, 32000, context_window=32000), Watcher()
    session = turn.run(watcher).session
    results = [m.text for m in turn.request.messages if m.role == "tool"]
    assert "cleared" in results[0]
    assert results[-1].startswith("page 40 ")
    assert (turn.summaries, turn.refused, watcher.triggers) == (0, 0, ["auto"])
    assert [notice[:7] for notice in turn.notices] == ["Cleared"]
    assert all(m.text.startswith("page") for m in session.messages if m.role == "tool")
    assert Session.load(session.id).context == session.context


def test_a_long_turn_keeps_its_cache_its_task_and_its_steering():
    turn = LongTurn(300, 1000, 32000, note=200, context_window=32000)
    turn.on_round = lambda number: number == 3 and turn.agent.steer("Skip page 900.")
    result = turn.run()
    assert (result.status, turn.refused) == ("done", 0)
    assert 1 <= turn.summaries <= 3
    assert turn.share_extended >= 0.95
    said = "".join(m.text for m in turn.request.messages if m.role == "user")
    assert said.count(TASK) == said.count("Skip page 900.") == said.count(turn.summary) == 1
    assert Session.load(result.session.id).context == result.session.context


def test_with_no_known_window_only_the_absolute_limit_applies():
    turn = LongTurn(30, 2000, 10**6, note=2000)
    turn.run(limits={"clear_tokens": 10000})
    assert turn.summaries == 0
    assert {notice[:7] for notice in turn.notices} == {"Cleared"}


@pytest.mark.parametrize("size", [3000, 12000, 60000])
@pytest.mark.parametrize("known", [8000, None])
@pytest.mark.parametrize("note", [0, 3000])
def test_cannot_compact_with_a_small_window_and_twenty_large_reads(size, known, note):
    turn = LongTurn(20, size, 8000, note=note, context_window=known)
    assert turn.run().status == "done"
    assert turn.refused == (0 if known else 1)
    assert turn.request.last.startswith("page 20 ")
    assert turn.request.last.endswith(" end")


def test_cannot_compact_when_one_round_holds_all_twenty_reads():
    calls = [call("page", number=number, size=10000) for number in range(20)]
    model = ScriptedModel([calls, "Done."], context_window=8000)
    Agent(model.endpoint, tools=[page]).run("Read")
    assert len(model.requests[1].data) < 8000 * 4
    assert all(f"page {n} " in m.text for n, m in enumerate(model.requests[1].messages[2:]))


def test_the_summary_role_gets_a_request_that_fits_its_own_smaller_window():
    summariser, turn = LongTurn(0, 0, 2000), LongTurn(20, 100, 16000, note=4000)
    assert turn.run(workflow=Workflow(summary=summariser.model.endpoint)).status == "done"
    assert (turn.summaries, summariser.summaries, summariser.refused) == (0, 1, 1)


@pytest.mark.parametrize(
    "overflow",
    [
        fail(400, "This model's maximum context length is 8000 tokens."),
        fail(400, {"error": {"type": "exceed_context_size_error", "message": "", "n_ctx": 8000}}),
        fail(500, b"the request exceeds the available context size"),
    ],
)
def test_overflow_wording_teaches_the_window_to_the_session(overflow):
    turn = LongTurn(30, 2000, 8000, overflow=overflow)
    session = turn.run().session
    turn.rounds = 60
    assert turn.run(session=session.id).status == "done"
    assert turn.refused == 1


def test_an_overflow_that_never_ends_is_retried_a_bounded_number_of_times():
    turn = LongTurn(20, 2000, 32000, overflow=fail(400, "The context length was exceeded."))
    turn.on_round = lambda number: number == 10 and setattr(turn, "window", 0)
    with pytest.raises(ProviderError, match="cannot be made smaller"):
        turn.run()
    assert turn.refused < 12


def test_a_prompt_too_large_for_the_window_is_named_and_the_session_goes_on():
    turn = LongTurn(0, 0, 8000)
    agent = Agent(turn.model.endpoint)
    with pytest.raises(ProviderError, match="Shorten the prompt"):
        agent.run("word " * 20000)
    assert turn.refused == 1
    assert agent.run(TASK).status == "done"


@pytest.mark.parametrize(
    ("summary", "flaw"),
    [(" ", "was empty"), (reply("So far", cut=True), "was cut"), ("x" * 40000, "no shorter")],
    ids=["empty", "cut", "long"],
)
def test_bad_summary_is_rejected_and_the_history_kept(summary, flaw):
    turn = LongTurn(40, 10, 8000, note=1000, summary=summary, context_window=8000)
    result = turn.run()
    assert (result.status, turn.summaries) == ("stalled", 3)
    assert flaw in turn.notices[0]
    assert result.session.context == result.session.messages


def test_bad_summary_that_is_outgrown_at_once_is_not_repeated_for_ever():
    turn = LongTurn(40, 10, 8000, note=26000, context_window=8000)
    result = turn.run()
    assert result.status == "stalled"
    assert "larger window" in result.reason
    assert turn.summaries <= 4


def test_compact_summarises_on_request_and_keeps_the_task_and_the_last_reply():
    model, watcher = ScriptedModel(["Old reply", "Next: test.", "The gist", "Done"]), Watcher()
    agent = Agent(model.endpoint, tools=[watcher])
    agent.compact()
    agent.run("Old prompt")
    agent.run(TASK)
    agent.compact()
    agent.run("Go on")
    assert "[user] Old prompt\n[assistant] Old reply" in model.requests[2].last
    sent = "".join(message.text for message in model.requests[3].messages)
    assert all(text in sent for text in ("The gist", TASK, "Next: test."))
    assert "Old" not in sent
    assert watcher.triggers == ["manual"]


def test_the_servers_count_outweighs_the_estimate():
    dense = reply(calls=[call("page", number=2, size=10)], usage=Usage(7000))
    model = ScriptedModel([call("page", number=1, size=8000), dense, "Done."], context_window=8000)
    Agent(model.endpoint, tools=[page]).run("Read")
    assert "cleared" in model.requests[2].messages[2].text


def test_dense_text_is_weighed_as_the_server_counts_it():
    full = reply("Noted.", usage=Usage(7000))
    model = ScriptedModel([full, "The gist", "Done."], context_window=8000)
    agent = Agent(model.endpoint, builtin_tools=[])
    agent.run("1, 2, " * 600)  # Under 1,000 tokens by its length.
    assert agent.run("Go on").text == "Done."
    assert "1, 2, " not in model.requests[2].data.decode()


@pytest.mark.parametrize(("counted", "warnings"), [(2050, 1), (12000, 0)])
def test_silent_truncation_is_noticed_once(counted, warnings):
    model, events = ScriptedModel(lambda _: reply("Fine.", usage=Usage(counted))), []
    agent = Agent(model.endpoint, config=Config(), on_event=events.append)
    assert agent.run("word " * 12000).ok
    assert agent.run("Again").ok
    notices = [event.text for event in events if event.type == "notice"]
    assert len(notices) == warnings
    assert all("2,050" in text and "OLLAMA_CONTEXT_LENGTH" in text for text in notices)
