use time::{OffsetDateTime, UtcOffset, format_description::well_known::Rfc3339};

use super::*;

fn agenda(calendars: &[(&str, Value)]) -> String {
    let call = |(label, events): &(&str, Value)| (json!({ "tool": "t", "label": label }), json!({ "events": events }));
    condensed(Some("calendar-events"), calendars.iter().map(call).collect()).unwrap()
}

#[test]
fn calendars_become_one_list_in_local_time() {
    let home = json!([
        { "summary": "Vet", "start": "soon" },
        { "summary": "Lunch", "start": "2026-10-25 12:00", "end": "2026-10-25 13:00", "location": "Cafe" },
        { "summary": "Trip", "start": { "date": "2026-10-26" }, "end": { "date": "2026-10-29" } },
        { "summary": "Film", "start": "2026-10-26T05:30:00Z", "end": "2026-10-26T07:30:00Z" },
        { "start": "2026-10-25", "end": "2026-10-26" },
    ]);
    let work = json!([
        { "subject": "Call", "start": { "dateTime": "2026-10-25T16:00:00.0000000", "timeZone": "UTC" } },
        { "subject": "Paris", "start": "2026-10-25T15:00:00+01:00", "location": { "displayName": "Room 2" } },
        { "subject": "Leave", "start": "2026-10-27T00:00:00Z", "is_all_day": true },
        { "subject": "Sync", "start": { "dateTime": "2026-10-28T09:00:00", "timeZone": "Tokyo Standard Time" } },
    ]);
    let expected = [
        "2026-10-25 (all day) (untitled) [Home]",
        "2026-10-25 07:00 Paris, at Room 2 [Work]",
        "2026-10-25 09:00 Call [Work]",
        "2026-10-25 12:00 to 13:00 Lunch, at Cafe [Home]",
        "2026-10-25 22:30 to 2026-10-26 00:30 Film [Home]",
        "2026-10-26 through 2026-10-28 (all day) Trip [Home]",
        "2026-10-27 (all day) Leave [Work]",
        "2026-10-28 09:00 (Tokyo Standard Time) Sync [Work]",
        "(unclear time: soon) Vet [Home]",
    ];
    assert_eq!(agenda(&[("Home", home), ("Work", work)]), expected.join("\n"));
    assert_eq!(agenda(&[("Home", json!([]))]), "No events.");
}

proptest! {
    #![proptest_config(seeded())]

    /// The minutes span the night on which Los Angeles repeats an hour.
    #[test]
    fn events_are_one_line_each_in_order_of_instant(
        starts in prop::collection::vec((0..600i64, -12..13i8), 1..12),
        noise in "([\n\r\u{85}\u{2028}]|[a-z ]){0,12}",
    ) {
        let event = |&(minute, hours): &(i64, i8)| {
            let instant = OffsetDateTime::from_unix_timestamp(1_793_509_200 + minute * 60).unwrap();
            let start = instant.to_offset(UtcOffset::from_hms(hours, 0, 0).unwrap()).format(&Rfc3339).unwrap();
            json!({ "summary": format!("{noise}#{minute}#"), "start": start, "location": noise })
        };
        let text = agenda(&[("Home", starts.iter().map(event).collect())]);
        let lines = text.split(['\n', '\r', '\u{85}', '\u{2028}']);
        let listed: Vec<i64> = lines.map(|line| line.split('#').nth(1).unwrap().parse().unwrap()).collect();
        let mut expected: Vec<_> = starts.iter().map(|(minute, _)| *minute).collect();
        expected.sort();
        prop_assert_eq!(listed, expected);
    }
}
