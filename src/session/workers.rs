//! Threads that run a session's work for a caller that is not async, and that stop it on demand.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::fault::Fault;
use super::runner::Session;
use crate::engine::blaming_damaged_files;

/// The stack of a thread that plans queries. Planning recurses once for each operator of an expression and each step of
/// a query.
pub const STACK_BYTES: usize = 256 << 20;

/// An async closure that is given a session and produces a `T`.
pub trait Work<T>: AsyncFnOnce(&Session) -> Result<T, Fault> + Send + 'static {}

impl<T, W: AsyncFnOnce(&Session) -> Result<T, Fault> + Send + 'static> Work<T> for W {}

/// The runtime on which queries execute.
pub struct Workers(Runtime);

/// A handle to running work. Dropping it stops the work.
pub struct Stopper(#[expect(dead_code, reason = "it acts when it is dropped")] oneshot::Sender<()>);

impl Workers {
    pub fn new(threads: usize) -> io::Result<Self> {
        Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_stack_size(STACK_BYTES / 8)
            .enable_all()
            .build()
            .map(Self)
    }

    /// Runs `work` on a new thread, since planning and printing can block, and passes its outcome to `deliver`. If the
    /// work is stopped, or panics for any reason but a damaged file, `deliver` is dropped without being called.
    pub fn start<T>(
        &self,
        session: &Session,
        work: impl Work<T>,
        deliver: impl FnOnce(Result<T, Fault>) + Send + 'static,
    ) -> io::Result<Stopper> {
        let session = session.clone();
        let runtime = self.0.handle().clone();
        let (stop, stopped) = oneshot::channel();
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let outcome = runtime.block_on(async {
                tokio::select! {
                    biased;
                    _ = stopped => None,
                    outcome = blaming_damaged_files(session.context(), work(&session)) => Some(outcome),
                }
            });
            outcome.map(deliver);
        })?;
        Ok(Stopper(stop))
    }

    /// Stops the threads, waiting up to `patience` for work that has been stopped to clear up after itself.
    pub fn shut_down(self, patience: Duration) {
        self.0.shutdown_timeout(patience);
    }
}
