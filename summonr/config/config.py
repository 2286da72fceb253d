"""`config.toml` and the home folder."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

from summonr.config.limits import Limits
from summonr.config.validate import coerce, read_toml, suggest, validate
from summonr.errors import ConfigError

T = TypeVar("T")
Tables = dict[str, dict[str, Any]]
_NOT_IN_FILE = {"home", "trust", "user_files"}

if TYPE_CHECKING:

    class Folder:
        """What a caller may pass, and then what is kept."""

        def __set__(self, owner: object, value: str | os.PathLike[str]) -> None: ...
        def __get__(self, owner: object, kind: object = None) -> Path: ...

else:
    Folder = Path


class Retention(Struct, frozen=True):
    retain_days: Annotated[int, Meta(ge=1)] | None = None


def default_home() -> Path:
    try:
        return Path(os.environ.get("SUMMONR_HOME") or "~/.summonr").expanduser()
    except RuntimeError:
        raise ConfigError("This user has no home folder. Set SUMMONR_HOME.") from None


@dataclass(frozen=True, kw_only=True)
class Config:
    """Settings, under the keys of `config.toml`. `Config()` is empty; `load` reads the user's."""

    home: Folder = field(default_factory=default_home)  # type: ignore[assignment]
    """Where sessions, checkpoints and credentials are kept."""
    trust: bool = True
    """Whether the workspace's instruction files, skills, commands and check file are read."""
    user_files: bool = False
    """Whether the user's own instruction files, skills, commands and plugins are read."""

    default: str | None = None
    default_model: str | None = None
    workflow: str | None = None
    secrets: Literal["file", "keychain"] = "file"
    models_catalog: bool = True
    import_mcp: bool = False
    write_roots: tuple[Path, ...] = ()
    theme: Literal["auto", "dark", "light"] = "auto"
    notify: bool = True
    sessions: Retention = field(default_factory=Retention)
    limits: dict[str, Any] = field(default_factory=dict)

    # The part of summonr that reads one of these gives it a shape, through `table`.
    endpoint: Tables = field(default_factory=dict, repr=False)
    provider: Tables = field(default_factory=dict)
    workflows: Tables = field(default_factory=dict)
    mcp: Tables = field(default_factory=dict, repr=False)
    lsp: Tables = field(default_factory=dict)
    hooks: dict[str, Any] = field(default_factory=dict)
    plugins: dict[str, Any] = field(default_factory=dict)
    modules: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        coerce(self)
        object.__setattr__(self, "home", self.home.absolute())
        self.limit  # noqa: B018  (a bad limit is reported now, not in the middle of a run)

    @classmethod
    def load(cls, home: str | Path | None = None, *, trust: bool = True) -> "Config":
        """The settings in `home`, which is `SUMMONR_HOME` or `~/.summonr` by default."""
        folder = Path(home).expanduser() if home else default_home()
        file = folder / "config.toml"
        data = read_toml(file)
        known = cls.__dataclass_fields__.keys() - _NOT_IN_FILE
        for key in data.keys() - known:
            raise ConfigError(f"{file}: unknown key '{key}'.{suggest(key, known, cutoff=0)}")
        return validate(data | {"home": folder, "trust": trust, "user_files": True}, cls, file)

    @property
    def file(self) -> Path:
        return self.home / "config.toml"

    @cached_property
    def limit(self) -> Limits:
        """The built-in limits under the `limits` overrides."""
        return Limits(self.limits)

    def table(self, key: str, shape: type[T]) -> T:
        """The table `key` as a `shape`, or a `ConfigError` that names the bad key."""
        return validate(getattr(self, key), shape, self.file, key)

    def folder(self, *parts: str) -> Path:
        """A folder under the home, created if need be. Only its owner can enter the home."""
        path = self.home.joinpath(*parts)
        try:
            self.home.mkdir(0o700, parents=True, exist_ok=True)
            path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"Cannot create {path}: {error.strerror}. Set SUMMONR_HOME to a writable folder."
            ) from None
        return path
