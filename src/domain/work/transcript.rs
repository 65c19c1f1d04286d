//! Reading what was said in a session.

use schemars::JsonSchema;
use serde::Serialize;
use time::OffsetDateTime;
use uuid::Uuid;

use super::sessions;
use crate::domain::access::{Permit, Read};
use crate::domain::paging::{self, Page, PageRequest, RESULT_BUDGET};
use crate::domain::{Core, Error, Result};
use crate::wire::json_len;
use crate::words::words;

/// Rows are small enough that one always fits in a result, even if every byte needs escaping.
const MAX_ROW_BYTES: usize = 2_048;
/// A row this long may have been cut from a longer message.
pub(super) const FULL_ROW_BYTES: usize = MAX_ROW_BYTES - 3;
/// The most rows that one read looks at.
pub(super) const ROWS_PER_READ: i64 = 1_000;

words! {
    pub enum Kind {
        Prompt = "prompt",
        Text = "text",
        Command = "command",
        Output = "output",
        Decision = "decision",
        Question = "question",
        Answer = "answer",
        Notice = "notice",
    }
}

words! {
    pub enum Speaker { User = "user", Assistant = "assistant", Tool = "tool", System = "system" }
}

impl Kind {
    fn speaker(self) -> Speaker {
        match self {
            Self::Prompt | Self::Answer => Speaker::User,
            Self::Text | Self::Question => Speaker::Assistant,
            Self::Command | Self::Output => Speaker::Tool,
            Self::Decision | Self::Notice => Speaker::System,
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Message {
    pub role: Speaker,
    pub kind: Kind,
    pub text: String,
    #[serde(with = "time::serde::rfc3339")]
    #[schemars(with = "String")]
    pub at: OffsetDateTime,
    /// Present when this is the rest of a message that began on the previous page.
    #[serde(skip_serializing_if = "std::ops::Not::not", default)]
    pub continued: bool,
}

pub(super) struct Row {
    pub seq: i64,
    pub turn_id: Uuid,
    pub kind: Kind,
    pub starts: bool,
    pub text: String,
    pub at: OffsetDateTime,
}

pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (piece, rest) = text.split_at(text.floor_char_boundary(MAX_ROW_BYTES));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

/// A cursor names its session, so that one from another session is refused and not misread.
pub(super) fn cursor(session: Uuid, seq: i64) -> String {
    paging::encode_cursor(&(session.as_u128() as u32, seq))
}

pub(super) fn position(session: &sessions::Session, cursor: Option<&str>) -> Result<Option<i64>> {
    match paging::decode_cursor::<(u32, i64)>(cursor)? {
        Some((owner, seq))
            if owner != session.session_id.as_u128() as u32 || !(0..=session.last_seq).contains(&seq) =>
        {
            Err(paging::bad_cursor())
        }
        position => Ok(position.map(|(_, seq)| seq)),
    }
}

/// Rows in `(after, through]`, stopping soon after `max_bytes` of text. There are none if retention has removed them all.
pub(super) async fn rows(
    core: &Core,
    workspace: Uuid,
    session: Uuid,
    after: i64,
    through: i64,
    max_bytes: usize,
) -> Result<Vec<Row>> {
    if after >= through {
        return Ok(Vec::new());
    }
    let rows = sqlx::query_as!(
        Row,
        r#"SELECT seq, turn_id, kind AS "kind: Kind", starts, text, at
           FROM (SELECT *, sum(octet_length(text)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - octet_length(text) AS before
                 FROM transcript WHERE workspace_id = $1 AND session_id = $2 AND seq > $3 AND seq <= $4 ORDER BY seq LIMIT $6) sized
           WHERE before <= $5 ORDER BY seq"#,
        workspace,
        session,
        after,
        through,
        max_bytes as i64,
        ROWS_PER_READ,
    );
    Ok(rows.fetch_all(core.db.pool()).await?)
}

/// The row just before the `count`th last message that begins at or before `through`.
pub(super) async fn before_last(core: &Core, workspace: Uuid, session: Uuid, through: i64, count: i64) -> Result<i64> {
    let first = sqlx::query_scalar!(
        "SELECT seq FROM transcript WHERE workspace_id = $1 AND session_id = $2 AND seq <= $3 AND starts ORDER BY seq DESC OFFSET $4 LIMIT 1",
        workspace,
        session,
        through,
        count - 1,
    );
    Ok(first.fetch_optional(core.db.pool()).await?.map_or(0, |seq| seq - 1))
}

/// Oldest first, from the start or from the `tail`th last message.
pub async fn read(
    core: &Core,
    permit: &Permit<'_, Read>,
    session: Uuid,
    tail: Option<i64>,
    page: &PageRequest,
) -> Result<Page<Message>> {
    const MESSAGE_OVERHEAD: usize = 110;
    let session = sessions::get(core, permit, session).await?;
    let (id, last_seq) = (session.session_id, session.last_seq);
    let limit = PageRequest { limit: page.limit.or(tail.map(|tail| tail.max(1))), cursor: None }.limit()? as usize;
    let mut seq = match (position(&session, page.cursor.as_deref())?, tail) {
        (Some(seq), _) => seq,
        (None, Some(..1)) => return Err(Error::Invalid("`tail` must be 1 or more.".into())),
        (None, Some(tail)) => before_last(core, permit.workspace, id, last_seq, tail).await?,
        (None, None) => 0,
    };

    let (mut messages, mut spent) = (Vec::<Message>::new(), 0);
    let rows = rows(core, permit.workspace, id, seq, last_seq, RESULT_BUDGET).await?;
    if rows.is_empty() {
        seq = last_seq;
    }
    for row in rows {
        let begins = row.starts || messages.is_empty();
        spent += json_len(&row.text) + if begins { MESSAGE_OVERHEAD } else { 0 };
        if spent > RESULT_BUDGET || (begins && messages.len() == limit) {
            break;
        }
        seq = row.seq;
        match messages.last_mut() {
            Some(message) if !begins => message.text.push_str(&row.text),
            _ => messages.push(Message {
                role: row.kind.speaker(),
                kind: row.kind,
                text: row.text,
                at: row.at,
                continued: !row.starts,
            }),
        }
    }
    Ok(Page { items: messages, next_cursor: (seq < last_seq).then(|| cursor(id, seq)) })
}
