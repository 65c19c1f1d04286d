//! Standing decisions: rules and a workspace's switches, and what they say about an action.

pub mod rules;
pub mod switches;
mod verdict;

pub(super) use verdict::{Case, Ground, Verdict};
pub use verdict::{Trial, try_out};
