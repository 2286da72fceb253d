"""A patch, as the `edit` and `write` calls that it stands for. Hooks on those see it that way."""

from summonr.extend.json_file import Json
from summonr.tools.patch_format import parse


def per_file(event: Json) -> list[Json]:
    """One event for each file of a patch. Any other event stays as it is."""
    if event.get("tool") != "apply_patch":
        return [event]
    calls = []
    for section in parse(event["arguments"]["patch"]):
        old = "\n".join(line for hunk in section.hunks for line in hunk.old)
        new = "\n".join(line for hunk in section.hunks for line in hunk.new)
        if section.action != "Add":
            calls.append(("edit", {"path": section.path, "old": old, "new": new}))
        if section.action == "Add" or section.move_to:
            calls.append(("write", {"path": section.move_to or section.path, "content": new}))
    return [event | {"tool": tool, "arguments": arguments} for tool, arguments in calls]
