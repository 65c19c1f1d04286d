//! A workspace's own model endpoint, as admins manage it. Its key is never shown again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::Method;
use serde_json::json;
use sqlx::PgExecutor;
use url::Url;
use uuid::Uuid;

use super::{Endpoint, Failure, Meter, Provider, Reply, fixed_request, send, within};
use crate::domain::access::{Administer, Permit};
use crate::domain::plans::Standing;
use crate::domain::plans::usage::Spender;
use crate::domain::{Core, Error, Result, audit, checked_text, optional_text};

const KEY: &str = "model key";
const MAX_URL_CHARS: usize = 2_000;
const MAX_NAME_CHARS: usize = 200;
const MAX_KEY_CHARS: usize = 4_000;
const TEST_PATIENCE: Duration = Duration::from_secs(30);

pub struct OwnModel {
    pub url: String,
    pub model: String,
    encrypted_key: Option<Vec<u8>>,
}

impl OwnModel {
    pub fn has_key(&self) -> bool {
        self.encrypted_key.is_some()
    }
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Draft {
    pub url: String,
    pub model: String,
    /// Blank keeps the stored key, if the URL is the same.
    pub key: String,
    pub forget_key: bool,
}

pub async fn get(core: &Core, permit: &Permit<'_, Administer>) -> Result<Option<OwnModel>> {
    stored(core.db.pool(), permit.workspace).await
}

pub async fn save(core: &Core, permit: &Permit<'_, Administer>, draft: &Draft) -> Result<()> {
    let url = checked_url(core, &draft.url)?;
    let model = checked_text("model name", &draft.model, MAX_NAME_CHARS)?;
    let key = checked_key(&draft.key)?;
    let mut tx = permit.begin_exclusive(core).await?;
    let kept = stored(tx.conn(), permit.workspace).await?.filter(|before| before.has_key() && !draft.forget_key);
    let encrypted_key = match (key, kept) {
        (Some(key), _) => Some(core.key.encrypt(KEY, &context(permit.workspace, &url), key.as_bytes())),
        (None, Some(before)) if before.url != url => {
            return Err(Error::Invalid(
                "The URL has changed, and the stored key is sent only to the old one. Type the key again, or choose to forget it.".into(),
            ));
        }
        (None, kept) => kept.and_then(|before| before.encrypted_key),
    };
    sqlx::query!(
        "INSERT INTO own_models (workspace_id, url, model, encrypted_key) VALUES ($1, $2, $3, $4)
         ON CONFLICT (workspace_id) DO UPDATE SET url = $2, model = $3, encrypted_key = $4",
        permit.workspace,
        url,
        model,
        encrypted_key,
    )
    .execute(tx.conn())
    .await?;
    let detail = json!({"url": url, "model": model, "hasKey": encrypted_key.is_some(), "newKey": key.is_some()});
    audit::record(core, &mut tx, permit, "workspace.model_set", detail).await?;
    Ok(tx.commit().await?)
}

pub async fn remove(core: &Core, permit: &Permit<'_, Administer>) -> Result<()> {
    let mut tx = permit.begin_exclusive(core).await?;
    let removed = sqlx::query_scalar!("DELETE FROM own_models WHERE workspace_id = $1 RETURNING url", permit.workspace);
    if let Some(url) = removed.fetch_optional(tx.conn()).await? {
        audit::record(core, &mut tx, permit, "workspace.model_removed", json!({"url": url})).await?;
    }
    Ok(tx.commit().await?)
}

/// Makes one small call of the kind that an agent makes: streamed, and with a tool.
pub async fn test(core: &Arc<Core>, permit: &Permit<'_, Administer>) -> Result<()> {
    let unset = || Error::Conflict("This workspace has no model of its own. Save one first.".into());
    let provider = Provider { endpoint: endpoint(core, permit.workspace).await?.ok_or_else(unset)?, is_own: true };
    Standing::of(core, core.db.pool(), permit.workspace).await?.check_not_suspended()?;
    core.rates.model_tests_by_workspace.check(permit.workspace)?;

    let function =
        json!({"name": "wait", "description": "Does nothing.", "parameters": {"type": "object", "properties": {}}});
    let body = json!({
        "messages": [{"role": "user", "content": "Reply with the word OK."}],
        "tools": [{"type": "function", "function": function}],
        "stream": true,
    });
    let request = fixed_request(body.to_string().as_bytes(), &provider.endpoint, core.settings.model_limits)?;
    let spender = Spender { workspace: permit.workspace, person: permit.name.clone(), client: None, own_model: true };
    let answered = within(TEST_PATIENCE, async {
        match send(core, &provider, &request, Meter::new(core.clone(), spender)).await? {
            Reply::Whole(_) => Ok(()),
            Reply::Events(events) => {
                let events: Vec<String> = events.try_collect().await?;
                if events.iter().any(|data| data.trim() != "[DONE]") { Ok(()) } else { Err(Failure::Broken) }
            }
        }
    });
    answered.await.flatten().map_err(|failure| Error::Conflict(format!("The test failed. {failure}")))
}

pub(in crate::domain) async fn is_set(db: impl PgExecutor<'_>, workspace: Uuid) -> Result<bool> {
    Ok(stored(db, workspace).await?.is_some())
}

pub(super) async fn endpoint(core: &Core, workspace: Uuid) -> Result<Option<Endpoint>> {
    let Some(own) = stored(core.db.pool(), workspace).await? else { return Ok(None) };
    let damaged = || {
        Error::Conflict(
            "This workspace's model cannot be read. An admin should enter it again in Settings → Model.".into(),
        )
    };
    let decrypt = |key: Vec<u8>| String::from_utf8(core.key.decrypt(KEY, &context(workspace, &own.url), &key)?).ok();
    let key = own.encrypted_key.map(|key| decrypt(key).ok_or_else(damaged)).transpose()?;
    Ok(Some(Endpoint { url: own.url.parse().map_err(|_| damaged())?, model: own.model, key: key.map(Into::into) }))
}

async fn stored(db: impl PgExecutor<'_>, workspace: Uuid) -> Result<Option<OwnModel>> {
    let own = sqlx::query_as!(
        OwnModel,
        "SELECT url, model, encrypted_key FROM own_models WHERE workspace_id = $1",
        workspace
    );
    Ok(own.fetch_optional(db).await?)
}

/// A key decrypts only for the URL that it was typed with.
fn context(workspace: Uuid, url: &str) -> Vec<u8> {
    [workspace.as_bytes(), url.as_bytes()].concat()
}

/// The base URL, also where someone has pasted the whole address of completions.
fn checked_url(core: &Core, typed: &str) -> Result<String> {
    let refusal = |cause: &str| Error::Invalid(format!("That URL cannot be used: {cause}."));
    let url = Url::parse(checked_text("URL", typed, MAX_URL_CHARS)?);
    let url = url.map_err(|_| refusal("it should look like https://example.com/v1"))?;
    drop(core.guarded.request(Method::POST, url.as_str()).map_err(refusal)?);
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(refusal("it must have no user name, password, ? or #. A key goes in its own field"));
    }
    Ok(url.as_str().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned())
}

fn checked_key(typed: &str) -> Result<Option<&str>> {
    match optional_text("key", Some(typed), MAX_KEY_CHARS)? {
        Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => Err(Error::Invalid(
            "The key has a space or a character that is not ASCII. Paste the key alone, without “Bearer”.".into(),
        )),
        key => Ok(key),
    }
}
