//! Runs work in the command's session, and stops it on a signal or when the process uses too much memory.

use std::sync::Arc;
use std::time::Duration;

use datafusion::prelude::SessionConfig;
use futures::future::OptionFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use super::options::CommandLine;
use super::terminal;
use crate::engine::{Gauge, Progress, Tally, default_memory_limit};
use crate::session::{Fault, Session, Status, Work, Workers, resources};
use crate::sources::DryRunOutputs;
use crate::storage::Scratch;

/// How long stopped work is given to clear up after itself.
const CLEANUP_TIMEOUT: Duration = Duration::from_millis(500);

/// How often the memory of the process is measured.
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct Supervisor {
    pub session: Session,
    /// Work is stopped when the process holds more bytes than this, whether or not the memory pool has counted them.
    ceiling: usize,
    /// This is `None` only while the supervisor is being dropped.
    workers: Option<Workers>,
    /// A runtime apart from the workers, so that signals are received however busy those are.
    listener: Runtime,
    interrupt: Signal,
    terminate: Option<Signal>,
}

impl Supervisor {
    pub fn new(options: &CommandLine, is_interactive: bool) -> Result<Self, Fault> {
        let mut config = SessionConfig::new();
        let threads = options.threads.unwrap_or(config.target_partitions());
        if options.check {
            config.set_extension(Arc::new(DryRunOutputs::default()));
        }
        if let Some(rewriter) = &options.rewriter {
            config.set_extension(Arc::clone(rewriter));
        }
        if options.record.is_some() {
            config.set_extension(Arc::new(Tally::default()));
        }
        if terminal::can_show_progress() && !options.quiet {
            config.set_extension(Arc::new(Progress::default()));
        }
        let memory_limit = options.memory_limit.unwrap_or_else(default_memory_limit);
        let session = Session::with_config(config.with_target_partitions(threads), resources(Some(memory_limit))?);
        let quiet = options.quiet;
        crate::on_notice(session.context(), move |notice| {
            if !quiet {
                terminal::tell("notice", notice)
            }
        });
        let workers = Workers::new(threads)?;
        let listener = Builder::new_current_thread().enable_all().build()?;
        let in_listener = listener.enter();
        // Once SIGXFSZ has a handler, passing the limit on file size is an error rather than the end of the process.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let interrupt = signal(SignalKind::interrupt())?;
        // Nothing listens for signals while the prompt waits, so there SIGTERM keeps its default effect.
        let terminate = (!is_interactive).then(|| signal(SignalKind::terminate())).transpose()?;
        drop(in_listener);
        // A limit that the user gave is for queries, and the program itself needs some room beside it.
        let min_headroom = if options.memory_limit.is_some() { 200 << 20 } else { 0 };
        let ceiling = memory_limit.saturating_add((memory_limit / 5).max(min_headroom));
        Ok(Self { session, ceiling, workers: Some(workers), listener, interrupt, terminate })
    }

    /// Runs `work` as [`Self::wait`] does, and shows its progress on a terminal.
    pub fn supervise<T: Send + 'static>(&mut self, work: impl Work<T>) -> Result<T, Fault> {
        self.run(work, self.session.context().copied_config().get_extension())
    }

    /// Runs `work` until it ends, a signal comes or memory runs out.
    pub fn wait<T: Send + 'static>(&mut self, work: impl Work<T>) -> Result<T, Fault> {
        self.run(work, None)
    }

    fn run<T: Send + 'static>(&mut self, work: impl Work<T>, progress: Option<Arc<Progress>>) -> Result<T, Fault> {
        let workers = self.workers.as_ref().expect("the workers last as long as the supervisor");
        let (sender, mut finished) = oneshot::channel();
        let stop = workers.start(&self.session, work, |outcome| drop(sender.send(outcome)))?;
        self.listener.block_on(async {
            let fault = tokio::select! {
                biased;
                Some(_) = OptionFuture::from(self.terminate.as_mut().map(Signal::recv)) => Status::Terminated.because("terminated"),
                _ = self.interrupt.recv() => Status::Interrupted.because("interrupted"),
                outcome = &mut finished => return outcome.map_err(|_| Fault::panic())?,
                Some(never) = OptionFuture::from(progress.as_deref().map(terminal::show_progress)) => match never {},
                fault = watch_memory(self.ceiling) => fault,
            };
            drop(stop);
            drop(tokio::time::timeout(CLEANUP_TIMEOUT, finished).await);
            Err(fault)
        })
    }
}

/// Returns once the process holds more than `ceiling` bytes. The memory pool does not count tables, results or
/// DataFusion's buffers, and the operating system would kill the process without saying why.
async fn watch_memory(ceiling: usize) -> Fault {
    tokio::time::sleep(MEMORY_CHECK_INTERVAL).await;
    let Some(mut gauge) = Gauge::new() else { return std::future::pending().await };
    // Memory that is already held must not stop the statement that would free it.
    let ceiling = ceiling.max(gauge.resident_bytes());
    while gauge.resident_bytes() <= ceiling {
        tokio::time::sleep(MEMORY_CHECK_INTERVAL).await;
    }
    Status::OutOfResources.because(format!(
        "memory has grown past {} MB; raise the memory limit, or COPY a large result to a file instead of keeping it in a table",
        ceiling >> 20
    ))
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some(workers) = self.workers.take() {
            workers.shut_down(4 * CLEANUP_TIMEOUT);
        }
        Scratch::clear_again();
    }
}
