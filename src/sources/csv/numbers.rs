//! The ways in which people spell a number.

use std::borrow::Cow;

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// `text` as Rust spells a number, if it is one under `mark`. Thousands may be set apart in groups of three.
pub fn plain(text: &str, mark: DecimalMark) -> Option<Cow<'_, str>> {
    let (mark, other) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    if (mark == '.' || !text.contains('.')) && text.parse::<f64>().is_ok() {
        return Some(text.into());
    }
    let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == mark) {
        return None;
    }
    let (whole, fraction) = unsigned.split_once(mark).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<_> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    if let [first, later @ ..] = &groups[..]
        && !later.is_empty()
        && (!(1..=3).contains(&first.len()) || first.starts_with('0') || later.iter().any(|group| group.len() != 3))
    {
        return None;
    }
    let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
    let point = if fraction.is_some() { "." } else { "" };
    let spelled = format!("{sign}{}{point}{}", groups.concat(), fraction.unwrap_or_default());
    spelled.parse::<f64>().is_ok().then_some(spelled.into())
}
