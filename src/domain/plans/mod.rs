//! What a workspace may use, what it does use, and whether it is paid for.

mod catalogue;
mod gates;
pub mod overview;
pub mod standing;
pub mod stripe;
pub mod usage;

pub use catalogue::{Catalogue, Plan};
pub(super) use gates::take_seat;
pub(super) use standing::Standing;

use crate::words::words;

words! {
    /// `past_due` only shows a banner. `suspended` refuses new work.
    pub enum Billing { Active = "active", PastDue = "past_due", Suspended = "suspended" }
}

words! {
    pub enum Limit {
        Devices = "devices",
        Members = "members",
        Connections = "connections",
        ConcurrentTurns = "concurrent_turns",
        MonthlyTokens = "monthly_tokens",
    }
}

impl Limit {
    /// Such as "1 device", "200,000 model tokens a month" or "Unlimited members".
    pub fn amount(&self, most: Option<i64>) -> String {
        let (noun, rest) = match self {
            Self::Devices => ("device", ""),
            Self::Members => ("member", ""),
            Self::Connections => ("connection", ""),
            Self::ConcurrentTurns => ("session", " at work at once"),
            Self::MonthlyTokens => ("model token", " a month"),
        };
        let number = most.map_or("Unlimited".into(), crate::infra::text::thousands);
        format!("{number} {noun}{}{rest}", if most == Some(1) { "" } else { "s" })
    }
}
