//! Turns the cells of one file's column into an array.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    ArrayRef, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder, NullBuilder,
    StringBuilder, TimestampMicrosecondBuilder,
};
use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Field};
use chrono::{NaiveTime, TimeDelta, TimeZone};

use super::cells::marks_missing;
use super::dates::{self, Moment, Spelled};
use super::numbers::{self, DecimalMark};
use super::options::Options;
use super::survey::Survey;
use super::typing::TypeInferrer;

enum Builder {
    Null(NullBuilder),
    Text(StringBuilder),
    Integer(Int64Builder),
    Number(Float64Builder),
    /// The numbers are its precision and its decimal places.
    Decimal(Decimal128Builder, u8, i8),
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
}

pub struct ColumnReader<'a> {
    builder: Builder,
    parser: CellParser<'a>,
}

struct CellParser<'a> {
    inferrer: TypeInferrer<'a>,
    options: &'a Options,
    markers_are_missing: bool,
    /// Whether another column of the file has a marker such as NA for a missing value.
    markers_are_doubtful: bool,
    decimal_mark: Option<DecimalMark>,
    has_semicolons: bool,
    day_first: Option<bool>,
    zone: Option<Tz>,
}

/// Why a cell cannot be read. It ends a message that starts "'value' in column name".
type Complaint = &'static str;

const NOT_A_NUMBER: Complaint = "is not a number, as the others are; mend it, list it in read_csv's `nulls`, or give the column the type text in `types`";

impl<'a> ColumnReader<'a> {
    pub fn new(field: &Field, position: usize, survey: &Survey, options: &'a Options) -> Self {
        let builder = match field.data_type() {
            DataType::Null => Builder::Null(NullBuilder::new()),
            DataType::Int64 => Builder::Integer(Int64Builder::new()),
            DataType::Float64 => Builder::Number(Float64Builder::new()),
            &DataType::Decimal128(precision, places) => {
                Builder::Decimal(Decimal128Builder::new().with_data_type(field.data_type().clone()), precision, places)
            }
            DataType::Boolean => Builder::Boolean(BooleanBuilder::new()),
            DataType::Date32 => Builder::Date(Date32Builder::new()),
            DataType::Timestamp(_, zone) => {
                Builder::Timestamp(TimestampMicrosecondBuilder::new().with_timezone_opt(zone.clone()))
            }
            _ => Builder::Text(StringBuilder::new()),
        };
        let inferrer = TypeInferrer::new(field.name(), options);
        let statistics = &survey.columns[position];
        let parser = CellParser {
            markers_are_missing: !matches!(builder, Builder::Text(_)) || inferrer.markers_are_missing(statistics),
            markers_are_doubtful: survey.marks_missing_values && options.nulls.is_none(),
            decimal_mark: inferrer.decimal_mark(statistics, survey.has_semicolons),
            has_semicolons: survey.has_semicolons,
            day_first: statistics.is_day_first(),
            zone: if let DataType::Timestamp(_, Some(zone)) = field.data_type() { zone.parse().ok() } else { None },
            inferrer,
            options,
        };
        Self { builder, parser }
    }

    pub fn push(&mut self, text: &str) -> Result<(), Complaint> {
        let parser = &self.parser;
        let cell = parser.non_null(text)?;
        match &mut self.builder {
            Builder::Null(nulls) => nulls.append_null(),
            Builder::Text(texts) => texts.append_option(cell),
            Builder::Integer(integers) => integers.append_option(cell.map(|text| parser.integer(text)).transpose()?),
            Builder::Number(numbers) => numbers.append_option(cell.map(|text| parser.number(text)).transpose()?),
            Builder::Decimal(decimals, precision, places) => {
                let decimal = |text| {
                    parse_decimal::<Decimal128Type>(&parser.plain(text)?, *precision, *places).or(Err(NOT_A_NUMBER))
                };
                decimals.append_option(cell.map(decimal).transpose()?);
            }
            Builder::Boolean(flags) => flags.append_option(cell.map(|text| text.eq_ignore_ascii_case("true"))),
            Builder::Date(days) => {
                let moment = cell.map(|text| parser.moment(text)).transpose()?;
                days.append_option(moment.map(|moment| Date32Type::from_naive_date(moment.wall.date())));
            }
            Builder::Timestamp(times) => times.append_option(cell.map(|text| parser.microseconds(text)).transpose()?),
        }
        Ok(())
    }

