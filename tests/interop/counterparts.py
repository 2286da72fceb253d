"""Installs the real programs that these tests talk to, once, outside the project."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import SHARED

FOLDER = Path(os.environ.get("INTEROP_DIR") or Path(tempfile.gettempdir(), "summonr-interop"))
# Taken before any test scrubs it: installers need the user's proxy and certificate settings.
_INSTALL_ENV = dict(os.environ)


def _once(name, *commands, path=None):
    """Run `commands` in a folder of their own, unless they have already succeeded there."""
    folder = FOLDER / name.replace("/", "+").replace(" ", "+")
    if not (folder / ".installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        env = _INSTALL_ENV | ({"PATH": f"{path}{os.pathsep}{_INSTALL_ENV['PATH']}"} if path else {})
        for command in commands:
            subprocess.run(command, cwd=folder, env=env, check=True)
        (folder / ".installed").touch()
    return folder


def node():
    """The folder that holds Node 22 or later."""
    if found := shutil.which("node"):
        version = subprocess.check_output([found, "--version"], text=True)
        if int(version[1:].split(".")[0]) >= 22:
            return Path(found).parent
    return conda("node", "nodejs>=22")


def conda(name, package=None):
    """The folder that holds the programs of a conda-forge package."""
    if not (FOLDER / name / ".installed").exists() and not shutil.which("micromamba"):
        pytest.skip(f"needs micromamba to install {package or name}")
    create = ["micromamba", "create", "-yq", "-p", FOLDER / name / "env", "-c", "conda-forge"]
    return _once(name, [*create, package or name]) / "env/bin"


def npm(package):
    """The folder that holds the programs of an npm package. They need `node()` on PATH."""
    install = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund", package]
    return _once(f"npm {package}", install, path=node()) / "node_modules/.bin"


def pip(*packages):
    """The Python of an environment that has `packages`."""
    create = [sys.executable, "-m", "venv", "."]
    install = ["bin/python", "-m", "pip", "install", "-q", *packages]
    return _once(" ".join(["pip", *packages]), create, install) / "bin/python"


def gguf():
    """SmolLM2-135M-Instruct as a GGUF file: INTEROP_GGUF, or else a converted copy."""
    if given := os.environ.get("INTEROP_GGUF"):
        return Path(given)
    if not (convert := SHARED / "tools/smol_gguf.py").exists():
        pytest.skip("set INTEROP_GGUF to a GGUF file of SmolLM2-135M-Instruct")
    python = pip("gguf", "huggingface_hub", "ml_dtypes", "numpy", "safetensors")
    return _once("gguf", [python, convert, "smol.gguf"]) / "smol.gguf"


def sdist(requirement):
    """A project's source archive."""
    download = [pip("pip"), "-m", "pip", "download", "-q", "--no-deps", "--no-binary", ":all:"]
    return next(_once(f"sdist {requirement}", [*download, requirement]).glob("*.tar.gz"))
