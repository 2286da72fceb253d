"""Draw summonr against the best peer on each row: chart.py RESULTS.json OUT.svg"""

import json
import sys
from pathlib import Path
from statistics import median

from matplotlib import pyplot

ROWS = [
    ("SDK: start to first request", "sdk", "start", "first_s"),
    ("SDK: memory then", "sdk", "start", "mib"),
    ("SDK: one round of 50", "sdk", "noop-50", "gap_ms"),
    ("SDK: one round of 500", "sdk", "noop-500", "gap_ms"),
    ("SDK: streamed deltas", "sdk", "stream-50000", "per_s"),
    ("SDK: 200 agents, time", "sdk", "swarm-200", "wall_s"),
    ("SDK: 200 agents, memory", "sdk", "swarm-200", "peak_mib"),
    ("SDK: 1,000 agents, time", "sdk", "swarm-1000", "wall_s"),
    ("SDK: 1,000 agents, memory", "sdk", "swarm-1000", "peak_mib"),
    ("CLI: start to first request", "cli", "hello", "first_s"),
    ("CLI: peak memory", "cli", "hello", "peak_mib"),
    ("CLI: one shell round of 300", "cli", "rounds-300", "gap_ms"),
    ("CLI: first request, tokens", "cli", "prompt", "tokens"),
]
FLOORS = ("httpx", "aiohttp", "python-pass")


def leads(results):
    """For each row that was measured: its title, the best peer, and how many times ahead we are."""
    for title, kind, case, figure in ROWS:
        values = {
            name: median(sample[figure] for sample in entry[case]["samples"])
            for name, entry in results[kind].items()
            if entry.get(case, {}).get("samples") and not name.startswith(FLOORS)
        }
        ours = values.pop("summonr", None)
        if ours and values:
            power = -1 if figure == "per_s" else 1  # More deltas a second is better.
            ratio, peer = min(((value / ours) ** power, name) for name, value in values.items())
            yield title, peer, ratio


def draw(rows, out):
    pyplot.rcParams.update({"svg.fonttype": "none", "font.family": "sans-serif"})
    _, axes = pyplot.subplots(figsize=(8, 1 + 0.3 * len(rows)), layout="constrained")
    titles, _, ratios = zip(*rows, strict=True)
    bars = axes.barh(titles, ratios, color=["#2a7" if r >= 1 else "#c54" for r in ratios])
    axes.bar_label(bars, [f"{ratio:.1f}x {peer}" for _, peer, ratio in rows], padding=4)
    axes.axvline(1, color="#444", linewidth=1)
    axes.set(xlim=(0, max(ratios) * 1.35), xlabel="Times better than the best peer on that row")
    axes.invert_yaxis()
    pyplot.savefig(out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    rows = list(leads(json.loads(Path(sys.argv[1]).read_text())))
    for title, peer, ratio in rows:
        print(f"{title}: {ratio:.2f}x {peer}")
    if rows:
        draw(rows, sys.argv[2])