    pub fn finish(&mut self) -> ArrayRef {
        match &mut self.builder {
            Builder::Null(builder) => Arc::new(std::mem::take(builder).finish()),
            Builder::Text(builder) => Arc::new(builder.finish()),
            Builder::Integer(builder) => Arc::new(builder.finish()),
            Builder::Number(builder) => Arc::new(builder.finish()),
            Builder::Decimal(builder, ..) => Arc::new(builder.finish()),
            Builder::Boolean(builder) => Arc::new(builder.finish()),
            Builder::Date(builder) => Arc::new(builder.finish()),
            Builder::Timestamp(builder) => Arc::new(builder.finish()),
        }
    }
}

impl CellParser<'_> {
    /// Gives `None` for a cell that stands for a null.
    fn non_null<'t>(&self, text: &'t str) -> Result<Option<&'t str>, Complaint> {
        match marks_missing(text) {
            _ if self.options.is_null(text) => Ok(None),
            true if self.markers_are_missing => Ok(None),
            true if self.markers_are_doubtful && text == "NA" => Err(
                "may be a value, or a missing one as in the file's other columns; give read_csv nulls => 'NA' if it \
                 is missing, or nulls => '' if not",
            ),
            _ => Ok(Some(text)),
        }
    }

    /// Respells a number in the form that Rust parses.
    fn plain<'t>(&self, text: &'t str) -> Result<Cow<'t, str>, Complaint> {
        let is_in_doubt =
            self.decimal_mark.is_none() && (text.contains(',') || (self.has_semicolons && text.contains('.')));
        match numbers::plain(text, self.decimal_mark.unwrap_or(DecimalMark::Point)) {
            Some(number) if !is_in_doubt => Ok(number),
            None if numbers::plain(text, DecimalMark::Comma).is_none() => Err(NOT_A_NUMBER),
            _ => Err("is ambiguous, since the other rows do not settle what marks a decimal; give read_csv \
                      decimal => '.' or ',', or give the column the type text in `types`"),
        }
    }

    fn number(&self, text: &str) -> Result<f64, Complaint> {
        match text.parse() {
            Ok(number) if self.decimal_mark == Some(DecimalMark::Point) => Ok(number),
            _ => self.plain(text)?.parse().or(Err(NOT_A_NUMBER)),
        }
    }

    /// pandas writes the integers of a column with gaps as `12.0`, and R writes round ones as `4e+05`.
    fn integer(&self, text: &str) -> Result<i64, Complaint> {
        let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < 1e15;
        let plain = text.strip_suffix(".0").unwrap_or(text).parse().ok();
        plain.or_else(|| self.number(text).ok().filter(is_whole).map(|number| number as i64)).ok_or("is not an integer")
    }

    fn moment(&self, text: &str) -> Result<Moment, Complaint> {
        if let Some(moment) = self.inferrer.given_date(text).or_else(|| dates::iso(text)) {
            return Ok(moment);
        }
        match (dates::read(text), self.day_first) {
            _ if self.options.date_format.is_some() => Err("is not a date in `date_format`"),
            (None, _) => Err("is not a date, as the others are; mend it, or give read_csv `nulls` or `types`"),
            (Some(Spelled::NoCentury), _) => Err("has no century; give read_csv a `date_format`, such as '%d/%m/%y'"),
            (Some(Spelled::Either { .. }), None) => Err(
                "is ambiguous, and the other rows do not settle whether the day or the month is first; give read_csv \
                 date_format => '%d/%m/%Y' or '%m/%d/%Y'",
            ),
            (Some(Spelled::Either { day_first, month_first }), Some(is_day_first)) => {
                Ok(if is_day_first { day_first } else { month_first })
            }
            (Some(Spelled::Plain(moment) | Spelled::DayFirst(moment) | Spelled::MonthFirst(moment)), _) => Ok(moment),
        }
    }

    fn microseconds(&self, text: &str) -> Result<i64, Complaint> {
        let Moment { wall, offset, has_clock } = self.moment(text)?;
        let Some(zone) = self.zone else { return Ok(wall.and_utc().timestamp_micros()) };
        let time = match offset {
            Some(offset) => zone.from_utc_datetime(&(wall - TimeDelta::seconds(offset.into()))),
            None => zone
                .from_local_datetime(&wall)
                .earliest()
                .filter(|_| !has_clock)
                .ok_or("has no time zone, though others have one")?,
        };
        // A window takes midnight for an unknown hour.
        if self.inferrer.is_time && (wall.time() == NaiveTime::MIN) != (time.time() == NaiveTime::MIN) {
            return Err(
                "would gain or lose its midnight on one clock with the others, whose offsets fit no time zone; give \
                        read_csv the type text for it, and CAST that AS TIMESTAMP for local times or AS TIMESTAMPTZ for instants",
            );
        }
        Ok(time.timestamp_micros())
    }
}
