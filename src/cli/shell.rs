//! A session whose work can be stopped by a signal.

use std::sync::Arc;
use std::time::Duration;

use datafusion::prelude::SessionConfig;
use futures::future::OptionFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use super::{Fault, Options, Status, terminal};
use crate::engine::{Gauge, Progress, Tally, default_memory_limit};
use crate::session::{Session, Work, Workers, resources};
use crate::sources::Rehearsal;
use crate::storage::Scratch;

/// How long stopped work is given to clear up after itself.
const GRACE: Duration = Duration::from_millis(500);

const GAUGE_PERIOD: Duration = Duration::from_millis(20);

pub struct Shell {
    pub session: Session,
    /// The memory past which work is stopped, whatever the pool knows of it.
    ceiling: usize,
    workers: Option<Workers>,
    /// Apart from the workers, so that signals are heard however busy those are.
    listener: Runtime,
    interrupt: Signal,
    terminate: Option<Signal>,
}

impl Shell {
    pub fn new(options: &Options, is_interactive: bool) -> Result<Self, Fault> {
        let mut config = SessionConfig::new();
        let threads = options.threads.unwrap_or(config.target_partitions());
        if options.check {
            config.set_extension(Arc::new(Rehearsal::default()));
        }
        if let Some(rewriter) = &options.rewriter {
            config.set_extension(Arc::clone(rewriter));
        }
        if options.record.is_some() {
            config.set_extension(Arc::new(Tally::default()));
        }
        if terminal::shows_progress() && !options.quiet {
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
        let (interrupt, terminate) = {
            let _listener = listener.enter();
            // Once this is handled, passing a limit on file size is an error, and no longer the end of the process.
            drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
            // At a prompt nobody would be listening, so there SIGTERM keeps its usual effect.
            (signal(SignalKind::interrupt())?, (!is_interactive).then(|| signal(SignalKind::terminate())).transpose()?)
        };
        // A limit that was given is for queries, and the program itself needs some room beside it.
        let ceiling =
            memory_limit.saturating_add((memory_limit / 5).max(options.memory_limit.map_or(0, |_| 200 << 20)));
        Ok(Self { session, ceiling, workers: Some(workers), listener, interrupt, terminate })
    }

    /// As [`Self::wait`], with progress on a terminal.
    pub fn supervise<T: Send + 'static>(&mut self, work: impl Work<T>) -> Result<T, Fault> {
        self.run(work, self.session.context().copied_config().get_extension())
    }

    /// Runs `work` until it ends, a signal comes or memory runs out.
    pub fn wait<T: Send + 'static>(&mut self, work: impl Work<T>) -> Result<T, Fault> {
        self.run(work, None)
    }

    fn run<T: Send + 'static>(&mut self, work: impl Work<T>, progress: Option<Arc<Progress>>) -> Result<T, Fault> {
        let workers = self.workers.as_ref().expect("the workers last as long as the shell");
        let (finish, mut finished) = oneshot::channel();
        let stop = workers.start(&self.session, work, |outcome| drop(finish.send(outcome)))?;
        self.listener.block_on(async {
            let fault = tokio::select! {
                biased;
                Some(_) = OptionFuture::from(self.terminate.as_mut().map(Signal::recv)) => Status::Terminated.because("terminated"),
                _ = self.interrupt.recv() => Status::Interrupted.because("interrupted"),
                outcome = &mut finished => return outcome.map_err(|_| Fault::panic())?,
                Some(never) = OptionFuture::from(progress.as_deref().map(terminal::show)) => match never {},
                fault = outgrown(self.ceiling) => fault,
            };
            drop(stop);
            drop(tokio::time::timeout(GRACE, finished).await);
            Err(fault)
        })
    }
}

/// Tables, results and DataFusion's buffers are not in the pool's accounts, and the kernel would not say why it killed.
async fn outgrown(ceiling: usize) -> Fault {
    tokio::time::sleep(GAUGE_PERIOD).await;
    let Some(mut gauge) = Gauge::new() else { return std::future::pending().await };
    // Memory that is already held must not stop the statement that would free it.
    let ceiling = ceiling.max(gauge.resident_bytes());
    while gauge.resident_bytes() <= ceiling {
        tokio::time::sleep(GAUGE_PERIOD).await;
    }
    Status::OutOfResources.because(format!(
        "memory has grown past {} MB; raise the memory limit, or COPY a large result to a file instead of keeping it in a table",
        ceiling >> 20
    ))
}

impl Drop for Shell {
    fn drop(&mut self) {
        if let Some(workers) = self.workers.take() {
            workers.shut_down(4 * GRACE);
        }
        Scratch::clear_again();
    }
}
