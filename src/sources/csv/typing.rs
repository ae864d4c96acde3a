//! Chooses a column's type from all of its values, so that nothing is lost.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{FixedOffset, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use foldhash::HashSet;

use super::dates::{self, Spelled};
use super::numbers::{self, DecimalMark};
use super::{Declared, Options};

/// What tools write for a missing value. In a column of text these could be values: NA is sodium.
pub fn marks_missing(text: &str) -> bool {
    matches!(text, "NA" | "N/A" | "n/a" | "#N/A" | "null" | "NULL" | "None" | "NaT" | "<NA>" | "\\N" | ".")
}

/// Whether a name such as `icd_code` or `ICD9_DGNS_CD_1` says that its values are codes, however like numbers.
pub fn names_codes(name: &str) -> bool {
    let stem = name.trim_end_matches(|character: char| !character.is_alphabetic());
    let words: Vec<_> = stem.split(|character: char| !character.is_alphabetic()).collect();
    let Some((last_word, earlier_words)) = words.split_last() else { return false };
    (is_code_word(last_word) && !describes_quantity(earlier_words, last_word))
        || stem.ends_with("source_value")
        || ["source", "target", "feature", "parent"].contains(&name)
        // In the CCS hierarchy, 1.1 and 1.10 are two groups.
        || name.starts_with("ccs")
}

fn is_code_word(word: &str) -> bool {
    ["cd", "icd", "dx", "diag", "diagnosis", "ndc", "cpt", "hcpcs", "drg", "snomed"].contains(&word)
        || word.ends_with("code")
}

/// Whether the words before a code word make the name that of a quantity or a date, as in `n_dx` and `age_at_dx`.
fn describes_quantity(earlier_words: &[&str], code_word: &str) -> bool {
    const COUNTS: [&str; 6] = ["n", "num", "number", "count", "cnt", "total"];
    const MEASURES: [&str; 17] = [
        "age", "date", "time", "hours", "day", "days", "weeks", "month", "months", "year", "years", "yr", "yrs", "bmi",
        "weight", "size", "score",
    ];
    const PREPOSITIONS: [&str; 10] = ["at", "to", "since", "from", "until", "before", "after", "pre", "post", "per"];
    let has_any = |words: &[&str]| earlier_words.iter().any(|word| words.contains(word));
    // A name such as `age_group_code` or `transfer_to_cd` still holds codes.
    let is_event = ["dx", "diag", "diagnosis"].contains(&code_word);
    let is_count = earlier_words.first().is_some_and(|word| COUNTS.contains(word));
    let is_measure = is_event && (has_any(&MEASURES) || has_any(&PREPOSITIONS));
    (is_count || is_measure) && !earlier_words.iter().any(|word| is_code_word(word))
}

fn names_times(name: &str) -> bool {
    name == "time" || name.ends_with("_time") || name.ends_with("date") || name.ends_with("datetime")
}

/// The standards' names for a measured value. However its cells look, it is never text.
fn names_values(name: &str) -> bool {
    ["numeric_value", "value_as_number", "valuenum"].contains(&name.replace(' ', "_").as_str())
}

/// What has been seen in a column.
#[derive(Clone, Default)]
pub struct Tally {
    numbers: u64,
    dates: u64,
    booleans: u64,
    words: u64,
    /// The first of the words.
    first_word: Option<String>,
    /// How many of the words are numbers with a symbol or a unit, such as `5%`.
    decorated_numbers: u64,
    /// The first number with a leading zero.
    first_padded_number: Option<String>,
    /// Bit `n` is set if a number has `n` characters before its decimal mark.
    whole_widths: u64,
    /// The [`seen`] flags of its cells.
    seen: u16,
    /// The least and the most digits after the mark. A value that a decimal would not keep counts as having none.
    places: Option<(u8, u8)>,
    /// Each offset from UTC, with the half-hours at which it was seen.
    offsets: HashSet<(i64, i32)>,
}

/// What a cell can show about its column.
mod seen {
    /// Such as NA.
    pub const MARKER: u16 = 1;
    /// `042`
    pub const LEADING_ZERO: u16 = 1 << 1;
    /// `V58.61`
    pub const LETTERED_CODE: u16 = 1 << 2;
    /// An integer that a float would round.
    pub const LONG_INTEGER: u16 = 1 << 3;
    /// A number that is not a plain 64-bit integer.
    pub const FRACTION: u16 = 1 << 4;
    /// `4.10`, but not `4.0`
    pub const TRAILING_ZERO: u16 = 1 << 5;
    /// A number that has not the three whole digits of an ICD-9 code.
    pub const OTHER_MAGNITUDE: u16 = 1 << 6;
    /// A number that can be read only with a decimal point, or only with a decimal comma.
    pub const POINT: u16 = 1 << 7;
    pub const COMMA: u16 = 1 << 8;
    pub const DAY_FIRST: u16 = 1 << 9;
    pub const MONTH_FIRST: u16 = 1 << 10;
    pub const CLOCK: u16 = 1 << 11;
    /// Anything but one digit or one letter, which are what a flag such as `0` or `Y` has.
    pub const LONG_CELL: u16 = 1 << 12;
}

