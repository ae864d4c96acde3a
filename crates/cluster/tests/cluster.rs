//! Runs jobs on a scheduler and two executors, as processes on loopback, and compares the results with one machine's.
//!
//! What a job writes to `out/` goes to the folder `many` when the cluster runs it, and to `one` when this process does.

mod queries;

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use phenosql::datafusion::arrow::util::display::array_value_to_string;
use phenosql::{Session, Variable};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_phenosql-cluster");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const VARIABLES: [(&str, &str); 1] = [("today", "2018-06-01")];

struct Cluster {
    /// The scheduler, then the executors.
    processes: Vec<Child>,
    address: String,
    folder: TempDir,
}

/// Returns a free address whose next port is free too. It is below the range that outgoing connections use.
fn free_address() -> String {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    loop {
        let port =
            20_000 + (std::process::id() % 100) as u16 * 100 + NEXT.fetch_add(2, std::sync::atomic::Ordering::Relaxed);
        if [port, port + 1].iter().all(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()) {
            return format!("127.0.0.1:{port}");
        }
    }
}

fn wait_until(what: &str, happened: impl Fn() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Cluster {
    fn start() -> Self {
        let mut cluster = Self { processes: Vec::new(), address: free_address(), folder: TempDir::new().unwrap() };
        fs::create_dir(cluster.folder.path().join("shared")).unwrap();
        let scheduler = cluster.address.clone();
        cluster.serve(&scheduler, &["scheduler", "--patience", "10"]);
        for _ in 0..2 {
            cluster.serve(&free_address(), &["executor", "--slots", "1", "--scheduler", &scheduler]);
        }
        cluster
    }

    fn serve(&mut self, address: &str, role: &[&str]) {
        let mut command = Command::new(PROGRAM);
        command.args(role).args(["--listen", address]).env("TMPDIR", self.folder.path());
        self.processes.push(command.spawn().unwrap());
        wait_until(role[0], || TcpStream::connect(address).is_ok());
    }

    /// Copies one in every `one_in` of the repository's patients to where the jobs look for them.
    fn with_patients(self, one_in: usize) -> Self {
        self.run_locally(&format!("COPY (SELECT * FROM '{ROOT}/datasets/events.parquet' WHERE patient_id % {one_in} = 0) TO 'datasets/events.parquet'"));
        self
    }

    /// Points the paths in `sql` at the test's folder, with the subfolder `side` in place of `out/`.
    fn resolve_paths(&self, sql: &str, side: &str) -> String {
        let here = self.folder.path().display();
        let sql = sql
            .replace("$events", "'datasets/events.parquet'")
            .replace("'datasets/", &format!("'{here}/datasets/"))
            .replace("'out/", &format!("'{here}/{side}/"));
        sql.replace("{tmp}", &here.to_string())
    }

    fn submit_command(&self, sql: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.current_dir(self.folder.path()).args([
            "submit",
            "--scheduler",
            &self.address,
            "--shared",
            "shared",
            "--parts",
            "3",
        ]);
        command.args(["--format", "csv", "-c", &self.resolve_paths(sql, "many")]);
        command.args(VARIABLES.map(|(name, value)| format!("--set={name}={value}")));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs `sql` on the cluster, and returns the exit code, standard output and standard error.
    fn try_submit(&self, sql: &str) -> (i32, String, String) {
        let output = self.submit_command(sql).output().unwrap();
        assert_eq!(fs::read_dir(self.folder.path().join("shared")).unwrap().count(), 0, "the job left files");
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    fn submit(&self, sql: &str) -> String {
        let (code, results, messages) = self.try_submit(sql);
        assert_eq!(code, 0, "{sql}\n{messages}");
        results
    }

    /// Runs `sql` in this process, and returns the rows of its last result.
    fn run_locally(&self, sql: &str) -> Vec<String> {
        let sql = self.resolve_paths(sql, "one");
        let variables = VARIABLES.map(|(name, value)| (name.into(), Variable::Spelled(value.into())));
        let run = move || tokio::runtime::Runtime::new().unwrap().block_on(Session::new().run(&sql, &variables));
        let answer = std::thread::Builder::new().stack_size(64 << 20).spawn(run).unwrap().join().unwrap().unwrap();
        let rows = answer.batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        rows.map(|(batch, row)| {
            batch
                .columns()
                .iter()
                .map(|column| array_value_to_string(column, row).unwrap())
                .collect::<Vec<_>>()
                .join(",")
        })
        .collect()
    }

    fn run_on_both(&self, sql: &str) {
        self.submit(sql);
        self.run_locally(sql);
    }

    fn number(&self, sql: &str) -> f64 {
        self.run_locally(sql)[0].parse().unwrap()
    }

    fn assert_same(&self, file: &str, condition: &str) {
        let rows = |side| self.run_locally(&format!("SELECT * FROM '{{tmp}}/{side}/{file}' WHERE {condition}"));
        let mut one = rows("one");
        let mut many = rows("many");
        one.sort();
        many.sort();
        assert!(!one.is_empty() && one.len() == many.len(), "{file}: {} rows against {}", one.len(), many.len());
        assert_eq!(one.iter().zip(&many).find(|(a, b)| a != b), None, "{file}");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for process in &mut self.processes {
            drop(process.kill());
            drop(process.wait());
        }
    }
}

fn job(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join("sql").join(name)).unwrap()
}

#[test]
fn the_heart_failure_study_has_one_machines_scores_and_nearly_its_signatures() {
    let cluster = Cluster::start().with_patients(1);
    cluster.run_on_both(&(job("heart_failure.sql") + "COPY signatures TO 'out/signatures.parquet'"));
    cluster.assert_same("heart_failure_scores.parquet", "method <> 'signatures'");
    let model_info = |side: &str, key: &str| {
        cluster.number(&format!(
            "SELECT text FROM '{{tmp}}/{side}/signatures.parquet' WHERE key = '{key}' AND part = 'info'"
        ))
    };
    for key in ["samples", "patients", "edges_seen", "edges", "codes"] {
        assert_eq!(model_info("many", key), model_info("one", key), "{key}");
    }
    let one = model_info("one", "relative_error");
    let many = model_info("many", "relative_error");
    assert!(many <= 1.01 * one, "{many} against {one}");
}

#[test]
fn the_nightly_job_has_one_machines_scores_and_outlives_an_executor() {
    let mut cluster = Cluster::start().with_patients(10);
    cluster.run_on_both(&job("train.sql"));
    cluster.run_on_both(&job("nightly.sql"));
    let check = |cluster: &Cluster| {
        ["scores", "reasons"].map(|name| cluster.assert_same(&format!("{name}_2018-06-01.parquet"), "true"))
    };
    check(&cluster);
    let (code, _, message) = cluster.try_submit(
        "SELECT * FROM risk_predict((SELECT * FROM $events WHERE false), 'out/risk.parquet',
           (SELECT value AS patient_id, DATE '2018-06-01' AS index_time FROM range(25)))",
    );
    assert!(code == 3 && message.contains("none of the 25 samples"), "{message}");

    let shared = cluster.folder.path().join("shared");
    let running = cluster.submit_command(&job("nightly.sql")).spawn().unwrap();
    wait_until("the job to be under way", || {
        fs::read_dir(&shared)
            .unwrap()
            .flatten()
            .any(|job| fs::read_dir(job.path()).is_ok_and(|tables| tables.count() >= 3))
    });
    cluster.processes[1].kill().unwrap();
    let output = running.wait_with_output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() || message.contains("the cluster at"), "{message}");
    check(&cluster);

    cluster.processes[2].kill().unwrap();
    let (code, _, message) = cluster.try_submit(&job("nightly.sql"));
    assert!(code == 1 && message.contains("the cluster at"), "{message}");
    check(&cluster);
}

