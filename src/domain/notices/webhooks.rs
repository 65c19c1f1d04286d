//! A workspace's webhooks, as admins manage them. A URL is a secret, and is never shown again.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::json;
use time::OffsetDateTime;
use url::Url;
use uuid::Uuid;

use super::Format;
use super::content::Notice;
use super::posting::{Endpoint, SECRET, URL, context};
use crate::domain::access::{Administer, Permit};
use crate::domain::{Core, Error, Result, audit, checked_text};
use crate::infra::db::Tx;
use crate::infra::secrets::random;

const MAX_WEBHOOKS: usize = 10;
pub const MAX_URL_CHARS: usize = 2_000;

pub struct Webhook {
    pub id: Uuid,
    pub format: Format,
    pub host: String,
    pub shows_commands: bool,
    pub added_by: String,
    pub delivered_at: Option<OffsetDateTime>,
    pub failed_at: Option<OffsetDateTime>,
    /// Why it last failed, even if it has worked since.
    pub failure: Option<String>,
}

impl Webhook {
    pub fn is_failing(&self) -> bool {
        self.failed_at > self.delivered_at
    }
}

#[derive(serde::Deserialize)]
pub struct Draft {
    #[serde(default)]
    pub url: String,
    pub format: Format,
    #[serde(default)]
    pub shows_commands: bool,
}

/// Oldest first.
pub async fn list(core: &Core, permit: &Permit<'_, Administer>) -> Result<Vec<Webhook>> {
    let webhooks = sqlx::query_as!(
        Webhook,
        r#"SELECT id, format AS "format: Format", host, shows_commands, added_by, delivered_at, failed_at, failure
           FROM webhooks WHERE workspace_id = $1 ORDER BY id"#,
        permit.workspace,
    );
    Ok(webhooks.fetch_all(core.db.pool()).await?)
}

/// Returns the signing secret.
pub async fn add(core: &Core, permit: &Permit<'_, Administer>, draft: &Draft) -> Result<SecretString> {
    let url = checked_url(core, draft)?;
    let mut tx = permit.begin_exclusive(core).await?;
    check_room_for(core, &mut tx, permit.workspace, &url).await?;
    let (id, secret, host) = (Uuid::now_v7(), random::<32>(), url.host_str().unwrap_or_default());
    let context = context(permit.workspace, id);
    sqlx::query!(
        "INSERT INTO webhooks (workspace_id, id, format, host, encrypted_url, encrypted_secret, shows_commands, added_by)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        permit.workspace,
        id,
        draft.format.as_str(),
        host,
        core.key.encrypt(URL, &context, url.as_str().as_bytes()),
        core.key.encrypt(SECRET, &context, &secret),
        draft.shows_commands,
        permit.name,
    )
    .execute(tx.conn())
    .await?;
    let detail = json!({"webhookId": id, "format": draft.format, "host": host, "showsCommands": draft.shows_commands});
    audit::record(core, &mut tx, permit, "webhook.added", detail).await?;
    tx.commit().await?;
    Ok(format!("whsec_{}", STANDARD.encode(secret)).into())
}

/// What is queued for it is dropped when its turn comes.
pub async fn remove(core: &Core, permit: &Permit<'_, Administer>, id: Uuid) -> Result<()> {
    let mut tx = permit.begin(core).await?;
    let removed = sqlx::query!(
        "DELETE FROM webhooks WHERE workspace_id = $1 AND id = $2 RETURNING format, host",
        permit.workspace,
        id
    );
    let removed = removed.fetch_optional(tx.conn()).await?.ok_or_else(not_found)?;
    let detail = json!({"webhookId": id, "format": removed.format, "host": removed.host});
    audit::record(core, &mut tx, permit, "webhook.removed", detail).await?;
    Ok(tx.commit().await?)
}

/// Posts now and only once, so that the admin sees the outcome.
pub async fn send_test(core: &Core, permit: &Permit<'_, Administer>, id: Uuid) -> Result<()> {
    let endpoint = Endpoint::find(core, permit.workspace, id).await?.ok_or_else(not_found)?;
    core.rates.webhook_tests_by_workspace.check(permit.workspace)?;
    let mut tx = permit.begin(core).await?;
    audit::record(core, &mut tx, permit, "webhook.tested", json!({"webhookId": id})).await?;
    tx.commit().await?;
    let posted = endpoint.deliver(core, Uuid::new_v4(), &Notice::test(core, permit)).await?;
    posted.map_err(|failure| Error::Conflict(format!("The test failed. {}", failure.words)))
}

fn checked_url(core: &Core, draft: &Draft) -> Result<Url> {
    let refusal = |cause: &str| Error::Invalid(format!("That URL cannot be used: {cause}."));
    let url = Url::parse(checked_text("URL", &draft.url, MAX_URL_CHARS)?);
    let url = url.map_err(|_| refusal("it should look like https://example.com/hook"))?;
    drop(core.guarded.request(Method::POST, url.as_str()).map_err(refusal)?);
    if draft.format == Format::Ntfy && url.path().ends_with('/') {
        return Err(refusal("it must end in the topic, like https://ntfy.sh/your-topic"));
    }
    Ok(url)
}

async fn check_room_for(core: &Core, tx: &mut Tx, workspace: Uuid, url: &Url) -> Result<()> {
    let others = sqlx::query!("SELECT id, encrypted_url FROM webhooks WHERE workspace_id = $1", workspace);
    let others = others.fetch_all(tx.conn()).await?;
    let mut urls =
        others.iter().filter_map(|other| core.key.decrypt(URL, &context(workspace, other.id), &other.encrypted_url));
    if urls.any(|other| other == url.as_str().as_bytes()) {
        Err(Error::Conflict("A webhook already has that URL. To change it, remove it first.".into()))
    } else if others.len() >= MAX_WEBHOOKS {
        Err(Error::Conflict(format!("A workspace can have {MAX_WEBHOOKS} webhooks. Remove one first.")))
    } else {
        Ok(())
    }
}

fn not_found() -> Error {
    Error::NotFound("That webhook was not found in this workspace. It may have been removed.".into())
}
