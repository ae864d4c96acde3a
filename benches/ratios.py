"""phenosql beside each peer. Each comparison checks that the answers agree."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import graph_peers
import learning_peers as peers
import numpy as np
import polars as pl
import workload
from sklearn.metrics import roc_auc_score
from timing import fastest, phenosql, require

GRAPH = f"temporal_graph('events.parquet', {graph_peers.R}, {graph_peers.DELTA})"


@dataclass
class Ratio:
    work: str
    peer: str
    ours: float
    theirs: float
    target: int
    answers: str


def graphs(folder: Path) -> Iterator[Ratio]:
    workload.write_events(folder / "events.parquet", 20_000)
    ours = phenosql(folder, f"SELECT count(*) AS edges, sum(weight) AS total FROM {GRAPH}", runs=9)
    for name, peer, target in [
        ("DuckDB", graph_peers.duckdb_graph, 10),
        ("Polars", graph_peers.polars_graph, 10),
        ("Numba", graph_peers.numba_graph, 2),
    ]:
        theirs, (edges, total) = fastest(partial(peer, folder / "events.parquet"), 5)
        agrees = edges == ours.rows[0]["edges"] and math.isclose(total, ours.rows[0]["total"], rel_tol=1e-9)
        yield Ratio("`temporal_graph`", name, ours.seconds, theirs, target, require(agrees, f"{edges:,} edges"))


def signatures(folder: Path) -> Iterator[Ratio]:
    workload.write_events(folder / "events.parquet", 20_000)
    ours = phenosql(folder, f"SELECT key, text FROM signature_fit({GRAPH}, 32, 0) WHERE part = 'info'", runs=3)
    info = {row["key"]: row["text"] for row in ours.rows}
    matrix = graph_peers.graph_matrix(folder / "events.parquet")
    theirs, error = fastest(partial(graph_peers.nmf_error, matrix, 32), 1)
    agrees = matrix.shape[1] == int(info["edges"]) and float(info["relative_error"]) <= 1.03 * error
    answers = require(agrees, f"relative error {float(info['relative_error']):.4f} against {error:.4f}")
    yield Ratio("`signature_fit`, K = 32", "scikit-learn NMF", ours.seconds, theirs, 15, answers)


def clusters(folder: Path) -> Iterator[Ratio]:
    seen, planted = workload.write_visits(folder / "visits.parquet", 50_000)
    for peer, tolerance in [("StepMix", 1e-10), ("StepMix, `abs_tol` 1e-4", 1e-4)]:
        theirs, groups = fastest(partial(peers.stepmix_groups, seen, tolerance), 1)
        for method in ["bayesian", "simple"]:
            sql = f"COPY (SELECT * FROM chrono_cluster('visits.parquet', 4, '{method}')) TO 'groups.parquet'"
            ours = phenosql(folder, sql, runs=3).seconds
            found = pl.read_parquet(folder / "groups.parquet").sort("patient_id")["cluster_id"].to_numpy() - 1
            our_score, other = peers.accuracy(found, planted), peers.accuracy(groups, planted)
            answers = require(our_score >= other - 0.001, f"accuracy {our_score:.4f} against {other:.4f}")
            yield Ratio(f"`chrono_cluster`, `'{method}'`", peer, ours, theirs, 3, answers)


def patterns(folder: Path, spmf: Path | None) -> Iterator[Ratio]:
    """effspm has no limit on a pattern's length, so these are each patient's first 12 visits."""
    workload.write_events(folder / "events.parquet", 20_000)
    events = pl.read_parquet(folder / "events.parquet").unique().sort("patient_id", "time", "code")
    events = events.filter(pl.col("time").rank("dense").over("patient_id") <= 12)
    events.write_parquet(folder / "sequences.parquet", row_group_size=122_880)
    sign = pl.when(pl.struct("patient_id", "time").is_first_distinct()).then(-1).otherwise(1)
    events = events.with_columns(code=sign * (pl.col("code").str.slice(1).cast(pl.Int32) + 1))
    sequences = events.group_by("patient_id", maintain_order=True).agg("code")["code"].to_list()
    for support in [0.02, 0.005]:
        fit = f"pattern_fit('sequences.parquet', {support}, 20, max_patterns => 10000000)"
        ours = phenosql(folder, f"SELECT count(*) AS n FROM {fit} WHERE part = 'pattern' AND numbers[1] >= 0", runs=3)
        results = {"effspm": fastest(partial(peers.effspm_patterns, sequences, support), 1)}
        if spmf:
            results["SPMF"] = peers.spmf_patterns(spmf, sequences, support, folder)
        for name, (theirs, count) in results.items():
            answers = require(count == ours.rows[0]["n"], f"{count:,} patterns")
            yield Ratio(f"`pattern_fit`, support {support}", name, ours.seconds, theirs, 2, answers)


def classifiers(folder: Path) -> Iterator[Ratio]:
    """On the log counts of 100,000 patients, and judged on 20,000 more."""
    workload.write_events(folder / "events.parquet", 120_000)
    counts = workload.code_counts(folder / "events.parquet")
    labels, features = workload.write_labels(folder / "labels.parquet", counts), counts.log1p()
    phenosql(
        folder,
        """COPY (SELECT patient_id, feature, ln(1 + weight) AS weight FROM event_counts('events.parquet')
                 WHERE patient_id < 100000 ORDER BY 1, 2) TO 'features.parquet' OPTIONS (max_row_group_size 500000)""",
    )
    train = features[:100_000], labels[:100_000]
    problem, share = peers.liblinear_problem(*train), labels.mean()
    balanced = f"-s 3 -w1 {0.5 / share} -w0 {0.5 / (1 - share)}"
    for loss, c, name, peer in [
        ("logistic", 0.1, "LIBLINEAR", partial(peers.liblinear_weights, problem, "-s 0", 0.1)),
        ("logistic", 0.1, "scikit-learn", partial(peers.sklearn_logistic_weights, *train, 0.1)),
        ("logistic", None, "LIBLINEAR", partial(peers.liblinear_weights, problem, "-s 0", None)),
        ("hinge", 0.1, "LIBLINEAR", partial(peers.liblinear_weights, problem, balanced, 0.1)),
    ]:
        runs = 9 if c else 2
        training = "(SELECT * FROM 'labels.parquet' WHERE patient_id < 100000)"
        fit = f"classifier_fit('features.parquet', {training}, '{loss}', {c or 'NULL'}, standardize => false)"
        ours = phenosql(folder, f"SELECT * FROM classifier_weights({fit}) WHERE feature LIKE 'C%'", runs=runs)
        own_weights = np.zeros(workload.CODES)
        own_weights[[int(row["feature"][1:]) for row in ours.rows]] = [row["weight"] for row in ours.rows]
        theirs, weights = fastest(peer, runs)
        our_score, other = (
            roc_auc_score(labels[100_000:], features[100_000:] @ each) for each in [own_weights, weights]
        )
        answers = require(abs(our_score - other) <= 0.002, f"AUC {our_score:.4f} against {other:.4f}")
        work = f"`classifier_fit`, {loss}, {f'c = {c}' if c else 'c tuned'}"
        yield Ratio(work, name, ours.seconds, theirs, 2, answers)


def metrics(folder: Path) -> Iterator[Ratio]:
    rng = np.random.default_rng(0)
    labels = rng.random(5_000_000) < 0.1
    scores = rng.normal(labels, 1.0)
    pl.DataFrame({"label": labels, "score": scores}).write_parquet(folder / "scores.parquet")
    ours = phenosql(folder, "SELECT roc_auc(label, score) AS auc FROM 'scores.parquet'", runs=5)
    theirs, auc = fastest(partial(roc_auc_score, labels, scores), 3)
    answers = require(math.isclose(auc, ours.rows[0]["auc"], rel_tol=1e-12), f"AUC {auc:.6f}")
    yield Ratio("`roc_auc`, 5M rows", "scikit-learn", ours.seconds, theirs, 2, answers)


def subqueries(folder: Path) -> Iterator[Ratio]:
    """Each admission's last earlier event of a hundred codes, beside the join that an analyst would write instead."""
    workload.write_events(folder / "events.parquet", 100_000)
    views = f"""CREATE VIEW events AS FROM '{folder}/events.parquet';
        CREATE VIEW labs AS FROM events WHERE code LIKE 'C00%';
        CREATE VIEW admissions AS SELECT DISTINCT patient_id, time FROM events WHERE code = 'C0005';"""
    earlier = "l.patient_id = a.patient_id AND l.time < a.time"
    total = f"{views} SELECT sum(CAST(substr(code, 2) AS INT)) AS total FROM"
    subquery = f"""{total} (SELECT (SELECT code FROM labs l WHERE {earlier} ORDER BY l.time DESC, code LIMIT 1) AS code
        FROM admissions a)"""
    join = f"""{total} (SELECT code FROM admissions a LEFT JOIN labs l ON {earlier}
        QUALIFY row_number() OVER (PARTITION BY a.patient_id, a.time ORDER BY l.time DESC, code) = 1)"""
    ours = phenosql(folder, subquery, runs=5)
    by_hand = phenosql(folder, join, runs=5)
    duck_seconds, duck_rows = fastest(lambda: duckdb.connect().execute(subquery).fetchall(), 5)
    for peer, seconds, answer in [
        ("The join, in phenosql", by_hand.seconds, by_hand.rows[0]["total"]),
        ("DuckDB", duck_seconds, duck_rows[0][0]),
    ]:
        answers = require(answer == ours.rows[0]["total"], "the same")
        yield Ratio("The last lab before admission, as a subquery", peer, ours.seconds, seconds, 0, answers)


