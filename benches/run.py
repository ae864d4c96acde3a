"""Times phenosql and its peers side by side, checks that they agree, and prints the ratios.

phenosql is timed as a whole process. A peer's start-up and compilation are not counted.
"""

import argparse
import json
import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import peers
from workload import write_events

T = TypeVar("T")
BINARY = Path(__file__).parent.parent / "target/release/phenosql"


def fastest(work: Callable[[], T], runs: int) -> tuple[float, T]:
    best = math.inf
    for _ in range(runs):
        start = time.perf_counter()
        answer = work()
        best = min(best, time.perf_counter() - start)
    return best, answer


def phenosql(sql: str, events: Path) -> list[dict[str, Any]]:
    command = [str(BINARY), "--quiet", "--format", "json", "--set", f"events={events}", "-c", sql]
    rows: list[dict[str, Any]] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return rows


def report(work: str, peer: str, ours: float, theirs: float, agreement: str) -> None:
    print(f"| {work} | {peer} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}× | {agreement} |", flush=True)


def graphs(events: Path) -> None:
    sql = f"SELECT count(*) AS edges, sum(weight) AS total FROM temporal_graph($events, {peers.R}, {peers.DELTA})"
    ours, [row] = fastest(partial(phenosql, sql, events), 7)
    for name, peer in [("DuckDB", peers.duckdb_graph), ("Polars", peers.polars_graph), ("Numba", peers.numba_graph)]:
        theirs, (edges, total) = fastest(partial(peer, events), 7)
        if edges != row["edges"] or not math.isclose(total, row["total"], rel_tol=1e-9):
            raise SystemExit(f"{name} finds {edges} edges of weight {total}, and phenosql {row}")
        report("`temporal_graph`", name, ours, theirs, f"the same {edges:,} edges and total weight")


def signatures(events: Path, k: int) -> None:
    fit = f"signature_fit(temporal_graph($events, {peers.R}, {peers.DELTA}), {k}, 0)"
    ours, rows = fastest(partial(phenosql, f"SELECT key, text FROM {fit} WHERE part = 'info'", events), 3)
    info = {row["key"]: row["text"] for row in rows}
    matrix = peers.graph_matrix(events)
    if matrix.shape[1] != int(info["edges"]):
        raise SystemExit(f"the peer's matrix has {matrix.shape[1]} edges, and phenosql keeps {info['edges']}")
    theirs, error = fastest(partial(peers.nmf_error, matrix, k), 1)
    agreement = f"relative error {float(info['relative_error']):.4f} against {error:.4f}"
    report(f"`signature_fit`, K = {k}", "scikit-learn NMF", ours, theirs, agreement)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=20_000)
    patients = parser.parse_args().patients
    print("| Work | Peer | phenosql | Peer | Ratio | Answers |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder) / "events.parquet"
        write_events(events, patients)
        graphs(events)
        signatures(events, 32)


if __name__ == "__main__":
    main()
