//! Chooses a column's type from all of its values, so that nothing is lost.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::FixedOffset;

use super::dates::{self, Spelled};
use super::{Declared, Options};

/// What tools write for a missing value. In a column of text these could be values: NA is sodium.
pub fn marks_missing(text: &str) -> bool {
    matches!(text, "NA" | "N/A" | "n/a" | "#N/A" | "null" | "NULL" | "None" | "NaT" | "<NA>" | "\\N" | ".")
}

/// Whether a name such as `icd_code` or `ICD9_DGNS_CD_1` says that its values are codes, however like numbers.
fn names_codes(name: &str) -> bool {
    let stem = name.trim_end_matches(|own: char| !own.is_alphabetic());
    let last_word = stem.rsplit(|own: char| !own.is_alphabetic()).next().unwrap_or_default();
    let words = ["cd", "icd", "dx", "diag", "diagnosis", "ndc", "cpt", "hcpcs", "drg", "snomed"];
    words.contains(&last_word)
        || ["code", "source_value"].iter().any(|ending| stem.ends_with(ending))
        || ["source", "target", "feature", "parent"].contains(&name)
}

fn names_times(name: &str) -> bool {
    name == "time" || name.ends_with("_time") || name.ends_with("date") || name.ends_with("datetime")
}

/// What has been seen in a column.
#[derive(Clone, Default)]
pub struct Tally {
    /// Of the values that are not dates.
    spelling: Option<Spelling>,
    /// The least and the most digits after the point. A value that a decimal would not keep counts as having none.
    places: Option<(u8, u8)>,
    numbers: u64,
    dates: u64,
    others: u64,
    pub has_markers: bool,
    has_points: bool,
    has_commas: bool,
    /// Whether some decimal mark cannot be a separator of thousands.
    has_sure_mark: bool,
    day_first: bool,
    month_first: bool,
    has_clock: bool,
    /// The one furthest from UTC.
    offset: Option<i32>,
}

/// How to look at a column's values.
pub struct Lens<'a> {
    declared: Option<Declared>,
    is_time: bool,
    options: &'a Options,
}

impl<'a> Lens<'a> {
    pub fn new(name: &str, options: &'a Options) -> Self {
        let declared = options.declared(name).or(names_codes(name).then_some(Declared::Text));
        Self { declared, is_time: names_times(name), options }
    }

    /// A date in the spelling that the user gave, or that a column known to hold dates allows.
    pub fn given_date(&self, text: &str) -> Option<dates::Moment> {
        let compact = (self.declared == Some(Declared::Date) && text.len() == 8).then_some("%Y%m%d");
        let moment = dates::in_format(text, self.options.date_format.as_deref().or(compact)?)?;
        (chrono::Datelike::year(&moment.wall) >= 1000).then_some(moment)
    }

    pub fn observe(&self, tally: &mut Tally, text: &str, decimal_commas: bool) {
        if self.options.is_null(text) {
            return;
        }
        if marks_missing(text) {
            tally.has_markers = true;
            return;
        }
        let is_prose = tally.spelling == Some(Spelling::Text) && tally.others + tally.numbers > 1000 + 2 * tally.dates;
        match self.declared {
            None if is_prose && !self.is_time && tally.fixed_places().is_none() => {}
            None | Some(Declared::Date) => {
                match self.given_date(text).map(Spelled::Plain).or_else(|| dates::read(text)) {
                    Some(date) => tally.add_date(&date),
                    None => tally.add_other(text, decimal_commas),
                }
            }
            Some(_) => {}
        }
    }

    /// `None` if there is nothing to go by. One bad value does not make a column of dates text: reading it fails.
    fn data_type(&self, tally: &Tally) -> Option<DataType> {
        let is_dates = tally.dates > 0 && (self.is_time || tally.dates >= tally.numbers + tally.others);
        let zone = |offset| Arc::from(FixedOffset::east_opt(offset).map_or_else(String::new, |own| own.to_string()));
        Some(match (self.declared, tally.spelling) {
            (Some(Declared::Text), _) => DataType::Utf8,
            (Some(Declared::Integer), _) => DataType::Int64,
            (Some(Declared::Number), _) => DataType::Float64,
            _ if is_dates || self.declared.is_some() => match tally.has_clock {
                true => DataType::Timestamp(TimeUnit::Microsecond, tally.offset.map(zone)),
                false => DataType::Date32,
            },
            _ if tally.dates > 0 || tally.marks_are_doubtful() => DataType::Utf8,
            (_, Some(Spelling::Text)) if self.is_time && tally.numbers > tally.others => DataType::Float64,
            (_, Some(Spelling::Text)) if let Some(places) = tally.fixed_places() => {
                DataType::Decimal128(DIGITS as u8 + places, places as i8)
            }
            (_, spelling) => spelling?.data_type(),
        })
    }

    /// A column with no values gets the type that a function would ask of its name.
    pub fn choose(&self, name: &str, tally: &Tally) -> DataType {
        self.data_type(tally).unwrap_or(match name {
            _ if self.is_time => DataType::Date32,
            // It may have to join integers or text.
            "patient_id" | "person_id" => DataType::Null,
            "label" => DataType::Boolean,
            "weight" => DataType::Float64,
            _ => DataType::Utf8,
        })
    }

    /// Whether it has only numbers, some with a fraction, and is text all the same.
    pub fn keeps_numbers_as_text(&self, tally: &Tally) -> bool {
        let has_fractions = tally.places.is_some_and(|(_, most)| most > 0);
        has_fractions && tally.others + tally.dates == 0 && self.data_type(tally) == Some(DataType::Utf8)
    }

    /// Whether a marker such as NA can only mean a missing value.
    pub fn markers_are_missing(&self, tally: &Tally) -> bool {
        self.data_type(tally) != Some(DataType::Utf8)
    }
}

