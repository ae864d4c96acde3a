//! Random queries whose answers do not depend on the order of rows. Every relation has the columns `k`, `g` and `v`.

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

pub const FILES: &str = "
    COPY (SELECT nullif(value * 7 % 13, 4) AS k, nullif(['x', 'y', 'xy', 'z'][1 + value * 5 % 11 % 4], 'z') AS g,
                 nullif(value * value % 17 % 7, 4) AS v, value % 3 AS part FROM range(60))
    TO '{tmp}/a' STORED AS PARQUET PARTITIONED BY (part);
    COPY (SELECT nullif(value * 3 % 19, 6) AS k, ['x', 'y', 'w'][1 + value % 3] AS g, value % 5 AS v FROM range(25))
    TO '{tmp}/b.parquet'";
const TABLES: &str = "
    CREATE VIEW a AS SELECT * FROM '{tmp}/a'; CREATE VIEW b AS SELECT * FROM '{tmp}/b.parquet';
    CREATE TABLE c AS SELECT * FROM b WHERE v = 1;";

/// The grammar of the queries. Each `$name` is replaced by one of its choices, and `$x` and `$y` by random relations.
const CHOICES: &[(&str, &[&str])] = &[
    (
        "$table",
        &[
            "SELECT k, g, v FROM a",
            "SELECT k, g, v FROM b",
            "SELECT k, g, v FROM c",
            "SELECT value AS k, 'x' AS g, value * 2 AS v FROM range(5)",
        ],
    ),
    (
        "$query",
        &[
            "SELECT * FROM $x WHERE $condition",
            "SELECT k, g, $total AS v FROM $x GROUP BY $groups",
            "SELECT max(k) AS k, min(g) AS g, $total AS v FROM $x",
            "SELECT DISTINCT k, g, v % 2 AS v FROM $x",
            "SELECT DISTINCT ON (k) * FROM $x ORDER BY k, v DESC, g",
            "SELECT coalesce(x.k, y.k) AS k, x.g, y.v FROM $x $side JOIN $y ON $match",
            "SELECT y.k, x.g, x.v FROM $x $side JOIN $y ON $match",
            "SELECT * FROM $x WHERE $unless EXISTS (SELECT 1 FROM $y WHERE $match)",
            "SELECT * FROM $x WHERE $unless k IN (SELECT v FROM $y)",
            "SELECT k, g, v + (SELECT max(v) FROM $y WHERE x.k = y.k) AS v FROM $x",
            "SELECT k, g, v + (SELECT count(*) FROM $y) AS v FROM $x",
            "SELECT k, g, (SELECT y.v FROM $y WHERE $match ORDER BY y.v DESC, y.k LIMIT 1) AS v FROM $x",
            "SELECT k, g, ($unless EXISTS (SELECT 1 FROM $y WHERE $match))::INT + v AS v FROM $x",
            "SELECT k, g, (v $quantified (SELECT y.v FROM $y WHERE $match))::BIGINT AS v FROM $x",
            "SELECT x.k, x.g, z.v FROM $x LEFT JOIN LATERAL (SELECT y.v FROM $y WHERE $match ORDER BY y.v $limit) z ON true",
            "SELECT k, x.g, y.v FROM $x $side JOIN $y USING (k)",
            "WITH m AS MATERIALIZED (SELECT * FROM $x) SELECT m.k, n.g, n.v FROM m JOIN m n USING (k)",
            "SELECT k, mode(g) AS g, arg_max(v, g) AS v FROM $x GROUP BY k",
            "SELECT k, g, date_diff('hour', DATE '2020-01-31', DATE '2020-01-31' + v * INTERVAL '36 hours') AS v FROM $x
             WHERE (DATE '2020-01-01' + k)::TIMESTAMP - DATE '2020-01-01' > INTERVAL '48 hours'",
            "SELECT * FROM $x $set SELECT * FROM $y",
            "SELECT k, g, ($window OVER ($partition ORDER BY v, k, g $frame))::BIGINT AS v FROM $x",
            "SELECT * FROM $x ORDER BY v DESC, k, g $limit",
            "SELECT count(*) AS k, 'n' AS g, 1 AS v FROM (SELECT * FROM $x $limit)",
            "SELECT k, g, unnest([v, k]) AS v FROM $x",
            "SELECT patient_id AS k, feature AS g, weight::BIGINT AS v
             FROM event_counts((SELECT k AS patient_id, v AS time, g AS code FROM $x))",
        ],
    ),
    ("$condition", &["v > 2", "k IS NULL OR g = 'x'", "k IN (1, 2, 30)", "g LIKE '%y'", "k = 999"]),
    (
        "$total",
        &["count(*)", "sum(v)", "count(DISTINCT v)", "max(v) FILTER (WHERE v % 2 = 0)", "nth_value(v, 2 ORDER BY v)"],
    ),
    ("$groups", &["k, g", "ROLLUP (k, g)", "GROUPING SETS ((k), (g))"]),
    ("$side", &["", "LEFT", "RIGHT", "FULL"]),
    (
        "$match",
        &[
            "x.k = y.k",
            "x.k = y.k AND x.g = y.g",
            "x.k IS NOT DISTINCT FROM y.k",
            "x.k = y.k AND x.v < y.v",
            "x.k + 1 = y.v",
        ],
    ),
    ("$unless", &["", "NOT", "v = 1 OR", "v = 1 OR NOT"]),
    ("$quantified", &["IN", "NOT IN", "> ALL", "<= ANY"]),
    ("$set", &["UNION ALL", "UNION", "INTERSECT", "EXCEPT", "EXCEPT ALL"]),
    ("$window", &["row_number()", "rank()", "sum(v)", "lag(v)", "last_value(v)", "count(*) FILTER (WHERE v > 2)"]),
    ("$partition", &["", "PARTITION BY k", "PARTITION BY g"]),
    ("$frame", &["", "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING"]),
    ("$limit", &["LIMIT 7", "LIMIT 9 OFFSET 4", "OFFSET 5"]),
];

pub fn random(seed: u64) -> String {
    format!("{TABLES} SELECT * FROM ({}) ORDER BY k, g, v", relation(&mut ChaCha8Rng::seed_from_u64(seed), 2))
}

fn relation(rng: &mut ChaCha8Rng, depth: usize) -> String {
    let start = if depth == 0 { "$table" } else { "$query" }.to_owned();
    let sql = CHOICES.iter().fold(start, |sql, (name, choices)| sql.replace(name, choices.choose(rng).unwrap()));
    let Some(deepest) = depth.checked_sub(1) else { return sql };
    let other_depth = rng.random_range(0..=deepest);
    sql.replace("$x", &format!("({}) x", relation(rng, deepest)))
        .replace("$y", &format!("({}) y", relation(rng, other_depth)))
}
