//! Settings → Plan: limits against use, and for owners where to pay.

use askama::Template;
use axum::extract::State;

use super::{Member, PageResult, page};
use crate::domain::plans::overview::{self, Gauge, Offer, Shop};
use crate::domain::plans::{Billing, Limit, standing};
use crate::infra::text::thousands;
use crate::web::App;
use crate::web::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default().get("/settings/plan", show)
}

#[derive(Template)]
#[template(path = "plan.html")]
struct PlanPage<'a> {
    member: &'a Member,
    name: Option<&'a str>,
    gauges: Vec<Gauge>,
    shop: Option<Shop<'a>>,
}

impl PlanPage<'_> {
    fn label(&self, limit: &Limit) -> &'static str {
        match limit {
            Limit::Devices => "Devices",
            Limit::Members => "Members",
            Limit::Connections => "Connections",
            Limit::ConcurrentTurns => "Sessions at work",
            Limit::MonthlyTokens => "Model tokens this month",
        }
    }

    fn number(&self, number: &i64) -> String {
        thousands(*number)
    }

    fn terms(&self, offer: &Offer<'_>) -> Vec<String> {
        Limit::ALL.iter().map(|limit| limit.amount(offer.plan.limit(*limit))).collect()
    }

    fn is_full(&self, gauge: &Gauge) -> bool {
        gauge.most.is_some_and(|most| gauge.used >= most)
    }
}

async fn show(State(app): State<App>, member: Member) -> PageResult {
    let permit = member.permit()?;
    let standing = standing::get(&app, &permit).await?;
    let shop = match member.permit() {
        Ok(owner) => Some(overview::shop(&app, &owner).await?),
        Err(_) => None,
    };
    let gauges = overview::gauges(&app, &standing, &permit).await?;
    page(&PlanPage { member: &member, name: standing.plan.map(|(key, plan)| plan.name_or(key)), gauges, shop })
}
