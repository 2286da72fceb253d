"""Which events a hook is for, by its `matcher` and its `when`."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from summonr.extend.claude_names import OTHER_TOOLS, claude_names, covers
from summonr.extend.hooks import claude
from summonr.extend.hooks.patches import per_file
from summonr.extend.hooks.table import Hook
from summonr.extend.json_file import Json
from summonr.tools.context import Site

_PLAIN_NAMES = re.compile(r"[\w\s,|-]+")
_SUBJECTS = ("tool", "trigger", "source", "reason")


def selected(hook: Hook, event: Json, site: Site) -> list[Json]:
    """What to run the hook on: nothing, the event, or the events for a patch's files."""
    if hook.dialect == "claude" and not event.get("success", True):
        return []  # PostToolUse is for calls that succeeded.
    parts = [part for part in per_file(event) if not hook.when or _fits(hook.when, part, site)]
    if parts and hook.dialect == "summonr" and _matches(hook, event):
        return [event]
    return [part for part in parts if _matches(hook, part)]


def misses(hook: Hook, event: str, tools: Iterable[str]) -> Iterator[str]:
    """A sentence on each part of a tool hook's `matcher` or `when` that selects none of `tools`."""
    ours = sorted(tools)
    theirs = [name for tool in ours for name in claude_names(tool)]
    names = theirs if hook.dialect == "claude" else ours
    choices = _choices(hook.matcher)
    idle = [each for each in choices if not any(_selects(each, name) for name in names)]
    # To name a tool that only Claude Code has is no mistake, unless a guard is left with no other.
    if hook.dialect == "claude" and (event == "post_tool" or idle != choices):
        idle = [each for each in idle if each not in OTHER_TOOLS]
    for each in idle:
        yield f"its matcher '{each}' selects no tool.{_advice(each, ours, hook.dialect)}"
    ruled, _ = _split(hook.when)
    if hook.when and not any(covers(ruled, name) for name in theirs):
        yield f"its rule '{hook.when}' selects no tool.{_advice(ruled, ours, 'claude')}"


def _matches(hook: Hook, event: Json) -> bool:
    """An event with nothing to match on, such as `stop`, selects every hook."""
    names = [event[key] for key in _SUBJECTS if key in event]
    if hook.dialect == "claude" and "tool" in event:
        names = claude.tool_names(event)
    return not names or any(_selects(c, name) for c in _choices(hook.matcher) for name in names)


def _choices(matcher: str) -> list[str]:
    """The names in a plain list, or else the one regular expression."""
    if matcher.strip(" ,|") in ("", "*"):
        return [".*"]
    if _PLAIN_NAMES.fullmatch(matcher):
        return [word.strip() for word in re.split("[|,]", matcher) if word.strip()]
    return [matcher]


def _selects(choice: str, name: str) -> bool:
    return choice == name if _PLAIN_NAMES.fullmatch(choice) else bool(re.search(choice, name))


def _split(rule: str) -> tuple[str, str]:
    """`Bash(git *)` is the tool `Bash` and the pattern `git *`."""
    tool, _, pattern = rule.strip().removesuffix(")").partition("(")
    return tool, pattern


def _fits(rule: str, event: Json, site: Site) -> bool:
    """Whether a call fits a rule such as `Bash(git *)` or `Edit(*.ts)`. In doubt it does."""
    if "tool" not in event:
        return False
    tool, pattern = _split(rule)
    # A rule on `Edit` is for every tool that writes a file.
    names = ["Edit", "Write"] if event["tool"] == "write" else claude.tool_names(event)
    if not any(covers(tool, name) for name in names):
        return False
    given = claude.tool_call(event, site)["tool_input"]
    if pattern and event["tool"] == "run_command":
        words = re.sub(r":\*$| \*$", "*", pattern)
        starts = re.split(r"[;&|\n(){}`]", given["command"])
        return any(fnmatchcase(f" {part.strip()}", f"* {words}") for part in starts)
    if pattern and (file := given.get("file_path")):
        glob = pattern.replace("**/", "*").removeprefix("./").lstrip("/~")
        return fnmatchcase(file, f"*/{glob}")
    return True


def _advice(word: str, tools: Iterable[str], dialect: str) -> str:
    """The name that was likely meant, whichever case or dialect `word` is in."""
    import difflib

    meant = {}
    for tool in tools:
        spellings = claude_names(tool)
        for written in (tool, *spellings):
            theirs = spellings[0] if written == tool else written
            meant[written.lower()] = theirs if dialect == "claude" else tool
    if any(name.startswith(f"{word}__") for name in meant.values()):
        return f" For all of that server's tools, write '{word}__.*'."
    near = difflib.get_close_matches(word.lower(), meant, n=1, cutoff=0.7)
    return f" Did you mean '{meant[near[0]]}'?" if near else ""