def table_1(folder: Path) -> Iterator[Ratio]:
    """The peers cover two of the seven methods. None counts patterns in new patients, or has the other four."""
    events = folder / "events.parquet"
    workload.write_events(events, 4977)
    labels = workload.write_labels(folder / "labels.parquet", workload.code_counts(events))

    def glued() -> list[float]:
        counts, matrix = workload.code_counts(events).log1p(), graph_peers.graph_matrix(events)
        return [peers.glued_auc(counts, labels, None), peers.glued_auc(matrix, labels, 20)]

    def study(methods: str) -> str:
        scores = f"cross_validate('events.parquet', 'labels.parquet', [{methods}], loss => 'hinge')"
        folds = f"SELECT method, roc_auc(label, score) AS auc FROM {scores} GROUP BY method, fold"
        return f"SELECT method, avg(auc) AS auc FROM ({folds}) GROUP BY method ORDER BY method"

    ours, (theirs, aucs) = phenosql(folder, study("'counts', 'signature'"), runs=2), fastest(glued, 1)
    pairs = [(row["auc"], auc) for row, auc in zip(ours.rows, aucs, strict=True)]
    answers = "AUC " + ", ".join(f"{our_score:.3f} against {other:.3f}" for our_score, other in pairs)
    # Only the counts are one model on both sides: NMF's coefficients are not held to the simplex.
    require(pairs[0][0] >= pairs[0][1] - 0.02, answers)
    yield Ratio("Table 1: counts and signatures", "DuckDB and scikit-learn", ours.seconds, theirs, 10, answers)
    everything = study("'counts', 'patterns', 'motifs', 'signature', 'similarity', 'logistic', 'hinge'")
    yield Ratio("Table 1: all seven", "the same, for their two", phenosql(folder, everything).seconds, theirs, 0, "")
