//! The checks that a plan puts in the way of new work and new seats.

use sqlx::PgExecutor;
use time::OffsetDateTime;

use super::standing::Standing;
use super::{Billing, Limit};
use crate::domain::connections::consent::CODE_LIFETIME;
use crate::domain::{Core, Error, Result};
use crate::infra::db::{LockSpace, Tx};

impl Standing<'_> {
    pub(in crate::domain) fn check_not_suspended(&self) -> Result<()> {
        match self.billing {
            Billing::Suspended => Err(Error::Forbidden(
                "This workspace is suspended, so it takes no new work. An owner can settle its billing in Settings → Plan.".into(),
            )),
            _ => Ok(()),
        }
    }

    /// Call it before adding one. Others who want a seat wait until `tx` ends, so two cannot take the last.
    pub(in crate::domain) async fn take_seat(&self, core: &Core, tx: &mut Tx, limit: Limit) -> Result<()> {
        if self.limit(limit).is_some() {
            tx.lock(LockSpace::Seats, self.workspace).await?;
        }
        self.check_room(tx.conn(), core.now(), limit).await
    }

    pub(in crate::domain) async fn check_room(
        &self,
        db: impl PgExecutor<'_>,
        now: OffsetDateTime,
        limit: Limit,
    ) -> Result<()> {
        let Some(most) = self.limit(limit) else { return Ok(()) };
        if self.used(db, now, limit).await? < most {
            return Ok(());
        }
        let remedy = match limit {
            Limit::MonthlyTokens => "That allowance is spent. Use run_command, which needs no model, or ask",
            _ if most == 0 => "Ask",
            Limit::Devices => "Remove a device, or ask",
            Limit::Members => "Remove a member, or ask",
            Limit::Connections => "Revoke one in Settings → Remote MCP, or ask",
            Limit::ConcurrentTurns => "Wait for one to end, cancel one, or ask",
        };
        Err(Error::Forbidden(format!(
            "This workspace has reached its plan's limit of {}. {remedy} an owner to change the plan.",
            limit.amount(Some(most))
        )))
    }

    /// Tokens are those of this calendar month, in UTC, on the operator's model.
    pub async fn used(&self, db: impl PgExecutor<'_>, now: OffsetDateTime, limit: Limit) -> Result<i64> {
        let used = sqlx::query_scalar!(
            r#"SELECT CASE $2
                 WHEN 'devices' THEN (SELECT count(*) FROM devices WHERE workspace_id = $1 AND removed_at IS NULL)
                 WHEN 'members' THEN (SELECT count(*) FROM memberships WHERE workspace_id = $1)
                 WHEN 'connections' THEN (SELECT count(*) FROM connections WHERE workspace_id = $1 AND revoked_at IS NULL
                                            AND coalesce(ends_at > $3, true) AND (generation > 0 OR created_at > $4))
                 WHEN 'concurrent_turns' THEN (SELECT count(*) FROM turns WHERE workspace_id = $1 AND ended_at IS NULL)
                 ELSE (SELECT coalesce(sum(tokens), 0)::bigint FROM model_usage WHERE workspace_id = $1 AND day >= $5 AND NOT own_model)
               END AS "used!""#,
            self.workspace,
            limit.as_str(),
            now,
            now - CODE_LIFETIME,
            now.date().replace_day(1).unwrap_or(now.date()),
        );
        Ok(used.fetch_one(db).await?)
    }
}

/// For a caller that needs nothing else of the plan.
pub(in crate::domain) async fn take_seat(core: &Core, tx: &mut Tx, workspace: uuid::Uuid, limit: Limit) -> Result<()> {
    Standing::of(core, tx.conn(), workspace).await?.take_seat(core, tx, limit).await
}
