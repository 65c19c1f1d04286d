//! The server's clock and speed.

use std::time::Duration;

use reqwest::header;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;

use super::Finding;
use super::Trouble::{Failure, Warning};
use super::site::{Answer, Site};
use crate::domain::connections::assertions::LEEWAY;

/// How long Claude waits for an OAuth endpoint.
pub const CONNECTORS_WAIT: Duration = Duration::from_secs(10);
const SLOW: Duration = Duration::from_secs(3);

pub fn clock(answer: &Answer) -> Finding {
    let Ok(theirs) = OffsetDateTime::parse(&answer.header(header::DATE), &Rfc2822) else {
        return Err(Warning("The answer has no readable Date header. Check the server's clock yourself.".into()));
    };
    let ahead = theirs - answer.received_at;
    if ahead.abs() <= LEEWAY {
        return Ok("The server's clock agrees with this computer's.".into());
    }
    let (seconds, way) = (ahead.whole_seconds().abs(), if ahead.is_positive() { "ahead of" } else { "behind" });
    Err(Failure(format!(
        "The server's clock is {seconds} s {way} this computer's. A wrong clock refuses signed requests such as ChatGPT's. Turn on NTP on both."
    )))
}

pub fn speed(site: &Site) -> Finding {
    let (took, asked) = &site.slowest;
    let slowest = format!("The slowest request, {asked}, took {} ms.", took.as_millis());
    if *took < SLOW {
        return Ok(slowest);
    }
    Err(Warning(format!(
        "{slowest} Connectors give up after 10 s. Check the load on the server, its proxy and its database."
    )))
}
