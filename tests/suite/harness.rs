//! What the tests share: a session to run SQL in, the `phenosql` command, and the public data sets.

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
    /// If this is `None`, SQL goes straight to the context, as it does in a program that embeds phenosql.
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

    /// Wraps a context that the test has set up, with no `Session` around it.
    pub fn on(context: SessionContext) -> Self {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let collected = Arc::clone(&notices);
        phenosql::on_notice(&context, move |notice| collected.lock().unwrap().push(notice.to_owned()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { context, session: None, runtime, folder: TempDir::new().unwrap(), notices }
    }

    fn expand(&self, sql: &str) -> String {
        sql.replace("{tmp}", self.folder.path().to_str().unwrap())
    }

    async fn data_frame(&self, sql: &str) -> Result<DataFrame> {
        match &self.session {
            Some(session) => session.sql(sql).await.map_err(|fault| DataFusionError::External(fault.into())),
            None => self.context.sql(sql).await,
        }
    }

    /// Words an error as a user would see it. A `Session` rewrites DataFusion's messages.
    fn as_reported(&self, error: DataFusionError) -> DataFusionError {
        if self.session.is_some() { DataFusionError::External(Fault::from(error).into()) } else { error }
    }

    /// Runs statements separated by semicolons, and returns the result of the last.
    pub fn try_run(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        self.runtime.block_on(async {
            let mut batches = Vec::new();
            for statement in self.expand(sql).split(';').filter(|statement| !statement.trim().is_empty()) {
                batches = self.data_frame(statement).await?.collect().await.map_err(|error| self.as_reported(error))?;
            }
            Ok(batches)
        })
    }

    /// Returns the result of the last statement, with each cell as text.
    pub fn try_rows(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        Ok(self.try_run(sql)?.iter().flat_map(cells).collect())
    }

    /// Plans one statement without running it.
    pub fn try_plan(&self, sql: &str) -> Result<()> {
        self.runtime.block_on(async {
            self.data_frame(&self.expand(sql)).await?.create_physical_plan().await?;
            Ok(())
        })
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}\n{error}"),
        }
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> &Self {
        self.rows(sql);
        self
    }

    /// Returns the result as one line. Cells are joined by spaces, and the sorted rows are joined by `" | "`.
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

    /// Asserts that the SQL fails with an error that contains `expected`.
    #[track_caller]
    pub fn fails(&self, sql: &str, expected: &str) {
        let Err(error) = self.try_run(sql) else { panic!("no error from {sql}") };
        assert!(error.to_string().contains(expected), "{sql}\nexpected: {expected}\ngot: {error}");
    }

    /// Asserts that the statement fails while it is planned, before anything runs.
    #[track_caller]
    pub fn is_refused(&self, sql: &str, expected: &str) {
        let Err(error) = self.try_plan(sql) else { panic!("no error from planning {sql}") };
        assert!(error.to_string().contains(expected), "{sql}\nexpected: {expected}\ngot: {error}");
    }

    /// Returns the notices given since the last call, one to a line.
    pub fn notices(&self) -> String {
        std::mem::take(&mut *self.notices.lock().unwrap()).join("\n")
    }

    /// Asserts that a notice since the last check contains `expected`.
    #[track_caller]
    pub fn told(&self, expected: &str) {
        let notices = self.notices();
        assert!(notices.contains(expected), "expected: {expected}\ngot: {notices}");
    }

    /// Writes a file in the scratch folder, making its parent folders.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Creates or replaces a table. `rows` is a VALUES list.
    #[track_caller]
    pub fn table(&self, name: &str, columns: &str, rows: &str) -> &Self {
        self.run(&format!("CREATE OR REPLACE TABLE {name} AS SELECT * FROM (VALUES {rows}) AS t({columns})"))
    }
}

/// Returns the rows of a batch, with each cell as text.
fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> =
        batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
    (0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()).collect()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Returns the path of a public data set, which is not in the repository. Without it a test is skipped, except in CI.
pub fn public_data(name: &str) -> Option<String> {
    let root = std::env::var_os("PHENOSQL_DATA").map_or(repository().join("../shared/data"), PathBuf::from);
    let path = root.join(name);
    let path_text = path.to_str().unwrap();
    or_skip(path.exists().then(|| path_text.to_owned()), path_text)
}

/// Finds a program on the PATH. Without it a test is skipped, except in CI.
pub fn program(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap();
    or_skip(std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file()), name)
}

fn or_skip<T>(resource: Option<T>, name: &str) -> Option<T> {
    if resource.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI needs {name}");
        // This writes to stderr directly, because the test runner hides `eprintln!` from a test that passes.
        std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: no {name}\n").as_bytes()).unwrap();
    }
    resource
}

/// The exit code and output of a process that has ended.
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub const PHENOSQL: &str = env!("CARGO_BIN_EXE_phenosql");

/// Runs the `phenosql` command in `folder`.
pub fn command(folder: &Path, arguments: &[&str]) -> Outcome {
    outcome_of(Command::new(PHENOSQL).current_dir(folder).args(arguments))
}

pub fn outcome_of(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code(), stdout, stderr }
}

/// Makes a scratch folder with a copy of the repository's `datasets`.
pub fn workspace() -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join("datasets")).unwrap();
    for file in ["datasets/events.parquet", "datasets/visits.parquet"] {
        std::fs::copy(repository().join(file), folder.path().join(file)).unwrap();
    }
    folder
}

/// Runs a script from the repository's `sql` folder in `folder`, and returns what it printed as CSV.
///
/// Each variable is written as `name=value`. The script must succeed.
#[track_caller]
pub fn run_script(folder: &Path, name: &str, variables: &[&str]) -> String {
    let script = repository().join("sql").join(name);
    let mut arguments = vec!["run", script.to_str().unwrap(), "--format", "csv"];
    arguments.extend(variables.iter().flat_map(|variable| ["--set", variable]));
    let outcome = command(folder, &arguments);
    assert_eq!(outcome.code, Some(0), "{name}: {}", outcome.stderr);
    outcome.stdout
}
