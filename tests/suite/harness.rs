use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use phenosql::{Fault, Session};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// A session with a scratch folder, which SQL reaches as `{tmp}`.
pub struct Db {
    pub context: SessionContext,
    /// Without one, SQL goes straight to the context, as in a host's program.
    session: Option<Session>,
    pub runtime: Runtime,
    pub folder: TempDir,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Db {
    pub fn new() -> Self {
        Self::with_threads(2)
    }

    pub fn with_threads(threads: usize) -> Self {
        let session = Session::with_config(SessionConfig::new().with_target_partitions(threads), Arc::default());
        Self { session: Some(session.clone()), ..Self::on(session.context().clone()) }
    }

    pub fn on(context: SessionContext) -> Self {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&notices);
        phenosql::on_notice(&context, move |notice| heard.lock().unwrap().push(notice.to_owned()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { context, session: None, runtime, folder: TempDir::new().unwrap(), notices }
    }

    fn expand(&self, sql: &str) -> String {
        sql.replace("{tmp}", self.folder.path().to_str().unwrap())
    }

    async fn frame(&self, sql: &str) -> Result<DataFrame> {
        match &self.session {
            Some(session) => session.sql(sql).await.map_err(|fault| DataFusionError::External(fault.into())),
            None => self.context.sql(sql).await,
        }
    }

    /// A session's users are given its own words for an error.
    fn as_told(&self, error: DataFusionError) -> DataFusionError {
        if self.session.is_some() { DataFusionError::External(Fault::from(error).into()) } else { error }
    }

    /// The result of the last statement.
    pub fn try_run(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        self.runtime.block_on(async {
            let mut batches = Vec::new();
            for statement in self.expand(sql).split(';').filter(|statement| !statement.trim().is_empty()) {
                batches = self.frame(statement).await?.collect().await.map_err(|error| self.as_told(error))?;
            }
            Ok(batches)
        })
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        match self.try_run(sql) {
            Ok(batches) => batches.iter().flat_map(cells).collect(),
            Err(error) => panic!("{sql}\n{error}"),
        }
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> &Self {
        self.rows(sql);
        self
    }

    /// Cells joined by spaces, and rows, sorted, by `" | "`.
    #[track_caller]
    pub fn text(&self, sql: &str) -> String {
        let mut lines: Vec<_> = self.rows(sql).iter().map(|row| row.join(" ")).collect();
        lines.sort();
        lines.join(" | ")
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> f64 {
        self.text(sql).parse().unwrap()
    }

    #[track_caller]
    pub fn fails(&self, sql: &str, expected: &str) {
        let Err(error) = self.try_run(sql) else { panic!("no error from {sql}") };
        assert!(error.to_string().contains(expected), "{sql}\nexpected: {expected}\ngot: {error}");
    }

    /// Fails without being run.
    #[track_caller]
    pub fn is_refused(&self, sql: &str, expected: &str) {
        let planned =
            self.runtime.block_on(async { self.frame(&self.expand(sql)).await?.create_physical_plan().await });
        let Err(error) = planned else { panic!("no error from planning {sql}") };
        assert!(error.to_string().contains(expected), "{sql}\nexpected: {expected}\ngot: {error}");
    }

    /// The notices since the last call.
    pub fn notices(&self) -> String {
        std::mem::take(&mut *self.notices.lock().unwrap()).join("\n")
    }

    #[track_caller]
    pub fn told(&self, expected: &str) {
        let notices = self.notices();
        assert!(notices.contains(expected), "expected: {expected}\ngot: {notices}");
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// A table of `rows`, a VALUES list.
    #[track_caller]
    pub fn table(&self, name: &str, columns: &str, rows: &str) -> &Self {
        self.run(&format!("CREATE OR REPLACE TABLE {name} AS SELECT * FROM (VALUES {rows}) AS t({columns})"))
    }
}

fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> =
        batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
    (0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()).collect()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Public data is not in the repository. Without it a test is skipped, except in CI.
pub fn public_data(name: &str) -> Option<String> {
    let root = std::env::var_os("PHENOSQL_DATA").map_or(repository().join("../shared/data"), PathBuf::from);
    let path = root.join(name);
    let name = path.to_str().unwrap().to_owned();
    or_skip(path.exists().then(|| name.clone()), &name)
}

/// Likewise for a program that is not on the PATH.
pub fn program(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap();
    or_skip(std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file()), name)
}

fn or_skip<T>(found: Option<T>, name: &str) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI needs {name}");
        // Written directly, since the test runner hides `eprintln!` from a test that passes.
        std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: no {name}\n").as_bytes()).unwrap();
    }
    found
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub const PHENOSQL: &str = env!("CARGO_BIN_EXE_phenosql");

pub fn command(folder: &Path, arguments: &[&str]) -> Outcome {
    outcome_of(Command::new(PHENOSQL).current_dir(folder).args(arguments))
}

pub fn outcome_of(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code(), stdout, stderr }
}

/// A scratch folder that has the repository's `datasets`.
pub fn workspace() -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join("datasets")).unwrap();
    for file in ["datasets/events.parquet", "datasets/visits.parquet"] {
        std::fs::copy(repository().join(file), folder.path().join(file)).unwrap();
    }
    folder
}
