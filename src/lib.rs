//! Belayer's server and device runner. `docs/architecture.md` is the map.

pub mod wire;
