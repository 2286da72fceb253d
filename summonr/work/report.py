"""A result as a file for CI. Whatever a model, a check or a diff says stays text in each form."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from xml.etree import ElementTree as xml

from summonr.describe import plain
from summonr.errors import ConfigError
from summonr.session.export import fenced

if TYPE_CHECKING:
    from summonr.result import Check, Result

Format = Literal["json", "markdown", "junit"]
_VERSION = 1
_FORMATS: dict[str, Format] = {".json": "json", ".md": "markdown", ".xml": "junit"}
_NOT_XML = r"[\ud800-\udfff\ufffe\uffff]"


def report_format(path: str | os.PathLike[str], format: Format | None = None) -> Format:
    """The form that `path` gets. Call it before a run, so that a bad name costs nothing."""
    if format and format not in _FORMATS.values():
        raise ConfigError(f"There is no report format {format!r}. Use json, markdown or junit.")
    if not os.fspath(path):
        raise ConfigError("The report's path is empty. Name a file, or set its variable.")
    if os.path.isdir(path):
        raise ConfigError(f"The report {path} is a folder. Name a file.")
    chosen = format or (
        "markdown" if _is_summary(path) else _FORMATS.get(Path(path).suffix.lower())
    )
    if not chosen:
        raise ConfigError(f"Cannot tell the format of {path}. End it in .json, .md or .xml.")
    return chosen


def write_report(
    result: Result[Any], path: str | os.PathLike[str], format: Format | None = None
) -> None:
    """Write the status, the checks, the diff and the cost, in the form that the name asks for."""
    render = {"json": _json, "markdown": _markdown, "junit": _junit}[report_format(path, format)]
    text, file = render(result), Path(path).expanduser()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        # Other commands of the same step may have written to GitHub's summary.
        with file.open("ab" if _is_summary(path) else "wb") as out:
            out.write((b"\n" if _is_summary(path) else b"") + text.encode())
    except OSError as error:
        raise ConfigError(f"Cannot write the report {file}: {error.strerror}.") from None


def _is_summary(path: str | os.PathLike[str]) -> bool:
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    return bool(summary) and os.path.realpath(path) == os.path.realpath(summary or "")


def _json(result: Result[Any]) -> str:
    return json.dumps({"version": _VERSION, **result.to_dict()}, indent=2) + "\n"


def _markdown(result: Result[Any]) -> str:
    most = result.session.config.limit.report_block_bytes

    def block(text: str, language: str = "text") -> str:
        return fenced(_cut(_printable(text), most), language)

    verdict = "verified" if result.verified else "not verified"
    facts = "\n".join(f"{name}: {value}" for name, value in _facts(result).items())
    parts = [
        f"## summonr: {result.status}, {verdict}",
        block(f"{result.reason}\n\n{facts}".strip()),
    ]
    if result.text:
        parts += ["### Reply", block(result.text)]
    if result.checks:
        history = "\n".join(map(_headline, result.checks))
        parts += ["### Checks", block(history)]
        if (last := result.checks[-1]).output.strip():
            parts += ["The last one printed:", block(last.output)]
    if result.changed:
        parts += ["### Changes", block("\n".join(result.changed)), block(result.diff, "diff")]
    return "\n\n".join(parts) + "\n"


def _junit(result: Result[Any]) -> str:
    """A case for each check, as it last ran, and one for the run."""
    root = xml.Element("testsuites")
    suite = _add(root, "testsuite", name="summonr")
    properties = _add(suite, "properties")
    for name, value in _facts(result).items():
        _add(properties, "property", name=name, value=value)
    checks = list(_standing(result))
    for check in checks:
        timing = f"{check.secs:.3f}"
        case = _add(suite, "testcase", classname="summonr.check", name=check.command, time=timing)
        if check.ok:
            _add(case, "system-out", check.output)
        else:
            _add(case, "failure", check.output, message=_headline(check))
    case = _add(suite, "testcase", classname="summonr", name="run")
    if not result.ok:
        _add(case, "failure", result.reason, type=result.status, message=result.reason)
    _add(case, "system-out", "\n\n".join(filter(None, [result.reason, result.text, result.diff])))
    failures = sum(not each.ok for each in checks) + (not result.ok)
    suite.attrib |= {"tests": str(len(checks) + 1), "failures": str(failures), "errors": "0"}
    xml.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml.tostring(root, "unicode")}\n'


def _standing(result: Result[Any]) -> Iterator[Check]:
    """A red check that the run went on to fix, or was allowed to pass over, is no failure."""
    latest = {check.command: check for check in result.checks}
    return (check for check in latest.values() if check.ok or not result.ok)


def _add(parent: xml.Element, tag: str, text: str = "", **attributes: str) -> xml.Element:
    child = xml.SubElement(parent, tag, {k: _printable(v) for k, v in attributes.items()})
    child.text = _printable(text) or None
    return child


def _facts(result: Result[Any]) -> dict[str, str]:
    facts = {
        "status": result.status,
        "exit code": str(result.exit_code),
        "verified": "yes" if result.verified else "no",
        "branch": result.branch,
        "commit": result.commit,
        "worktree": result.worktree,
        "cost": "unknown" if result.cost is None else f"${result.cost:.4f}",
        "tokens": f"{result.usage.total:,}",
        "refused calls": str(len(result.denied)) if result.denied else None,
        "session": result.session.id,
    }
    return {name: value for name, value in facts.items() if value}


def _headline(check: Check) -> str:
    outcome = "passed" if check.ok else f"failed with status {check.status}"
    return f"{check.stage or 'check'}: {check.command} {outcome} in {check.secs:.1f} s"


def _printable(text: str) -> str:
    return re.sub(_NOT_XML, "", plain(text))


def _cut(text: str, most: int) -> str:
    """The start and the end of `text`. GitHub refuses a pull request whose body is too long."""
    if len(data := text.encode()) <= most:
        return text
    note = f"\n[{len(data) - most:,} bytes are left out. The JSON report has them.]\n".encode()
    return (data[: most // 2] + note + data[len(data) - most // 2 :]).decode(errors="ignore")
