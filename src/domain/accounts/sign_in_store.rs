//! Where browsers' sign-ins are kept. Ids are hashed, and saving never revives one that was ended.

use std::sync::Arc;

use sqlx::types::Json;
use tower_sessions::SessionStore;
use tower_sessions::session::{Id, Record};
use tower_sessions::session_store::{Error, Result};
use uuid::Uuid;

use super::sign_ins::USER_KEY;
use crate::domain::Core;
use crate::infra::secrets::sha256;

#[derive(Clone)]
pub struct Store(pub Arc<Core>);

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Store")
    }
}

pub(super) fn hashed(id: &Id) -> Vec<u8> {
    sha256(id.0.to_be_bytes())
}

fn user_of(record: &Record) -> Option<Uuid> {
    record.data.get(USER_KEY)?.as_str()?.parse().ok()
}

fn backend(error: sqlx::Error) -> Error {
    Error::Backend(error.to_string())
}

#[async_trait::async_trait]
impl SessionStore for Store {
    async fn create(&self, record: &mut Record) -> Result<()> {
        let inserted = sqlx::query!(
            "INSERT INTO sign_ins (id_hash, user_id, data, created_at, expires_at) VALUES ($1, $2, $3, $4, $5)",
            hashed(&record.id),
            user_of(record),
            Json(&record.data) as _,
            self.0.now(),
            record.expiry_date,
        );
        inserted.execute(self.0.db.pool()).await.map(drop).map_err(backend)
    }

    async fn save(&self, record: &Record) -> Result<()> {
        let updated = sqlx::query!(
            "UPDATE sign_ins SET user_id = $2, data = $3 WHERE id_hash = $1",
            hashed(&record.id),
            user_of(record),
            Json(&record.data) as _,
        );
        updated.execute(self.0.db.pool()).await.map(drop).map_err(backend)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let found = sqlx::query!(
            "SELECT data, expires_at FROM sign_ins WHERE id_hash = $1 AND expires_at > $2",
            hashed(id),
            self.0.now()
        );
        let Some(row) = found.fetch_optional(self.0.db.pool()).await.map_err(backend)? else { return Ok(None) };
        let data = serde_json::from_value(row.data).map_err(|error| Error::Decode(error.to_string()))?;
        Ok(Some(Record { id: *id, data, expiry_date: row.expires_at }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        sqlx::query!("DELETE FROM sign_ins WHERE id_hash = $1", hashed(id))
            .execute(self.0.db.pool())
            .await
            .map(drop)
            .map_err(backend)
    }
}
