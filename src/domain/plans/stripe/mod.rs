//! Stripe's webhook. A checkout says whose a subscription is, and the subscription's own events say how it stands.
//! Either may come first, so both are stored, and the workspace follows from what is stored. Stripe is never called.

mod entitlement;
mod events;
mod history;
mod reference;
mod signature;

use sqlx::types::Json;
use uuid::Uuid;

pub(super) use self::entitlement::Entitlement;
use self::events::Event;
use self::history::{History, Step};
pub(super) use self::reference::reference;
use super::standing;
use crate::domain::access::{self, Access, Actor, Origin, Own};
use crate::domain::{Core, Error, Result, audit};
use crate::infra::db::{LockSpace, Tx};

/// Says what became of the event, for Stripe's log of deliveries. An error makes Stripe send it again.
pub async fn receive(core: &Core, signature: &str, body: &[u8]) -> Result<&'static str> {
    let unset = || Error::NotFound("Stripe is not set up here. Set BELAYER_STRIPE_WEBHOOK_SECRET.".into());
    signature::verify(core.settings.stripe_secret.as_ref().ok_or_else(unset)?, signature, body, core.now())?;
    match events::parse(body)? {
        Event::Checkout { subscription, reference } => attach(core, &subscription, &reference).await,
        Event::Subscription { id, started, step } => advance(core, &id, started, step).await,
        Event::Other => Ok("Ignored: it does not bear on a plan."),
    }
}

async fn attach(core: &Core, subscription: &str, reference: &str) -> Result<&'static str> {
    let unclaimed = || {
        tracing::warn!(subscription, "a checkout did not come from a present owner's link, so it pays for nothing");
        Ok("Ignored: its client_reference_id is not from the plan page of a workspace's present owner.")
    };
    let Some((workspace, owner)) = reference::read(core, reference) else { return unclaimed() };
    let mut tx = begin(core).await?;
    tx.lock(LockSpace::Workspace, workspace).await?;
    let buyer = access::current(tx.conn(), core.now(), workspace, owner, None, Access::Operate).await?;
    let Some(buyer) = buyer.filter(|buyer| buyer.may::<Own>()) else { return unclaimed() };

    let before = Entitlement::of(&core.settings.plans, tx.conn(), workspace).await?;
    let attached = sqlx::query!(
        "INSERT INTO subscriptions (id, workspace_id, heard_at) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET workspace_id = $2 WHERE subscriptions.workspace_id IS NULL",
        subscription,
        workspace,
        core.now(),
    );
    if attached.execute(tx.conn()).await?.rows_affected() == 1 {
        let detail = serde_json::json!({"subscription": subscription, "member": buyer.name});
        audit::record(core, &mut tx, &stripe(workspace), "workspace.subscribed", detail).await?;
        follow(core, &mut tx, workspace, before).await?;
    }
    tx.commit().await?;
    Ok("Recorded.")
}

async fn advance(core: &Core, subscription: &str, started: i64, step: Step) -> Result<&'static str> {
    let mut tx = begin(core).await?;
    let stored = sqlx::query!(
        r#"SELECT workspace_id, history AS "history: Json<History>" FROM subscriptions WHERE id = $1"#,
        subscription
    );
    let stored = stored.fetch_optional(tx.conn()).await?;
    let (workspace, mut history) = stored.map(|row| (row.workspace_id, row.history.0)).unwrap_or_default();
    let mut before = None;
    if let Some(workspace) = workspace {
        tx.lock(LockSpace::Workspace, workspace).await?;
        before = Entitlement::of(&core.settings.plans, tx.conn(), workspace).await?;
    }
    history.add(step);
    sqlx::query!(
        "INSERT INTO subscriptions (id, started, history, heard_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE SET started = $2, history = $3, heard_at = $4",
        subscription,
        started,
        Json(history) as _,
        core.now(),
    )
    .execute(tx.conn())
    .await?;
    if let Some(workspace) = workspace {
        follow(core, &mut tx, workspace, before).await?;
    }
    tx.commit().await?;
    Ok(if workspace.is_some() { "Recorded." } else { "Kept until a checkout names its workspace." })
}

/// One event at a time, on all nodes: a checkout and its subscription's first event arrive together.
async fn begin(core: &Core) -> Result<Tx> {
    let mut tx = core.db.begin().await?;
    tx.lock(LockSpace::Subscriptions, Uuid::nil()).await?;
    Ok(tx)
}

async fn follow(core: &Core, tx: &mut Tx, workspace: Uuid, before: Option<Entitlement<'_>>) -> Result<()> {
    let plans = &core.settings.plans;
    match Entitlement::of(plans, tx.conn(), workspace).await? {
        Some(now) => standing::apply(core, tx, &stripe(workspace), now.change_from(before, plans)).await,
        None => Ok(()),
    }
}

fn stripe(workspace: Uuid) -> Actor {
    Actor::unattended(workspace, Origin::System, "Stripe")
}
