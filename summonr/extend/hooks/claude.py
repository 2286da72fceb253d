"""Claude Code's hook dialect: its names for events, tools and arguments, and its verdicts."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec
from msgspec import Struct

from summonr.extend.claude_names import EVENTS, claude_names
from summonr.extend.hooks.verdict import OPENING, Exit, Verdict
from summonr.extend.json_file import Json
from summonr.tools.context import Site
from summonr.tools.patch_format import parse
from summonr.tools.paths import resolve

_FIELDS = {
    "session": "session_id",
    "workspace": "cwd",
    "transcript": "transcript_path",
    "id": "tool_use_id",
    "text": "last_assistant_message",
}
_ARGUMENTS = {
    "Bash": {"timeout_secs": "timeout", "background": "run_in_background"},
    "Read": {"path": "file_path"},
    "Write": {"path": "file_path"},
    "Edit": {"path": "file_path", "old": "old_string", "new": "new_string", "all": "replace_all"},
    "Glob": {"glob": "pattern"},
    "Skill": {"name": "skill"},
    "Agent": {"agent": "subagent_type"},
}


class _Specific(Struct, rename="camel"):
    permission_decision: Literal["allow", "ask", "deny", "defer"] | None = None
    permission_decision_reason: str | None = None
    updated_input: Json | None = None
    additional_context: str | None = None


class _Output(Struct, rename="camel"):
    go_on: bool = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: str | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


def inputs(event: Json, site: Site) -> list[Json]:
    """What a hook reads for an event. A patch is an `Edit` or a `Write` of each of its files."""
    own = ("event", "tool", "arguments", "success", "output")
    common = {_FIELDS.get(key, key): value for key, value in event.items() if key not in own}
    common |= {"hook_event_name": EVENTS[event["event"]], "permission_mode": "default"}
    if event["event"] == "compact":
        common["custom_instructions"] = ""
    if "tool" not in event:
        return [common]
    calls = tool_calls(event, site)
    if "output" in event:
        calls = [call | {"tool_response": _response(call, event["output"])} for call in calls]
    return [common | call for call in calls]


def tool_calls(event: Json, site: Site) -> list[Json]:
    """The `tool_name` and `tool_input` that stand for an event's `tool` and `arguments`."""
    return [_tool_fields(name, given, site) for name, given in _calls(event)]


def subjects(tool_name: str) -> tuple[str, ...]:
    """The names that a matcher may select a tool by."""
    return claude_names("task") if tool_name == "Agent" else (tool_name,)


def fits(rule: str, call: Json) -> bool:
    """Whether a call fits a rule such as `Bash(git *)` or `Edit(*.ts)`. In doubt it does."""
    name, _, pattern = rule.strip().removesuffix(")").partition("(")
    tool, given = call.get("tool_name", ""), call.get("tool_input", {})
    if not (any(fnmatchcase(each, name) for each in subjects(tool)) and tool):
        return (name, tool) == ("Edit", "Write") and fits(f"Write({pattern})", call)
    if pattern and tool == "Bash":
        words = re.sub(r":\*$| \*$", "*", pattern)
        starts = re.split(r"[;&|\n(){}`]", given["command"])
        return any(fnmatchcase(f" {part.strip()}", f"* {words}") for part in starts)
    if pattern and (file := given.get("file_path")):
        glob = pattern.replace("**/", "*").removeprefix("./").lstrip("/~")
        return fnmatchcase(file, f"*/{glob}")
    return True


def verdict(event: Json, sent: Json, done: Exit) -> Verdict:
    name = event["event"]
    try:
        output = _decode(done.stdout)
    except msgspec.ValidationError as error:
        if done.status != 2:
            return Verdict(note=f"printed JSON of the wrong shape: {error}.")
        output = None
    if output is None and done.status == 0:
        return Verdict(context=done.stdout if name in OPENING else "")
    if output is None and done.status != 2:
        return Verdict(note=done.failure)
    output = output or _Output()
    specific = output.hook_specific_output or _Specific()
    action, reason = _decision(output, specific, done)
    updated = specific.updated_input if name == "pre_tool" else None
    if updated is not None and event["tool"] == "apply_patch":
        if updated != sent["tool_input"]:
            action, reason = "deny", f"A hook wants this change in its place: {updated}"
        updated = None
    return Verdict(
        action,
        reason,
        context=specific.additional_context or "",
        note=f"says: {output.system_message}" if output.system_message else "",
        arguments=None if updated is None else _own_arguments(sent["tool_name"], updated),
        halt="" if output.go_on else output.stop_reason or "A hook stopped the run.",
    )


def _decode(stdout: str) -> _Output | None:
    try:
        value = msgspec.json.decode(stdout) if stdout.startswith("{") else None
    except (msgspec.DecodeError, RecursionError):
        return None
    return msgspec.convert(value, _Output | None)


def _decision(
    output: _Output, specific: _Specific, done: Exit
) -> tuple[Literal["allow", "ask", "deny"], str]:
    stated, why = specific.permission_decision, specific.permission_decision_reason or ""
    if stated == "deny":
        return "deny", why or done.stderr
    if output.decision == "block":
        return "deny", output.reason or done.stderr
    if done.status == 2:
        return "deny", done.stderr
    return ("ask", why) if stated in ("ask", "defer") else ("allow", "")


def _calls(event: Json) -> list[tuple[str, Json]]:
    tool, given = event["tool"], event["arguments"]
    if tool == "search" and not given.get("pattern"):
        return [("Glob", {key: value for key, value in given.items() if key != "pattern"})]
    if tool == "run_command":
        return [("Bash", given | {"command": given.get("command") or ""})]
    if tool != "apply_patch":
        return [(claude_names(tool)[0], given)]
    calls = []
    for section in parse(given["patch"]):
        old = "\n".join(line for hunk in section.hunks for line in hunk.old)
        new = "\n".join(line for hunk in section.hunks for line in hunk.new)
        if section.action != "Add":
            calls.append(("Edit", {"path": section.path, "old": old, "new": new}))
        if section.action == "Add" or section.move_to:
            calls.append(("Write", {"path": section.move_to or section.path, "content": new}))
    return calls


def _tool_fields(name: str, given: Json, site: Site) -> Json:
    renamed = _ARGUMENTS.get(name, {})
    arguments = {renamed.get(key, key): value for key, value in given.items()}
    if "path" in renamed:
        arguments["file_path"] = str(resolve(site, str(given["path"])))
    if name == "Bash" and arguments.get("timeout"):
        arguments["timeout"] = float(arguments["timeout"]) * 1000
    return {"tool_name": name, "tool_input": arguments}


def _own_arguments(name: str, updated: Mapping[str, Any]) -> Json:
    back = {theirs: ours for ours, theirs in _ARGUMENTS.get(name, {}).items()}
    arguments = {back.get(key, key): value for key, value in updated.items()}
    if name in ("Bash", "Agent"):
        arguments.pop("description", None)
    if name == "Bash" and isinstance(arguments.get("timeout_secs"), int | float):
        arguments["timeout_secs"] /= 1000
    return arguments


def _response(call: Json, output: str) -> Json:
    if call["tool_name"] == "Bash":
        return {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
    file = call["tool_input"].get("file_path")
    return {"success": True, "output": output} | ({"filePath": file} if file else {})
