"""Compares models of events with values against LightGBM on hand-made summaries, in accuracy and in speed."""

import argparse
import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import value_peers as peers
import value_tasks
from ratios import Ratio
from run import print_ratios
from sklearn.metrics import roc_auc_score
from timing import fastest, phenosql, require

METHODS = {
    "`'counts'`": "'counts'",
    "`'trees'`": "'trees'",
    "`'auto'`": "'auto'",
    "`'auto'` with states": "'auto', values => 'states'",
}


def our_auc(folder: Path, method: str, labels: str = "'samples.parquet'", runs: int = 1) -> tuple[float, float]:
    """The mean AUC over the folds, and the time that it took."""
    has_covariates = len(pl.read_parquet_schema(folder / "samples.parquet")) > 4
    covariates = ", covariates => 'samples.parquet'" if has_covariates else ""
    scores = f"cross_validate('events.parquet', {labels}, {method}{covariates})"
    query = f"SELECT avg(auc) AS auc FROM (SELECT roc_auc(label, score) AS auc FROM {scores} GROUP BY fold)"
    outcome = phenosql(folder, query, runs=runs)
    return outcome.rows[0]["auc"], outcome.seconds


def tuned_peer_auc(folder: Path) -> float:
    matrix, samples = peers.features(folder)
    labels, folds = samples["label"].cast(pl.Int64).to_numpy(), samples["fold"].to_numpy()
    aucs = []
    for is_test in (folds == fold for fold in np.unique(folds)):
        aucs.append(roc_auc_score(labels[is_test], peers.tuned(matrix[~is_test], labels[~is_test], matrix[is_test])))
    return float(np.mean(aucs))


def quick_peer_auc(folder: Path) -> float:
    matrix, samples = peers.features(folder)
    labels, is_test = samples["label"].cast(pl.Int64).to_numpy(), samples["fold"].to_numpy() == 0
    scores = peers.early_stopped(matrix[~is_test], labels[~is_test], matrix[is_test])
    return float(roc_auc_score(labels[is_test], scores))


def print_accuracy(data: Path, folder: Path) -> None:
    print(f"| Task | Cases | Tuned LightGBM | {' | '.join(METHODS)} |\n{'|---' * (len(METHODS) + 3)}|")
    for name, task in value_tasks.TASKS.items():
        events, samples = task(data, folder)
        value_tasks.write((events, samples), folder)
        aucs = [tuned_peer_auc(folder), *(our_auc(folder, method)[0] for method in METHODS.values())]
        cells = " | ".join(f"{auc:.3f}" for auc in aucs)
        print(f"| {name} | {samples['label'].sum()} of {samples.height:,} | {cells} |", flush=True)


def speed(data: Path, folder: Path) -> Iterator[Ratio]:
    value_tasks.write(value_tasks.physionet(data, folder), folder)
    one_fold = "(SELECT * REPLACE (CASE fold WHEN 0 THEN 0 END AS fold) FROM 'samples.parquet')"
    trees_auc, trees_seconds = our_auc(folder, "'trees'", one_fold, runs=5)
    peer_seconds, peer_auc = fastest(partial(quick_peer_auc, folder), 3)
    answers = f"AUC {trees_auc:.3f} against {peer_auc:.3f}"
    yield Ratio("`'trees'`, from Parquet to scores", "Polars and LightGBM", trees_seconds, peer_seconds, 3, answers)
    auto_auc, auto_seconds = our_auc(folder, "'auto'", one_fold, runs=3)
    yield Ratio("`'auto'`, the same", "Polars and LightGBM", auto_seconds, peer_seconds, 0, f"AUC {auto_auc:.3f}")

    query = """SELECT count(*) AS count, sum(weight) FILTER (WHERE ends_with(feature, ', mean')) AS total
               FROM value_summaries('events.parquet')"""
    ours = phenosql(folder, query, runs=9)
    for name, peer in [("Polars", peers.polars_summaries), ("DuckDB", peers.duckdb_summaries)]:
        seconds, (count, total) = fastest(partial(peer, folder / "events.parquet"), 5)
        agrees = count == ours.rows[0]["count"] and math.isclose(total, ours.rows[0]["total"], rel_tol=1e-9)
        yield Ratio(
            "`value_summaries`", name, ours.seconds, seconds, 5, require(agrees, f"the same {count:,} features")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data, as in docs/development.md")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.only != "speed":
            print_accuracy(options.data.resolve(), Path(name))
        if options.only != "accuracy":
            print_ratios([partial(speed, options.data.resolve())], Path(name))


if __name__ == "__main__":
    main()
