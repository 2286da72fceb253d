"""`classify`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

import summonr
from summonr.config import read_toml
from summonr.undo import workspace_diff
from summonr_cli.output import json_option, listing, say, say_json
from summonr_cli.run import read_stdin
from summonr_cli.settings import load_config

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("state", required=False)
@click.option("--noul", metavar="QUESTION", help="Print the probability that the answer is yes.")
@click.option("--questions", type=_FILE, help="Ask the questions of a JSON or .toml file.")
@click.option("--patch", is_flag=True, help="Rank the changed files, or STATE's diff, by risk.")
@click.option("-e", "--endpoint", metavar="NAME", help="An endpoint on the decisions wire.")
@click.option("--model", metavar="ID", help="Its model.")
@json_option
def classify(
    state: str | None,
    noul: str | None,
    questions: Path | None,
    patch: bool,
    as_json: bool,
    **seat: Any,
) -> None:
    """Ask a decision model about STATE, which is text, or - for stdin."""
    if (noul is not None) + (questions is not None) + patch != 1:
        raise click.UsageError("Give one of --noul, --questions and --patch.")
    config = load_config()
    if state == "-" or (state is None and not patch and not sys.stdin.isatty()):
        state = read_stdin(config)
    if patch:
        diff = workspace_diff(config=config) if state is None else state
        risks = summonr.rank_changes(diff, config=config, **seat)
        rows = [{"score": round(r.score, 2), "level": r.level, "path": r.path} for r in risks]
        listing(rows, as_json, "No changes.")
        return
    asked = _read(questions) if questions else {"noul": noul or ""}
    answers = summonr.classify(state or "", asked, config=config, **seat)
    if as_json:
        say_json(answers)
    elif questions:
        listing([{"question": name, "answer": _shown(a)} for name, a in answers.items()], False)
    else:
        say(_shown(answers["noul"]))


def _read(path: Path) -> Any:
    if path.suffix.lower() == ".toml":
        return read_toml(path)
    try:
        return json.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise click.ClickException(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise click.ClickException(f"{path} is not valid JSON: {error}. Fix that line.") from None


def _shown(answer: summonr.Classification) -> str:
    if answer.choice is not None:
        return answer.choice
    return f"{answer.score if answer.noul is None else answer.noul:.3f}"
