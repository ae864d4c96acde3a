//! How a caller stops a kernel and limits its memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cancelled")]
    Cancelled,
    #[error("{0}")]
    OutOfMemory(String),
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub trait Control: Sync {
    /// Fails once the caller no longer wants the result.
    fn checkpoint(&self) -> Result<()>;
    /// Asks leave to hold `bytes` more.
    fn reserve(&self, bytes: usize) -> Result<()>;
    fn release(&self, bytes: usize);
    /// Says how many steps of a stage, such as "pass" or "fold", are done.
    fn report(&self, _stage: &'static str, _done: usize, _extent: Extent) {}
}

/// How many steps a stage has.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Exactly(usize),
    AtMost(usize),
    Unknown,
}

/// Never cancels and never refuses.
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

/// Makes each task's product in parallel and hands them over in order, a few at a time, so memory stays flat.
pub fn in_waves<Task: Sync, Product: Send, E: From<Error> + Send>(
    tasks: &[Task],
    control: &dyn Control,
    make: impl Fn(&Task) -> Result<Product, E> + Sync,
    mut take: impl FnMut(Vec<Product>) -> Result<(), E>,
) -> Result<(), E> {
    let waves = tasks.chunks(8 * rayon::current_num_threads());
    let extent = Extent::Exactly(waves.len());
    control.report("block", 0, extent);
    for (wave, done) in waves.zip(1..) {
        control.checkpoint()?;
        take(wave.par_iter().with_max_len(1).map(&make).collect::<Result<_, E>>()?)?;
        control.report("block", done, extent);
    }
    Ok(())
}

/// Passes everything on, and gives back what was reserved through it when it is dropped.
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
