//! Telling people that a request waits, by webhook and by mail, and sending any other mail.
//!
//! What is to be sent is a row in `outbox`, written in the transaction that caused it. A notice's words and its
//! recipient's rights are read when it is sent, so neither is stale.

mod content;
mod courier;
mod formats;
mod outbox;
mod posting;
mod sending;
pub mod subscriptions;
pub mod webhooks;

pub use courier::run;
pub use formats::Format;
pub use outbox::queue_mail;
pub(super) use outbox::{check_mailable, queue_notices};
