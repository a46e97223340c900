"""Run the races. A whole run rewrites the results and the chart in docs/."""

import argparse
import os
import tempfile
from itertools import product
from pathlib import Path
from pkgutil import resolve_name

from benchmarks import report
from benchmarks.data import Data

DOCS = Path(__file__).parent.parent / "docs"
GROUPS = {
    "scripts": "scripts:results",  # first, before the peers' imports can change PyTorch
    "warm": "warm:results",
    "bandwidth": "bandwidth:results",
    "opening": "opening:results",
    "data-loader": "warm:data_loader",
    "everyday": "everyday:results",
    "recipes": "recipes:results",
    "pipelines": "pipelines:results",
    "cleaning": "cleaning:results",
    "drawings": "drawings:results",
    "zarr": "archives:results",
    "shuffling": "shuffling:results",
    "editing": "editing:results",
    "versions": "versions:results",
    "looking": "looking:results",
    "tools": "tools:results",
    "cold": "cold:results",
}
"""Each is imported when it runs, so that it needs only its own peers."""
BY_CONTENT = ("cleaning", "zarr")
"""The groups in which other pixels make a difference."""
ALL = [*GROUPS, "scaling", "beyond-memory"]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("mnist", type=Path, help="a folder with MNIST's four .gz files")
    parser.add_argument("fashion", type=Path, nargs="?", help="the same for Fashion-MNIST")
    parser.add_argument("--only", nargs="+", choices=ALL, help="print only these")
    parser.add_argument("--scratch", help="a folder on the disk to measure")
    arguments = parser.parse_args()
    chosen = arguments.only or ALL
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        os.environ["MNIST_STORE_CACHE"] = f"{scratch}/cache"
        sources = {"MNIST": arguments.mnist, "Fashion-MNIST": arguments.fashion}
        sets = [Data(n, path, Path(scratch, n)).unpack() for n, path in sources.items() if path]
        results = {data.name: [] for data in sets}

        def run(function: str, data: Data) -> None:
            for result in resolve_name(f"benchmarks.{function}")(data):
                print(*report.rows(result), sep="\n", flush=True)
                results[data.name].append(result)

        for data, group in product(sets, filter(GROUPS.__contains__, chosen)):
            if data is sets[0] or group in BY_CONTENT:
                run(GROUPS[group], data)
        if "scaling" in chosen:
            scaled = list(resolve_name("benchmarks.scaling:table")(sets[0]))
            print(*scaled, sep="\n", flush=True)
        if "beyond-memory" in chosen:  # last, as the disk is slow for a while after it
            run("cold:beyond_memory", sets[0])
    if not arguments.only:
        (DOCS / "benchmark-results.md").write_text(report.page(results, scaled), encoding="utf-8")
        report.chart(results["MNIST"], DOCS / "images/benchmarks.png")


if __name__ == "__main__":
    main()
