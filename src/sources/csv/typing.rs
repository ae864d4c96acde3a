//! Chooses a column's type from all of its values, so that nothing is lost.

use arrow::datatypes::{DataType, TimeUnit};

use super::cells::marks_missing;
use super::column_names::{names_codes, names_times, names_values};
use super::dates::{self, Spelled};
use super::numbers::DecimalMark;
use super::options::{Declared, Options};
use super::statistics::{ColumnStatistics, DIGITS, seen};

/// Infers the type of one column from its name, the caller's options and its cells.
pub struct TypeInferrer<'a> {
    declared: Option<Declared>,
    /// What the name or a declared type says that the column holds.
    pub is_time: bool,
    is_value: bool,
    is_id: bool,
    options: &'a Options,
}

impl<'a> TypeInferrer<'a> {
    pub fn new(name: &str, options: &'a Options) -> Self {
        let declared = options.declared(name).or(names_codes(name).then_some(Declared::Text));
        let is_value = names_values(name) || matches!(declared, Some(Declared::Integer | Declared::Number));
        Self { declared, is_time: names_times(name), is_value, is_id: name == "id" || name.ends_with("_id"), options }
    }

    /// Reads a date in the user's `date_format`, or as `YYYYMMDD` in a column that is known to hold dates.
    pub fn given_date(&self, text: &str) -> Option<dates::Moment> {
        let compact = (self.declared == Some(Declared::Date) && text.len() == 8).then_some("%Y%m%d");
        let moment = dates::in_format(text, self.options.date_format.as_deref().or(compact)?)?;
        (chrono::Datelike::year(&moment.wall) >= 1000).then_some(moment)
    }

    /// Adds one cell to the statistics.
    pub fn observe(&self, statistics: &mut ColumnStatistics, text: &str) {
        if self.options.is_null(text) {
            return;
        }
        if marks_missing(text) {
            statistics.seen |= seen::MARKER;
            return;
        }
        // Once a column is clearly text, parsing more of its cells would only cost time.
        let is_prose = statistics.words
            > 1000 + 2 * (statistics.dates + statistics.numbers + statistics.decorated_numbers)
            && !self.is_time;
        match self.declared {
            _ if self.is_value => statistics.add_number_or_word(text),
            None | Some(Declared::Date | Declared::DateOrText) if !is_prose => {
                match self.given_date(text).map(Spelled::Plain).or_else(|| dates::read(text)) {
                    Some(date) => statistics.add_date(&date),
                    None => statistics.add_number_or_word(text),
                }
            }
            _ => {}
        }
    }

    /// Gives `None` if the column has no values. An odd cell does not turn a column of dates or numbers into text:
    /// reading that cell fails instead.
    fn data_type(&self, statistics: &ColumnStatistics) -> Option<DataType> {
        let odd_cells = statistics.words + statistics.booleans + statistics.dates;
        let is_dates = statistics.dates > 0 && (self.is_time || 2 * statistics.dates >= statistics.numbers + odd_cells);
        Some(match self.declared {
            Some(Declared::Text) => DataType::Utf8,
            Some(Declared::Integer) => DataType::Int64,
            Some(Declared::Number) => DataType::Float64,
            Some(Declared::DateOrText) if !is_dates => {
                return (statistics.numbers + odd_cells > 0).then_some(DataType::Utf8);
            }
            _ if is_dates || self.declared.is_some() => match statistics.has(seen::CLOCK) {
                true => DataType::Timestamp(
                    TimeUnit::Microsecond,
                    statistics.zone().filter(|_| !self.options.ignores_offsets),
                ),
                false => DataType::Date32,
            },
            _ if statistics.numbers + odd_cells == 0 => return None,
            _ if !self.is_value && statistics.booleans == statistics.numbers + odd_cells => DataType::Boolean,
            _ if !self.is_value && (statistics.numbers < odd_cells || self.has_codes(statistics, odd_cells)) => {
                DataType::Utf8
            }
            _ if self.odd_cell_of_mixed_column(statistics).is_some() => DataType::Utf8,
            _ if odd_cells == 0 && !statistics.has(seen::FRACTION) => DataType::Int64,
            _ if let Some(places) = statistics.fixed_places() => {
                DataType::Decimal128(DIGITS as u8 + places, places as i8)
            }
            _ => DataType::Float64,
        })
    }

