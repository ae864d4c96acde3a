//! Helpers for the wording of errors and notices.

/// Gives "1 row" or "2 rows".
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins words as in "a, b or c".
pub fn alternatives(words: &[&str]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}

/// The one of `names` that `typed` is probably a misspelling of. It allows one edit for every four characters.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = names.map(|name| (strsim::osa_distance(&name.to_lowercase(), &typed.to_lowercase()), name));
    scored.min().filter(|(distance, _)| *distance <= typed.len().div_ceil(4)).map(|(_, name)| name)
}
