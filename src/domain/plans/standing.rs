//! A workspace's plan, its own limits and its billing state.

use std::collections::BTreeMap;

use serde_json::json;
use sqlx::PgExecutor;
use sqlx::types::Json;
use uuid::Uuid;

use super::{Billing, Limit, Plan};
use crate::domain::access::{Actor, Origin, Own, Permit, Read};
use crate::domain::{Core, Error, Result, audit};
use crate::infra::db::Tx;

/// Limits that the operator set for one workspace, in place of its plan's. `None` is no limit.
type Overrides = BTreeMap<Limit, Option<i64>>;

pub struct Standing<'a> {
    pub(super) workspace: Uuid,
    pub billing: Billing,
    /// With its key.
    pub plan: Option<(&'a str, &'a Plan)>,
    overrides: Overrides,
}

impl<'a> Standing<'a> {
    pub(in crate::domain) async fn of(core: &'a Core, db: impl PgExecutor<'_>, workspace: Uuid) -> Result<Self> {
        let row = sqlx::query!(
            r#"SELECT plan, billing AS "billing: Billing", own_limits AS "own_limits: Json<Overrides>" FROM workspaces WHERE id = $1"#,
            workspace,
        );
        let (row, plans) = (row.fetch_one(db).await?, &core.settings.plans);
        let plan = row.plan.and_then(|key| plans.get(&key)).or_else(|| plans.default_plan());
        Ok(Self { workspace, billing: row.billing, plan, overrides: row.own_limits.0 })
    }

    pub fn limit(&self, limit: Limit) -> Option<i64> {
        self.overrides.get(&limit).copied().unwrap_or_else(|| self.plan?.1.limit(limit))
    }

    pub fn to_json(&self) -> serde_json::Value {
        let limits: BTreeMap<_, _> = Limit::ALL.iter().map(|limit| (limit, self.limit(*limit))).collect();
        json!({"plan": self.plan.map(|(key, _)| key), "billing": self.billing, "limits": limits})
    }
}

pub async fn get<'a>(core: &'a Core, permit: &Permit<'_, Read>) -> Result<Standing<'a>> {
    Standing::of(core, core.db.pool(), permit.workspace).await
}

#[derive(Debug, Clone, Copy)]
pub enum Allowance {
    AtMost(i64),
    Unlimited,
    AsInPlan,
}

/// What is absent stays as it is.
#[derive(Debug, Default)]
pub struct Change {
    pub plan: Option<String>,
    pub billing: Option<Billing>,
    pub limits: Vec<(Limit, Allowance)>,
}

/// What is already over a new limit stays, and nothing more can be added.
pub async fn set(core: &Core, permit: &Permit<'_, Own>, change: Change) -> Result<()> {
    if permit.origin != Origin::Cli {
        return Err(Error::Forbidden("Only the operator can set a plan.".into()));
    }
    let mut tx = permit.begin_exclusive(core).await?;
    apply(core, &mut tx, permit, change).await?;
    Ok(tx.commit().await?)
}

/// `tx` must be exclusive.
pub(super) async fn apply(core: &Core, tx: &mut Tx, actor: &Actor, change: Change) -> Result<()> {
    let plans = &core.settings.plans;
    let unknown = |typed: &str| {
        let known: Vec<&str> = plans.plans().into_iter().map(|(key, _)| key).collect();
        Error::Invalid(format!(
            "There is no plan \"{typed}\" in BELAYER_PLANS, which has: {}.",
            if known.is_empty() { "none".into() } else { known.join(", ") }
        ))
    };
    let plan =
        change.plan.map(|typed| plans.get(&typed).map(|(key, _)| key).ok_or_else(|| unknown(&typed))).transpose()?;
    let before = Standing::of(core, tx.conn(), actor.workspace).await?;
    let mut overrides = before.overrides.clone();
    for (limit, allowance) in change.limits {
        match allowance {
            Allowance::AtMost(amount) => overrides.insert(limit, Some(amount)),
            Allowance::Unlimited => overrides.insert(limit, None),
            Allowance::AsInPlan => overrides.remove(&limit),
        };
    }
    sqlx::query!(
        "UPDATE workspaces SET plan = coalesce($2, plan), billing = coalesce($3, billing), own_limits = $4 WHERE id = $1",
        actor.workspace,
        plan,
        change.billing as _,
        Json(overrides) as _,
    )
    .execute(tx.conn())
    .await?;
    let after = Standing::of(core, tx.conn(), actor.workspace).await?.to_json();
    if after != before.to_json() {
        audit::record(core, tx, actor, "workspace.plan_changed", after).await?;
    }
    Ok(())
}
