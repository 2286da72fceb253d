"""The child process: fetches the model if it must, then serves it until stdin closes."""

import contextlib
import functools
import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from summonr.endpoint import weights
from summonr.errors import ConfigError
from summonr.wire.embedded.orders import Kind, Orders

Report = Callable[[Kind, str], None]
_BAR_CELLS = 10
_LOG_ERRORS_ONLY = 1


def main() -> None:
    report = functools.partial(_report, os.dup(1))
    os.dup2(2, 1)  # What libraries print belongs in the log.
    orders = msgspec.json.decode(sys.stdin.buffer.readline(), type=Orders)
    lifeline = threading.Thread(target=_exit_with_parent, daemon=True)
    lifeline.start()
    try:
        path = weights.on_disk(orders.model) or _download(orders.model, report)
    except Exception as error:
        report("failed", _explained(error, orders.model))
        return
    report("loading", f"Loading {path}")
    server = _serve(path, orders)
    report("ready", server.listening_address)
    lifeline.join()


def _report(pipe: int, kind: Kind, text: str) -> None:
    os.write(pipe, msgspec.json.encode([kind, text]) + b"\n")


def _exit_with_parent() -> None:
    """The system closes the pipe however the parent ends, `kill -9` included."""
    os.read(0, 1)
    with contextlib.suppress(Exception):
        import psutil

        for file in psutil.Process().open_files():
            if file.path.endswith(".incomplete"):  # The hub's client would never resume it.
                os.unlink(file.path)
    os._exit(0)


def _serve(path: str, orders: Orders) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx = path, orders.window
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [orders.key]
    params.ui = params.endpoint_slots = False
    params.verbosity = _LOG_ERRORS_ONLY
    return xllamacpp.Server(params)


def _download(model: str, report: Report) -> str:
    import huggingface_hub

    repo, selector = weights.on_hub(model) or (model, "")
    files = huggingface_hub.list_repo_files(repo)
    if len(found := weights.matching(files, selector)) != 1:
        if options := found or weights.whole_models(files):
            raise ConfigError(f"Name one file as {repo}:FILE. It has: {', '.join(options)}.")
        raise ConfigError(f"{repo} has no model in a single GGUF file. Name another repository.")
    report("progress", f"Downloading {found[0]} from {repo} on Hugging Face")
    return str(huggingface_hub.hf_hub_download(repo, found[0], tqdm_class=_bar(report)))


def _bar(report: Report) -> Any:
    from tqdm import tqdm  # type: ignore[import-untyped, unused-ignore]

    class Bar(tqdm):  # type: ignore[misc, unused-ignore]
        """Reports each cell that fills, in place of drawing."""

        filled = 0

        def __init__(self, **options: Any) -> None:
            at_once = {"mininterval": 0, "miniters": 1}  # Or a burst before a stall goes unshown.
            super().__init__(**options | at_once | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            # One download may have several bars, so the count is the class's.
            if self.total and (cells := int(_BAR_CELLS * self.n // self.total)) > Bar.filled:
                Bar.filled = cells
                sizes = f"{self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB"
                report("progress", f"[{'#' * cells:.<{_BAR_CELLS}}] {sizes}")

    return Bar


def _explained(error: Exception, model: str) -> str:
    if isinstance(error, ConfigError):
        return str(error)
    cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return (
        f"Cannot download {model}: {cause}. Check the name, the network and the free space, "
        "set HF_TOKEN if the model is gated, or name a .gguf file on this machine."
    )


if __name__ == "__main__":
    main()
