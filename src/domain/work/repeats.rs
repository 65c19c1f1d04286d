//! Recognising a repeated call or form. Clients retry when a reply is lost, and a command must not run twice.

use time::Duration;
use uuid::Uuid;

use super::starting::Started;
use crate::domain::access::Caller;
use crate::domain::{Core, Error, Result, optional_text};
use crate::infra::db::{LockSpace, Tx};
use crate::infra::secrets::sha256;

const MAX_KEY_CHARS: usize = 256;
const KEY_LIFETIME: Duration = Duration::hours(24);

pub(super) struct Repeats {
    connection: Option<Uuid>,
    /// Whose keys these are: the connection's, or in the console the user's.
    sender: Option<Uuid>,
    key_hash: Option<Vec<u8>>,
    /// Of the arguments as they were given, so that a repeat holds even if the device has since been renamed.
    arguments_hash: Vec<u8>,
}

impl Repeats {
    pub fn new(caller: &Caller, key: Option<&str>, arguments: &serde_json::Value) -> Result<Self> {
        let key_hash = optional_text("idempotency key", key, MAX_KEY_CHARS)?.map(sha256);
        let connection = caller.connection_id();
        Ok(Self {
            connection,
            sender: connection.or(caller.user),
            key_hash,
            arguments_hash: sha256(arguments.to_string()),
        })
    }

    /// The turn that this key began. From here until `tx` ends, the sender's other calls wait.
    pub async fn by_key(&self, core: &Core, tx: &mut Tx) -> Result<Option<Started>> {
        let Some(sender) = self.sender else { return Ok(None) };
        tx.lock(LockSpace::NewWork, sender).await?;
        let Some(key_hash) = &self.key_hash else { return Ok(None) };
        let first = sqlx::query!(
            "SELECT request_hash, session_id, turn_id FROM idempotency_keys WHERE sender_id = $1 AND key_hash = $2 AND expires_at > $3",
            sender,
            key_hash,
            core.now(),
        );
        match first.fetch_optional(tx.conn()).await? {
            Some(first) if first.request_hash != self.arguments_hash => Err(Error::Conflict(
                "That idempotencyKey was already used with other arguments. Use a new key for new work.".into(),
            )),
            first => Ok(first.map(|first| Started { session: first.session_id, turn: first.turn_id })),
        }
    }

    /// For a call with no key: the identical one that has not finished.
    pub async fn unfinished(&self, tx: &mut Tx, request_hash: &[u8]) -> Result<Option<Started>> {
        let (Some(connection), None) = (self.connection, &self.key_hash) else { return Ok(None) };
        let unfinished = sqlx::query_as!(
            Started,
            "SELECT session_id AS session, id AS turn FROM turns WHERE connection_id = $1 AND request_hash = $2 AND ended_at IS NULL LIMIT 1",
            connection,
            request_hash,
        );
        Ok(unfinished.fetch_optional(tx.conn()).await?)
    }

    pub async fn remember(&self, core: &Core, tx: &mut Tx, started: Started) -> Result<()> {
        let (Some(sender), Some(key_hash)) = (self.sender, &self.key_hash) else { return Ok(()) };
        sqlx::query!(
            "INSERT INTO idempotency_keys VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (sender_id, key_hash)
             DO UPDATE SET request_hash = $3, session_id = $4, turn_id = $5, expires_at = $6",
            sender,
            key_hash,
            self.arguments_hash,
            started.session,
            started.turn,
            core.now() + KEY_LIFETIME,
        )
        .execute(tx.conn())
        .await?;
        Ok(())
    }
}
