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

/// Whether `text` is a number with a symbol or a unit beside it, such as `5.0%`, `$9.50`, `<5`, `(12)` or `5 mg/dL`.
pub fn is_decorated(text: &str) -> bool {
    let unprefixed = text.trim_start_matches(|character| "<>≤≥=~≈±$€£¥₹(+-− ".contains(character));
    let number_end = unprefixed.find(|character: char| !character.is_ascii_digit() && !".,".contains(character));
    let (number, suffix) = unprefixed.split_at(number_end.unwrap_or(unprefixed.len()));
    let unit = suffix.trim_start();
    let is_symbol = unit.chars().all(|character| "%‰$€£¥₹)+* ".contains(character));
    // A capital that touches its number is more likely part of a code, such as the stage 3B.
    let is_set_apart = unit != suffix || !unit.starts_with(char::is_uppercase);
    let is_unit = is_set_apart
        && unit.starts_with(|first: char| first.is_alphabetic() || first == '°')
        && unit
            .trim_end_matches(['2', '3'])
            .chars()
            .all(|character| character.is_alphabetic() || "°/²".contains(character));
    let is_number = |mark| plain(number, mark).is_some();
    number != text && (is_symbol || is_unit) && (is_number(DecimalMark::Point) || is_number(DecimalMark::Comma))
}
