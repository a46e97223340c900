"""Run the races. A whole run rewrites the results and the chart in docs/."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import archives, cold, editing, looking, recipes, report, scaling, tools, warm
from benchmarks.data import Data

DOCS = Path(__file__).parent.parent / "docs"
GROUPS = {
    "warm": warm.results,
    "recipes": recipes.results,
    "zarr": archives.results,
    "editing": editing.results,
    "looking": looking.results,
    "tools": tools.results,
    "cold": cold.results,
    "beyond-memory": cold.beyond_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("mnist", type=Path, help="a folder with MNIST's four .gz files")
    parser.add_argument("fashion", type=Path, nargs="?", help="the same for Fashion-MNIST")
    parser.add_argument("--only", nargs="+", choices=[*GROUPS, "scaling"], help="print only these")
    parser.add_argument("--scratch", help="a folder on the disk to measure")
    arguments = parser.parse_args()
    chosen = arguments.only or [*GROUPS, "scaling"]
    page = [
        "# Benchmark results",
        "",
        "Written by `scripts/benchmark`. [The method](benchmarks.md)",
    ]
    page += ["says what each row does. A ratio above 1 is a win, and losses are in bold.", ""]
    page += [report.machine()]
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        os.environ["MNIST_STORE_CACHE"] = f"{scratch}/cache"
        sources = {"MNIST": arguments.mnist, "Fashion-MNIST": arguments.fashion}
        sets = [Data(n, path, Path(scratch, n)).unpack() for n, path in sources.items() if path]
        results = {data.name: [] for data in sets}
        for data in sets:
            for group in filter(GROUPS.__contains__, chosen):
                for result in (
                    GROUPS[group](data) if data is sets[0] or group != "beyond-memory" else ()
                ):
                    print(*report.rows(result), sep="\n", flush=True)
                    results[data.name].append(result)
            page += ["", f"## {data.name}", "", *report.table(results[data.name])]
        if "scaling" in chosen:
            print(*(lines := list(scaling.table(sets[0]))), sep="\n")
            page += ["", "## Scaling: time and peak resident memory", "", *lines]
    if not arguments.only:
        (DOCS / "benchmark-results.md").write_text("\n".join(page) + "\n", encoding="utf-8")
        report.chart(results["MNIST"], DOCS / "images/benchmarks.png")


if __name__ == "__main__":
    main()
