"""A language server's findings, as the model reads them."""

from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import TypeVar

from summonr.extend.lsp.protocol import (
    Diagnostic,
    Location,
    Position,
    line_at,
    lines_of,
    path_of,
    read_text,
)
from summonr.tools.context import Site
from summonr.tools.paths import shown

K = TypeVar("K")
_SEVERITIES = {2: "warning", 3: "note", 4: "hint"}


def brought(
    before: list[Diagnostic], old: str, after: list[Diagnostic], new: str
) -> list[Diagnostic]:
    """The errors and warnings that an edit added. One that only moved is not new."""
    old_lines, new_lines = lines_of(old), lines_of(new)

    def place(problem: Diagnostic, lines: list[str]) -> tuple[Hashable, str]:
        return (problem.code, problem.message), line_at(lines, problem.range.start)

    # Those on unchanged lines are paired first, so that of two alike the right one is named.
    earlier = Counter(place(problem, old_lines) for problem in before)
    rest = [problem for problem in after if not _take(earlier, place(problem, new_lines))]
    unpaired = Counter(kind for kind, _ in earlier.elements())
    fresh = [problem for problem in rest if not _take(unpaired, (problem.code, problem.message))]
    return [problem for problem in fresh if (problem.severity or 1) <= 2]


def problems(site: Site, path: Path, text: str, found: list[Diagnostic]) -> str:
    lines, rows = lines_of(text), []
    found = sorted(found, key=lambda problem: (problem.severity or 1, problem.range.start))
    for problem in found[: site.config.limit.lsp_results]:
        severity = _SEVERITIES.get(problem.severity or 1, "error")
        code = "" if problem.code is None else f" {problem.code}"
        where = _where(shown(site, path), lines, problem.range.start)
        rows.append(f"{where}: {severity}{code}: {_brief(site, problem.message)}")
    return _counted(rows, len(found))


def places(site: Site, found: list[Location]) -> str:
    """Like a search, it leaves out the files that may not be read."""
    paths = {location: path_of(location.uri) for location in found}
    visible = [
        at for at, path in paths.items() if not path or site.policy.may_read(path, site.root)
    ]
    rows = []
    texts: dict[Path | None, list[str]] = {None: []}
    for location in visible[: site.config.limit.lsp_results]:
        path, start = paths[location], location.range.start
        if path and path not in texts:
            site.redactor.watch([path])
            texts[path] = lines_of(read_text(path, site.config.limit.lsp_file_bytes) or "")
        where = _where(shown(site, path) if path else location.uri, texts[path], start)
        rows.append(f"{where}: {_brief(site, line_at(texts[path], start))}".removesuffix(": "))
    return _counted(rows, len(visible))


def _take(counts: Counter[K], key: K) -> bool:
    counts[key] -= 1
    return counts[key] >= 0


def _where(name: str, lines: list[str], at: Position) -> str:
    units = line_at(lines, at).encode("utf-16-le")[: 2 * at.character]
    column = len(units.decode("utf-16-le", "ignore")) or at.character
    return f"{name}:{at.line + 1}:{column + 1}"


def _brief(site: Site, text: str) -> str:
    # Redacted first, so that the cut cannot leave half a secret.
    return " ".join(site.redactor.redact(text).split())[: site.config.limit.search_line_bytes]


def _counted(rows: list[str], total: int) -> str:
    return "\n".join(rows + ([f"[{total - len(rows)} more]"] if total > len(rows) else []))
