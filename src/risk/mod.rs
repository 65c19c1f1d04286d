//! Command text in, rating out.

use crate::wire::Action;
use crate::words::words;

words! {
    pub enum Level { Low = "low", Medium = "medium", High = "high", Critical = "critical" }
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
pub struct Rating {
    pub level: Level,
    pub reasons: Vec<String>,
}

/// What is not understood is `high`, and nothing is analysed.
pub fn rate(_action: &Action) -> Rating {
    Rating { level: Level::High, reasons: vec!["Belayer has not analysed what this does.".into()] }
}
