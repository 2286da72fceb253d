"""`Workflow`: an endpoint for each role."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from msgspec import Struct, to_builtins

from summonr.config import Config, suggest, validate
from summonr.endpoint import Effort, Endpoint, choose_role
from summonr.errors import ConfigError
from summonr.messages import Role

ROLES: tuple[Role, ...] = ("scout", "implement", "review", "judge", "summary")


class Seat(Struct, frozen=True, omit_defaults=True):
    """A named endpoint with a model of its own, for one role."""

    endpoint: str
    model: str | None = None

    def __str__(self) -> str:
        return f"{self.endpoint} {self.model}" if self.model else self.endpoint


class _Table(Struct):
    """`[workflows.NAME]`."""

    scout: str | Seat | None = None
    implement: str | Seat | None = None
    review: str | Seat | None = None
    judge: str | Seat | None = None
    summary: str | Seat | None = None


@dataclass(frozen=True, kw_only=True)
class Workflow:
    """Each role takes an `Endpoint` or a name. A role left out runs on the agent's endpoint.

    `scout` and `review` run only when they are given.
    """

    scout: Endpoint | str | Seat | None = None
    implement: Endpoint | str | Seat | None = None
    review: Endpoint | str | Seat | None = None
    judge: Endpoint | str | Seat | None = None
    summary: Endpoint | str | Seat | None = None

    def __post_init__(self) -> None:
        for role, seat in self.roles.items():
            if not (seat and isinstance(seat, Endpoint | str | Seat)):
                raise ConfigError(f"The {role} role must be an Endpoint or a name, not {seat!r}.")

    @classmethod
    def named(cls, name: str, config: Config | None = None) -> Workflow:
        """The `[workflows.NAME]` table of the config."""
        config = config or Config.load()
        _require(name, config)
        table = validate(config.workflows[name], _Table, config.file, f"workflows.{name}")
        return cls(**{role: getattr(table, role) for role in ROLES})

    @classmethod
    def saved(cls, config: Config | None = None) -> dict[str, Workflow]:
        """Every workflow in the config, by name."""
        config = config or Config.load()
        return {name: cls.named(name, config) for name in config.workflows}

    @staticmethod
    def set_default(name: str | None, config: Config | None = None) -> None:
        """Choose the saved workflow that new agents start with, or with `None` choose none."""
        from summonr.config.edit import edit_config

        config = config or Config.load()
        with edit_config(config) as document:
            if name is None:
                document.pop("workflow", None)
            else:
                _require(name, Config.load(config.home))
                document["workflow"] = name

    @property
    def roles(self) -> dict[Role, Endpoint | str | Seat]:
        """The roles that are given."""
        return {role: seat for role in ROLES if (seat := getattr(self, role)) is not None}

    def with_role(
        self, role: str, endpoint: Endpoint | str | None, model: str | None = None
    ) -> Workflow:
        """A copy with `role` on that endpoint and model, or with `None` cleared."""
        if role not in ROLES:
            raise ConfigError(f"There is no role '{role}'. Use one of: {', '.join(ROLES)}.")
        seat: Endpoint | str | Seat | None = endpoint
        if model and isinstance(endpoint, Endpoint):
            seat = dataclasses.replace(endpoint, model=model)
        elif model and isinstance(endpoint, str):
            seat = Seat(endpoint, model)
        return dataclasses.replace(self, **{role: seat})

    def save(self, name: str, config: Config | None = None) -> None:
        """Write `[workflows.NAME]` to `config.toml`. Load the config again to see it there."""
        import tomlkit

        from summonr.config.edit import edit_config

        if not name.strip():
            raise ConfigError("The workflow's name is empty. Give it one.")
        table = tomlkit.table()
        for role, seat in self.roles.items():
            if isinstance(seat, Endpoint):
                raise ConfigError(
                    f"The {role} role cannot be saved, as it has an Endpoint and not a name. "
                    "Add an [endpoint.NAME] table, and give the role that name."
                )
            table[role] = seat if isinstance(seat, str) else tomlkit.inline_table()
            if isinstance(seat, Seat):
                table[role].update(to_builtins(seat))
        with edit_config(config or Config.load()) as document:
            document.setdefault("workflows", tomlkit.table(is_super_table=True))[name] = table

    def seats(self, config: Config, effort: Effort | None = None) -> dict[Role, Endpoint]:
        """The endpoint of each role that is given. `effort` is for those with none of their own."""
        seats = {}
        for role, seat in self.roles.items():
            name, model = (seat.endpoint, seat.model) if isinstance(seat, Seat) else (seat, None)
            try:
                seats[role] = choose_role(name, config, model=model, effort=effort)
            except ConfigError as error:
                raise ConfigError(f"The workflow's {role} role: {error}") from None
        return seats


def _require(name: str, config: Config) -> None:
    if name not in config.workflows:
        raise ConfigError(
            f"There is no workflow '{name}' in {config.file}.{suggest(name, config.workflows)} "
            "`summonr workflows` lists them."
        )
