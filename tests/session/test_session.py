import os
import pickle
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from summonr import Agent, Config, ConfigError, Session, SessionError
from summonr.describe import plain
from summonr.session import find
from summonr.session.journal import Journal
from summonr.testing import ScriptedModel, call


def test_a_session_is_found_by_name_id_short_id_and_prefix(talk):
    session, _, _ = talk("One")
    session.rename("Fix / the 🐛")
    assert len(session.short_id) == 12
    for ref in ("Fix / the 🐛", session.id, session.short_id, session.id[:2].upper() + " "):
        assert Session.load(ref) == session
    assert [(each, each.name) for each in Session.list()] == [(session, "Fix / the 🐛")]


def test_an_ambiguous_prefix_names_the_candidates():
    firsts = [Session.open(f"n{n}").id[0] for n in range(16)]  # There are 15 first characters.
    with pytest.raises(SessionError, match=r"session ids \(.*Give more"):
        Session.load(max(firsts, key=firsts.count))


@pytest.mark.parametrize("ref", ["", " ", "..", "../sessions", "*", "nightly-bild", "a\0"])
def test_an_unknown_reference_is_refused(ref):
    Session.open("nightly-build")
    with pytest.raises(SessionError, match="No session") as caught:
        Session.load(ref)
    assert ("Did you mean 'nightly-build'" in str(caught.value)) == ref.startswith("n")


def test_open_is_exact_and_creates_a_session_once():
    with ThreadPoolExecutor(8) as pool:
        (session,) = set(pool.map(Session.open, ["shared"] * 8))
    assert Session.list() == [session]
    assert session not in (Session.open(name) for name in ("Shared", "shar", session.short_id))


def test_a_name_belongs_to_one_session_until_it_is_given_up():
    first, second = Session.open("first"), Session.open("second")
    with pytest.raises(SessionError, match="already named"):
        second.rename("first")
    first.rename("third")
    second.rename("first")
    assert Session.load("first") == second
    shutil.rmtree(first.folder)
    assert Session.open("third") != first


@pytest.mark.parametrize("name", ["", "  ", "a\nb", "\x1b[2J", "x" * 201, None])
def test_a_bad_name_is_refused(name):
    with pytest.raises((SessionError, ConfigError), match="name"):
        Session.open(name)
    assert Session.list() == []


def test_last_is_the_latest_session_of_that_folder(talk, tmp_path):
    with pytest.raises(SessionError, match="No session has worked"):
        Session.last()
    older, newer = talk("One")[0], talk("Two")[0]
    os.utime(older.journal, (1, 1))
    elsewhere = talk("Three", workspace=tmp_path)[0]
    assert (Session.last(), Session.last(tmp_path)) == (newer, elsewhere)


def test_a_fork_goes_its_own_way(talk):
    session, first, _ = talk("One")
    session.rename("original")
    before = session.journal.read_bytes()
    fork, request, _ = talk("Two", session=session.fork())
    assert request.body["messages"][:-2] == first.body["messages"]
    assert (fork.name, len(fork.messages), len(fork.profile().rounds)) == (None, 4, 1)
    assert session.journal.read_bytes() == before


def test_a_fork_can_undo_what_it_copied_after_the_original_is_deleted(talk, workspace):
    session, _, _ = talk("Write", call("write", path="a", content="x"), "Done")
    fork = session.fork()
    session.delete()
    assert Agent(ScriptedModel().endpoint, session=fork).undo().restored == ["a"]
    assert not (workspace / "a").exists()


def test_delete_removes_the_transcript_the_name_and_the_checkpoints(talk, home):
    session, _, _ = talk("Write", call("write", path="a", content="x"), "Done")
    session.rename("doomed")
    assert list(home.glob(f"checkpoints/**/{session.id}"))
    session.delete()
    assert not list(home.rglob(f"*{session.id}*")) + list(home.glob("names/*"))
    with pytest.raises(SessionError, match="deleted"):
        talk("More", session=session)


def test_undo_and_redo_restore_the_context_across_a_compaction():
    model = ScriptedModel(["A", "B", "Summary of A and B", "Summary of A"])
    agent = Agent(model.endpoint)
    agent.run("a")
    agent.run("b")
    agent.compact()
    compacted = list(agent.session.context)
    agent.undo()
    assert [message.text for message in agent.session.context] == ["a", "A"]
    agent.compact()
    agent.redo()
    assert agent.session.context == Session.load(agent.session.id).context == compacted
    assert [message.text for message in agent.session.messages] == ["a", "A", "b", "B"]


