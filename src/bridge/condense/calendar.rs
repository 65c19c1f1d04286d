//! `calendar-events`: several calendars as one list, in order, in the endpoint's time zone.

use jiff::{
    Timestamp, ZonedDateTime,
    civil::{Date, Time},
    fmt::temporal::Pieces,
    tz::TimeZone,
};
use serde_json::Value;

use super::{Output, phrase};

const MAX_CHARS: usize = 200;
const DAY_AND_TIME: &str = "%Y-%m-%d %H:%M";

/// An event's start or end.
struct Moment {
    /// The day as it was written. An all-day event stays on it in every zone.
    day: Date,
    /// `None` for a bare date.
    local: Option<ZonedDateTime>,
    /// A zone that is not IANA's, such as Outlook's "Pacific Standard Time". The time is then shown as written.
    foreign_zone: Option<String>,
}

pub fn agenda(outputs: &[Output], zone: &TimeZone) -> Result<String, String> {
    let mut rows = Vec::new();
    for output in outputs {
        for event in output.list("events", "events")? {
            let (order, when) = when(event, zone);
            let title = phrase(&event["summary"], MAX_CHARS).or_else(|| phrase(&event["subject"], MAX_CHARS));
            let mut line = format!("{when} {}", title.as_deref().unwrap_or("(untitled)"));
            let location = &event["location"];
            if let Some(place) = phrase(location.get("displayName").unwrap_or(location), MAX_CHARS) {
                line += &format!(", at {place}");
            }
            if let Some(calendar) = &output.step.label {
                line += &format!(" [{calendar}]");
            }
            rows.push((order, line));
        }
    }
    if rows.is_empty() {
        return Ok("No events.".into());
    }
    rows.sort_by_key(|(order, _)| *order);
    Ok(rows.into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("\n"))
}

/// The event's place in the list, and its time in words. A day's all-day events come before its others.
fn when(event: &Value, zone: &TimeZone) -> ((Timestamp, bool), String) {
    let Some(start) = Moment::read(&event["start"], zone) else {
        // An event is never dropped: the day would look free.
        let written = written(&event["start"]).and_then(|start| phrase(start, 40));
        return ((Timestamp::MAX, true), format!("(unclear time: {})", written.as_deref().unwrap_or("none given")));
    };
    let end = Moment::read(&event["end"], zone);
    let Some(from) = start.local.filter(|_| event["is_all_day"] != true) else {
        let midnight = zone.to_timestamp(start.day.to_datetime(Time::midnight())).unwrap_or(Timestamp::MAX);
        // An all-day event ends on the day after its last (RFC 5545, section 3.6.1).
        let last = end.and_then(|end| end.day.yesterday().ok()).filter(|last| *last > start.day);
        let through = last.map(|last| format!(" through {last}")).unwrap_or_default();
        return ((midnight, false), format!("{}{through} (all day)", start.day));
    };
    let mut words = from.strftime(DAY_AND_TIME).to_string();
    if let Some(to) = end.and_then(|end| end.local).filter(|to| to.timestamp() > from.timestamp()) {
        words += &format!(" to {}", to.strftime(if to.date() == from.date() { "%H:%M" } else { DAY_AND_TIME }));
    }
    if let Some(name) = start.foreign_zone {
        words += &format!(" ({name})");
    }
    ((from.timestamp(), true), words)
}

fn written(moment: &Value) -> Option<&Value> {
    [moment, &moment["dateTime"], &moment["date"]].into_iter().find(|value| value.is_string())
}

impl Moment {
    fn read(moment: &Value, zone: &TimeZone) -> Option<Self> {
        let text = written(moment)?.as_str()?.trim();
        let text = text.strip_suffix(" UTC").map_or_else(|| text.to_owned(), |bare| format!("{bare}Z"));
        let pieces = Pieces::parse(&text).ok()?;
        let day = pieces.date();
        let Some(time) = pieces.time() else { return Some(Self { day, local: None, foreign_zone: None }) };
        let named = phrase(&moment["timeZone"], 64);
        let own_zone = match pieces.to_numeric_offset() {
            Some(offset) => Some(TimeZone::fixed(offset)),
            None => pieces.to_time_zone().ok()?.or_else(|| TimeZone::get(named.as_deref()?).ok()),
        };
        let instant = own_zone.as_ref().unwrap_or(zone).to_timestamp(day.to_datetime(time)).ok()?;
        let foreign_zone = named.filter(|_| own_zone.is_none());
        Some(Self { day, local: Some(instant.to_zoned_datetime(zone.clone())), foreign_zone })
    }
}