impl Tally {
    /// `None` unless the values show one order, and only one.
    pub fn is_day_first(&self) -> Option<bool> {
        (self.day_first != self.month_first).then_some(self.day_first)
    }

    /// Adds another file's column. The order of day and month stays each file's own.
    pub fn merge(&mut self, other: &Self) {
        self.spelling = self.spelling.into_iter().chain(other.spelling).reduce(Spelling::and);
        if other.marks_are_doubtful() {
            self.spelling = Some(Spelling::Text);
            self.add_places(0);
        }
        other.places.into_iter().flat_map(<[u8; 2]>::from).for_each(|places| self.add_places(places));
        self.numbers += other.numbers;
        self.dates += other.dates;
        self.others += other.others;
        self.has_clock |= other.has_clock;
        self.add_offset(other.offset);
    }

    /// As in amounts of money: `9000.00`, `12.50`.
    fn fixed_places(&self) -> Option<u8> {
        self.places.filter(|&(least, most)| least == most && least > 0).map(|(places, _)| places)
    }

    fn add_places(&mut self, places: u8) {
        self.places = Some(self.places.map_or((places, places), |(least, most)| (least.min(places), most.max(places))));
    }

    fn marks_are_doubtful(&self) -> bool {
        (self.has_points && self.has_commas) || ((self.has_points || self.has_commas) && !self.has_sure_mark)
    }

    fn add_offset(&mut self, offset: Option<i32>) {
        self.offset = self.offset.into_iter().chain(offset).max_by_key(|&own| (own.abs(), own));
    }

    fn add_date(&mut self, date: &Spelled) {
        self.dates += 1;
        self.day_first |= matches!(date, Spelled::DayFirst(_));
        self.month_first |= matches!(date, Spelled::MonthFirst(_));
        if let Spelled::Plain(moment)
        | Spelled::DayFirst(moment)
        | Spelled::MonthFirst(moment)
        | Spelled::Either { day_first: moment, .. } = date
        {
            self.has_clock |= moment.has_clock;
            self.add_offset(moment.offset);
        }
    }

    fn add_other(&mut self, text: &str, decimal_commas: bool) {
        let (spelling, is_number) = match text.split_once([',', '.']).filter(|_| decimal_commas) {
            None => Spelling::of(text),
            Some((whole, fraction)) => {
                self.has_commas |= text.contains(',');
                self.has_points |= text.contains('.');
                self.has_sure_mark |= fraction.len() != 3 || matches!(whole, "0" | "-0") || whole.len() > 4;
                Spelling::of(&format!("{whole}.{fraction}"))
            }
        };
        self.add_places(decimal_places(text, decimal_commas).unwrap_or(0));
        *(if is_number { &mut self.numbers } else { &mut self.others }) += 1;
        self.spelling = Some(self.spelling.map_or(spelling, |seen| seen.and(spelling)));
    }
}

/// The most that a decimal has on either side of its point.
const DIGITS: usize = 15;

fn decimal_places(text: &str, decimal_commas: bool) -> Option<u8> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once(|own| own == '.' || (decimal_commas && own == ','))?;
    let are_digits = |part: &str| (1..=DIGITS).contains(&part.len()) && part.bytes().all(|own| own.is_ascii_digit());
    (are_digits(whole) && are_digits(fraction) && (whole == "0" || !whole.starts_with('0')))
        .then_some(fraction.len() as u8)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spelling {
    /// `60`
    Integer,
    /// `60.0`
    PointZero,
    /// `60.5`, and a column that has both it and `60`, or both it and `60.0`.
    Fraction,
    FractionOrInteger,
    FractionOrPointZero,
    /// An integer that a float would round.
    Long,
    Boolean,
    Text,
}

impl Spelling {
    /// And whether it is a number at all, as `042` is.
    fn of(text: &str) -> (Self, bool) {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let plain = matches!(digits, [b'1'..=b'9', ..] | [b'0', b'.', ..]) || text == "0";
        if plain && text.parse::<i64>().is_ok() {
            return (if digits.len() > 15 { Self::Long } else { Self::Integer }, true);
        }
        let Ok(number) = text.parse::<f64>() else {
            let is_boolean = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
            return (if is_boolean { Self::Boolean } else { Self::Text }, false);
        };
        let significant = digits.iter().skip_while(|own| b"0.".contains(own)).take_while(|own| !b"eE".contains(own));
        let spelling = match text {
            "NaN" | "nan" | "inf" | "-inf" | "Inf" | "-Inf" => Self::Fraction,
            _ if !plain || !number.is_finite() || significant.count() > 18 => Self::Text,
            _ if text.ends_with(".0") => Self::PointZero,
            // 1E5 may be a code, and 1e-5 and 1.5e+20 are not.
            _ if text.contains(['e', 'E']) && text[1..].contains(['+', '-']) => Self::Fraction,
            _ if text.contains('.') && !text.ends_with(['0', '.']) => Self::Fraction,
            _ => Self::Text,
        };
        (spelling, true)
    }

    /// `60` beside `60.0` stays text, since as numbers they would be one value.
    fn and(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (low, high) if low == high => low,
            (Self::Integer, Self::Long) => Self::Long,
            (Self::Integer | Self::Fraction, Self::Fraction | Self::FractionOrInteger) => Self::FractionOrInteger,
            (Self::PointZero | Self::Fraction, Self::Fraction | Self::FractionOrPointZero) => Self::FractionOrPointZero,
            _ => Self::Text,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Integer | Self::Long => DataType::Int64,
            Self::PointZero | Self::Fraction | Self::FractionOrInteger | Self::FractionOrPointZero => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Text => DataType::Utf8,
        }
    }
}
