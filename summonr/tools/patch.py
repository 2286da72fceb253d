"""`apply_patch`: for the models that were trained on OpenAI's patch format."""

from summonr import runtime
from summonr.ports import Access
from summonr.tools.context import ToolContext
from summonr.tools.patch_format import parse
from summonr.tools.patching import apply_sections, touched
from summonr.tools.paths import resolve
from summonr.tools.tool import Arguments, ToolOutput, tool


def _access(context: ToolContext, arguments: Arguments) -> Access:
    site, sections = context.site, parse(arguments["patch"])
    return Access(
        reads=tuple(resolve(site, each.path) for each in sections if each.action == "Update"),
        writes=tuple(path for section in sections for path in touched(site, section)),
    )


@tool(access=_access)
async def apply_patch(context: ToolContext, patch: str) -> ToolOutput:
    """Change files, all or none:
    *** Begin Patch
    *** Update File: path
    @@ optional earlier line
     context
    -old
    +new
    *** Add File: path
    +line
    *** Delete File: path
    *** End Patch"""
    return await runtime.to_the_end(runtime.in_thread(apply_sections, context.site, parse(patch)))
