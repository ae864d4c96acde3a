//! Puts a finished output in place on a local disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::folder::{RunId, foreign_file};
use super::scratch::{Scratch, lock_folder};

/// Writes a small file, such as a report, as safely as `COPY` would.
pub fn write_file(target: &Path, content: &[u8]) -> io::Result<()> {
    let target = fs::canonicalize(target).or_else(|_| std::path::absolute(target))?;
    let Some(parent) = target.parent().filter(|_| target.is_file() || !target.exists()) else {
        return fs::write(target, content);
    };
    let scratch = Scratch::create(parent, RunId::random())?;
    let staged = scratch.path.join("new/file");
    fs::write(&staged, content)?;
    move_into_place(&scratch, &staged, &target)
}

/// Fails if replacing `folder` would delete anything but the output of an earlier `COPY`.
pub fn require_replaceable(folder: &Path) -> io::Result<()> {
    if folder.is_file() {
        return Err(io::Error::other("it is a file, and this output is a folder"));
    }
    match folder.is_dir().then(|| foreign_file(folder)).transpose()?.flatten() {
        None => Ok(()),
        Some(file) => Err(io::Error::other(format!(
            "replacing the folder would delete {}, which was not written with it; move that, or write elsewhere",
            file.strip_prefix(folder).unwrap_or(&file).display()
        ))),
    }
}

/// Replaces `target` with `staged`, durably. `staged` is a file or a folder in `scratch`, which must be beside
/// `target`. A folder that is replaced ends up in `scratch`.
pub fn move_into_place(scratch: &Scratch, staged: &Path, target: &Path) -> io::Result<()> {
    if let Ok(old) = fs::metadata(target) {
        fs::set_permissions(staged, old.permissions())?;
    }
    sync_tree(staged)?;
    let parent = target.parent().unwrap_or(target);
    let _lock = lock_folder(parent);
    if staged.is_dir() && target.exists() {
        require_replaceable(target)?;
        match exchange(staged, target) {
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
                replace_in_two_steps(scratch, staged, target)?;
            }
            outcome => outcome?,
        }
    } else {
        fs::rename(staged, target)?;
    }
    File::open(parent)?.sync_all()
}

/// Swaps two paths atomically.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(first: &Path, second: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Replaces a folder where the file system cannot swap two, as on NFS. If the run ends between the steps, clearing its
/// scratch folder puts the old output back.
fn replace_in_two_steps(scratch: &Scratch, staged: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir(scratch.old())?;
    fs::rename(target, scratch.old().join(target.file_name().unwrap_or_default()))?;
    fs::rename(staged, target)
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_that_stops_between_its_steps_is_undone() {
        for (staged, expected) in [("new", "fresh"), ("absent", "stale")] {
            let parent = tempfile::tempdir().unwrap();
            let target = parent.path().join("out");
            fs::create_dir(&target).unwrap();
            fs::write(target.join("x"), "stale").unwrap();
            let scratch = Scratch::create(parent.path(), RunId::random()).unwrap();
            fs::write(scratch.path.join("new/x"), "fresh").unwrap();
            assert_eq!(replace_in_two_steps(&scratch, &scratch.path.join(staged), &target).is_ok(), staged == "new");
            drop(scratch);
            assert_eq!(fs::read_to_string(target.join("x")).unwrap(), expected);
            assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
        }
    }
}
