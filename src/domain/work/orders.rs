//! What a device should hear. It is derived from rows each time, so nothing is lost with a link or a node.

use std::collections::HashSet;

use sqlx::types::Json;
use uuid::Uuid;

use crate::domain::devices::links::{Link, superseded};
use crate::domain::{Core, Result};
use crate::wire::{Action, Answers, ServerFrame};

/// What one link has been told so far.
#[derive(Default)]
pub struct Told {
    open_turns: Option<Vec<Uuid>>,
    orders: HashSet<Uuid>,
}

/// The frames that this link has not had yet. Fails once the link is no longer the device's.
pub async fn news(core: &Core, link: &Link, told: &mut Told) -> Result<Vec<ServerFrame>> {
    let already: Vec<Uuid> = told.orders.iter().copied().collect();
    let rows = sqlx::query!(
        r#"SELECT t.id AS "turn?", t.session_id AS "session?", o.id AS "order?", o.prompt,
                  o.approved, o.message, o.action AS "action: Json<Action>", o.answers AS "answers: Json<Answers>"
           FROM devices d
           LEFT JOIN turns t ON t.device_id = d.id AND t.ended_at IS NULL
           LEFT JOIN LATERAL (
               SELECT t.id, t.prompt, NULL::bool AS approved, NULL AS message, NULL::jsonb AS action, NULL::jsonb AS answers
               WHERE t.prompt IS NOT NULL AND t.started_at IS NULL
               UNION ALL
               SELECT id, NULL, status = 'approved', message, CASE WHEN t.prompt IS NULL THEN action END, NULL FROM approvals
               WHERE (workspace_id, turn_id) = (t.workspace_id, t.id) AND status IN ('approved', 'denied') AND claim_nonce IS NULL
               UNION ALL
               SELECT id, NULL, NULL, NULL, NULL, answers FROM questions
               WHERE (workspace_id, turn_id) = (t.workspace_id, t.id) AND status = 'answered'
           ) o ON o.id <> ALL($3)
           WHERE d.id = $1 AND d.link_epoch = $2 AND d.link_node IS NOT NULL ORDER BY t.id"#,
        link.id,
        link.epoch,
        &already,
    );
    let rows = rows.fetch_all(core.db.pool()).await?;
    if rows.is_empty() {
        return Err(superseded());
    }

    let mut frames = Vec::new();
    let mut turns: Vec<Uuid> = rows.iter().filter_map(|row| row.turn).collect();
    turns.dedup();
    if turns.is_empty() {
        told.orders = HashSet::new();
    }
    if told.open_turns.as_ref() != Some(&turns) {
        told.open_turns = Some(turns.clone());
        frames.push(ServerFrame::OpenTurns { turns });
    }
    let command_timeout_secs = core.settings.command_timeout.as_secs().max(1);
    for row in rows {
        let (Some(turn), Some(session), Some(id)) = (row.turn, row.session, row.order) else { continue };
        frames.push(match (row.prompt, row.answers, row.action, row.approved.unwrap_or_default()) {
            (Some(text), ..) => {
                let context_tokens = core.settings.model_limits.conversation_tokens();
                ServerFrame::Prompt { turn, session, text, context_tokens, command_timeout_secs }
            }
            (_, Some(Json(answers)), ..) => ServerFrame::Answer { request: id, answers },
            (_, _, Some(Json(action)), true) => {
                ServerFrame::Run { turn, session, approval: id, action, command_timeout_secs }
            }
            (.., approved) => ServerFrame::Decision { approval: id, approved, message: row.message },
        });
        told.orders.insert(id);
    }
    Ok(frames)
}
