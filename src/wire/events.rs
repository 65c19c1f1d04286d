//! The server-sent events in which a model's reply streams.

use bytes::Bytes;
use eventsource_stream::{Event, EventStreamError, Eventsource};
use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Leaves out the events that only keep the connection open.
pub fn events<E>(body: impl Stream<Item = Result<Bytes, E>>) -> impl Stream<Item = Result<Event, EventStreamError<E>>> {
    // The standard allows a leading byte-order mark, but the parser panics on one in first place.
    let unmarked = body.enumerate().map(|(index, chunk)| match chunk {
        Ok(first) if index == 0 && first.starts_with(BYTE_ORDER_MARK) => Ok(first.slice(BYTE_ORDER_MARK.len()..)),
        other => other,
    });
    let events = stream::iter([Ok(Bytes::from_static(b"\n"))]).chain(unmarked).eventsource();
    events.try_filter(|event| future::ready(event.event != "ping" && !event.data.trim().is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_byte_order_mark_loses_no_event() {
        let body = stream::iter([Ok::<_, ()>(Bytes::from("\u{feff}data: one\r\n\r\ndata: two\n\n"))]);
        assert_eq!(events(body).map(|event| event.unwrap().data).collect::<Vec<_>>().await, ["one", "two"]);
    }
}
