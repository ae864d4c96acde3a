//! The errors that a kernel returns.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller no longer wants the result.
    #[error("cancelled")]
    Cancelled,
    /// The memory pool refused a reservation.
    #[error("{0}")]
    OutOfMemory(String),
    /// The input cannot be used. The message is written for the user.
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
