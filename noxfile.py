"""`nox` runs everything that gates a change. The other sessions run only when named."""

from pathlib import Path

import nox

nox.options.sessions = ["check"]
nox.options.default_venv_backend = "uv|venv"
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")


def install(session):
    extras = ",".join(PROJECT["project"].get("optional-dependencies", ()))
    session.install("-e", f".[{extras}]", *nox.project.dependency_groups(PROJECT, "dev"))
    # Tests start the command hundreds of times, so it must not compile its imports each time.
    session.env["PYTHONDONTWRITEBYTECODE"] = ""


@nox.session
def check(session):
    """Lint, types, import layers, the docs and the tests."""
    install(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
    session.run("zensical", "build", "--strict")
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session
def interop(session):
    """Tests against real counterparts, which they install, and the long soaks."""
    install(session)
    session.run("pytest", "--timeout=1800", *(session.posargs or ["tests/interop"]))


@nox.session
def bench(session):
    """Time summonr beside its peers. Needs Linux, iproute2 and micromamba."""
    session.install(".", "uv", "matplotlib")
    session.run(
        "python", "-m", "compileall", "-qq", session.virtualenv.location, success_codes=[0, 1]
    )
    python = str(Path(session.bin, "python"))
    session.run("bash", "tests/bench/peers.sh", env={"PYTHON": python}, external=True)
    out = str(Path(session.cache_dir, "bench.json"))
    measure = ["python", "tests/bench/measure.py", "--out", out, *session.posargs]
    session.run(*measure, env={"SUMMONR_BIN_DIR": session.bin})
    session.run("python", "tests/bench/chart.py", out, str(Path(session.cache_dir, "bench.svg")))


@nox.session
def scale(session):
    """Time large sessions, repositories, files, teams and fleets."""
    session.install(".")
    session.env["PYTHONDONTWRITEBYTECODE"] = ""
    session.run("python", "tests/bench/scale.py", *session.posargs)


@nox.session
def catalog(session):
    """Regenerate the built-in snapshot of the model catalog."""
    session.install("-e", ".", "genai-prices")
    session.run("python", "scripts/catalog.py", *session.posargs)
