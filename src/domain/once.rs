//! Proofs that someone else made, and that count only once.

use sqlx::PgExecutor;
use time::OffsetDateTime;

use super::{Core, Result};

/// Whether this is the first use. It is remembered until `expires_at`, by when the proof must have lapsed.
pub(super) async fn spend(
    core: &Core,
    db: impl PgExecutor<'_>,
    proof: &[&str],
    expires_at: OffsetDateTime,
) -> Result<bool> {
    let hash = core.key.sign("once", &proof.iter().map(|part| part.as_bytes()).collect::<Vec<_>>());
    let first = sqlx::query!("INSERT INTO spent_proofs VALUES ($1, $2) ON CONFLICT DO NOTHING", &hash[..], expires_at);
    Ok(first.execute(db).await?.rows_affected() == 1)
}
