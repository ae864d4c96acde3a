//! Why a run stopped, and the exit code that tells a scheduler so.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::{LazyLock, Mutex, PoisonError};

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use regex::Regex;

use crate::engine::{OUR_FAULT, io_cause};

/// The message for an internal error of DataFusion, which a simpler query can often avoid.
const CANNOT_RUN_QUERY: &str = "DataFusion cannot run this query as it is written; make a table of a part of it first";

/// The message of the latest panic, once [`Fault::hush_panics`] has been called.
static LAST_PANIC: Mutex<Option<String>> = Mutex::new(None);

/// What kind of thing went wrong. Each has an exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Anything that no other status covers, such as a file that cannot be written or a fault in phenosql.
    Failed,
    /// The SQL is wrong, or is not supported.
    BadScript,
    /// A file or a value is wrong, or a function refuses its input.
    BadData,
    /// Memory or disk space ran out.
    OutOfResources,
    /// The process received SIGINT, as from Ctrl-C.
    Interrupted,
    /// The process received SIGTERM.
    Terminated,
}

impl Status {
    /// The command's exit code.
    pub fn code(self) -> u8 {
        match self {
            Self::Failed => 1,
            // A bad command line has this code too.
            Self::BadScript => 2,
            Self::BadData => 3,
            Self::OutOfResources => 4,
            Self::Interrupted => 130,
            Self::Terminated => 143,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::BadScript => "bad script",
            Self::BadData => "bad data",
            Self::OutOfResources => "out of resources",
            Self::Interrupted => "interrupted",
            Self::Terminated => "terminated",
        }
    }

    /// Makes a fault with this status.
    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault { status: self, message: message.into() }
    }

    /// Classifies an error by the type of its root cause, and by the kind of any I/O error behind it.
    fn of(error: &DataFusionError) -> Self {
        use DataFusionError as E;
        use ErrorKind::{FileTooLarge, OutOfMemory, QuotaExceeded, StorageFull};
        let root = error.find_root();
        let io_kind = io_cause(error).map(io::Error::kind).or_else(|| quoted_io_kind(root));
        match root {
            _ if matches!(io_kind, Some(StorageFull | QuotaExceeded | FileTooLarge | OutOfMemory)) => {
                Self::OutOfResources
            }
            E::ResourcesExhausted(_) => Self::OutOfResources,
            E::SQL(..) | E::Plan(_) | E::SchemaError(..) | E::NotImplemented(_) | E::Configuration(_) => {
                Self::BadScript
            }
            E::ArrowError(cause, _) if matches!(**cause, ArrowError::IoError(..)) => Self::Failed,
            E::Execution(_) | E::ArrowError(..) | E::ParquetError(_) => Self::BadData,
            _ => Self::Failed,
        }
    }
}

/// Recovers the kind of an I/O error from the "(os error N)" in its text. Only two cases need this, in which the
/// error's type is lost before it reaches our code:
///
/// - An error from another process of a cluster, which Ballista sends as text.
/// - A failed write of CSV or JSON by a `COPY` that is not staged, as on a context that the caller made.
fn quoted_io_kind(root: &DataFusionError) -> Option<ErrorKind> {
    let text = match root {
        DataFusionError::External(cause) => cause.to_string(),
        DataFusionError::Execution(message) if message.starts_with("Error writing to object store") => message.clone(),
        _ => return None,
    };
    let number = text.rsplit_once("(os error ")?.1.split(')').next()?.parse().ok()?;
    Some(io::Error::from_raw_os_error(number).kind())
}

/// An error, in words for the person who wrote the SQL.
#[derive(Debug)]
pub struct Fault {
    pub status: Status,
    pub message: String,
}

impl Fault {
    /// From now on, keeps the message of each panic in this process for [`Self::panic`], instead of printing it.
    pub fn hush_panics() {
        std::panic::set_hook(Box::new(|panic| {
            let message = panic.payload_as_str().unwrap_or_default().to_owned();
            *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = Some(message);
        }));
    }

    /// The fault to report for work that has panicked. The cause is taken to be in phenosql, since a
    /// [`Session`](crate::Session) has already turned a panic over a damaged file into an ordinary fault.
    pub fn panic() -> Self {
        match LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(message) => Status::Failed.because(format!("{OUR_FAULT}: {message}")),
            None => Status::Failed.because(OUR_FAULT),
        }
    }

    /// Puts `place`, such as a file's name and a line, before the message.
    pub fn within(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<DataFusionError> for Fault {
    /// Keeps the root cause alone, without the names of the planner stages that it passed through.
    fn from(error: DataFusionError) -> Self {
        let message = match error.find_root() {
            DataFusionError::SQL(cause, _) => match &**cause {
                ParserError::ParserError(message) | ParserError::TokenizerError(message) => message.clone(),
                ParserError::RecursionLimitExceeded => "the statement is nested too deeply".into(),
            },
            DataFusionError::Internal(cause) => format!("{CANNOT_RUN_QUERY} ({})", before_any_dump(cause)),
            DataFusionError::NotImplemented(cause) => format!("this is not supported: {}", before_any_dump(cause)),
            DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::ArithmeticOverflow(_)) => {
                format!("{cause}; cast one side to a wider type, such as BIGINT or DOUBLE")
            }
            // Its last check of a plan that its own optimiser has spoiled prints the whole plan.
            DataFusionError::Plan(message) if message.starts_with("Plan: [") => CANNOT_RUN_QUERY.to_owned(),
            // DataFusion asks for a bug report when an argument has the wrong type, so that request is cut out.
            DataFusionError::Plan(message)
                if let Some((cause, rest)) = message.split_once("\nThis issue was likely caused") =>
            {
                cause.replace("Internal error: ", "") + rest.split_once("issues").map_or("", |(_, advice)| advice)
            }
            other => other.message().into_owned(),
        };
        Status::of(&error).because(message)
    }
}

/// Cuts off the debug form of a plan or a syntax tree, with which DataFusion often ends a message.
fn before_any_dump(message: &str) -> &str {
    static DUMP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\n|[:,]? *(\b[A-Z]\w*\()*\b[A-Z]\w* \{").expect("the pattern is valid"));
    DUMP.find(message).map_or(message, |dump| &message[..dump.start()])
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Fault {}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        DataFusionError::from(error).into()
    }
}
