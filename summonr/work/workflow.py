"""`Workflow`: an endpoint for each role."""

from dataclasses import dataclass

from summonr.config import Config, suggest
from summonr.endpoint import Effort, Endpoint, choose_role
from summonr.errors import ConfigError
from summonr.messages import Role

ROLES: tuple[Role, ...] = ("scout", "implement", "review", "judge", "summary")


@dataclass(frozen=True, kw_only=True)
class Workflow:
    """Each role takes an `Endpoint` or a name. A role left out runs on the agent's endpoint."""

    scout: Endpoint | str | None = None
    implement: Endpoint | str | None = None
    review: Endpoint | str | None = None
    judge: Endpoint | str | None = None
    summary: Endpoint | str | None = None

    @classmethod
    def named(cls, name: str, config: Config | None = None) -> "Workflow":
        """The `[workflows.NAME]` table of the config."""
        config = config or Config.load()
        if name not in config.workflows:
            raise ConfigError(
                f"There is no workflow '{name}' in {config.file}.{suggest(name, config.workflows)}"
            )
        return cls(**config.workflows[name])

    def seats(self, config: Config, effort: Effort | None) -> dict[Role, Endpoint]:
        named = {role: getattr(self, role) for role in ROLES}
        return {
            role: choose_role(seat, config, effort=effort) for role, seat in named.items() if seat
        }
