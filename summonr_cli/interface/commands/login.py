"""`/login`."""

import asyncio
import functools

from summonr import ConfigError, Endpoint, SummonrError
from summonr.endpoint import auth, browse
from summonr_cli.commands.login import open_page
from summonr_cli.interface.app import Interface
from summonr_cli.interface.commands.models import use
from summonr_cli.interface.dialogs import Field, Picker, Row, buttons
from summonr_cli.interface.text import CODE, DIM, clip

_OWN = "+"
_LABELS = {"intl": "international", "cn": "China", "plan": "coding plan", "api": "API key"}


class ProviderPicker(Picker[str]):
    """Each provider once. Under the list, buttons choose among the current one's routes."""

    def __init__(self, ui: Interface) -> None:
        super().__init__("Set up an endpoint", [], ui.limit.menu_rows, hint="←→ plan · tab region")
        self._seat = ui.seat
        self._load()

    def press(self, key: str, data: str = "") -> None:
        super().press(key, data)
        facet = {"left": "access", "right": "access", "tab": "region"}.get(key)
        if facet and (provider := self._providers.get(self.current or "")):
            for other in self._values(provider, facet):
                if other != getattr(provider.route, facet):
                    self._choose(provider, facet, _LABELS[other])

    def detail(self, width: int) -> list[Row]:
        rows: list[Row] = [[], [], [], []]
        if provider := self._providers.get(self.current or ""):
            route = provider.route
            rows[1] = [(clip([("", f"  {route.name}"), (DIM, f"  {route.url}")], width), None)]
            for at, facet in ((2, "access"), (3, "region")):
                if len(values := self._values(provider, facet)) > 1:
                    click = functools.partial(self._choose, provider, facet)
                    labels, chosen = [_LABELS[v] for v in values], _LABELS[getattr(route, facet)]
                    rows[at] = [([(DIM, f"  {facet}  ")], None), *buttons(labels, chosen, click)]
        return rows

    def _load(self) -> None:
        self._providers = {each.name: each for each in browse.providers(self._seat.config)}
        choices = [(n, [n, p.route.state, p.route.label]) for n, p in self._providers.items()]
        self.offer([*choices, (_OWN, ["your own server", "", "Any OpenAI-compatible URL"])])

    def _values(self, provider: browse.Provider, facet: str) -> list[str]:
        return [*dict.fromkeys(filter(None, (getattr(route, facet) for route in provider.routes)))]

    def _choose(self, provider: browse.Provider, facet: str, label: str) -> None:
        """Save the route that has this value, and as much else of the present one as any has."""
        now = provider.route
        routes = [route for route in provider.routes if _LABELS[getattr(route, facet)] == label]
        best = max(routes, key=lambda r: (r.region == now.region) + (r.access == now.access))
        try:
            browse.save_route(best.name, self._seat.config)
            self._seat.reload()
            self._load()
        except SummonrError as error:
            self.problem = str(error)


async def login(ui: Interface, text: str) -> None:
    seat = ui.seat
    seat.reload()
    if any(row.name == text != row.provider for row in browse.statuses(seat.config)):
        text = browse.save_route(text, seat.config)
        seat.reload()
    name = text or await ui.screen.ask(ProviderPicker(ui))
    if name == _OWN:
        name = await _add_server(ui)
    elif name and not await _log_in(ui, Endpoint.named(name, seat.config)):
        return
    if name:
        seat.reload()
        await use(ui, name)


async def _log_in(ui: Interface, endpoint: Endpoint) -> bool:
    config, methods = ui.seat.config, auth.login_methods(endpoint)
    source = auth.key_source(endpoint, config)
    if not methods or source == auth.NO_KEY_NEEDED:
        with ui.working(f"Asking {endpoint.name}"):
            if (found := await browse.probe(endpoint, config)).failure:
                raise ConfigError(found.detail or f"{endpoint.name}: {found.failure}")
        ui.screen.say(f"{endpoint.name} needs no key here, and is ready.", DIM)
        return True
    plan = (endpoint.auth and endpoint.auth.label) or "a subscription"
    ways = {"keep": f"Keep what it has ({source})"} if source else {}
    ways |= {m: f"Sign in with {plan}" if m == "sign_in" else "Enter an API key" for m in methods}
    choices = [(way, [label]) for way, label in ways.items()]
    picker = Picker(f"Set up {endpoint.name}", choices, ui.limit.menu_rows)
    way = await ui.screen.ask(picker) if len(ways) > 1 else methods[0]
    if way == "sign_in":
        await _sign_in(ui, endpoint)
    return await _store_key(ui, endpoint) if way == "key" else way is not None


async def _store_key(ui: Interface, endpoint: Endpoint) -> bool:
    if key := await ui.screen.ask(Field(f"API key for {endpoint.name}", secret=True)):
        with ui.working("Checking the key"):
            notes = await asyncio.to_thread(auth.save_key, endpoint, ui.seat.config, key)
        ui.screen.say("\n".join(notes), DIM)
    return bool(key)


async def _sign_in(ui: Interface, endpoint: Endpoint) -> None:
    async def show(url: str, code: str | None) -> None:
        ui.screen.say(f"Open this page to sign in{f', and enter the code {code}' if code else ''}:")
        ui.screen.print([[(CODE, url)]])  # Unwrapped, so that it can be copied.
        open_page(url)

    async def paste() -> str:
        return await ui.screen.ask(Field("Paste the code that the page shows", secret=True)) or ""

    with ui.working("Waiting for the sign-in"):
        await auth.asign_in(endpoint, ui.seat.config, show=show, paste=paste)
    ui.screen.say(f"Signed in to {endpoint.name}.", DIM)


async def _add_server(ui: Interface) -> str | None:
    ask, config = ui.screen.ask, ui.seat.config
    if not (name := await ask(Field("A name for the server", text="local"))):
        return None
    if not (url := await ask(Field("Its URL, such as http://127.0.0.1:8080/v1"))):
        return None
    key = None
    if auth.key_source(auth.draft_endpoint(name, config, url), config) is None:
        key = await ask(Field("Its API key, or nothing if it takes none", secret=True))
        if key is None:
            return None
    if (model := await ask(Field("The model, or nothing if the server has only one"))) is None:
        return None
    with ui.working(f"Asking {name}"):
        notes = await asyncio.to_thread(
            auth.add_endpoint, name, config, url=url, model=model, key=key
        )
    ui.screen.say("\n".join(notes), DIM)
    return name