    /// One of the words of a column that is mostly numbers, if it has too many of them to be slips.
    fn odd_cell_of_mixed_column<'t>(&self, statistics: &'t ColumnStatistics) -> Option<&'t str> {
        let is_mixed = (20.max(statistics.numbers / 100)..=statistics.numbers).contains(&statistics.words);
        let may_be_quantity =
            self.declared.is_none() && !self.is_value && !self.is_time && !self.has_codes(statistics, statistics.words);
        statistics.first_word.as_deref().filter(|_| is_mixed && may_be_quantity)
    }

    /// A cell that keeps a column of quantities from being numeric, so that it would be ordered wrongly as text.
    pub fn cell_that_misorders<'t>(&self, statistics: &'t ColumnStatistics) -> Option<&'t str> {
        if let Some(cell) = self.odd_cell_of_mixed_column(statistics) {
            return Some(cell);
        }
        let quantities = statistics.numbers + statistics.decorated_numbers;
        let cells = statistics.numbers + statistics.words + statistics.booleans + statistics.dates;
        let may_be_codes = self.declared.is_some() || self.is_id || statistics.has(seen::LETTERED_CODE);
        if may_be_codes || 2 * quantities < cells || self.data_type(statistics) != Some(DataType::Utf8) {
            return None;
        }
        if statistics.decorated_numbers > 0 {
            return statistics.first_word.as_deref();
        }
        // Numbers of one width, such as the ICD-9 codes 042.0 and 250.00, sort as text as they do as numbers.
        let has_fractions = statistics.places.is_some_and(|(_, most)| most > 0);
        statistics.first_padded_number.as_deref().filter(|_| has_fractions && statistics.whole_widths.count_ones() > 1)
    }

    /// Whether cells that are mostly numbers would lose their meaning as numbers.
    fn has_codes(&self, statistics: &ColumnStatistics, odd_cells: u64) -> bool {
        let is_irregular = odd_cells > 0 || statistics.has(seen::FRACTION);
        // 250.0 and 250.00 are two diagnoses. With three whole digits each, they sort as text as they do as numbers.
        let is_like_icd9 = !statistics.has(seen::OTHER_MAGNITUDE | seen::COMMA);
        let has_codes = statistics.has(seen::LEADING_ZERO)
            || (statistics.has(seen::LETTERED_CODE) && (is_like_icd9 || !statistics.has(seen::FRACTION)))
            || (is_like_icd9
                && odd_cells == 0
                && statistics.has(seen::TRAILING_ZERO)
                && statistics.fixed_places().is_none())
            || (odd_cells > 0 && (self.is_id || !statistics.has(seen::LONG_CELL)));
        (has_codes && !self.is_time) || (statistics.has(seen::LONG_INTEGER) && is_irregular)
    }

    /// Gives `None` where a comma could either mark a decimal or separate thousands. A file that `has_semicolons`
    /// between its fields usually has them because its commas mark decimals.
    pub fn decimal_mark(&self, statistics: &ColumnStatistics, has_semicolons: bool) -> Option<DecimalMark> {
        self.options.decimal.or(match (statistics.has(seen::POINT), statistics.has(seen::COMMA)) {
            (true, false) => Some(DecimalMark::Point),
            (false, true) if has_semicolons || self.is_value => Some(DecimalMark::Comma),
            _ => None,
        })
    }

    /// A column with no values gets the type that a function would ask of its name.
    pub fn choose(&self, name: &str, statistics: &ColumnStatistics) -> DataType {
        self.data_type(statistics).unwrap_or(match name {
            _ if self.is_time => DataType::Date32,
            // It may have to join integers or text.
            "patient_id" | "person_id" | "subject_id" => DataType::Null,
            "label" => DataType::Boolean,
            _ if self.is_value || name == "weight" => DataType::Float64,
            _ => DataType::Utf8,
        })
    }

    /// Whether the column is text although it has only numbers, some of them with a fraction.
    pub fn keeps_numbers_as_text(&self, statistics: &ColumnStatistics) -> bool {
        let has_fractions = statistics.places.is_some_and(|(_, most)| most > 0);
        self.declared.is_none()
            && has_fractions
            && statistics.words + statistics.dates == 0
            && self.data_type(statistics) == Some(DataType::Utf8)
    }

    /// Whether a marker such as NA can only mean a missing value.
    pub fn markers_are_missing(&self, statistics: &ColumnStatistics) -> bool {
        self.declared == Some(Declared::DateOrText) || self.data_type(statistics) != Some(DataType::Utf8)
    }
}
