//! Why a run stopped, and the exit code that tells a scheduler so.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::{LazyLock, Mutex, PoisonError};

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use regex::Regex;

use crate::engine::{DAMAGED_FILE, OUR_FAULT};

const BEYOND_ENGINE: &str = "DataFusion cannot run this query as it is written; make a table of a part of it first";

static LAST_PANIC: Mutex<Option<Fault>> = Mutex::new(None);

/// What kind of thing went wrong. Each has an exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Failed,
    BadScript,
    BadData,
    OutOfResources,
    Interrupted,
    Terminated,
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Self::Failed => 1,
            // As for a bad command line.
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

    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault { status: self, message: message.into() }
    }

    fn of(error: &DataFusionError) -> Self {
        use DataFusionError as E;
        let mut causes = std::iter::successors(Some(error as &dyn Error), |&own| own.source());
        match error.find_root() {
            _ if causes.any(is_exhaustion) => Self::OutOfResources,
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

/// Writers wrap an I/O error in others, and some keep only its text.
fn is_exhaustion(error: &(dyn Error + 'static)) -> bool {
    use ErrorKind::{FileTooLarge, OutOfMemory, QuotaExceeded, StorageFull};
    let quoted = || {
        let text = error.to_string();
        let number = text.rsplit_once("(os error ")?.1.split(')').next()?.parse().ok()?;
        Some(io::Error::from_raw_os_error(number).kind())
    };
    let kind = quoted().or(error.downcast_ref::<io::Error>().map(io::Error::kind));
    matches!(kind, Some(StorageFull | QuotaExceeded | FileTooLarge | OutOfMemory))
}

/// An error, in words for the person who wrote the SQL.
#[derive(Debug)]
pub struct Fault {
    pub status: Status,
    pub message: String,
}

impl Fault {
    /// Keeps the next panic for [`Self::panic`], instead of printing it.
    pub fn hush_panics() {
        std::panic::set_hook(Box::new(|panic| {
            let (file, message) = (panic.location().map_or("", |own| own.file()), panic.payload_as_str().unwrap_or(""));
            *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(match ["/parquet-", "/arrow-buffer-"].iter().any(|library| file.contains(library)) {
                    true => Status::BadData.because(format!("{DAMAGED_FILE} ({message})")),
                    false => Status::Failed.because(format!("{OUR_FAULT}: {message}")),
                });
        }));
    }

    pub fn panic() -> Self {
        LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or(Status::Failed.because(OUR_FAULT))
    }

    pub fn within(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<DataFusionError> for Fault {
    /// The cause alone, without the names of the planner stages that it passed through.
    fn from(error: DataFusionError) -> Self {
        let message = match error.find_root() {
            DataFusionError::SQL(cause, _) => match &**cause {
                ParserError::ParserError(message) | ParserError::TokenizerError(message) => message.clone(),
                ParserError::RecursionLimitExceeded => "the statement is nested too deeply".into(),
            },
            DataFusionError::Internal(cause) => format!("{BEYOND_ENGINE} ({})", before_any_dump(cause)),
            DataFusionError::NotImplemented(cause) => format!("this is not supported: {}", before_any_dump(cause)),
            DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::ArithmeticOverflow(_)) => {
                format!("{cause}; cast one side to a wider type, such as BIGINT or DOUBLE")
            }
            // An argument of the wrong type is no bug, whatever the message goes on to say.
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

/// DataFusion often follows its words with the debug form of a plan or a syntax tree.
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
