"""Times lakeshift beside its baselines, and prints the results as Markdown."""

import argparse
import subprocess
import sys
from pathlib import Path

import catalogs
import clones
import cluster
import object_stores
import queries
from bench import Bench, Comparison, Observation

CASES = [
    *(clones.local, clones.rewrite, object_stores.buckets, object_stores.servers, cluster.cluster),
    *(clones.replace, clones.shallow, clones.refresh, clones.branch, clones.parquet, clones.schema),
    *(clones.convert, clones.fence, object_stores.stall),
    *(clones.scan, queries.scans, queries.tpch, queries.merge, queries.memory),
    *(catalogs.catalog, catalogs.wide, clones.start, clones.growth, clones.limits),
]


def row(result: Comparison | Observation) -> str:
    if isinstance(result, Observation):
        return f"| {result.subject} | {result.value} |"
    baselines = "; ".join(f"{name}: {sample}" for name, sample in result.baselines.items())
    verdict = "" if result.ratio <= result.target else ", missed"
    return (
        f"| {result.work} | {result.ours} | {baselines} | {result.ratio:.2f} | {result.target:g}{verdict} |"
    )


def draw(comparisons: list[Comparison], file: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False})
    figure = Figure(figsize=(9, 0.36 * len(comparisons) + 1), layout="constrained")
    axes = figure.subplots()
    names = [result.work for result in comparisons]
    axes.barh(names, [result.ratio for result in comparisons], color="#8fb8de", label="measured")
    # At the end of its bar, a figure would often lie under the target's mark.
    figures = axes.secondary_yaxis("right")
    figures.set_ticks(range(len(names)), [f"{result.ratio:.2f}" for result in comparisons])
    axes.scatter(
        [result.target for result in comparisons], names, marker="|", s=260, color="black", label="target"
    )
    axes.set_xlabel("lakeshift's time over its baseline's (less is better)")
    axes.set_xscale("log")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    figure.savefig(file, metadata={"Date": None})


def main() -> None:
    names = [case.__name__ for case in CASES]
    parser = argparse.ArgumentParser(prog="benchmark/run", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--runs", type=int, default=5, help="how often each contender runs")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this file")
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.runs < 1 or not set(options.cases) <= set(names):
        parser.error(f"give at least one run, and cases among {', '.join(names)}")

    bench, results = Bench(options.binary, options.folder, options.runs), []
    for case in CASES:
        for result in case(bench) if case.__name__ in (options.cases or names) else []:
            print(row(result), file=sys.stderr)
            results.append(result)
    subprocess.run(["rm", "-rf", bench.scratch], check=True)

    comparisons = [result for result in results if isinstance(result, Comparison)]
    print(
        "\n| work | lakeshift | baseline | ratio | target |\n|---|---|---|---|---|",
        *map(row, comparisons),
        sep="\n",
    )
    print(
        "\n| also | measured |\n|---|---|",
        *(row(result) for result in results if isinstance(result, Observation)),
        sep="\n",
    )
    if options.chart:
        draw(comparisons, options.chart)


if __name__ == "__main__":
    main()
