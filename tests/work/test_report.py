import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from summonr import Agent, Check, ConfigError
from summonr.testing import ScriptedModel, call

ODD = "```\n# Title\n````\n<img src=x> @team [a](b) ]]></failure> & \x1b[2J\x00\uffff é"


@pytest.fixture
def result():
    with ScriptedModel([call("write", path="state", content="fixed\n"), "Fixed.", "done"]) as model:
        return Agent(model.endpoint).run_goal("Fix it", check="grep fixed state")


def written(result, path, **options):
    result.write_report(path, **options)
    return path.read_text("utf-8")


def test_each_format_has_the_status_the_evidence_the_diff_and_the_cost(result, tmp_path):
    result = replace(result, cost=0.25)
    data = json.loads(written(result, tmp_path / "new/report.json"))
    assert (data["status"], data["exit_code"], data["cost"]) == ("done", 0, 0.25)
    assert [check["status"] for check in data["checks"]] == [2, 0] and "+fixed" in data["diff"]
    for name in ("report.MD", "report.xml"):
        text = written(result, tmp_path / name)
        assert all(fact in text for fact in ("done", "grep fixed state", "+fixed", "$0.2500"))


@pytest.mark.parametrize(
    ("status", "last", "failures"), [("done", 0, 0), ("tests_changed", 0, 1), ("stalled", 1, 2)]
)
def test_junit_fails_exactly_when_the_run_does(result, tmp_path, status, last, failures):
    checks = [Check("make", 1, "red", stage="baseline"), Check("make", last, "")]
    text = written(replace(result, status=status, checks=checks), tmp_path / "report.xml")
    suite = ElementTree.fromstring(text).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", str(failures))
    assert len(suite.findall("testcase/failure")) == failures


def test_markup_from_the_model_stays_text(result, tmp_path):
    fields = dict.fromkeys(["text", "reason", "diff", "branch"], ODD)
    odd = replace(result, **fields, status="stalled", changed=[ODD], checks=[Check(ODD, 1, ODD)])
    assert json.loads(written(odd, tmp_path / "r.json"))["text"] == ODD
    page = written(odd, tmp_path / "r.md")
    outside = [token.content for token in MarkdownIt().parse(page) if token.type != "fence"]
    assert page.count("@team") == 7 and "\x1b" not in page
    assert not any(word in "".join(outside) for word in ("Title", "img", "@team"))
    failure = ElementTree.fromstring(written(odd, tmp_path / "r.xml")).find(".//failure")
    assert "]]></failure> &  é" in failure.text


def test_markdown_fits_in_a_pull_request(result, tmp_path):
    long = f"start{'é' * 200_000}end"
    fields = dict.fromkeys(["text", "reason", "diff"], long)
    big = replace(result, **fields, changed=["a"] * 99_999, checks=[Check("x", 1, long)] * 999)
    page = written(big, tmp_path / "r.md")
    assert len(page.encode()) < 65_536 and page.count("start") == page.count("éend") == 4


def test_the_step_summary_is_markdown_and_is_added_to(result, tmp_path, monkeypatch):
    (summary := tmp_path / "step_summary_1").write_text("Earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    assert written(result, summary).startswith("Earlier\n## summonr: done, verified")
    assert written(result, tmp_path / "out", format="junit").startswith("<?xml")


@pytest.mark.parametrize(
    ("path", "format", "message"),
    [
        ("report.txt", None, r"\.json, \.md or \.xml"),
        ("report.md", "html", "no report format"),
        (".", "json", "is a folder"),
        ("state/report.md", None, "Cannot write"),
    ],
)
def test_a_bad_destination_is_named(result, path, format, message):
    with pytest.raises(ConfigError, match=message):
        result.write_report(path, format)
