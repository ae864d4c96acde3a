"""Times phenosql beside its peers, at scale, and on inputs of other shapes. Prints tables for docs/figures.md.

phenosql is timed as a whole process. A peer's start-up and compilation are not counted.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import breadth
import ratios
import scale


def print_ratios(comparisons: list[Callable[[Path], Iterator[ratios.Ratio]]], folder: Path) -> None:
    print("| Work | Peer | phenosql | Peer | Ratio | Target | Answers |\n|---|---|---|---|---|---|---|")
    for comparison in comparisons:
        for result in comparison(folder):
            ratio = result.theirs / result.ours
            target = f"{result.target}×{'' if ratio >= result.target else ', **missed**'}" if result.target else ""
            times = f"{result.ours:.2f} s | {result.theirs:.2f} s | {ratio:.1f}×"
            print(f"| {result.work} | {result.peer} | {times} | {target} | {result.answers} |", flush=True)


def main() -> None:
    names = ["graphs", "signatures", "clusters", "patterns", "classifiers", "metrics", "subqueries", "table_1"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*names, "scale", "breadth"], default=[*names, "scale", "breadth"])
    parser.add_argument("--spmf", type=Path, help="SPMF's jar, which is not on PyPI, to add it as a peer")
    parser.add_argument("--meds", type=Path, help="the MIMIC-IV demo as MEDS, to add its dense patients")
    parser.add_argument("--shapes", nargs="+", choices=list(breadth.SHAPES), default=list(breadth.SHAPES))
    options = parser.parse_args()
    spmf = options.spmf and options.spmf.resolve()
    chosen = [name for name in names if name in options.only]
    with tempfile.TemporaryDirectory() as name:
        if chosen:
            each = [
                partial(ratios.patterns, spmf=spmf) if name == "patterns" else getattr(ratios, name) for name in chosen
            ]
            print_ratios(each, Path(name))
        if "scale" in options.only:
            scale.report(Path(name))
        if "breadth" in options.only:
            breadth.report(Path(name), options.shapes, options.meds and options.meds.resolve())


if __name__ == "__main__":
    main()
