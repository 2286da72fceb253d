"""Extensions: skills, commands, hooks, MCP and language servers, and plugins."""
