//! What went wrong for a connection, kept because connectors tell their users only "something went wrong".

use time::OffsetDateTime;
use uuid::Uuid;

use crate::domain::{Core, Error, Result};
use crate::infra::text;

const KEPT: i64 = 12;
const MAX_CHARS: usize = 400;

#[derive(Debug, Clone, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    #[serde(skip)]
    pub connection_id: Uuid,
    pub text: String,
    /// Whether it needs someone's attention, unlike a token that expired on time.
    pub fault: bool,
    pub times: i64,
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
}

/// Something that is part of normal life, but explains what a connector did next.
pub async fn note(core: &Core, connection: Uuid, text: &str) {
    record(core, connection, text, false).await;
}

/// Records that `attempt`, such as "A refresh", was refused. It passes the error on.
pub async fn refused(core: &Core, connection: Uuid, attempt: &str, error: Error) -> Error {
    let cause = match &error {
        Error::Unavailable => return error,
        Error::RateLimited(_) => "The app sent too many requests.".into(),
        other => other.to_string(),
    };
    record(core, connection, &format!("{attempt} was refused. {cause}"), true).await;
    error
}

/// A repeat is counted, so that one recurring fault cannot push the others out. A failure here fails no request.
async fn record(core: &Core, connection: Uuid, text: &str, fault: bool) {
    if core.rates.events_by_connection.check(connection).is_err() {
        return;
    }
    let recorded = sqlx::query!(
        "WITH trimmed AS (DELETE FROM connection_events WHERE ctid = ANY(ARRAY(
             SELECT ctid FROM connection_events WHERE connection_id = $1 AND text <> $2 ORDER BY at DESC OFFSET $5 FOR UPDATE SKIP LOCKED)))
         INSERT INTO connection_events AS e (connection_id, text, fault, times, at) VALUES ($1, $2, $3, 1, $4)
         ON CONFLICT (connection_id, text) DO UPDATE SET times = e.times + 1, at = $4",
        connection,
        text::label(text, MAX_CHARS),
        fault,
        core.now(),
        KEPT - 1,
    );
    if let Err(error) = recorded.execute(core.db.pool()).await {
        tracing::warn!(%error, "cannot record a connection's event");
    }
}

/// Newest first.
pub(super) async fn of(core: &Core, connections: &[Uuid]) -> Result<Vec<Event>> {
    let events = sqlx::query_as!(
        Event,
        "SELECT connection_id, text, fault, times, at FROM connection_events WHERE connection_id = ANY($1) ORDER BY at DESC",
        connections,
    );
    Ok(events.fetch_all(core.db.pool()).await?)
}
