//! What a workspace may use, what it does use, and whether it is paid for.

mod catalogue;
mod gates;
pub mod standing;
pub mod usage;

pub use catalogue::{Catalogue, Plan};
pub(super) use gates::take_seat;
pub(super) use standing::Standing;
pub(super) use usage::count_tokens;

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
