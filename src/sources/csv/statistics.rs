//! Counts what kinds of cell a column has, which decides its type.

use std::sync::Arc;

use chrono::{FixedOffset, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use foldhash::HashSet;

use super::dates::Spelled;
use super::numbers::{self, DecimalMark};

/// A summary of a column's cells. Each cell that is not null is a number, a date, a boolean or a word.
#[derive(Clone, Default)]
pub struct ColumnStatistics {
    pub numbers: u64,
    pub dates: u64,
    pub booleans: u64,
    pub words: u64,
    /// The first of the words.
    pub first_word: Option<String>,
    /// How many of the words are numbers with a symbol or a unit, such as `5%`.
    pub decorated_numbers: u64,
    /// The first number with a leading zero.
    pub first_padded_number: Option<String>,
    /// Bit `n` is set if a number has `n` characters before its decimal mark.
    pub whole_widths: u64,
    /// The [`seen`] flags of its cells.
    pub seen: u16,
    /// The least and the most digits after the mark. A value that a decimal would not keep counts as having none.
    pub places: Option<(u8, u8)>,
    /// Each offset from UTC, with the half-hours at which it was seen.
    offsets: HashSet<(i64, i32)>,
}

/// Flags for the kinds of cell that bear on the type of a column.
pub mod seen {
    /// A marker of a missing value, such as NA.
    pub const MARKER: u16 = 1;
    /// A number with a leading zero, such as `042`.
    pub const LEADING_ZERO: u16 = 1 << 1;
    /// A code that starts with a letter, such as `V58.61`.
    pub const LETTERED_CODE: u16 = 1 << 2;
    /// An integer that a float would round.
    pub const LONG_INTEGER: u16 = 1 << 3;
    /// A number that is not a plain 64-bit integer.
    pub const FRACTION: u16 = 1 << 4;
    /// A number with a needless final zero, such as `4.10` but not `4.0`.
    pub const TRAILING_ZERO: u16 = 1 << 5;
    /// A number that does not have the three whole digits of an ICD-9 code.
    pub const OTHER_MAGNITUDE: u16 = 1 << 6;
    /// A number that can be read only with a decimal point, or only with a decimal comma.
    pub const POINT: u16 = 1 << 7;
    pub const COMMA: u16 = 1 << 8;
    pub const DAY_FIRST: u16 = 1 << 9;
    pub const MONTH_FIRST: u16 = 1 << 10;
    /// A date with a time of day.
    pub const CLOCK: u16 = 1 << 11;
    /// Anything but one digit or one letter, which are what a flag such as `0` or `Y` has.
    pub const LONG_CELL: u16 = 1 << 12;
}

impl ColumnStatistics {
    /// Whether a cell had any of `flags`.
    pub fn has(&self, flags: u16) -> bool {
        self.seen & flags != 0
    }

    fn note(&mut self, flag: u16, is_seen: bool) {
        self.seen |= if is_seen { flag } else { 0 };
    }

    pub fn has_markers(&self) -> bool {
        self.has(seen::MARKER)
    }

    /// Whether the day comes before the month. This is `None` if the dates show neither order, or both.
    pub fn is_day_first(&self) -> Option<bool> {
        (self.has(seen::DAY_FIRST) != self.has(seen::MONTH_FIRST)).then_some(self.has(seen::DAY_FIRST))
    }

    /// Adds another file's column. Each file is still read with its own order of day and month, and its own decimal mark.
    pub fn merge(&mut self, other: &Self) {
        other.places.into_iter().flat_map(<[u8; 2]>::from).for_each(|places| self.add_places(places));
        self.numbers += other.numbers;
        self.dates += other.dates;
        self.booleans += other.booleans;
        self.words += other.words;
        self.first_word = self.first_word.take().or_else(|| other.first_word.clone());
        self.decorated_numbers += other.decorated_numbers;
        self.first_padded_number = self.first_padded_number.take().or_else(|| other.first_padded_number.clone());
        self.whole_widths |= other.whole_widths;
        self.seen |= other.seen;
        self.offsets.extend(&other.offsets);
    }

    /// The number of decimal places, if all values have the same number, as amounts of money do: `9000.00`, `12.50`.
    pub fn fixed_places(&self) -> Option<u8> {
        let (least, most) = self.places?;
        (least == most && least > 0 && self.has(seen::TRAILING_ZERO) && self.words + self.dates == 0).then_some(least)
    }

    fn add_places(&mut self, places: u8) {
        self.places = Some(self.places.map_or((places, places), |(least, most)| (least.min(places), most.max(places))));
    }

    /// A zone whose clocks showed each value as it is written, so that summer time moves no hour and no midnight. If
    /// there is none, it is the offset that is furthest from UTC.
    pub fn zone(&self) -> Option<Arc<str>> {
        let furthest = self.offsets.iter().map(|&(_, offset)| offset).max_by_key(|&offset| (offset.abs(), offset))?;
        let fits = |zone: &&Tz| {
            self.offsets.iter().all(|&(instant, offset)| {
                zone.timestamp_opt(instant, 0)
                    .single()
                    .is_some_and(|time| time.offset().fix().local_minus_utc() == offset)
            })
        };
        let varies = self.offsets.iter().any(|&(_, offset)| offset != furthest);
        match TZ_VARIANTS.iter().take_while(|_| varies).find(fits) {
            Some(zone) => Some(zone.name().into()),
            None => Some(FixedOffset::east_opt(furthest)?.to_string().into()),
        }
    }

    pub fn add_date(&mut self, date: &Spelled) {
        self.dates += 1;
        self.seen |= seen::LONG_CELL;
        self.note(seen::DAY_FIRST, matches!(date, Spelled::DayFirst(_)));
        self.note(seen::MONTH_FIRST, matches!(date, Spelled::MonthFirst(_)));
        if let Spelled::Plain(moment)
        | Spelled::DayFirst(moment)
        | Spelled::MonthFirst(moment)
        | Spelled::Either { day_first: moment, .. } = date
        {
            self.note(seen::CLOCK, moment.has_clock);
            let half_hour = |offset| (moment.wall.and_utc().timestamp() - i64::from(offset)).div_euclid(1800) * 1800;
            self.offsets.extend(moment.offset.map(|offset| (half_hour(offset), offset)));
        }
    }

    pub fn add_number_or_word(&mut self, text: &str) {
        self.note(seen::LONG_CELL, !matches!(text.as_bytes(), [only] if only.is_ascii_alphanumeric()));
        let with_point = numbers::plain(text, DecimalMark::Point);
        // Only a comma, or a point before groups of three digits, can have another reading.
        let may_differ = with_point.is_none() || text.contains(',') || text.bytes().rev().nth(3) == Some(b'.');
        let with_comma = may_differ.then(|| numbers::plain(text, DecimalMark::Comma)).flatten();
        // 1E5 may be a code, and 1e-5 and 1.5e+20 are not.
        let is_doubtful = |number: &str| number.contains(['e', 'E']) && !number[1..].contains(['+', '-', '.']);
        let Some(number) = with_point.as_deref().or(with_comma.as_deref()).filter(|number| !is_doubtful(number)) else {
            let is_boolean = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
            *(if is_boolean { &mut self.booleans } else { &mut self.words }) += 1;
            self.decorated_numbers += u64::from(numbers::is_decorated(text));
            self.first_word.get_or_insert_with(|| text.to_owned());
            return self.note(seen::LETTERED_CODE, is_lettered_code(text));
        };
        self.numbers += 1;
        self.note(seen::POINT, with_comma.is_none() && number.contains('.'));
        self.note(seen::COMMA, with_point.is_none());
        let is_ambiguous = with_point.is_some() && with_comma.is_some() && with_point != with_comma;
        let unsigned = number.trim_start_matches(['-', '+']);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let are_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        if whole.len() > 1 && whole.starts_with('0') && are_digits(whole) {
            self.seen |= seen::LEADING_ZERO;
            self.first_padded_number.get_or_insert_with(|| text.to_owned());
        }
        self.whole_widths |= 1 << (number.len() - unsigned.len() + whole.len()).min(63);
        self.note(seen::LONG_INTEGER, whole.len() > DIGITS && are_digits(unsigned));
        self.note(seen::FRACTION, is_ambiguous || number.parse::<i64>().is_err());
        self.note(seen::TRAILING_ZERO, fraction.len() > 1 && fraction.ends_with('0') && are_digits(fraction));
        self.note(seen::OTHER_MAGNITUDE, whole.len() != 3 || unsigned != text || fraction.len() > 2);
        let fits_decimal = [whole, fraction].iter().all(|part| part.len() <= DIGITS && are_digits(part));
        self.add_places(if fits_decimal { fraction.len() as u8 } else { 0 });
    }
}

/// The most digits that a decimal has on either side of its point.
pub const DIGITS: usize = 15;

/// Whether `text` starts with a few capitals and then a digit, as `V5861` and `E11.9` do.
fn is_lettered_code(text: &str) -> bool {
    let rest = text.trim_start_matches(|letter: char| letter.is_ascii_uppercase());
    (1..=3).contains(&(text.len() - rest.len()))
        && rest.starts_with(|digit: char| digit.is_ascii_digit())
        && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
}
