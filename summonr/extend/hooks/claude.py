"""Claude Code's hook dialect: its names for events, tools and arguments, and its verdicts."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from summonr.extend.claude_names import EVENTS, claude_names
from summonr.extend.hooks.verdict import OPENING, Exit, Verdict
from summonr.extend.json_file import Json
from summonr.tools.context import Site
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


def stdin(event: Json, site: Site) -> Json:
    """What a hook reads for an event."""
    own = ("event", "tool", "arguments", "success", "output")
    sent = {_FIELDS.get(key, key): value for key, value in event.items() if key not in own}
    sent |= {"hook_event_name": EVENTS[event["event"]], "permission_mode": "default"}
    if event["event"] == "compact":
        sent["custom_instructions"] = ""
    if "tool" in event:
        sent |= tool_call(event, site)
    if "output" in event:
        sent["tool_response"] = _response(sent, event["output"])
    return sent


def tool_names(event: Json) -> list[str]:
    """The `tool_name` of a call, and then any older name that still selects it."""
    if event["tool"] == "search":
        return ["Grep" if event["arguments"].get("pattern") else "Glob"]
    return list(claude_names(event["tool"]))


def tool_call(event: Json, site: Site) -> Json:
    """The `tool_name` and `tool_input` that stand for an event's `tool` and `arguments`."""
    name, given = tool_names(event)[0], dict(event["arguments"])
    if name == "Glob":
        given.pop("pattern", None)
    renamed = _ARGUMENTS.get(name, {})
    arguments = {renamed.get(key, key): value for key, value in given.items()}
    if "path" in renamed:
        arguments["file_path"] = str(resolve(site, str(given["path"])))
    if name == "Bash":
        arguments["command"] = given.get("command") or ""
        if arguments.get("timeout"):
            arguments["timeout"] = float(arguments["timeout"]) * 1000
    return {"tool_name": name, "tool_input": arguments}


def verdict(event: str, sent: Json, done: Exit) -> Verdict:
    try:
        output = _decode(done.stdout)
    except msgspec.ValidationError as error:
        if done.status != 2:
            return Verdict(note=f"printed JSON of the wrong shape: {error}.")
        output = None
    if output is None and done.status == 0:
        return Verdict(context=done.stdout if event in OPENING else "")
    if output is None and done.status != 2:
        return Verdict(note=done.failure)
    output = output or _Output()
    specific = output.hook_specific_output or _Specific()
    action, reason = _decision(output, specific, done)
    updated = specific.updated_input if event == "pre_tool" else None
    arguments = None
    if updated is not None and updated != sent["tool_input"]:
        arguments = _own_arguments(sent["tool_name"], updated)
    return Verdict(
        action,
        reason,
        context=specific.additional_context or "",
        note=f"says: {output.system_message}" if output.system_message else "",
        arguments=arguments,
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
