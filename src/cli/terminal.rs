//! Standard error: notices, errors and, on a terminal, a line of progress.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::Progress;

static LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn tell(level: &str, message: &str) {
    // There is nowhere left to report a failure to write here.
    aside(|| drop(writeln!(io::stderr(), "{level}: {}", harmless(message, &['\n']))));
}

/// Takes the line of progress away while `print` runs.
pub fn aside<T>(print: impl FnOnce() -> T) -> T {
    let line = LINE.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match line {
        Some(line) => line.suspend(print),
        None => print(),
    }
}

/// Control characters, except `kept`, spelled out. A terminal would take those in a user's data for commands.
pub fn harmless(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for own in text.chars() {
        if own.is_control() && !kept.contains(&own) { shown.extend(own.escape_default()) } else { shown.push(own) }
    }
    shown
}

pub fn shows_progress() -> bool {
    io::stderr().is_terminal()
}

/// Never ends. The line goes when the future is dropped.
pub async fn show(progress: &Progress) -> std::convert::Infallible {
    struct Clear;
    impl Drop for Clear {
        fn drop(&mut self) {
            LINE.lock().unwrap_or_else(PoisonError::into_inner).take().inspect(|line| line.finish_and_clear());
        }
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is sound");
    let (line, _clear) = (ProgressBar::new_spinner().with_style(style), Clear);
    tokio::time::sleep(Duration::from_millis(400)).await;
    *LINE.lock().unwrap_or_else(PoisonError::into_inner) = Some(line.clone());
    loop {
        // Not on this thread, which must go on hearing signals while a print holds the line.
        let (line, message) = (line.clone(), progress.describe().unwrap_or_default());
        drop(tokio::task::spawn_blocking(move || (line.set_message(message), line.tick())).await);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