#[test]
fn queries_of_many_shapes_agree_with_one_machine() {
    let cluster = Cluster::start();
    cluster.run_locally("COPY (SELECT * FROM simulate_ehr(60)) TO '{tmp}/e.parquet'; COPY (SELECT * FROM '{tmp}/e.parquet') TO '{tmp}/e.csv';
         COPY (SELECT * FROM chrono_fit('{tmp}/e.parquet', 2, max_codes => 5)) TO '{tmp}/chrono.parquet';
         COPY (FROM simulate_ehr(60, labs => true)) TO '{tmp}/labs.parquet'; COPY (FROM state_fit('{tmp}/labs.parquet')) TO '{tmp}/states.parquet';
         COPY (SELECT value AS patient_id, DATE '2018-01-01' AS index_time, value % 3 = 0 AS label, DATE '1950-01-01' + value * 90 AS birth_time,
                      value % 2 = 0 AS smokes FROM range(1, 61)) TO '{tmp}/people.parquet';
         COPY (FROM risk_fit('{tmp}/labs.parquet', '{tmp}/people.parquet', 'trees', covariates => '{tmp}/people.parquet')) TO '{tmp}/trees.parquet'");
    let views = "CREATE VIEW e AS SELECT * FROM '{tmp}/e.parquet'; CREATE TABLE few AS VALUES (3), (7);";
    for query in [
        "SELECT count(*) FROM temporal_graph(e, INTERVAL '30 days', 90, ties => 'both')",
        "SELECT * FROM temporal_graph('{tmp}/e.csv', 30, 90) WHERE patient_id = 7 ORDER BY source, target",
        "SELECT * FROM event_counts((SELECT * FROM e WHERE false))",
        "SELECT a.patient_id, b.patient_id FROM event_counts(e) a JOIN few ON a.patient_id = column1 JOIN event_counts(e) b USING (feature) ORDER BY 1, 2",
        "SELECT count(*) FROM e WHERE patient_id IN (SELECT patient_id FROM event_counts(e) WHERE weight > (SELECT 3 * avg(weight) FROM event_counts(e)))",
        "SELECT patient_id, replace(feature, ',', ''), weight FROM value_summaries('{tmp}/labs.parquet', 90) ORDER BY 1, 2",
        "SELECT code, count(*) FROM state_transform('{tmp}/labs.parquet', '{tmp}/states.parquet') GROUP BY 1 ORDER BY 1",
        "SELECT patient_id, score FROM risk_predict('{tmp}/labs.parquet', '{tmp}/trees.parquet', '{tmp}/people.parquet', '{tmp}/people.parquet') ORDER BY 1",
        // Patients are regrouped between two calls.
        "SELECT * FROM event_counts((SELECT patient_id % 2 AS patient_id, time, code FROM observation_window(e, (SELECT DISTINCT CAST(patient_id AS INT) AS patient_id, DATE '2017-01-01' AS index_time FROM e), 360))) ORDER BY 1, 2",
        "SELECT count(*) FROM observation_window(e, (SELECT column1 AS patient_id, DATE '2018-01-01' AS index_time FROM few), 900)",
        "SELECT * FROM chrono_predict(e, '{tmp}/chrono.parquet', 30) ORDER BY patient_id, code",
        "SELECT count(*), round(sum(weight), 6) FROM signature_embed(temporal_graph(e, 30, 90), 3, 0.1)",
        "SELECT count(*) FILTER (WHERE patient_id % 2 = 0) OVER (ORDER BY patient_id) FROM (SELECT DISTINCT patient_id FROM e) ORDER BY 1",
        "SELECT a.patient_id, lag(b.patient_id) IGNORE NULLS OVER (ORDER BY a.patient_id), 1 FROM (SELECT DISTINCT patient_id FROM e) a
         LEFT JOIN (SELECT column1 AS patient_id FROM few) b ON a.patient_id = b.patient_id ORDER BY 1",
        "SELECT \"T.x\".code, max(time) FROM e AS \"T.x\" WHERE patient_id = 7 GROUP BY 1 ORDER BY 1",
        "SELECT code FROM e WHERE patient_id = 7 GROUP BY 1 UNION ALL SELECT min(code) FROM e UNION ALL SELECT 'a' ORDER BY 1",
        "SELECT count(*) FROM (SELECT 1 FROM e UNION ALL SELECT max(patient_id) FROM e)",
        "SELECT count(*) FROM (SELECT DISTINCT patient_id p FROM e WHERE patient_id < 9) a FULL JOIN (SELECT max(patient_id) p FROM e) b ON a.p > b.p",
        "SELECT count(*) FROM (SELECT max(patient_id) + 1 p FROM e) a LEFT JOIN (SELECT DISTINCT patient_id p FROM e) b USING (p)",
        "SELECT count(*) FROM few WHERE column1 NOT IN (SELECT DISTINCT nullif(patient_id, 3) FROM e)",
        "SELECT count(*), count(code) FROM few FULL JOIN (SELECT DISTINCT patient_id, code FROM e) ON column1 = patient_id AND code > 'rx'",
        "SELECT count(*) FROM e a WHERE EXISTS (SELECT 1 FROM few WHERE column1 IS NOT DISTINCT FROM a.patient_id)",
        "SELECT count(*) FROM (SELECT code FROM e EXCEPT ALL SELECT code FROM e WHERE patient_id = 7)",
        "WITH r AS (SELECT patient_id, random() AS draw FROM e GROUP BY 1) SELECT count(*) FROM r JOIN r s USING (patient_id, draw)",
        "SELECT sum(patient_id), EXTRACT(EPOCH FROM avg(time::TIMESTAMP - DATE '1950-01-01'))::BIGINT, median(time) FROM e",
        "WITH s AS (SELECT * FROM e ORDER BY time DESC, patient_id, code) SELECT patient_id + 1, code FROM s LIMIT 3",
        "SELECT roc_auc(patient_id % 2 = 0, weight) FROM event_counts(e)",
        "SELECT count(*) FROM (SELECT DISTINCT patient_id, unnest(codes) FROM (SELECT patient_id, array_agg(code) AS codes FROM e GROUP BY 1))",
        "CREATE TABLE t AS SELECT * FROM e; CREATE OR REPLACE TABLE t AS SELECT code FROM t WHERE patient_id < 9; SELECT count(*) FROM t",
    ] {
        let sql = format!("{views} {query}");
        assert_eq!(cluster.submit(&sql).lines().skip(1).collect::<Vec<_>>(), cluster.run_locally(&sql), "{query}");
    }
    // A relative name reads as a schema and a table.
    let query = "SELECT code, max(time) FROM '{tmp}/e.parquet' WHERE patient_id = 7 GROUP BY 1 UNION ALL SELECT min(feature), NULL FROM event_counts(read_csv('{tmp}/e.csv')) ORDER BY 1, 2";
    assert_eq!(
        cluster.submit(&query.replace("{tmp}/", "")).lines().skip(1).collect::<Vec<_>>(),
        cluster.run_locally(query)
    );
    let (code, _, message) = cluster.try_submit(&format!(
        "{views} SELECT * FROM signature_transform(temporal_graph(e, 30, 90), '{{tmp}}/chrono.parquet')"
    ));
    assert!(code == 3 && message.contains("not a signature model"), "{message}");
}

/// `PHENOSQL_ROUNDS=500` makes it search longer.
#[test]
fn random_queries_agree_with_one_machine() {
    let cluster = Cluster::start();
    cluster.run_locally(queries::FILES);
    for seed in 0..std::env::var("PHENOSQL_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap()) {
        let sql = queries::random(seed);
        assert_eq!(cluster.submit(&sql).lines().skip(1).collect::<Vec<_>>(), cluster.run_locally(&sql), "{sql}");
    }
}
