"""The start rule: which endpoint and model a run gets."""

import os
from collections.abc import Iterator

from msgspec import Struct

from summonr.config import Config, expect, suggest
from summonr.endpoint.complete import complete, own_effort
from summonr.endpoint.credentials import NO_KEY_NEEDED, key_source
from summonr.endpoint.directory import Directory, is_endpoint
from summonr.endpoint.endpoint import Effort, Endpoint
from summonr.endpoint.recent import recent
from summonr.errors import AuthError, ConfigError

FIRST_RUN = """\
No model is set up yet. Do one of these:
  summonr login                    list the providers; add a name to sign in or store a key
  export ANTHROPIC_API_KEY=...     or OPENAI_API_KEY, GEMINI_API_KEY and so on
  summonr claude                   use your Claude Pro or Max plan, through Claude Code
  summonr login NAME --url URL     add your own OpenAI-compatible server
  summonr embedded                 run a small model on this machine, with no key"""
_ADD_CLASSIFIER = (
    'Add an [endpoint.NAME] table to config.toml, with wire = "decisions" and the whole URL '
    "as its base_url."
)

Found = tuple[Endpoint, str | None, str]  # An endpoint, a model for it, and the rule.


class Choice(Struct, frozen=True):
    endpoint: Endpoint
    rule: str
    """`given`, `environment`, `last used`, `default` or `first set up`."""
    notes: tuple[str, ...] = ()
    """Why earlier rules were passed over."""


def choose(
    endpoint: Endpoint | str | None,
    config: Config,
    *,
    model: str | None = None,
    effort: Effort | None = None,
) -> Choice:
    """The endpoint to run on, complete. With `None`, the first that the start rule finds."""
    if isinstance(endpoint, Endpoint):
        return Choice(_ready(endpoint, config, model, effort), "given")
    directory = Directory(config)
    name = expect("endpoint (an Endpoint or a name)", endpoint, str | None)
    notes: list[str] = []
    if name:
        found, rule = directory.endpoint(name), "given"
        model = model or _model_variable(name) or (None if found.model else _used(found, directory))
    else:
        found, model, rule = _start(directory, model or _model_variable(None), notes)
    effort = effort or recent(config).efforts.get(found.name)
    return Choice(_ready(found, config, model, effort), rule, tuple(notes))


def choose_role(
    endpoint: Endpoint | str,
    config: Config,
    *,
    model: str | None = None,
    effort: Effort | None = None,
) -> Endpoint:
    """A workflow role's or a fallback's endpoint. `effort` applies only if it has none."""
    found = Directory(config).endpoint(endpoint) if isinstance(endpoint, str) else endpoint
    effort = own_effort(found) or effort or recent(config).efforts.get(found.name)
    return _ready(found, config, model, effort)


def choose_classifier(
    endpoint: Endpoint | str | None, config: Config, model: str | None = None
) -> Endpoint:
    """An endpoint on the decisions wire. With `None`, the only one that the user has added."""
    if not isinstance(endpoint, Endpoint):
        directory = Directory(config)
        name = expect("endpoint (an Endpoint or a name)", endpoint, str | None)
        endpoint = directory.endpoint(name or _only_classifier(directory))
    if endpoint.wire != "decisions":
        raise ConfigError(f"{endpoint.name or endpoint.host} cannot classify. {_ADD_CLASSIFIER}")
    return complete(endpoint, config, model)


def _only_classifier(directory: Directory) -> str:
    names = [name for name in directory.own() if directory.endpoint(name).wire == "decisions"]
    if not names:
        raise ConfigError(f"No endpoint can classify. {_ADD_CLASSIFIER}")
    if len(names) > 1:
        raise ConfigError(f"Several endpoints can classify. Name one of: {', '.join(names)}.")
    return names[0]


