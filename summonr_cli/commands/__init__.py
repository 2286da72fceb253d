"""Subcommands: `click` commands named after themselves, which `main.py` loads on first use."""
