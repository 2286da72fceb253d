"""`Plan` and `Lane`, and which files a lane may change."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from summonr.config import expect
from summonr.errors import ConfigError, ToolError
from summonr.team.shared import is_shared
from summonr.tools.globs import expand, matcher

INTEGRATION, REPAIR, TRIAGE = "integration", "repair", "triage"
EVERYTHING = ("**",)
_SLUG = r"[a-z0-9][a-z0-9_-]{0,39}"
_MOST_STARS = 6  # Each one multiplies the time that a failed match can take.


@dataclass(frozen=True, kw_only=True)
class Lane:
    """One worker's part of a plan."""

    slug: str
    """Its name: lower-case letters, digits, `-` and `_`."""
    instructions: str
    files: Sequence[str]
    """The paths, folders and globs that it may change, from the workspace's root."""

    def __post_init__(self) -> None:
        if not re.fullmatch(_SLUG, expect("Lane.slug", self.slug, str)):
            raise ConfigError(
                f"{self.slug!r} cannot name a lane. Use up to 40 of a-z, 0-9, - and _."
            )
        if self.slug in (INTEGRATION, REPAIR, TRIAGE):
            raise ConfigError(f"The team has its own lane named {self.slug}. Choose another slug.")
        if not expect("Lane.instructions", self.instructions, str).strip():
            raise ConfigError(f"The lane {self.slug} has no instructions. Say what it must do.")
        object.__setattr__(self, "files", globs(self.files))
        if not self.files:
            raise ConfigError(f"The lane {self.slug} has no files. List those that it may change.")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Work that is already split, so that no triage is needed."""

    lanes: Sequence[Lane]
    integration: str | None = None
    """What a last worker must do to connect the merged lanes."""

    def __post_init__(self) -> None:
        lanes = self.lanes
        if not isinstance(lanes, list | tuple) or not all(isinstance(x, Lane) for x in lanes):
            raise ConfigError("`lanes` must be a list of Lane(slug=, instructions=, files=).")
        if not lanes:
            raise ConfigError("The plan is empty. Give it at least one lane.")
        for one, other in itertools.combinations(lanes, 2):
            if one.slug == other.slug:
                raise ConfigError(f"Two lanes are named {one.slug}. Rename one.")
        expect("Plan.integration", self.integration, str | None)
        object.__setattr__(self, "lanes", tuple(lanes))

    def overlap(self, paths: Collection[str]) -> str:
        """Which two lanes claim the same file, of `paths` or of those yet to be made; or ""."""
        named = (each for lane in self.lanes for glob in lane.files for each in expand(glob))
        claims = [(lane.slug, Claim(lane.files)) for lane in self.lanes]
        for path in itertools.filterfalse(is_shared, (*named, *paths)):
            if len(owners := [slug for slug, claim in claims if path in claim]) > 1:
                return f"{owners[0]} and {owners[1]} both claim {path}"
        return ""


class Claim:
    """The paths that some globs cover. Each is a plain path too, such as `app/[id]`."""

    def __init__(self, files: Sequence[str]) -> None:
        # The leading slash keeps a bare name from matching at every depth.
        options = [f"/{each}{rest}" for g in files for each in expand(g) for rest in ("", "/**")]
        literal = [option.replace("[", "[[]") for option in options if "[" in option]
        plain = [option for option in options if not re.search(r"\[[^]]*\w\w", option)]
        self._pattern = matcher([*literal, *plain], exclude=False)

    def __contains__(self, path: str) -> bool:
        return is_shared(path) or bool(self._pattern.fullmatch(f"/{path}"))


def globs(files: str | Sequence[str]) -> tuple[str, ...]:
    """`files` in one spelling. One that could lead out of the workspace is refused."""
    given = expect("files", [files] if isinstance(files, str) else files, tuple[str, ...])
    return tuple(dict.fromkeys(map(_glob, given)))


def _glob(given: str) -> str:
    glob = given.strip().replace("\\", "/").removeprefix("./").rstrip("/")
    try:
        Claim([glob])
    except ToolError as error:
        raise ConfigError(f"{given!r} cannot name a lane's files. {error}") from None
    for option in expand(glob):
        outside = re.match(r"$|[/~]|\w:", option) or {"..", ".git"} & set(option.split("/"))
        if outside or not option.isprintable() or len(re.findall(r"\*+", option)) > _MOST_STARS:
            raise ConfigError(
                f"{given!r} cannot name a lane's files. Give a path or a simple glob inside the "
                "workspace, such as src/login/**."
            )
    return "**" if glob == "." else glob