def test_a_pickled_session_holds_no_settings(talk):
    config = Config(endpoint={"mine": {"base_url": "http://localhost/v1", "api_key": "sk-secret"}})
    session, _, _ = talk("One", config=config)
    assert b"sk-secret" not in (data := pickle.dumps(session))
    assert pickle.loads(data).messages == session.messages


@pytest.mark.parametrize(
    ("text", "found"),
    [("STRASSE", 1), ('"quoted"\nline', 1), ("数据", 1), ("needle.py", 1), ("assistant", 0)],
)
def test_search_reads_what_was_said_and_not_its_encoding(talk, text, found):
    talk('Straße "quoted"\nline 数据', call("read", path="needle.py"), "Done")
    talk("Other")
    assert len(find(Config(), text)) == found


def test_markdown_keeps_outside_text_as_text(talk, workspace):
    (workspace / "a.md").write_text("````\n# Not a heading\n")
    session, _, _ = talk("Use `<b>`", call("read", path="a.md"), "<script>x</script>")
    markdown = session.to_markdown()
    assert "## User\n\nUse `<b>`\n\n## Assistant\n\nCall:" in markdown
    assert "Result:\n\n`````text\n" in markdown
    assert markdown.endswith("```text\n<script>x</script>\n```\n")


def titles():
    return [row.title for row in find(Config())]


def test_a_listing_opens_only_the_journals_that_have_changed(talk, monkeypatch):
    first, _, _ = talk("First")
    talk("Second")
    assert titles() == ["Second", "First"]
    talk("Again", session=first)
    opened, reading = [], Journal.reading
    monkeypatch.setattr(Journal, "reading", lambda self: opened.append(self.id) or reading(self))
    assert titles() == titles() == ["First", "Second"]
    assert opened == [first.id]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda index: index.unlink(),
        lambda index: index.write_bytes(index.read_bytes()[:-9]),
        lambda index: index.write_bytes(index.read_bytes()[:-1] + b"?"),
        lambda index: index.write_bytes(zlib.compress(b'{"version": 2}')),
        lambda index: index.unlink() or index.mkdir(),
    ],
)
def test_a_missing_or_damaged_index_gives_the_right_listing(talk, home, spoil):
    talk("First")
    before = find(Config())
    spoil(home / "sessions.index")
    assert find(Config()) == find(Config()) == before


def test_a_stale_index_gives_the_right_listing(talk):
    (edited, _, _), (removed, _, _), empty = talk("Typo"), talk("Removed"), Session.open("empty")
    assert titles() == ["", "Removed", "Typo"]
    edited.journal.write_text(edited.journal.read_text().replace("Typo", "Mended"))
    shutil.rmtree(removed.folder)
    then = empty.journal.stat().st_mtime_ns
    talk("In the same tick", session=empty)
    os.utime(empty.journal, ns=(then, then))
    talk("New")
    assert sorted(titles()) == ["In the same tick", "Mended", "New"]


def test_a_goals_title_runs_on_into_its_checks_output(talk):
    talk("\nObjective: Fix\nit\n\n`pytest` exits 1")
    assert titles() == ["Objective: Fix it"]


def test_a_deleted_session_leaves_no_title_in_the_index(talk, home):
    session, _, _ = talk("Private")
    assert find(Config()) == find(Config(), archived=True) != []
    session.delete()
    assert not list(home.glob("*.index"))


def test_a_refused_name_stores_no_empty_session():
    taken = Session.open("taken")
    with pytest.raises(SessionError, match="already named"):
        Session.new(".", Config()).rename("taken")
    assert Session.list() == [taken]


@pytest.mark.parametrize("text", ["![a](https://example.com/a.png)", "!\x00[a](b)", "<\x1b[0mb>"])
def test_an_export_makes_no_viewer_fetch_an_image_or_obey_an_escape(talk, text):
    session, _, _ = talk("Show", text)
    assert session.to_markdown().endswith(f"```text\n{plain(text)}\n```\n")
