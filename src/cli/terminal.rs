//! Writes to standard error: notices, errors and, on a terminal, a line of progress.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::Progress;

/// The line of progress, while one is shown.
static PROGRESS_LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Prints `level: message`.
pub fn tell(level: &str, message: &str) {
    // There is nowhere left to report a failure to write here.
    suspend_progress(|| drop(writeln!(io::stderr(), "{level}: {}", escape_controls(message, &['\n']))));
}

/// Takes the line of progress away while `print` runs.
pub fn suspend_progress<T>(print: impl FnOnce() -> T) -> T {
    let line = PROGRESS_LINE.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match line {
        Some(line) => line.suspend(print),
        None => print(),
    }
}

/// Escapes every control character except those in `allowed`. A terminal would take one in a user's data for a command.
pub fn escape_controls(text: &str, allowed: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !allowed.contains(&character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub fn can_show_progress() -> bool {
    io::stderr().is_terminal()
}

/// Keeps a line of progress up to date. The future never ends, and the line is cleared when it is dropped.
pub async fn show_progress(progress: &Progress) -> std::convert::Infallible {
    struct ClearOnDrop;
    impl Drop for ClearOnDrop {
        fn drop(&mut self) {
            PROGRESS_LINE.lock().unwrap_or_else(PoisonError::into_inner).take().inspect(|line| line.finish_and_clear());
        }
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is sound");
    let line = ProgressBar::new_spinner().with_style(style);
    let _clear = ClearOnDrop;
    // A quick statement shows no progress at all.
    tokio::time::sleep(Duration::from_millis(400)).await;
    *PROGRESS_LINE.lock().unwrap_or_else(PoisonError::into_inner) = Some(line.clone());
    loop {
        // Drawing blocks while a print holds the line, and this thread must stay free to receive signals.
        let line = line.clone();
        let message = progress.describe().unwrap_or_default();
        drop(tokio::task::spawn_blocking(move || (line.set_message(message), line.tick())).await);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