/// How to look at a column's values.
pub struct Lens<'a> {
    declared: Option<Declared>,
    pub is_time: bool,
    is_value: bool,
    is_id: bool,
    options: &'a Options,
}

impl<'a> Lens<'a> {
    pub fn new(name: &str, options: &'a Options) -> Self {
        let declared = options.declared(name).or(names_codes(name).then_some(Declared::Text));
        let is_value = names_values(name) || matches!(declared, Some(Declared::Integer | Declared::Number));
        Self { declared, is_time: names_times(name), is_value, is_id: name == "id" || name.ends_with("_id"), options }
    }

    /// A date in the spelling that the user gave, or that a column known to hold dates allows.
    pub fn given_date(&self, text: &str) -> Option<dates::Moment> {
        let compact = (self.declared == Some(Declared::Date) && text.len() == 8).then_some("%Y%m%d");
        let moment = dates::in_format(text, self.options.date_format.as_deref().or(compact)?)?;
        (chrono::Datelike::year(&moment.wall) >= 1000).then_some(moment)
    }

    pub fn observe(&self, tally: &mut Tally, text: &str) {
        if self.options.is_null(text) {
            return;
        }
        if marks_missing(text) {
            tally.seen |= seen::MARKER;
            return;
        }
        let is_prose =
            tally.words > 1000 + 2 * (tally.dates + tally.numbers + tally.decorated_numbers) && !self.is_time;
        match self.declared {
            _ if self.is_value => tally.add_other(text),
            None | Some(Declared::Date | Declared::DateOrText) if !is_prose => {
                match self.given_date(text).map(Spelled::Plain).or_else(|| dates::read(text)) {
                    Some(date) => tally.add_date(&date),
                    None => tally.add_other(text),
                }
            }
            _ => {}
        }
    }

    /// `None` if there is nothing to go by. An odd cell does not make a column of dates or numbers text: reading it fails.
    fn data_type(&self, tally: &Tally) -> Option<DataType> {
        let odd_cells = tally.words + tally.booleans + tally.dates;
        let is_dates = tally.dates > 0 && (self.is_time || 2 * tally.dates >= tally.numbers + odd_cells);
        Some(match self.declared {
            Some(Declared::Text) => DataType::Utf8,
            Some(Declared::Integer) => DataType::Int64,
            Some(Declared::Number) => DataType::Float64,
            Some(Declared::DateOrText) if !is_dates => {
                return (tally.numbers + odd_cells > 0).then_some(DataType::Utf8);
            }
            _ if is_dates || self.declared.is_some() => match tally.has(seen::CLOCK) {
                true => {
                    DataType::Timestamp(TimeUnit::Microsecond, tally.zone().filter(|_| !self.options.ignores_offsets))
                }
                false => DataType::Date32,
            },
            _ if tally.numbers + odd_cells == 0 => return None,
            _ if !self.is_value && tally.booleans == tally.numbers + odd_cells => DataType::Boolean,
            _ if !self.is_value && (tally.numbers < odd_cells || self.has_codes(tally, odd_cells)) => DataType::Utf8,
            _ if self.odd_cell_of_mixed_column(tally).is_some() => DataType::Utf8,
            _ if odd_cells == 0 && !tally.has(seen::FRACTION) => DataType::Int64,
            _ if let Some(places) = tally.fixed_places() => DataType::Decimal128(DIGITS as u8 + places, places as i8),
            _ => DataType::Float64,
        })
    }

