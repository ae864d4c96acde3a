"""What an analyst would use instead. Each graph peer returns the number of edges and the sum of their weights."""

import math
import warnings
from pathlib import Path

import duckdb
import numba
import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning

R, DELTA = 30, 90


def graph_sql(events: Path) -> str:
    """Equation 1 as a self-join on the patient and on blocks of `DELTA` days, which rules out most distant pairs."""
    quoted = str(events).replace("'", "''")
    return f"""
        WITH numbered AS (
            SELECT code, row_number() OVER ()::SMALLINT AS node FROM (SELECT DISTINCT code FROM '{quoted}')),
        e AS MATERIALIZED (
            SELECT patient_id::INT AS patient_id, (time - DATE '1970-01-01')::INT AS day, node, count(*)::DOUBLE AS n
            FROM '{quoted}' JOIN numbered USING (code) GROUP BY ALL),
        lengths AS (SELECT patient_id, sum(n) AS events FROM e GROUP BY ALL),
        a AS (SELECT *, day // {DELTA} + ahead AS block FROM e JOIN lengths USING (patient_id), range(2) r(ahead))
        SELECT a.patient_id, a.node AS source, b.node AS target, sum(a.n / events * CASE
            WHEN a.day < b.day THEN b.n * exp((a.day - b.day) / {R})
            ELSE (b.n + (a.node = b.node)::INT) / 2 END) AS weight
        FROM a JOIN e b ON a.patient_id = b.patient_id AND block = b.day // {DELTA}
            AND b.day - a.day BETWEEN 0 AND {DELTA}
        GROUP BY ALL"""


def duckdb_graph(events: Path) -> tuple[float, ...]:
    return duckdb.execute(f"SELECT count(*), sum(weight) FROM ({graph_sql(events)})").fetchall()[0]


def coded(events: Path) -> pl.LazyFrame:
    code = pl.col("code").cast(pl.Categorical).to_physical()
    return pl.scan_parquet(events).select("patient_id", day=pl.col("time").to_physical(), code=code)


def polars_graph(events: Path) -> tuple[float, ...]:
    """The same join. A row paired with itself counts in full, and other ties count half."""
    rows = coded(events).with_row_index().with_columns(block=pl.col("day") // DELTA).collect().lazy()
    sources = rows.with_columns(share=1 / pl.len().over("patient_id"))
    sources = pl.concat([sources, sources.with_columns(block=pl.col("block") + 1)])
    gap = pl.col("day_right") - pl.col("day")
    decay = pl.when((gap == 0) & (pl.col("index") != pl.col("index_right"))).then(0.5).otherwise((-gap / R).exp())
    pairs = sources.join(rows, on=["patient_id", "block"]).filter(gap.is_between(0, DELTA))
    edges = pairs.group_by("patient_id", "code", "code_right").agg(weight=(decay * pl.col("share")).sum())
    return edges.select(pl.len(), pl.sum("weight")).collect(engine="streaming").row(0)


@numba.njit(parallel=True)
def _pair_loop(bounds: NDArray[np.int64], day: NDArray[np.int32], code: NDArray[np.uint32]) -> tuple[int, float]:
    decay = np.exp(-np.arange(DELTA + 1) / R)
    edges, total = 0, 0.0
    for patient in numba.prange(bounds.size - 1):
        days, codes = day[bounds[patient] : bounds[patient + 1]], code[bounds[patient] : bounds[patient + 1]]
        nodes = np.searchsorted(np.unique(codes), codes)
        graph = np.zeros((nodes.max() + 1, nodes.max() + 1))
        for p in range(days.size):
            graph[nodes[p], nodes[p]] += 1.0
            for q in range(p + 1, days.size):
                gap = days[q] - days[p]
                if gap > DELTA:
                    break
                graph[nodes[p], nodes[q]] += decay[gap] if gap else 0.5
                graph[nodes[q], nodes[p]] += 0.0 if gap else 0.5
        edges += int(np.count_nonzero(graph))
        total += graph.sum() / days.size
    return edges, total


def numba_graph(events: Path) -> tuple[float, ...]:
    rows = coded(events).sort("patient_id", "day").collect()
    bounds = np.r_[0, np.flatnonzero(np.diff(rows["patient_id"].to_numpy())) + 1, rows.height]
    return _pair_loop(bounds, rows["day"].to_numpy(), rows["code"].to_numpy())


def graph_matrix(events: Path) -> csr_array:
    """Patients x edges, over the edges that signature_fit keeps by default."""
    entries = duckdb.execute(f"""
        WITH g AS MATERIALIZED ({graph_sql(events)}),
        kept AS (
            SELECT source, target, row_number() OVER (ORDER BY sum(weight * weight) DESC) - 1 AS edge
            FROM g GROUP BY source, target HAVING count(*) >= 5 QUALIFY edge < 500000)
        SELECT patient_id::INT AS patient, edge::INT AS edge, weight::FLOAT AS weight
        FROM g JOIN kept USING (source, target)""").fetchnumpy()
    return csr_array((entries["weight"], (entries["patient"], entries["edge"])))


def nmf_error(matrix: csr_array, k: int) -> float:
    """Stops at 30 iterations. The default of 200 takes several times as long, for little gain."""
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        fit = NMF(k, init="nndsvda", max_iter=30, random_state=0).fit(matrix)
    return float(fit.reconstruction_err_**2 / math.fsum(matrix.data.astype(np.float64) ** 2))
