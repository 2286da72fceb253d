"""`Job`: one task for one agent, as data that can travel and be recognised again."""

import dataclasses
import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import msgspec

from summonr.config import expect
from summonr.endpoint import Effort, Endpoint
from summonr.errors import ConfigError
from summonr.policy import Policy
from summonr.tools.tool import Tool
from summonr.work.checked import CheckedTask
from summonr.work.task import Task
from summonr.work.workflow import Workflow

_WITH_LOGIN = re.compile(r"(?:https?|ftps?)://[^/]*@|\w+://[^/]*:[^/]*@", re.I)


@dataclass(frozen=True)
class Job:
    """A prompt, a `Goal` or `Steps`, in a folder or on a commit. Other keywords are `Agent`'s."""

    task: str | Task
    _: KW_ONLY
    workspace: str | os.PathLike[str] | None = None
    """The folder to work in; the current one by default."""
    url: str | os.PathLike[str] | None = None
    """Instead of a workspace, a repository to check out. The work comes back as a patch."""
    commit: str | None = None
    """A hash, branch or tag of `url`; its `HEAD` by default."""
    endpoint: Endpoint | str | None = None
    model: str | None = None
    effort: Effort | None = None
    workflow: Workflow | str | None = None
    instructions: str | None = None
    policy: Policy | None = None
    tools: Sequence[Tool | Callable[..., Any]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.task, str | Task):
            raise ConfigError(f"A job's task is text, a Goal or Steps, not {self.task!r:.80}.")
        if problem := self._problem():
            raise ConfigError(problem)
        # Settled now, since a worker has another current folder.
        if self.url is None:
            vars(self)["workspace"] = os.path.realpath(_text("workspace", self.workspace or "."))
        else:
            url = _text("url", self.url)
            vars(self)["url"] = os.path.realpath(url) if os.path.exists(url) else url

    @property
    def isolated(self) -> bool:
        """Whether its task works in a git worktree."""
        return isinstance(self.task, CheckedTask) and bool(self.task.worktree or self.task.branch)

    def _problem(self) -> str | None:
        commit = expect("Job.commit", self.commit, str | None)
        if self.url is None:
            return "A job's `commit` needs a `url`. Name the repository." if commit else None
        if self.workspace is not None:
            return "A job has a `workspace` or a `url`, not both. Leave one out."
        if not (url := _text("url", self.url).strip()):
            return "A job's `url` is empty. Name a git repository."
        if _WITH_LOGIN.match(url):
            return (
                "A job's `url` holds a login, and no credential travels in a job. Take it out, "
                "and give git a credential helper or an SSH key where the job runs."
            )
        if commit is not None and not re.fullmatch(r"\w[^\s:]*", commit):
            return f"A job's `commit` is a hash, a branch or a tag, not {commit!r}."
        if self.isolated:
            return "A job with a `url` returns a patch. Leave out `worktree` and `branch`."
        return None


def keys_of(jobs: Iterable[Job]) -> list[str]:
    """A name for each job that changes when the job does, but not with its place in the list."""
    keys, seen = [], Counter[str]()
    for job in jobs:
        digest = hashlib.sha256(ascii(_plain(job)).encode()).hexdigest()[:32]
        seen[digest] += 1
        keys.append(f"{digest}-{seen[digest]}")
    return keys


def _plain(value: Any) -> Any:
    """What was asked for. State files depend on it, so a field at its default is left out."""
    match value:
        case None | str() | int() | float():
            return value
        case os.PathLike():
            return os.fspath(value)
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return sorted((str(key), _plain(item)) for key, item in value.items())
        case Endpoint():  # Not its key, nor a price that the catalog may update.
            return [value.name, value.public_url, value.model, value.wire, value.effort]
        case Tool():
            return value.name
        case CheckedTask():  # A plan counts by its text, wherever its file is.
            kind, text, _ = value._identity()
            return [kind, text, _plain(_changed_fields(value, options_only=True))]
        case msgspec.Struct():
            return _plain(msgspec.to_builtins(value))
        case Task() if not dataclasses.is_dataclass(value):
            return [type(value).__name__, _plain(vars(value))]
    if dataclasses.is_dataclass(value):
        return _plain(_changed_fields(value))
    return getattr(value, "__name__", type(value).__name__)


def _changed_fields(record: Any, *, options_only: bool = False) -> dict[str, Any]:
    fields = (f for f in dataclasses.fields(record) if f.kw_only or not options_only)
    return {f.name: value for f in fields if (value := getattr(record, f.name)) != f.default}


def _text(name: str, path: object) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    return os.path.expanduser(str(expect(f"Job.{name}", text, str)))
