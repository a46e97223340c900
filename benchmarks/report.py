"""The table and the chart."""

import math
import os
import platform
import re
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.race import US, Result

_PEERS = (
    "numpy torch torchvision idx2numpy tensordict datasets grain zarr zarrs tensorstore mlx-data "
    "opencv-python-headless pylance ffcv nvidia-dali-cuda120 albumentations kornia cleanlab "
    "cleanvision imagededup flwr-datasets"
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
    lines += ["", *_table(list(_merged(results)))]
    return "\n".join([*lines, "", "## Scaling: time and peak resident memory", "", *scaling, ""])


def _merged(results: dict[str, list[Result]]) -> Iterator[Result]:
    """MNIST's, each followed by Fashion-MNIST's if that differs by more than a run does."""
    others = {result.job: result for result in results.get("Fashion-MNIST", ())}
    for result in results["MNIST"]:
        yield result
        if other := others.get(result.job):
            best = _peers(result)[0]
            if result.unit == "%":
                differs = abs(other.figures[US] - result.figures[US]) > 0.5
            else:
                differs = not 0.8 < other.ratio(best) / result.ratio(best) < 1.25
            if differs:
                yield other._replace(job=f"{other.job}, on Fashion-MNIST")


def _peers(result: Result) -> list[str]:
    """The best comes first."""
    return sorted(result.figures.keys() - {US}, key=result.ratio)


def _table(results: list[Result]) -> Iterator[str]:
    yield "| Job | mnist-store | Peer | Its figure | Ratio | Floor | Aim |"
    yield "|---|--:|---|--:|--:|--:|--:|"
    for result in results:
        yield from rows(result)


def rows(result: Result) -> Iterator[str]:
    start = f"{result.job} | {_number(result.figures[US])} {result.unit}"
    for peer in _peers(result):
        ratio, figure = result.ratio(peer), f"{_number(result.figures[peer])} {result.unit}"
        floor, aim = (
            "" if goal is None else f"{goal}x" + " (missed)" * (ratio < goal)
            for goal in result.targets.get(peer, (None, None))
        )
        shown = f"{_number(ratio)}x" if ratio >= 1 else f"**{_number(ratio)}x**"
        shown = shown if math.isfinite(ratio) else ""
        yield f"| {start} | {peer} | {figure} | {shown} | {floor} | {aim} |"
        start = " | "


def chart(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    raced = [result for result in results if result.unit not in ("%", "GB/s")]
    figure = Figure((10, 0.2 * len(raced) + 1), layout="constrained")
    axes = figure.subplots()
    for place, result in enumerate(raced):
        ratio = result.ratio(peer := _peers(result)[0])
        axes.barh(place, ratio - 1, left=1, color="#2a7ab0" if ratio >= 1 else "#d1603d")
        axes.text(max(ratio, 1) * 1.08, place, f"{_number(ratio)}x {peer}", va="center", size=8)
    axes.set(xscale="log", ylim=(len(raced), -1), xlabel="times better than the best rival")
    axes.set_xlim(right=3000)
    axes.set_yticks(range(len(raced)), [result.job for result in raced], size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=100)
