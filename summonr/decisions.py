"""Asks a decision model typed questions: `classify`, and `rank_changes` on top of it."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins

from summonr.config import Config, expect, instance, validate
from summonr.endpoint import Endpoint
from summonr.endpoint.credentials import stored_secrets
from summonr.endpoint.start import choose_classifier
from summonr.errors import ConfigError
from summonr.messages import clean
from summonr.policy import Redactor
from summonr.runtime import in_thread, run_sync
from summonr.wire.decisions import Classification as Classification
from summonr.wire.decisions import Decision, Question
from summonr.wire.transport import Transport

State = str | Mapping[str, Any] | Sequence[Any]
Questions = Mapping[str, str | Mapping[str, Any]]
Answers = dict[str, Classification]

_LEVELS = {
    "none": "comments, documents or formatting only",
    "low": "a small, local change of behaviour",
    "medium": "changes logic or an interface that other code relies on",
    "high": "may lose data, weaken security or stop the program",
}
_RISK = Question(
    "score",
    "How risky is it to merge this change?",
    [f"{level}: {meaning}" for level, meaning in _LEVELS.items()],
)
_CRITERIA = {"choice": (dict, "a map of options"), "score": (list, "a list of levels")}


class Risk(Struct, frozen=True):
    """How risky the change to one file looks."""

    path: str
    score: float
    """From 0 to 3."""
    level: str
    """`none`, `low`, `medium` or `high`: the one nearest to the score."""


def classify(
    state: State,
    questions: Questions,
    *,
    endpoint: Endpoint | str | None = None,
    model: str | None = None,
    config: Config | None = None,
) -> Answers:
    """Ask a decision model about `state`, and return its answers by the questions' names.

    Args:
        state: Text, or JSON-able data.
        questions: Each is a yes-or-no question, or a table of `type`, `instructions`, `criteria`.
        endpoint: One on the `decisions` wire. By default, the only such one in the config.
        model: Replaces the endpoint's model.
        config: The settings. By default the user's files are loaded.
    """
    return run_sync(aclassify(state, questions, endpoint=endpoint, model=model, config=config))


async def aclassify(
    state: State,
    questions: Questions,
    *,
    endpoint: Endpoint | str | None = None,
    model: str | None = None,
    config: Config | None = None,
) -> Answers:
    """`classify`, on the caller's event loop."""
    config = instance("config", config, Config) or Config.load()
    asked, data = _questions(questions), _state(state)
    (answers,) = await _ask([data], asked, choose_classifier(endpoint, config, model), config)
    return answers


def rank_changes(
    diff: str,
    *,
    endpoint: Endpoint | str | None = None,
    model: str | None = None,
    config: Config | None = None,
) -> list[Risk]:
    """The files of a git diff, the riskiest first. Known secrets are redacted before it is sent."""
    return run_sync(arank_changes(diff, endpoint=endpoint, model=model, config=config))


async def arank_changes(
    diff: str,
    *,
    endpoint: Endpoint | str | None = None,
    model: str | None = None,
    config: Config | None = None,
) -> list[Risk]:
    """`rank_changes`, on the caller's event loop."""
    config = instance("config", config, Config) or Config.load()
    chosen = choose_classifier(endpoint, config, model)
    pieces = await in_thread(_pieces, clean(expect("diff", diff, str)), chosen, config)
    answers = await _ask([text for _, text in pieces], {"risk": _RISK}, chosen, config)
    scores: dict[str, float] = {}
    for (path, _), answer in zip(pieces, answers, strict=True):
        scores[path] = min(max(scores.get(path, 0), answer["risk"].score or 0), len(_LEVELS) - 1)
    risks = (Risk(path, score, list(_LEVELS)[round(score)]) for path, score in scores.items())
    return sorted(risks, key=lambda risk: -risk.score)


async def _ask(
    states: Sequence[object], questions: dict[str, Question], endpoint: Endpoint, config: Config
) -> list[Answers]:
    async with contextlib.aclosing(Transport(endpoint, config)) as transport:
        return [await Decision(transport, endpoint, config, s, questions).run() for s in states]


def _state(state: object) -> object:
    if isinstance(state, str):
        state = clean(state) if state.strip() else None
    elif isinstance(state, bytes):
        raise ConfigError("The state must be text or JSON-able data. Decode the bytes.")
    if state is None:
        raise ConfigError("The state is empty. Give the text to classify.")
    try:
        return to_builtins(state)
    except TypeError as error:
        raise ConfigError(f"The state must be text or JSON-able data: {error}.") from None


def _questions(given: Questions) -> dict[str, Question]:
    questions = {}
    for name, table in expect("questions", given, dict[str, Any]).items():
        table = {"type": "noul", "instructions": table} if isinstance(table, str) else table
        question = questions[name] = validate(table, Question, "questions", name)
        if not question.instructions.strip():
            raise ConfigError(f"The question '{name}' is empty. Give its instructions.")
        shape, words = _CRITERIA.get(question.type, (None, ""))
        if shape and not (isinstance(question.criteria, shape) and question.criteria):
            raise ConfigError(f"The {question.type} '{name}' needs {words} as its criteria.")
    if not questions:
        raise ConfigError("There is no question. Give at least one.")
    return questions


def _pieces(diff: str, endpoint: Endpoint, config: Config) -> list[tuple[str, str]]:
    """Each file's path and diff. A long one comes in several pieces, so that all of it is read."""
    redactor = Redactor(Path.cwd(), config, lambda: [*stored_secrets(config), *endpoint.secrets])
    _, *files = re.split(r"(?m)^diff --git ", redactor.redact(diff))
    if diff.strip() and not files:
        raise ConfigError("That is not a git diff. Give the output of `git diff`.")
    size, pieces = config.limit.classify_diff_chars, []
    whole_lines = re.compile(rf"(?s).{{1,{size}}}(?:(?<=\n)|\Z)|.{{{size}}}")
    for file in files:
        header, _, changes = file.partition("\n")
        path = _path(header.rstrip("\r"), changes)
        pieces += [(path, f"File: {path}\n{text}") for text in whole_lines.findall(changes) or [""]]
    return pieces


def _path(header: str, changes: str) -> str:
    """The new name. Unless the file moved, `header` is its name twice, which may hold spaces."""
    moved = re.search(r"(?m)^(?:rename|copy) to ([^\r\n]+)", changes)
    old, new = header[: len(header) // 2], header[len(header) // 2 + 1 :]
    name = moved[1] if moved else new
    if name.startswith('"'):  # Git quotes as C does.
        name = os.fsdecode(name[1:-1].encode().decode("unicode_escape").encode("latin-1"))
    return name if moved or old == new else name.partition("/")[2]
