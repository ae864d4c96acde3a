//! The ways in which people spell a date or a time.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};

#[derive(Clone, Copy, PartialEq)]
pub struct Moment {
    /// The date and time as they are written, on the local clock.
    pub wall: NaiveDateTime,
    pub has_clock: bool,
    /// Seconds east of UTC, if the text says.
    pub offset: Option<i32>,
}

/// A date, with what its spelling shows about the order of day and month.
pub enum Spelled {
    /// `2020-01-31`, `31 Jan 2020`, `01/01/2020`
    Plain(Moment),
    /// `31/01/2020`
    DayFirst(Moment),
    /// `01/31/2020`
    MonthFirst(Moment),
    /// `01/02/2020`
    Either { day_first: Moment, month_first: Moment },
    /// `31/01/20`
    NoCentury,
}

const PLAIN: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

pub fn is_date(text: &str) -> bool {
    read(text).is_some()
}

pub fn read(text: &str) -> Option<Spelled> {
    if let Some(moment) = iso(text) {
        return Some(Spelled::Plain(moment));
    }
    let has_parts = text.bytes().filter(|byte| !byte.is_ascii_digit()).count() >= 2;
    if !(6..48).contains(&text.len()) || !has_parts || text.bytes().filter(u8::is_ascii_digit).count() < 3 {
        return None;
    }
    let first = |formats: &[&str]| formats.iter().find_map(|format| in_format(text, format));
    let is_plausible = |moment: &Moment| matches!(moment.wall.year(), 1750..2500 | 9999);
    let readings = [first(&PLAIN), first(&DAY_FIRST), first(&MONTH_FIRST)];
    match readings.map(|reading| reading.filter(is_plausible)) {
        [Some(moment), ..] => Some(Spelled::Plain(moment)),
        [_, Some(day_first), Some(month_first)] if day_first == month_first => Some(Spelled::Plain(day_first)),
        [_, Some(day_first), Some(month_first)] => Some(Spelled::Either { day_first, month_first }),
        [_, Some(moment), None] => Some(Spelled::DayFirst(moment)),
        [_, None, Some(moment)] => Some(Spelled::MonthFirst(moment)),
        // With points, it is more likely a place in a hierarchy, such as 7.2.11.
        _ => (readings.iter().flatten().any(|moment| moment.wall.year() < 100) && !text.contains('.'))
            .then_some(Spelled::NoCentury),
    }
}

/// Reads ISO 8601. This is written out because it is by far the commonest spelling, and a format string is slow.
pub fn iso(text: &str) -> Option<Moment> {
    let (date, rest) = text.split_at_checked(10)?;
    let [year, month, day] = three_numbers(date, b'-')?;
    with_clock(NaiveDate::from_ymd_opt(year as i32, month, day)?, rest)
}

/// `format` is strftime's. A time of day may follow a format that has none.
pub fn in_format(text: &str, format: &str) -> Option<Moment> {
    let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
    match NaiveDateTime::parse_from_str(text, format) {
        Ok(wall) => {
            let offset = DateTime::parse_from_str(text, format).ok().map(|zoned| zoned.offset().local_minus_utc());
            Some(Moment { wall, has_clock: true, offset })
        }
        Err(_) => with_clock(date, rest),
    }
}

fn with_clock(date: NaiveDate, rest: &str) -> Option<Moment> {
    if rest.is_empty() {
        return Some(Moment { wall: date.into(), has_clock: false, offset: None });
    }
    let clock = rest.strip_prefix([' ', 'T', ':', ','])?.trim_start();
    let (time, zone) = match three_numbers(clock, b':').filter(|_| clock.len() == 8) {
        Some([hour, minute, second]) => (NaiveTime::from_hms_opt(hour, minute, second)?, ""),
        None => CLOCKS.iter().find_map(|format| NaiveTime::parse_and_remainder(clock, format).ok())?,
    };
    let offset = match zone.trim() {
        "" => None,
        "UTC" | "GMT" => Some(0),
        zone => {
            let zoned = DateTime::parse_from_str(&format!("2000-01-01 00:00 {zone}"), "%F %R %#z");
            Some(zoned.ok()?.offset().local_minus_utc())
        }
    };
    Some(Moment { wall: date.and_time(time), has_clock: true, offset })
}

/// Reads three numbers, of which the last two have two digits each, as in `2020-01-31` and `23:59:00`.
fn three_numbers(text: &str, separator: u8) -> Option<[u32; 3]> {
    let [first @ .., a, b1, b2, c, d1, d2] = text.as_bytes() else { return None };
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0')))
    };
    (first.len() <= 4 && [*a, *c] == [separator; 2]).then_some(())?;
    Some([number(first)?, number(&[*b1, *b2])?, number(&[*d1, *d2])?])
}
