//! The days that a `dateRange` tool covers.

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use time::OffsetDateTime;

use super::params::{Arguments, Param, Params, Type};
use crate::words::words;

words! {
    enum Range { Today = "today", Tomorrow = "tomorrow", ThisWeek = "this_week", Next7Days = "next_7_days" }
}

pub fn params() -> Params {
    let optional = |kind, description| Param { optional: true, ..Param::new(kind, description) };
    let range = Param {
        values: Range::ALL.iter().map(Range::to_string).collect(),
        ..optional(Type::Enum, "Which days: `today` if omitted. `this_week` runs from today through Sunday.")
    };
    let start = optional(Type::Date, "The first day, in place of `range`. Needs `end`.");
    let end = optional(Type::Date, "The last day, which is included. Needs `start`.");
    [("range".into(), range), ("start".into(), start), ("end".into(), end)].into()
}

/// Only `YYYY-MM-DD`, of the many forms that ISO 8601 allows.
pub fn parse(text: &str) -> Option<Date> {
    text.parse::<Date>().ok().filter(|date| date.year() >= 0 && date.to_string() == text)
}

/// The first and the last day, both included.
pub fn span(arguments: &Arguments, zone: &TimeZone, now: OffsetDateTime) -> Result<(Date, Date), String> {
    let date = |name: &str| arguments.get(name).and_then(|text| parse(text));
    match (date("start"), date("end")) {
        (Some(start), Some(end)) if start <= end => return Ok((start, end)),
        (Some(_), Some(_)) => return Err("`start` must not be later than `end`.".into()),
        (None, None) => {}
        _ => return Err("`start` and `end` go together: pass both, or use `range`.".into()),
    }
    let now = Timestamp::from_second(now.unix_timestamp()).map_err(|_| "The server's clock is out of range.")?;
    let today = zone.to_datetime(now).date();
    let (first, last): (i8, i8) = match arguments.get("range").map_or(Ok(Range::Today), |range| range.parse())? {
        Range::Today => (0, 0),
        Range::Tomorrow => (1, 1),
        Range::ThisWeek => (0, 6 - today.weekday().to_monday_zero_offset()),
        Range::Next7Days => (0, 6),
    };
    Ok((today.saturating_add(first.days()), today.saturating_add(last.days())))
}
