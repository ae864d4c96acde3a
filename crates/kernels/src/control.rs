//! How a caller cancels a kernel, limits its memory and follows its progress.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::error::{Error, Result};

/// The caller's side of a long computation. Kernels call it from any thread.
pub trait Control: Sync {
    /// Fails once the caller no longer wants the result.
    fn checkpoint(&self) -> Result<()>;
    /// Reserves `bytes` from the memory pool, or fails if that would exceed its limit.
    fn reserve(&self, bytes: usize) -> Result<()>;
    /// Returns `bytes` that were reserved earlier to the pool.
    fn release(&self, bytes: usize);
    /// Reports how many steps of a stage, such as "pass" or "fold", are done.
    fn report(&self, _stage: &'static str, _done: usize, _extent: Extent) {}
}

/// How many steps a stage has.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Exactly(usize),
    AtMost(usize),
    Unknown,
}

/// A [`Control`] that never cancels, and has no memory limit.
pub struct Unlimited;

impl Control for Unlimited {
    fn checkpoint(&self) -> Result<()> {
        Ok(())
    }

    fn reserve(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn release(&self, _: usize) {}
}

/// Runs `produce` on the tasks in parallel, and passes the outputs to `consume` in the tasks' order.
///
/// The tasks run in waves of a few for each thread, so only one wave's outputs are in memory at a time.
pub fn in_waves<Task: Sync, Output: Send, E: From<Error> + Send>(
    tasks: &[Task],
    control: &dyn Control,
    produce: impl Fn(&Task) -> Result<Output, E> + Sync,
    mut consume: impl FnMut(Vec<Output>) -> Result<(), E>,
) -> Result<(), E> {
    let waves = tasks.chunks(8 * rayon::current_num_threads());
    let extent = Extent::Exactly(waves.len());
    control.report("block", 0, extent);
    for (wave, done) in waves.zip(1..) {
        control.checkpoint()?;
        consume(wave.par_iter().with_max_len(1).map(&produce).collect::<Result<_, E>>()?)?;
        control.report("block", done, extent);
    }
    Ok(())
}

/// A [`Control`] that forwards to another. When it is dropped, it releases whatever is still reserved through it.
pub struct Scope<'a> {
    control: &'a dyn Control,
    reserved: AtomicUsize,
}

impl<'a> Scope<'a> {
    pub fn new(control: &'a dyn Control) -> Self {
        Self { control, reserved: AtomicUsize::new(0) }
    }
}

impl Control for Scope<'_> {
    fn checkpoint(&self) -> Result<()> {
        self.control.checkpoint()
    }

    fn reserve(&self, bytes: usize) -> Result<()> {
        self.control.reserve(bytes)?;
        self.reserved.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    fn release(&self, bytes: usize) {
        self.reserved.fetch_sub(bytes, Ordering::Relaxed);
        self.control.release(bytes);
    }

    fn report(&self, stage: &'static str, done: usize, extent: Extent) {
        self.control.report(stage, done, extent);
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.control.release(*self.reserved.get_mut());
    }
}
