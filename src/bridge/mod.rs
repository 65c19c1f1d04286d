//! Curated endpoints: a few tools, defined in a file, in front of an OpenClaw Gateway.
//!
//! `file` reads the definitions, `listing` shows them to clients and `endpoint` runs them through `gateway`.
//! `standalone` serves one endpoint with no database.

mod condense;
mod dates;
pub mod device;
mod endpoint;
mod file;
pub mod gateway;
mod listing;
mod params;
mod prompt;
pub mod standalone;
#[cfg(test)]
mod tests;
mod tool;

pub use endpoint::Endpoint;

/// For a reason that is passed on to the caller. A calendar's address is often its password.
fn without_addresses(reason: &str) -> String {
    let is_address = |word: &str| {
        word.matches('/').count() > 1 || word.contains("token=") || (word.contains('?') && word.contains('='))
    };
    reason
        .split_whitespace()
        .map(|word| if is_address(word) { "(address)" } else { word })
        .collect::<Vec<_>>()
        .join(" ")
}
