//! Small pieces of presentation that templates call.

use askama::filters::Safe;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

/// Such as "5 minutes ago" or "in 1 hour", with the exact time on hover.
pub fn relative_time(at: OffsetDateTime, now: OffsetDateTime) -> Safe<String> {
    let seconds = (now - at).whole_seconds();
    let unit = [(86_400, "day"), (3_600, "hour"), (60, "minute")]
        .into_iter()
        .find(|(length, _)| seconds.abs() + 30 >= *length);
    let words = match unit.filter(|_| seconds.abs() >= 60) {
        None => "just now".to_owned(),
        Some((length, unit)) => {
            let span = count(((seconds.abs() + 30) / length) as usize, unit);
            if seconds < 0 { format!("in {span}") } else { format!("{span} ago") }
        }
    };
    let exact = at.truncate_to_second().format(&Rfc3339).unwrap_or_default();
    Safe(format!(r#"<time datetime="{exact}" title="{exact}">{words}</time>"#))
}

/// The style of one line of a unified diff.
pub fn diff_class(line: &str) -> &'static str {
    match line.as_bytes().first() {
        Some(b'+') => "added",
        Some(b'-') => "removed",
        Some(b'@') => "muted",
        _ => "",
    }
}

/// `path` with a query of those `pairs` that are not empty.
pub fn link(path: &str, pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    match url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// Such as "1 device" or "3 devices".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
