//! Each member's own choice to be emailed.

use serde_json::json;
use uuid::Uuid;

use super::content::Audience;
use super::outbox::check_mailable;
use crate::domain::access::{self, Access, Permit, Prefer};
use crate::domain::accounts::addresses;
use crate::domain::{Core, Result, audit};
use crate::words::words;

words! {
    /// `full` adds the command or question.
    pub enum Subscription { Off = "off", Brief = "brief", Full = "full" }
}

pub async fn get(core: &Core, permit: &Permit<'_, Prefer>) -> Result<Subscription> {
    of_member(core, permit.workspace, permit.user).await
}

pub async fn set(core: &Core, permit: &Permit<'_, Prefer>, subscription: Subscription) -> Result<()> {
    if subscription != Subscription::Off {
        check_mailable(core, &permit.name)?;
        addresses::check_confirmed(core, &permit.name).await?;
    }
    let mut tx = permit.begin(core).await?;
    let changed = sqlx::query!(
        "UPDATE memberships SET mail_notices = $3 WHERE workspace_id = $1 AND user_id = $2 AND mail_notices <> $3",
        permit.workspace,
        permit.user,
        subscription.as_str(),
    );
    if changed.execute(tx.conn()).await?.rows_affected() > 0 {
        audit::record(core, &mut tx, permit, "member.mail_notices_changed", json!({"notices": subscription})).await?;
    }
    Ok(tx.commit().await?)
}

async fn of_member(core: &Core, workspace: Uuid, user: Option<Uuid>) -> Result<Subscription> {
    let chosen = sqlx::query_scalar!(
        r#"SELECT mail_notices AS "chosen: Subscription" FROM memberships WHERE workspace_id = $1 AND user_id = $2"#,
        workspace,
        user,
    );
    Ok(chosen.fetch_optional(core.db.pool()).await?.unwrap_or(Subscription::Off))
}

/// A member's address and what they may be told, as things stand. `None` if they have left or opted out.
pub(super) async fn subscriber(core: &Core, workspace: Uuid, user: Uuid) -> Result<Option<(String, Audience)>> {
    let chosen = of_member(core, workspace, Some(user)).await?;
    let member = access::current(core.db.pool(), core.now(), workspace, user, None, Access::Read).await?;
    Ok(member.filter(|_| chosen != Subscription::Off).map(|member| {
        let device_tags = member.device_tags().map(<[_]>::to_vec);
        (member.name.clone(), Audience { workspace, device_tags, sees_commands: chosen == Subscription::Full })
    }))
}
