"""What the shell offers for a value. Each imports the library only when it is asked."""

import click

from summonr_cli.main import COMMANDS


def endpoints(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    from summonr import Config
    from summonr.endpoint import endpoint_names

    return [name for name in endpoint_names(Config.load()) if name.startswith(start)]


def first_words(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    commands = [name for name in COMMANDS if name.startswith(start)]
    return commands + endpoints(context, parameter, start)


def sessions(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    """A name with a space in it would reach the command as two words, so its id stands in."""
    from summonr import Session

    refs = (s.name if s.name and " " not in s.name else s.short_id for s in Session.list())
    return [ref for ref in refs if ref.startswith(start)]
