"""What a journal keeps of a turn's checkpoint. The rest is in the checkpoint store."""

from msgspec import Struct


class TurnChanges(Struct, frozen=True, omit_defaults=True):
    """Names a turn's record in a checkpoint store."""

    store: str
    turn: str
    paths: tuple[str, ...] = ()
    """The files that the turn changed, relative to the workspace, without ignored ones."""
    open: bool = False
    """The turn had not ended when this was written, so `paths` is not known yet."""
