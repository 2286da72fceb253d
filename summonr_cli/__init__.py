"""The `summonr` command, built on the public API alone."""
