"""The table and the chart."""

import os
import platform
import re
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.race import US, Result

_PEERS = (
    "numpy torch torchvision idx2numpy tensordict datasets grain zarr zarrs tensorstore mlx-data "
    "opencv-python-headless pylance ffcv nvidia-dali-cuda120"
)


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def _machine() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    names = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cpu = names[0] if names else platform.machine()
    installed = {found.name.lower(): found.version for found in distributions()}
    versions = ", ".join(
        f"{name} {installed[name]}" for name in _PEERS.split() if name in installed
    )
    return (
        f"{platform.system()} on {cpu}, {os.cpu_count()} cores, {memory:.0f} GiB. "
        f"Python {platform.python_version()}, {versions}."
    )


def page(results: dict[str, list[Result]], scaling: list[str]) -> str:
    lines = [
        "# Benchmark results",
        "",
        "Written by `scripts/benchmark`. [The method](benchmarks.md)",
        "says what each row does. A ratio above 1 is a win, and losses are in bold.",
        "",
        _machine(),
    ]
    for name, own in results.items():
        lines += ["", f"## {name}", "", *_table(own)]
    return "\n".join([*lines, "", "## Scaling: time and peak resident memory", "", *scaling, ""])


def _table(results: list[Result]) -> Iterator[str]:
    yield "| Job | mnist-store | Peer | Its figure | Ratio | Floor | Aim |"
    yield "|---|--:|---|--:|--:|--:|--:|"
    for result in results:
        yield from rows(result)


def rows(result: Result) -> Iterator[str]:
    start = f"{result.job} | {_number(result.figures[US])} {result.unit}"
    for peer in (name for name in result.figures if name != US):
        ratio, figure = result.ratio(peer), f"{_number(result.figures[peer])} {result.unit}"
        floor, aim = (
            "" if goal is None else f"{goal}x" + " (missed)" * (ratio < goal)
            for goal in result.targets.get(peer, (None, None))
        )
        shown = f"{_number(ratio)}x" if ratio >= 1 else f"**{_number(ratio)}x**"
        yield f"| {start} | {peer} | {figure} | {shown} | {floor} | {aim} |"
        start = " | "


def chart(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 0.2 * sum(len(r.figures) for r in results) + 1), layout="constrained")
    axes, labels = figure.subplots(), []
    for result in results:
        labels.append(result.job)
        for peer in (name for name in result.figures if name != US):
            ratio = result.ratio(peer)
            colour = "#2a7ab0" if ratio >= 1 else "#d1603d"
            axes.barh(len(labels), ratio - 1, left=1, color=colour)
            axes.text(max(ratio, 1) * 1.08, len(labels), f"{_number(ratio)}x", va="center", size=8)
            labels.append(peer)
    axes.set(xscale="log", ylim=(len(labels), -1), xlabel="times better than the peer")
    axes.set_yticks(range(len(labels)), labels, size=8)
    for label in axes.get_yticklabels():
        label.set_weight("bold" if label.get_text() in {r.job for r in results} else "normal")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=100)
