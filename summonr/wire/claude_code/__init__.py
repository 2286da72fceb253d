"""The user's own Claude Code as a model, with summonr's tools in place of its own."""

from summonr.wire.claude_code.model import ClaudeCode

__all__ = ["ClaudeCode"]