def _ready(
    endpoint: Endpoint, config: Config, model: str | None, effort: Effort | None
) -> Endpoint:
    if endpoint.wire == "decisions":
        raise ConfigError(
            f"{endpoint.name or endpoint.host} answers only `summonr classify`. "
            "Pick an endpoint that can chat."
        )
    if endpoint.embedded:
        from summonr.endpoint.weights import checked

        model = checked(model or endpoint.model)
    done = complete(endpoint, config, model, effort)
    if not done.model:
        from summonr.endpoint.listing import model_hint

        raise ConfigError(
            f"{done.name} needs a model. Pass --model or model=, or set `model` on the endpoint."
            + model_hint(done, config)
        )
    return done


def _start(directory: Directory, model: str | None, notes: list[str]) -> Found:
    if url := os.environ.get("SUMMONR_BASE_URL", "").strip():
        return *_from_variables(url, model), "environment"
    for name, its_model, rule in _preferences(directory):
        wanted = model or its_model
        if not (problem := _problem(name, wanted, rule, directory)):
            return directory.endpoint(name), wanted, rule
        if not any(f"'{name}'" in note for note in notes):
            notes.append(f"Skipped the {rule} endpoint '{name}': {problem}")
    return _first_set_up(directory, model, notes), model, "first set up"


def _from_variables(url: str, model: str | None) -> tuple[Endpoint, str]:
    try:
        endpoint = Endpoint(base_url=url, env_keys=("SUMMONR_API_KEY",), api_key="")
    except ConfigError as error:
        raise ConfigError(f"SUMMONR_BASE_URL: {error}") from None
    if not (model := model or _variable("SUMMONR_MODEL")):
        raise ConfigError("SUMMONR_BASE_URL needs a model. Set SUMMONR_MODEL, or pass --model.")
    return endpoint, model


def _preferences(directory: Directory) -> Iterator[tuple[str, str | None, str]]:
    config = directory.config
    if name := _variable("SUMMONR_ENDPOINT"):
        yield name, _variable("SUMMONR_MODEL"), "environment"
    if seat := recent(config).seat:
        yield *seat.now(directory), "last used"
    if config.default:
        yield config.default, config.default_model, "default"


def _problem(name: str, model: str | None, rule: str, directory: Directory) -> str | None:
    if not is_endpoint(name, directory.config):
        return f"it does not exist.{suggest(name, directory.names())}"
    endpoint = directory.endpoint(name)
    if key_source(endpoint, directory.config) is None:
        return f"it has no key. Run `summonr login {name}`."
    if not (model or endpoint.model):
        return f"it has no model. Run `summonr login {name} --default --model MODEL`."
    if endpoint.embedded and rule != "environment":
        return _not_on_disk(name, model or endpoint.model)
    return None


def _not_on_disk(name: str, model: str) -> str | None:
    """Only naming the embedded endpoint may start a download."""
    from summonr.endpoint.weights import checked, on_disk

    try:
        path = on_disk(checked(model))
    except ConfigError as error:
        return str(error)
    return None if path else f"{model} is not downloaded. Run `summonr {name}` to fetch it."


def _first_set_up(directory: Directory, model: str | None, notes: list[str]) -> Endpoint:
    config, lacking = directory.config, []
    for name in directory.providers():
        endpoint = directory.endpoint(name)
        source = key_source(endpoint, config)
        # A built-in that takes no key is no sign that its server or program is there.
        is_wanted = source != NO_KEY_NEEDED or name in config.endpoint or name in config.provider
        if source and is_wanted and endpoint.wire != "decisions" and not endpoint.embedded:
            if model or endpoint.model:
                return endpoint
            lacking.append(endpoint)
    if lacking:
        return lacking[0]  # The error for its missing model says more than the one below.
    raise AuthError("\n".join((*notes, FIRST_RUN)))


def _model_variable(name: str | None) -> str | None:
    """SUMMONR_MODEL, unless it was set for an endpoint other than `name`."""
    if _variable("SUMMONR_BASE_URL") or _variable("SUMMONR_ENDPOINT") not in (None, name):
        return None
    return _variable("SUMMONR_MODEL")


def _used(endpoint: Endpoint, directory: Directory) -> str | None:
    """The model that goes with this endpoint as the last used or the default."""
    names = (endpoint.name, directory.provider(endpoint.name))
    return next((m for name, m, _ in _preferences(directory) if m and name in names), None)


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
