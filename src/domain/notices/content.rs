//! What a notice says, in any format.

use serde::Serialize;
use time::OffsetDateTime;
use uuid::Uuid;

use crate::domain::access::Caller;
use crate::domain::work::approvals;
use crate::domain::{Core, Result};
use crate::infra::text;
use crate::risk::Level;

const MAX_TEXT_CHARS: usize = 500;

/// Who is told, and how much.
pub(super) struct Audience {
    pub workspace: Uuid,
    pub device_tags: Option<Vec<String>>,
    pub sees_commands: bool,
}

pub(super) struct Notice {
    pub workspace_id: Uuid,
    pub workspace: String,
    pub at: OffsetDateTime,
    pub url: String,
    pub about: About,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum About {
    Approval {
        approval_id: Uuid,
        machine_id: Uuid,
        device_name: String,
        risk: Level,
        #[serde(skip_serializing_if = "Option::is_none")]
        command: Option<String>,
    },
    Question {
        request_id: Uuid,
        machine_id: Uuid,
        device_name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        question: Option<String>,
    },
    Summary {
        waiting: i64,
    },
    Test {},
}

impl Notice {
    pub fn test(core: &Core, caller: &Caller) -> Self {
        Self {
            workspace_id: caller.workspace,
            workspace: caller.workspace_name().to_owned(),
            at: core.now(),
            url: inbox_url(core, caller.workspace),
            about: About::Test {},
        }
    }

    /// Of one request, or else of all. `None` if it no longer waits, or the audience may not see its device.
    pub async fn of_waiting(core: &Core, audience: &Audience, request: Option<Uuid>) -> Result<Option<Self>> {
        match request {
            Some(request) => Self::of_request(core, audience, request).await,
            None => Self::summary(core, audience).await,
        }
    }

    async fn of_request(core: &Core, audience: &Audience, id: Uuid) -> Result<Option<Self>> {
        let row = sqlx::query!(
            r#"SELECT w.name AS workspace, d.id AS machine_id, d.name AS device_name, r.requested_at AS "at!",
                      r.risk AS "risk?: Level", r.action AS "action?: sqlx::types::Json<crate::wire::Action>", r.question
               FROM (SELECT device_id, requested_at, risk, CASE WHEN $4 THEN action END AS action, NULL AS question
                     FROM approvals WHERE workspace_id = $1 AND id = $2 AND status = 'pending'
                     UNION ALL SELECT device_id, requested_at, NULL, NULL, CASE WHEN $4 THEN questions->0->>'text' END
                     FROM questions WHERE workspace_id = $1 AND id = $2 AND status = 'pending') r
               JOIN devices d ON d.id = r.device_id JOIN workspaces w ON w.id = $1
               WHERE coalesce(d.tags && $3, true)"#,
            audience.workspace,
            id,
            audience.device_tags.as_deref(),
            audience.sees_commands,
        );
        let Some(row) = row.fetch_optional(core.db.pool()).await? else { return Ok(None) };
        let (machine_id, device_name) = (row.machine_id, row.device_name);
        let (url, about) = match row.risk {
            Some(risk) => {
                let command = row.action.map(|action| one_line(&action.input.line()));
                let about = About::Approval { approval_id: id, machine_id, device_name, risk, command };
                (approvals::url(&core.settings.public_url, id), about)
            }
            None => {
                let question = row.question.as_deref().map(one_line);
                let about = About::Question { request_id: id, machine_id, device_name, question };
                (format!("{}#question-{id}", inbox_url(core, audience.workspace)), about)
            }
        };
        Ok(Some(Self { workspace_id: audience.workspace, workspace: row.workspace, at: row.at, url, about }))
    }

    async fn summary(core: &Core, audience: &Audience) -> Result<Option<Self>> {
        let row = sqlx::query!(
            r#"SELECT w.name AS workspace, count(*) AS "waiting!"
               FROM (SELECT device_id FROM approvals WHERE workspace_id = $1 AND status = 'pending'
                     UNION ALL SELECT device_id FROM questions WHERE workspace_id = $1 AND status = 'pending') r
               JOIN devices d ON d.id = r.device_id JOIN workspaces w ON w.id = $1
               WHERE coalesce(d.tags && $2, true) GROUP BY w.name"#,
            audience.workspace,
            audience.device_tags.as_deref(),
        );
        Ok(row.fetch_optional(core.db.pool()).await?.map(|row| Self {
            workspace_id: audience.workspace,
            workspace: row.workspace,
            at: core.now(),
            url: inbox_url(core, audience.workspace),
            about: About::Summary { waiting: row.waiting },
        }))
    }

    /// ASCII, and all our own words, so it is safe in markup and in a header.
    pub fn headline(&self) -> String {
        match self.about {
            About::Approval { risk, .. } => format!("Approval needed ({risk} risk)"),
            About::Question { .. } => "A question needs an answer".into(),
            About::Summary { waiting: 1 } => "1 request is waiting".into(),
            About::Summary { waiting } => format!("{waiting} requests are waiting"),
            About::Test {} => "A test from Belayer".into(),
        }
    }

    /// The headline and where it applies, for a subject line or a lock screen. It holds other people's text.
    pub fn title(&self) -> String {
        let place = match &self.about {
            About::Approval { device_name, .. } | About::Question { device_name, .. } => device_name,
            About::Summary { .. } | About::Test {} => &self.workspace,
        };
        format!("{}: {place}", self.headline())
    }

    /// A fact on each line, in under 750 characters. It holds other people's text.
    pub fn details(&self) -> String {
        let (device, said) = match &self.about {
            About::Approval { device_name, command, .. } => (Some(device_name), ("Command", command.as_ref())),
            About::Question { device_name, question, .. } => (Some(device_name), ("Question", question.as_ref())),
            About::Summary { .. } | About::Test {} => (None, ("", None)),
        };
        let facts = [("Device", device), ("Workspace", Some(&self.workspace)), said];
        facts.iter().filter_map(|(name, fact)| Some(format!("{name}: {}", (*fact)?))).collect::<Vec<_>>().join("\n")
    }
}

fn inbox_url(core: &Core, workspace: Uuid) -> String {
    format!("{}/inbox?workspace={workspace}", core.settings.public_url)
}

/// A line break would let a command pass its own words off as ours.
fn one_line(said: &str) -> String {
    text::shorten(&text::reveal(said).replace('\n', "⏎"), MAX_TEXT_CHARS).into_owned()
}
