//! Posting to a webhook, signed as Standard Webhooks specifies.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, StatusCode};
use sha2::Sha256;
use time::Duration;
use uuid::Uuid;

use super::Format;
use super::content::Notice;
use crate::domain::{Core, Result};
use crate::infra::{outbound, text};

pub(super) const URL: &str = "webhook url";
pub(super) const SECRET: &str = "webhook secret";
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

pub(super) struct Endpoint {
    workspace_id: Uuid,
    id: Uuid,
    format: Format,
    encrypted_url: Vec<u8>,
    encrypted_secret: Vec<u8>,
    pub shows_commands: bool,
}

pub(super) struct Failure {
    /// A sentence for an admin. It quotes neither the URL nor the answer's body.
    pub words: String,
    /// How long the receiver asked us to wait.
    pub wait: Duration,
}

/// What a webhook's secrets are bound to.
pub(super) fn context(workspace: Uuid, webhook: Uuid) -> Vec<u8> {
    [workspace.into_bytes(), webhook.into_bytes()].concat()
}

impl Endpoint {
    pub async fn find(core: &Core, workspace: Uuid, id: Uuid) -> Result<Option<Self>> {
        let found = sqlx::query_as!(
            Self,
            r#"SELECT workspace_id, id, format AS "format: Format", encrypted_url, encrypted_secret, shows_commands
               FROM webhooks WHERE workspace_id = $1 AND id = $2"#,
            workspace,
            id,
        );
        Ok(found.fetch_optional(core.db.pool()).await?)
    }

    /// Posts once, and notes how it went. A repeat has the same `message` id.
    pub async fn deliver(&self, core: &Core, message: Uuid, notice: &Notice) -> Result<Result<(), Failure>> {
        let posted = self.post(core, message, notice).await;
        sqlx::query!(
            "UPDATE webhooks SET failure = coalesce($4, failure), failed_at = CASE WHEN $4 IS NULL THEN failed_at ELSE $3 END,
                    delivered_at = CASE WHEN $4 IS NULL THEN $3 ELSE delivered_at END
             WHERE workspace_id = $1 AND id = $2",
            self.workspace_id,
            self.id,
            core.now(),
            posted.as_ref().err().map(|failure| failure.words.as_str()),
        )
        .execute(core.db.pool())
        .await?;
        Ok(posted)
    }

    async fn post(&self, core: &Core, message: Uuid, notice: &Notice) -> Result<(), Failure> {
        let unreached = |cause: &str| Failure {
            words: format!("Belayer could not reach it: {}.", text::label(cause, 200)),
            wait: Duration::ZERO,
        };
        let decrypt = |purpose: &str, encrypted: &[u8]| {
            let plain = core.key.decrypt(purpose, &context(self.workspace_id, self.id), encrypted);
            plain.ok_or_else(|| unreached("its record is damaged, so remove it and add it again"))
        };
        let (url, secret) = (decrypt(URL, &self.encrypted_url)?, decrypt(SECRET, &self.encrypted_secret)?);
        let mut request = core.guarded.request(Method::POST, &String::from_utf8_lossy(&url)).map_err(unreached)?;

        let payload = self.format.render(notice);
        let (id, timestamp) = (format!("msg_{}", message.simple()), core.now().unix_timestamp().to_string());
        let signature = signature(&secret, &format!("{id}.{timestamp}.{}", payload.body));
        let signed = [("webhook-id", id), ("webhook-timestamp", timestamp), ("webhook-signature", signature)];
        for (name, value) in payload.headers.into_iter().chain(signed) {
            request = request.header(name, value);
        }
        let answer = request.body(payload.body).timeout(PATIENCE).send().await;
        let answer = answer.map_err(|error| unreached(&outbound::cause(&error)))?;
        if answer.status().is_success() {
            return Ok(());
        }
        let wait = answer.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        Err(Failure { words: explain(answer.status()), wait: Duration::seconds(wait.unwrap_or(0)) })
    }
}

fn signature(secret: &[u8], content: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
    format!("v1,{}", STANDARD.encode(mac.chain_update(content).finalize().into_bytes()))
}

fn explain(status: StatusCode) -> String {
    let (what, advice) = match status.as_u16() {
        300..400 => ("It redirects elsewhere", "Add the address that it leads to."),
        401 | 403 => ("It refused access", "Its URL may have been revoked."),
        404 | 410 => ("Nothing is at that address", "It may have been deleted, or its URL mistyped."),
        429 => ("It is getting too many messages", "Belayer waits as long as it asks, up to ten minutes."),
        400..500 => ("It did not accept the message", "Check that the format suits the service."),
        _ => ("Its server had a fault", "That usually passes."),
    };
    format!("{what} (HTTP {}). {advice}", status.as_u16())
}
