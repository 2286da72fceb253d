"""What the embedded endpoint's `model` names: a GGUF file, here or on Hugging Face."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from summonr.errors import ConfigError
from summonr.extras import require_extra

_ON_HUB = r"(\w[\w.-]*/[\w.-]+)(?::([\w./-]+))?"
_NOT_WHOLE = r"mmproj|-\d{5}-of-\d{5}"  # A vision adapter, or one part of a split model.
_USUAL_QUANT = "Q4_K_M"


def on_hub(model: str) -> tuple[str, str] | None:
    """The repository and the selector in `OWNER/REPO[:QUANT or FILE]`. `None` for a path.

    Only the spelling decides, so that no file in a project can stand in for a named model.
    """
    found = re.fullmatch(_ON_HUB, model)
    if not found or found[1].lower().endswith(".gguf"):
        return None
    return found[1], found[2] or ""


def checked(model: str) -> str:
    """`model`, with a path made absolute, or a `ConfigError` if it cannot be served."""
    require_extra("embedded", "The embedded model", "xllamacpp", "huggingface_hub")
    if on_hub(model):
        return model
    path = os.path.abspath(os.path.expanduser(model))
    advice = "Name a .gguf file, or OWNER/REPO on Hugging Face."
    try:
        with open(path, "rb") as file:
            start = file.read(4)
    except OSError as error:
        raise ConfigError(f"Cannot read the model {path}: {error.strerror}. {advice}") from None
    if start != b"GGUF":
        raise ConfigError(f"The model {path} is not in the GGUF format. {advice}")
    return path


def on_disk(model: str) -> str | None:
    """The file of a checked `model`, unless it has yet to be downloaded. Needs no network."""
    if (name := on_hub(model)) is None:
        return model
    from huggingface_hub.constants import HF_HUB_CACHE

    repo, selector = name
    for snapshot in Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}").glob("snapshots/*"):
        files = (p.relative_to(snapshot).as_posix() for p in snapshot.rglob("*") if p.is_file())
        if len(found := matching(files, selector)) == 1:
            return str(snapshot / found[0])
    return None


def whole_models(files: Iterable[str]) -> list[str]:
    return [name for name in files if name.endswith(".gguf") and not re.search(_NOT_WHOLE, name)]


def matching(files: Iterable[str], selector: str) -> list[str]:
    """The files of a repository that `selector` may mean."""
    models = whole_models(files)
    if selector in models:
        return [selector]
    quant = rf"[-._]{re.escape(selector or _USUAL_QUANT)}\.gguf$"
    found = [name for name in models if re.search(quant, name, re.IGNORECASE)]
    return found if found or selector else models
