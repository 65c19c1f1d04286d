//! The server, the runner and Postgres together, a file for each topic. `support` has the cast.

mod accounts;
mod devices;
mod oauth;
mod support;
