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
