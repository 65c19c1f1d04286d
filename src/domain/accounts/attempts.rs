//! Throttles guessing. Counts live in the database, so that more nodes do not mean more guesses.

use time::Duration;

use crate::domain::{Core, Error, Result};

const WINDOW: Duration = Duration::minutes(15);

pub(super) struct Attempts {
    key_hash: [u8; 32],
    allowed: i32,
}

impl Attempts {
    pub fn new(core: &Core, key: &[&[u8]], allowed: i32) -> Self {
        Self { key_hash: core.key.sign("attempts", key), allowed }
    }

    /// Counted before the guess is checked, so that parallel guesses cannot outrun the count.
    pub async fn count(&self, core: &Core) -> Result<()> {
        if !core.settings.rate_limits {
            return Ok(());
        }
        let now = core.now();
        let row = sqlx::query!(
            "INSERT INTO attempts AS a VALUES ($1, 1, $3) ON CONFLICT (key_hash) DO UPDATE
             SET count = CASE WHEN a.expires_at > $2 THEN a.count + 1 ELSE 1 END,
                 expires_at = CASE WHEN a.expires_at > $2 THEN a.expires_at ELSE $3 END
             RETURNING count, expires_at",
            &self.key_hash[..],
            now,
            now + WINDOW,
        )
        .fetch_one(core.db.pool())
        .await?;
        if row.count > self.allowed { Err(Error::RateLimited((row.expires_at - now).unsigned_abs())) } else { Ok(()) }
    }

    pub async fn forgive(&self, core: &Core) -> Result<()> {
        sqlx::query!("DELETE FROM attempts WHERE key_hash = $1", &self.key_hash[..]).execute(core.db.pool()).await?;
        Ok(())
    }
}
