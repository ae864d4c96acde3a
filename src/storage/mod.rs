//! Finds files on local disks and in object stores, and replaces an output there wholly or not at all.

mod compression;
mod folder;
mod local;
mod location;
mod remote;
mod s3;
mod scratch;

pub use compression::compression_of;
pub use folder::{NULL_PARTITION, RunId, STAGED_NULL, mark_as_written_by};
pub use local::{move_into_place, require_replaceable, write_file};
pub use location::Location;
pub use remote::{Remote, published};
pub use scratch::Scratch;
