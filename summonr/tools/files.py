"""`read`, `edit` and `write`. Their machinery loads on first use, which keeps start-up short."""

from summonr import runtime
from summonr.errors import ToolError
from summonr.ports import Access
from summonr.tools.context import ToolContext
from summonr.tools.paths import resolve
from summonr.tools.tool import Arguments, ToolOutput, tool


def reads_path(context: ToolContext, arguments: Arguments) -> Access:
    return Access(reads=(resolve(context.site, arguments.get("path", ".")),))


def _writes_path(context: ToolContext, arguments: Arguments) -> Access:
    if not arguments["path"] or arguments["path"].endswith("/"):
        raise ToolError("path must name a file.")
    return Access(writes=(resolve(context.site, arguments["path"]),))


def _edits_path(context: ToolContext, arguments: Arguments) -> Access:
    paths = _writes_path(context, arguments).writes
    return Access(reads=paths, writes=paths)  # A near miss shows the file's text.


@tool(read_only=True, access=reads_path)
async def read(context: ToolContext, path: str, offset: int = 1, limit: int = 0) -> ToolOutput:
    """Read a file (numbered lines, from line offset), a folder or an image."""
    from summonr.tools.reading import read_path

    site = context.site
    return await runtime.in_thread(read_path, site, resolve(site, path), offset, limit)


@tool(access=_edits_path)
async def edit(
    context: ToolContext, path: str, old: str, new: str, all: bool = False
) -> ToolOutput:
    """Replace the exact text old, which must be unique unless all is set."""
    from summonr.tools.editing import edit_file

    work = runtime.in_thread(edit_file, context.site, resolve(context.site, path), old, new, all)
    return await runtime.to_the_end(work)


@tool(access=_writes_path)
async def write(context: ToolContext, path: str, content: str) -> ToolOutput:
    """Create a file, or replace one that you have read."""
    from summonr.tools.editing import write_file

    work = runtime.in_thread(write_file, context.site, resolve(context.site, path), content)
    return await runtime.to_the_end(work)
