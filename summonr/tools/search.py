"""`search`: file contents or names."""

from summonr.errors import ToolError
from summonr.tools.context import ToolContext
from summonr.tools.files import reads_path
from summonr.tools.paths import resolve
from summonr.tools.tool import tool


@tool(read_only=True, access=reads_path)
async def search(context: ToolContext, pattern: str = "", glob: str = "", path: str = ".") -> str:
    """Search file contents for a regex, or with only glob, list file names."""
    from summonr.tools.searching import Search

    if not (pattern or glob):
        raise ToolError("Give pattern to search contents, or glob to list names.")
    if "\n" in pattern:
        raise ToolError("pattern is matched against one line at a time. Search for one of them.")
    return await Search(context.site, pattern, glob, resolve(context.site, path)).run()