    /// One of the words of a column that is mostly numbers, if it has too many of them to be slips.
    fn odd_cell_of_mixed_column<'t>(&self, tally: &'t Tally) -> Option<&'t str> {
        let is_mixed = (20.max(tally.numbers / 100)..=tally.numbers).contains(&tally.words);
        let is_open = self.declared.is_none() && !self.is_value && !self.is_time && !self.has_codes(tally, tally.words);
        tally.first_word.as_deref().filter(|_| is_mixed && is_open)
    }

    /// A cell that keeps a column of quantities from being numeric, so that it would be ordered wrongly as text.
    pub fn cell_that_misorders<'t>(&self, tally: &'t Tally) -> Option<&'t str> {
        if let Some(cell) = self.odd_cell_of_mixed_column(tally) {
            return Some(cell);
        }
        let quantities = tally.numbers + tally.decorated_numbers;
        let cells = tally.numbers + tally.words + tally.booleans + tally.dates;
        let may_be_codes = self.declared.is_some() || self.is_id || tally.has(seen::LETTERED_CODE);
        if may_be_codes || 2 * quantities < cells || self.data_type(tally) != Some(DataType::Utf8) {
            return None;
        }
        if tally.decorated_numbers > 0 {
            return tally.first_word.as_deref();
        }
        // Numbers of one width, such as the ICD-9 codes 042.0 and 250.00, sort as text as they do as numbers.
        let has_fractions = tally.places.is_some_and(|(_, most)| most > 0);
        tally.first_padded_number.as_deref().filter(|_| has_fractions && tally.whole_widths.count_ones() > 1)
    }

    /// Whether cells that are mostly numbers would lose their meaning as numbers.
    fn has_codes(&self, tally: &Tally, odd_cells: u64) -> bool {
        let is_irregular = odd_cells > 0 || tally.has(seen::FRACTION);
        // 250.0 and 250.00 are two diagnoses. With three whole digits each, they sort as text as they do as numbers.
        let is_like_icd9 = !tally.has(seen::OTHER_MAGNITUDE | seen::COMMA);
        let has_codes = tally.has(seen::LEADING_ZERO)
            || (tally.has(seen::LETTERED_CODE) && (is_like_icd9 || !tally.has(seen::FRACTION)))
            || (is_like_icd9 && odd_cells == 0 && tally.has(seen::TRAILING_ZERO) && tally.fixed_places().is_none())
            || (odd_cells > 0 && (self.is_id || !tally.has(seen::LONG_CELL)));
        (has_codes && !self.is_time) || (tally.has(seen::LONG_INTEGER) && is_irregular)
    }

    /// `None` where a comma could be either a decimal mark or a separator. `has_semicolons` is of the file, and those
    /// separate fields where commas mark decimals.
    pub fn decimal_mark(&self, tally: &Tally, has_semicolons: bool) -> Option<DecimalMark> {
        self.options.decimal.or(match (tally.has(seen::POINT), tally.has(seen::COMMA)) {
            (true, false) => Some(DecimalMark::Point),
            (false, true) if has_semicolons || self.is_value => Some(DecimalMark::Comma),
            _ => None,
        })
    }

    /// A column with no values gets the type that a function would ask of its name.
    pub fn choose(&self, name: &str, tally: &Tally) -> DataType {
        self.data_type(tally).unwrap_or(match name {
            _ if self.is_time => DataType::Date32,
            // It may have to join integers or text.
            "patient_id" | "person_id" | "subject_id" => DataType::Null,
            "label" => DataType::Boolean,
            _ if self.is_value || name == "weight" => DataType::Float64,
            _ => DataType::Utf8,
        })
    }

    /// Whether it has only numbers, some with a fraction, and is text all the same.
    pub fn keeps_numbers_as_text(&self, tally: &Tally) -> bool {
        let has_fractions = tally.places.is_some_and(|(_, most)| most > 0);
        self.declared.is_none()
            && has_fractions
            && tally.words + tally.dates == 0
            && self.data_type(tally) == Some(DataType::Utf8)
    }

    /// Whether a marker such as NA can only mean a missing value.
    pub fn markers_are_missing(&self, tally: &Tally) -> bool {
        self.declared == Some(Declared::DateOrText) || self.data_type(tally) != Some(DataType::Utf8)
    }
}

impl Tally {
    /// Whether a cell had any of `flags`.
    fn has(&self, flags: u16) -> bool {
        self.seen & flags != 0
    }

    fn note(&mut self, flag: u16, is_seen: bool) {
        self.seen |= if is_seen { flag } else { 0 };
    }

    pub fn has_markers(&self) -> bool {
        self.has(seen::MARKER)
    }

    /// `None` unless the values show one order, and only one.
    pub fn is_day_first(&self) -> Option<bool> {
        (self.has(seen::DAY_FIRST) != self.has(seen::MONTH_FIRST)).then_some(self.has(seen::DAY_FIRST))
    }

    /// Adds another file's column. The order of day and month, and the decimal mark, stay each file's own.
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

    /// As in amounts of money: `9000.00`, `12.50`.
    fn fixed_places(&self) -> Option<u8> {
        let (least, most) = self.places?;
        (least == most && least > 0 && self.has(seen::TRAILING_ZERO) && self.words + self.dates == 0).then_some(least)
    }

    fn add_places(&mut self, places: u8) {
        self.places = Some(self.places.map_or((places, places), |(least, most)| (least.min(places), most.max(places))));
    }

    /// A zone whose clocks showed each value as it is written, so that summer time moves no hour and no midnight. If
    /// there is none, it is the offset that is furthest from UTC.
    fn zone(&self) -> Option<Arc<str>> {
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

    fn add_date(&mut self, date: &Spelled) {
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

    fn add_other(&mut self, text: &str) {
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

/// The most that a decimal has on either side of its point.
const DIGITS: usize = 15;

/// A few capitals and then a digit, as `V5861` and `E11.9` have.
fn is_lettered_code(text: &str) -> bool {
    let rest = text.trim_start_matches(|letter: char| letter.is_ascii_uppercase());
    (1..=3).contains(&(text.len() - rest.len()))
        && rest.starts_with(|digit: char| digit.is_ascii_digit())
        && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
}
