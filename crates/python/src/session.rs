//! The native classes that Python's `Session` and `Result` wrap.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use phenosql::datafusion::arrow::array::RecordBatch;
use phenosql::datafusion::common::TableReference;
use phenosql::datafusion::prelude::SessionConfig;
use phenosql::{Fault, Work, Workers};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3_arrow::PyRecordBatchReader;

use crate::errors::{Error, to_exception};
use crate::{export, import, values};

/// How often a waiting call lets Python see Ctrl-C.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

#[pyclass(frozen)]
pub struct Session {
    session: phenosql::Session,
    workers: Workers,
    /// Notices that the workers have raised and that have not yet been passed to `logging`.
    notices: Arc<Mutex<Vec<String>>>,
    /// The process that started the workers. A forked child has another id, and no workers.
    process_id: u32,
}

/// The result of a statement, held in memory.
#[pyclass(frozen)]
pub struct Answer(Arc<phenosql::Answer>);

#[pymethods]
impl Session {
    #[new]
    fn new(threads: Option<usize>, memory_limit: Option<&str>) -> PyResult<Self> {
        let config = SessionConfig::new();
        let threads = threads.unwrap_or(config.target_partitions());
        let limit = memory_limit.map(phenosql::cli::size).transpose();
        let limit = limit.map_err(|advice| PyValueError::new_err(format!("memory_limit: {advice}")))?;
        let resources = phenosql::resources(limit).map_err(to_exception)?;
        let session = phenosql::Session::with_config(config.with_target_partitions(threads), resources);
        let notices = Arc::<Mutex<Vec<_>>>::default();
        let pending = Arc::clone(&notices);
        phenosql::on_notice(session.context(), move |notice| {
            pending.lock().unwrap_or_else(PoisonError::into_inner).push(notice.to_owned())
        });
        Ok(Self { session, workers: Workers::new(threads)?, notices, process_id: std::process::id() })
    }

    /// Copies the rows of `stream` into the table `name`, and replaces any table of that name.
    fn register(&self, py: Python, name: &str, stream: PyRecordBatchReader) -> PyResult<()> {
        let table = import::read_table(py, stream)?;
        let name = TableReference::bare(name.to_lowercase());
        self.session.context().deregister_table(name.clone()).map_err(to_exception)?;
        self.session.context().register_table(name, Arc::new(table)).map(drop).map_err(to_exception)
    }

    fn sql(&self, py: Python, text: String, parameters: &Bound<PyDict>) -> PyResult<Answer> {
        let variables = parameters.iter().map(|(name, value)| Ok((name.extract()?, values::variable(&value)?)));
        let variables = variables.collect::<PyResult<Vec<_>>>()?;
        let answer = self.wait(py, async move |session| session.run(&text, &variables).await)?;
        Ok(Answer(Arc::new(answer)))
    }

    fn html(&self, py: Python, answer: &Answer) -> PyResult<String> {
        let answer = Arc::clone(&answer.0);
        self.wait(py, async move |session| Ok(answer.html(session.context()).await?))
    }
}

impl Session {
    /// Runs `work` on the workers, and waits for it without the GIL. If a signal's handler raises, the work is stopped.
    fn wait<T: Send + 'static>(&self, py: Python, work: impl Work<T>) -> PyResult<T> {
        if self.process_id != std::process::id() {
            return Err(Error::new_err(
                "threads do not survive a fork; use multiprocessing's 'spawn', and connect in each process",
            ));
        }
        let (sender, mut receiver) = mpsc::channel();
        let _stop_on_drop = self.workers.start(&self.session, work, move |outcome| drop(sender.send(outcome)))?;
        loop {
            // A receiver is not `Sync`, so only a mutable reference to it may enter the closure.
            let receiver = &mut receiver;
            let outcome = py.detach(move || receiver.recv_timeout(SIGNAL_CHECK_INTERVAL));
            let notices = std::mem::take(&mut *self.notices.lock().unwrap_or_else(PoisonError::into_inner));
            for notice in notices {
                py.import("logging")?
                    .call_method1("getLogger", ("phenosql",))?
                    .call_method1("warning", ("%s", notice))?;
            }
            match outcome {
                Ok(outcome) => return outcome.map_err(to_exception),
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => return Err(to_exception(Fault::panic())),
            }
        }
    }
}

#[pymethods]
impl Answer {
    fn stream(&self) -> PyRecordBatchReader {
        export::stream(&self.0)
    }

    fn rows(&self) -> usize {
        self.0.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn text(&self) -> PyResult<String> {
        self.0.text().map_err(to_exception)
    }
}
