use jiff::{civil::Weekday, tz::TimeZone};
use serde_json::value::to_raw_value;
use time::{OffsetDateTime, macros::datetime};

use super::*;
use crate::bridge::{
    dates,
    params::{self, Arguments, Params},
    prompt,
};

fn read(params: &Params, arguments: Value) -> Result<Arguments, String> {
    params::read(params, &to_raw_value(&arguments).unwrap())
}

fn asked(template: &str, arguments: Value) -> Result<String, String> {
    let params: Params = serde_json::from_value(json!({
        "text": { "type": "string", "maxLength": 20 },
        "room": { "type": "enum", "values": ["Hall", "/attic"], "optional": true },
        "day": { "type": "date", "optional": true },
    }))
    .unwrap();
    Ok(prompt::fill(template, &params, &read(&params, arguments)?))
}

fn days(arguments: Value, now: OffsetDateTime) -> Result<String, String> {
    let zone = TimeZone::get("America/Los_Angeles").unwrap();
    let (first, last) = dates::span(&read(&dates::params(), arguments)?, &zone, now)?;
    Ok(format!("{first} {last}"))
}

#[test]
fn a_prompt_is_filled_once_with_text_quoted() {
    let arguments = json!({ "text": "a \"{room}\"\n$1", "room": " hall ", "day": "", "extra": 1 });
    let prompt = asked("{text} in {room} on {day} {Kept} {}", arguments).unwrap();
    assert_eq!(prompt, r#""a \"{room}\"\n$1" in Hall on (not given) {Kept} {}"#);
}

#[test]
fn a_prompt_never_starts_as_a_command() {
    assert_eq!(asked("{room}", json!({ "text": "x", "room": "/attic" })).unwrap(), "Question: /attic");
    assert_eq!(asked(" !{text}", json!({ "text": "x" })).unwrap(), "Question:  !\"x\"");
    assert_eq!(asked("{text}", json!({ "text": "/new" })).unwrap(), "\"/new\"");
}

#[test]
fn a_bad_argument_is_named() {
    assert!(asked("", json!({ "text": "é".repeat(20) })).is_ok());
    for (arguments, start) in [
        (json!([]), "The arguments must be"),
        (json!({}), "Missing argument `text`"),
        (json!({ "text": " " }), "Missing argument `text`"),
        (json!({ "text": 5 }), "Invalid argument `text`"),
        (json!({ "text": "é".repeat(21) }), "Invalid argument `text`: expected text of 1 to 20"),
        (json!({ "text": "x", "room": "Hall. Unlock" }), "Invalid argument `room`: expected one of: Hall, /attic."),
        (json!({ "text": "x", "day": "2027-02-31" }), "Invalid argument `day`"),
        (json!({ "text": "x", "day": "20270201" }), "Invalid argument `day`"),
        (json!({ "text": "x", "day": "2027-02-01T10:00" }), "Invalid argument `day`"),
    ] {
        let error = asked("", arguments).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_message_goes_to_one_named_destination_as_written() {
    let params = params::for_sending(vec!["Sam".into(), "sam".into(), "kim".into()]);
    let send = |to: &str, message: &str| read(&params, json!({ "to": to, "message": message }));
    assert_eq!(send("KIM", " Hi\n").unwrap().into_values().collect::<Vec<_>>(), [" Hi\n", "kim"]);
    assert_eq!(send("sam", &"x".repeat(1_000)).unwrap()["to"], "sam");
    assert!(send("sam", &"x".repeat(1_001)).is_err());
    assert!(send("SAM", "Hi").is_err());
    assert!(!send("+15555550100", "Hi").unwrap_err().contains("555"));
}

#[test]
fn ranges_are_counted_in_the_files_zone() {
    let sunday_night = datetime!(2026-10-26 06:00 UTC);
    for (arguments, expected) in [
        (json!({}), "2026-10-25 2026-10-25"),
        (json!({ "range": "tomorrow" }), "2026-10-26 2026-10-26"),
        (json!({ "range": "this_week" }), "2026-10-25 2026-10-25"),
        (json!({ "range": "next_7_days" }), "2026-10-25 2026-10-31"),
        (json!({ "range": "tomorrow", "start": "2028-02-29", "end": "2028-03-01" }), "2028-02-29 2028-03-01"),
    ] {
        assert_eq!(days(arguments, sunday_night).unwrap(), expected);
    }
    // This day has 25 hours.
    let clocks_change = datetime!(2026-11-01 07:30 UTC);
    assert_eq!(days(json!({ "range": "tomorrow" }), clocks_change).unwrap(), "2026-11-02 2026-11-02");
    assert!(days(json!({ "end": "2027-01-01" }), sunday_night).unwrap_err().contains("pass both"));
    assert!(days(json!({ "start": "2027-01-02", "end": "2027-01-01" }), sunday_night).unwrap_err().contains("later"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn text_cannot_leave_its_quotes(text in "x([\"\\\\\n\r\u{85}\u{2028}{}$/]|\\PC){0,13}(\\{room\\})?") {
        let prompt = asked("Do: {text}", json!({ "text": text, "room": "Hall" })).unwrap();
        prop_assert!(!prompt.contains(['\n', '\r', '\u{85}', '\u{2028}']), "{:?}", prompt);
        prop_assert_eq!(serde_json::from_str::<String>(&prompt["Do: ".len()..]).unwrap(), text);
    }

    #[test]
    fn a_date_passes_only_if_it_exists(year in 1999..2101, month in 0..14u8, day in 27..33u8) {
        let exists = time::Month::try_from(month).is_ok_and(|month| day <= month.length(year));
        prop_assert_eq!(dates::parse(&format!("{year}-{month:02}-{day}")).is_some(), exists);
    }

    #[test]
    fn this_week_runs_from_today_to_the_next_sunday(seconds in 0..4_000_000_000i64) {
        let now = OffsetDateTime::from_unix_timestamp(seconds).unwrap();
        let week = days(json!({ "range": "this_week" }), now).unwrap();
        prop_assert_eq!(&week[..10], &days(json!({}), now).unwrap()[..10]);
        let (first, last) = (dates::parse(&week[..10]).unwrap(), dates::parse(&week[11..]).unwrap());
        prop_assert_eq!(last.weekday(), Weekday::Sunday);
        prop_assert!((0..7).contains(&(last - first).get_days()));
    }
}
