"""Language servers: the `lsp` tool, and the problems that an edit brings."""

from summonr.extend.lsp.server import LanguageServer, load

__all__ = ["LanguageServer", "load"]
