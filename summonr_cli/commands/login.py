"""`summonr login` and `summonr logout`."""

import asyncio
import getpass
import os
import sys
import threading
import webbrowser

import click

from summonr import Config, Endpoint
from summonr.endpoint import auth, browse
from summonr_cli import completion
from summonr_cli.output import json_option, listing, note, say
from summonr_cli.settings import load_config


@click.command()
@click.argument("name", required=False, shell_complete=completion.endpoints)
@click.option("--url", metavar="URL", help="Add your own OpenAI-compatible server, or move it.")
@click.option("--model", metavar="MODEL", help="Your server's model, or the one --default saves.")
@click.option("--key", "wants_key", is_flag=True, help="Ask for an API key, or read it from stdin.")
@click.option("--default", is_flag=True, help="Start on this endpoint from now on.")
@click.option("--no-check", is_flag=True, help="Save without asking the server for its models.")
@json_option
def login(
    name: str | None,
    url: str | None,
    model: str | None,
    wants_key: bool,
    default: bool,
    no_check: bool,
    as_json: bool,
) -> None:
    """Store a key, sign in, or add your own server. With no NAME, list the endpoints."""
    config, check = load_config(), not no_check
    if name is None:
        if url or model or wants_key or default:
            raise click.UsageError("Name the endpoint: summonr login NAME.")
        _list(config, as_json)
        return
    is_own = "base_url" in config.endpoint.get(name, ())
    if url is not None or (model and (is_own or not default)):
        key = _key_for(auth.draft_endpoint(name, config, url), config, wants_key, bool(url))
        _tell(auth.add_endpoint(name, config, url=url, model=model, key=key, check=check))
        config, wants_key = Config.load(), False
        if not default:
            return
    endpoint = Endpoint.named(name, config)
    if wants_key or not (default and auth.key_source(endpoint, config)):
        _log_in(endpoint, config, wants_key, check)
    if default:
        _make_default(name, config, model)


@click.command()
@click.argument("name", shell_complete=completion.endpoints)
@click.option("--remove", is_flag=True, help="Also delete this endpoint of yours from the config.")
def logout(name: str, remove: bool) -> None:
    """Forget an endpoint's key and sign-in."""
    config = load_config()
    if remove:
        _tell(auth.remove_endpoint(name, config))
    else:
        _tell(auth.log_out(Endpoint.named(name, config), config))


def _tell(lines: list[str]) -> None:
    say("\n".join(lines))


def _list(config: Config, as_json: bool) -> None:
    rows = browse.statuses(config)
    listing([{"name": row.name, "state": row.state, "label": row.label} for row in rows], as_json)


def _log_in(endpoint: Endpoint, config: Config, wants_key: bool, check: bool) -> None:
    name, methods = endpoint.name, auth.login_methods(endpoint)
    source = auth.key_source(endpoint, config)  # A broken store is reported before any question.
    if wants_key and "key" not in methods:
        raise click.ClickException(f"{name} only signs in, and takes no key. Leave out --key.")
    if not methods:
        say(f"{name} uses the sign-in of Claude Code. If it has none, run `claude auth login`.")
        if missing := asyncio.run(browse.probe(endpoint, config)).detail:
            raise click.ClickException(missing)
    elif "sign_in" in methods and not wants_key and ("key" not in methods or _picks_plan(endpoint)):
        auth.sign_in(endpoint, config, show=show_page, paste=lambda: _ask("Paste the code: "))
        say(f"Signed in to {name}.")
    elif source == auth.NO_KEY_NEEDED and not wants_key:
        state = "is ready" if endpoint.model else "has no model: pass --model when you start it"
        say(f"{name} needs no key, and {state}.")
    elif key := _ask(f"API key for {name}: ", secret=True):
        _tell(auth.save_key(endpoint, config, key, check=check))
    else:
        raise click.ClickException("No key was given, so nothing was changed.")


def _key_for(endpoint: Endpoint, config: Config, wants_key: bool, moves: bool) -> str | None:
    """The key of a server that is being added or changed, if one is called for."""
    lacks_key = moves and not endpoint.auth and auth.key_source(endpoint, config) is None
    if not (wants_key or lacks_key):
        return None
    return _ask(f"API key for {endpoint.name} (Enter if it takes none): ", secret=True)


def _picks_plan(endpoint: Endpoint) -> bool:
    label = (endpoint.auth and endpoint.auth.label) or "a subscription"
    answer = _ask(f"1) Sign in with {label}\n2) Use an API key\nChoose 1 or 2: ")
    if answer not in ("1", "2"):  # It may be a piped key, so it is not repeated.
        raise click.ClickException("Answer 1 or 2, or pass --key to give an API key.")
    return answer == "1"


def _make_default(name: str, config: Config, model: str | None) -> None:
    model = model or Endpoint.named(name, config).model
    browse.set_default(name, config, model=model)
    if model:
        say(f"The default is now {name}, with {model}.")
    else:
        say(f"The default is now {name}. It has no model yet: run this again with --model.")


def _ask(question: str, secret: bool = False) -> str:
    if secret and sys.stdin.isatty():
        try:
            return getpass.getpass(question).strip()
        except EOFError:
            raise click.Abort from None
    click.echo(question, nl=not sys.stdin.isatty(), err=True)
    return sys.stdin.buffer.readline().decode("utf-8-sig", "replace").strip()


def show_page(url: str, code: str | None = None) -> None:
    note(f"Open this page to sign in:\n  {url}" + (f"\nand enter the code {code}" if code else ""))
    open_page(url)


def open_page(url: str) -> None:
    # Without a display, `webbrowser` would start a text browser in this terminal.
    has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if "BROWSER" in os.environ or (has_display and sys.stderr.isatty()):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
