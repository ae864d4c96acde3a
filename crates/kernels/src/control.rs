//! How a caller stops a kernel and limits its memory.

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
    for wave in tasks.chunks(8 * rayon::current_num_threads()) {
        control.checkpoint()?;
        take(wave.par_iter().with_max_len(1).map(&make).collect::<Result<_, E>>()?)?;
    }
    Ok(())
}
