//! What the plan page shows: limits against use, and for owners where to pay.

use url::Url;

use super::stripe::{self, Entitlement};
use super::{Limit, Plan, Standing};
use crate::domain::access::{Own, Permit, Read};
use crate::domain::{Core, Result};

pub struct Gauge {
    pub limit: Limit,
    pub used: i64,
    pub most: Option<i64>,
}

pub async fn gauges(core: &Core, standing: &Standing<'_>, _: &Permit<'_, Read>) -> Result<Vec<Gauge>> {
    let mut gauges = Vec::new();
    for &limit in Limit::ALL {
        let used = standing.used(core.db.pool(), core.now(), limit).await?;
        gauges.push(Gauge { limit, used, most: standing.limit(limit) });
    }
    Ok(gauges)
}

pub struct Shop<'a> {
    pub portal: Option<&'a Url>,
    pub is_subscribed: bool,
    /// None for a subscriber, whom a second checkout would charge twice.
    pub offers: Vec<Offer<'a>>,
}

pub struct Offer<'a> {
    pub name: &'a str,
    pub plan: &'a Plan,
    pub checkout: Url,
}

pub(in crate::domain) async fn is_subscribed(
    core: &Core,
    db: impl sqlx::PgExecutor<'_>,
    workspace: uuid::Uuid,
) -> Result<bool> {
    Ok(Entitlement::of(&core.settings.plans, db, workspace).await?.is_some_and(Entitlement::is_subscribed))
}

pub async fn shop<'a>(core: &'a Core, permit: &Permit<'_, Own>) -> Result<Shop<'a>> {
    let plans = &core.settings.plans;
    let is_subscribed = is_subscribed(core, core.db.pool(), permit.workspace).await?;
    let offer = |(key, plan): (&'a str, &'a Plan)| {
        let mut checkout = plan.payment_link.as_ref().filter(|_| !is_subscribed)?.0.clone();
        let reference = stripe::reference(core, permit.workspace, permit.user?);
        checkout.query_pairs_mut().append_pair("client_reference_id", &reference);
        Some(Offer { name: plan.name_or(key), plan, checkout })
    };
    let offers = plans.plans().into_iter().filter_map(offer).collect();
    Ok(Shop { portal: plans.portal_link.as_ref().map(|link| &link.0), is_subscribed, offers })
}
