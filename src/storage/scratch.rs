//! A hidden folder in which an output is put together.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::Run;

const PREFIX: &str = ".phenosql-";
static DROPPED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removed when dropped. It is locked until then, which is how a later run tells it from one that was left.
pub struct Scratch {
    pub path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn path_for(parent: &Path, run: Run) -> PathBuf {
        parent.join(format!("{PREFIX}{run}"))
    }

    fn is_named(name: &str) -> bool {
        name.strip_prefix(PREFIX).and_then(Run::parse).is_some()
    }

    /// Also clears what runs that were killed have left in `parent`.
    pub fn create(parent: &Path, run: Run) -> io::Result<Self> {
        create_durably(parent)?;
        let _alone = take_turn(parent);
        for entry in fs::read_dir(parent)?.flatten().filter(|own| Self::is_named(&own.file_name().to_string_lossy())) {
            // One that belongs to another user is theirs to clear.
            drop(clear_if_left(&entry.path()));
        }
        let path = Self::path_for(parent, run);
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(&path)?;
        let lock = File::create(path.join("lock"))?;
        // Where there are no locks, nothing is ever taken to be left.
        drop(lock.lock());
        fs::create_dir(path.join("new"))?;
        Ok(Self { path, _lock: lock })
    }

    /// The writers of a query that failed can bring its folder back before they stop. This is for when they have.
    pub fn clear_again() {
        DROPPED.lock().unwrap_or_else(PoisonError::into_inner).drain(..).for_each(|path| drop(clear(&path)));
    }

    /// Where the output that is being replaced waits, on a file system that cannot swap two folders.
    pub(super) fn old(&self) -> PathBuf {
        self.path.join("old")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(clear(&self.path));
        DROPPED.lock().unwrap_or_else(PoisonError::into_inner).push(self.path.clone());
    }
}

/// Keeps other runs from changing `folder` until the result is dropped, on file systems that can lock a folder.
pub(super) fn take_turn(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|own| own.lock().is_ok())
}

fn create_durably(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|own| !own.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.iter().filter_map(|own| own.parent()).try_for_each(|parent| File::open(parent)?.sync_all())
}

fn clear_if_left(scratch: &Path) -> io::Result<()> {
    match File::options().write(true).open(scratch.join("lock")).map(|lock| lock.try_lock()) {
        Ok(Err(TryLockError::WouldBlock | TryLockError::Error(_))) => Ok(()),
        _ => clear(scratch),
    }
}

fn clear(scratch: &Path) -> io::Result<()> {
    for old in fs::read_dir(scratch.join("old")).into_iter().flatten() {
        let old = old?;
        if !scratch.with_file_name(old.file_name()).exists() {
            fs::rename(old.path(), scratch.with_file_name(old.file_name()))?;
        }
    }
    fs::remove_dir_all(scratch)
}
