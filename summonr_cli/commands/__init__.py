"""One module for each group of subcommands. Each has a Typer `app`, loaded on first use."""
