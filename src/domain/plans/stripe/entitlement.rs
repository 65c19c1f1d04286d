//! What a workspace's subscriptions, taken together, pay for.

use sqlx::PgExecutor;
use sqlx::types::Json;
use uuid::Uuid;

use super::history::{History, State, Status};
use crate::domain::Result;
use crate::domain::plans::standing::Change;
use crate::domain::plans::{Billing, Catalogue};

#[derive(Clone, Copy)]
pub(in crate::domain::plans) struct Entitlement<'a> {
    billing: Billing,
    bought: Bought<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Bought<'a> {
    Plan(&'a str),
    UnlistedPrice,
    NothingAnyMore,
}

impl<'a> Entitlement<'a> {
    /// The subscription in the best standing decides, and of those the newest. One that was never paid does not count.
    pub async fn of(plans: &'a Catalogue, db: impl PgExecutor<'_>, workspace: Uuid) -> Result<Option<Self>> {
        let subscriptions = sqlx::query_scalar!(
            r#"SELECT history AS "history: Json<History>" FROM subscriptions WHERE workspace_id = $1 ORDER BY started, id"#,
            workspace,
        );
        let subscriptions = subscriptions.fetch_all(db).await?;
        let states = subscriptions.iter().filter_map(|history| history.state());
        // A trial is as good as a payment.
        let best = states.max_by_key(|state| state.status.min(Status::Trialing));
        Ok(best.and_then(|state| Self::given_by(plans, state)))
    }

    fn given_by(plans: &'a Catalogue, state: &State) -> Option<Self> {
        let billing = match state.status {
            Status::Incomplete | Status::IncompleteExpired => return None,
            Status::Canceled => {
                let has_free_plan = plans.default_plan().is_some_and(|(_, plan)| plan.stripe_prices.is_empty());
                let billing = if has_free_plan { Billing::Active } else { Billing::Suspended };
                return Some(Self { billing, bought: Bought::NothingAnyMore });
            }
            Status::Paused | Status::Unpaid => Billing::Suspended,
            Status::PastDue => Billing::PastDue,
            Status::Trialing | Status::Active => Billing::Active,
        };
        Some(Self { billing, bought: plans.sold_at(&state.prices).map_or(Bought::UnlistedPrice, Bought::Plan) })
    }

    pub fn is_subscribed(self) -> bool {
        self.bought != Bought::NothingAnyMore
    }

    /// Only what differs, so that a renewal or a repeat does not undo what the operator has set since.
    pub fn change_from(self, before: Option<Self>, plans: &Catalogue) -> Change {
        let default = plans.default_plan().map(|(key, _)| key);
        let plan = match (before.map(|before| before.bought), self.bought) {
            (before, now) if before == Some(now) => None,
            (_, Bought::Plan(key)) => Some(key),
            (_, Bought::NothingAnyMore) => default,
            (before, Bought::UnlistedPrice) => {
                if default.is_some() {
                    tracing::warn!("a subscription's price is in no plan's stripe_prices; use `admin set-plan`");
                }
                default.filter(|_| matches!(before, Some(Bought::Plan(_))))
            }
        };
        let is_same = before.is_some_and(|before| before.billing == self.billing);
        Change { plan: plan.map(str::to_owned), billing: (!is_same).then_some(self.billing), limits: Vec::new() }
    }
}
