//! A session and its answers.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use phenosql::datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use phenosql::datafusion::arrow::error::ArrowError;
use phenosql::datafusion::arrow::ipc::reader::StreamReader;
use phenosql::datafusion::arrow::ipc::writer::StreamWriter;
use phenosql::datafusion::common::TableReference;
use phenosql::datafusion::datasource::MemTable;
use phenosql::datafusion::error::Result;
use phenosql::datafusion::prelude::SessionConfig;
use phenosql::{Fault, Work, Workers};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::{raised, values};

const BATCH_ROWS: usize = 8192;
/// How often a waiting call lets Python see Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(50);

#[pyclass(frozen)]
pub struct Session {
    session: phenosql::Session,
    workers: Workers,
    notices: Arc<Mutex<Vec<String>>>,
    process: u32,
}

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
        let resources = phenosql::resources(limit).map_err(raised)?;
        let session = phenosql::Session::with_config(config.with_target_partitions(threads), resources);
        let notices = Arc::<Mutex<Vec<_>>>::default();
        let heard = Arc::clone(&notices);
        phenosql::on_notice(session.context(), move |own| {
            heard.lock().unwrap_or_else(PoisonError::into_inner).push(own.to_owned())
        });
        Ok(Self { session, workers: Workers::new(threads)?, notices, process: std::process::id() })
    }

    /// There is at least one message, and each is a whole stream.
    fn register(&self, name: &str, messages: &Bound<PyAny>) -> PyResult<()> {
        let (mut schema, mut slices) = (None, Vec::new());
        for message in messages.try_iter()? {
            let message = message?;
            let read = |bytes| -> Result<_> {
                let reader = StreamReader::try_new(bytes, None)?;
                Ok((reader.schema(), reader.collect::<Result<Vec<RecordBatch>, _>>()?))
            };
            let (own, batches) = read(message.cast::<PyBytes>()?.as_bytes()).map_err(raised)?;
            schema = Some(own);
            for batch in batches {
                let starts = (0..batch.num_rows()).step_by(BATCH_ROWS);
                slices.extend(starts.map(|start| batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start))));
            }
        }
        let table = MemTable::try_new(schema.expect("there is a message"), vec![slices]).map_err(raised)?;
        let name = TableReference::bare(name.to_lowercase());
        self.session.context().deregister_table(name.clone()).map_err(raised)?;
        self.session.context().register_table(name, Arc::new(table)).map(drop).map_err(raised)
    }

    fn sql(&self, py: Python, text: String, parameters: &Bound<PyDict>) -> PyResult<Answer> {
        let variables = parameters.iter().map(|(name, value)| Ok((name.extract()?, values::variable(&value)?)));
        let variables = variables.collect::<PyResult<Vec<_>>>()?;
        self.wait(py, async move |session| session.run(&text, &variables).await).map(|own| Answer(Arc::new(own)))
    }

    fn html(&self, py: Python, answer: &Answer) -> PyResult<String> {
        let answer = Arc::clone(&answer.0);
        self.wait(py, async move |session| Ok(answer.html(session.context()).await?))
    }
}

impl Session {
    /// Without the GIL. If a signal's handler raises, the work is dropped.
    fn wait<T: Send + 'static>(&self, py: Python, work: impl Work<T>) -> PyResult<T> {
        if self.process != std::process::id() {
            return Err(crate::Error::new_err(
                "threads do not survive a fork; use multiprocessing's 'spawn', and connect in each process",
            ));
        }
        let (finish, mut finished) = mpsc::channel();
        let _stop = self.workers.start(&self.session, work, move |outcome| drop(finish.send(outcome)))?;
        loop {
            let receiver = &mut finished;
            let outcome = py.detach(move || receiver.recv_timeout(PATIENCE));
            let notices = std::mem::take(&mut *self.notices.lock().unwrap_or_else(PoisonError::into_inner));
            for notice in notices {
                py.import("logging")?
                    .call_method1("getLogger", ("phenosql",))?
                    .call_method1("warning", ("%s", notice))?;
            }
            match outcome {
                Ok(outcome) => return outcome.map_err(raised),
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => return Err(raised(Fault::panic())),
            }
        }
    }
}

#[pymethods]
impl Answer {
    /// Of messages. An empty result has one, for its columns.
    fn __len__(&self) -> usize {
        self.0.batches.len().max(1)
    }

    fn message<'py>(&self, py: Python<'py>, number: usize) -> PyResult<Bound<'py, PyBytes>> {
        let write = || -> Result<_> {
            let mut writer = StreamWriter::try_new(Vec::new(), &self.0.schema)?;
            self.0.batches.get(number).map(|batch| writer.write(&compacted(batch)?)).transpose()?;
            Ok(writer.into_inner()?)
        };
        Ok(PyBytes::new(py, &py.detach(write).map_err(raised)?))
    }

    fn rows(&self) -> usize {
        self.0.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn text(&self) -> PyResult<String> {
        self.0.text().map_err(raised)
    }
}

/// IPC writes all the text that a view's buffers hold, such as a whole vocabulary, with each batch.
fn compacted(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let compact = |own: &ArrayRef| own.as_string_view_opt().map_or(Arc::clone(own), |views| Arc::new(views.gc()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), batch.columns().iter().map(compact).collect(), &options)
}
