//! Belayer's rules and their SQL. Nothing here knows about HTTP.

pub mod access;
pub mod accounts;
pub mod audit;
pub mod connections;
pub mod devices;
mod error;
pub mod model;
pub mod paging;
pub mod plans;
pub mod upkeep;
pub mod work;

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
pub use error::{Error, OAuthCode, Result};
use time::OffsetDateTime;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::infra::clock::Clock;
use crate::infra::db::Db;
use crate::infra::rate_limit::RateLimit;
use crate::infra::secrets::SecretKey;
use crate::infra::text;

/// Everything that a domain function may reach for.
pub struct Core {
    pub db: Db,
    pub clock: Clock,
    pub key: SecretKey,
    pub settings: Settings,
    pub rates: Rates,
    pub http: reqwest::Client,
    /// Cancelled when the node begins to shut down, so that waits and links end early.
    pub stopping: CancellationToken,
    /// Work that shutdown waits for.
    pub background: TaskTracker,
    install_id: Uuid,
    password_hashers: Arc<Semaphore>,
}

#[derive(Clone)]
pub struct Settings {
    pub access_token_ttl: Duration,
    pub refresh_grace: Duration,
    pub command_timeout: Duration,
    pub rate_limits: bool,
    pub model: Option<model::Endpoint>,
    pub model_limits: model::Limits,
}

/// Hosted connectors share addresses, so limits by address are wide and the tight ones key on a connection.
pub struct Rates {
    pub registrations_by_address: RateLimit,
    pub authorizations_by_address: RateLimit,
    pub passwords_by_address: RateLimit,
    pub grants_by_connection: RateLimit,
    pub calls_by_connection: RateLimit,
}

impl Rates {
    fn new(on: bool) -> Self {
        Self {
            registrations_by_address: RateLimit::new(on, 2_000, 600),
            authorizations_by_address: RateLimit::new(on, 1_000, 600),
            passwords_by_address: RateLimit::new(on, 200, 120),
            grants_by_connection: RateLimit::new(on, 600, 600),
            calls_by_connection: RateLimit::new(on, 1_000, 6_000),
        }
    }

    fn forget_idle_keys(&self) {
        let Self {
            registrations_by_address,
            authorizations_by_address,
            passwords_by_address,
            grants_by_connection,
            calls_by_connection,
        } = self;
        [
            registrations_by_address,
            authorizations_by_address,
            passwords_by_address,
            grants_by_connection,
            calls_by_connection,
        ]
        .into_iter()
        .for_each(RateLimit::forget_idle_keys);
    }
}

impl Core {
    pub async fn new(db: Db, clock: Clock, key: SecretKey, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let fingerprint = key.sign("fingerprint", &[]);
        let install = sqlx::query!(
            "INSERT INTO install (key_fingerprint) VALUES ($1)
             ON CONFLICT (only_row) DO UPDATE SET only_row = true RETURNING id, key_fingerprint",
            &fingerprint[..],
        )
        .fetch_one(db.pool())
        .await?;
        ensure!(
            install.key_fingerprint == fingerprint,
            "this database belongs to another secret key; set BELAYER_SECRET_KEY to the one in the first node's secret.key"
        );
        Ok(Arc::new(Self {
            db,
            clock,
            key,
            rates: Rates::new(settings.rate_limits),
            settings,
            http: crate::infra::outbound::trusting_client()?,
            stopping: CancellationToken::new(),
            background: TaskTracker::new(),
            install_id: install.id,
            password_hashers: Arc::new(Semaphore::new(accounts::PARALLEL_HASHES)),
        }))
    }

    pub fn now(&self) -> OffsetDateTime {
        self.clock.now()
    }
}

/// Text that a person or an assistant typed, refused if it is empty, too long or cannot be stored.
fn checked_text<'a>(what: &str, text: &'a str, max_chars: usize) -> Result<&'a str> {
    let text = text::trim(text);
    if text.is_empty() {
        Err(Error::Invalid(format!("The {what} is empty.")))
    } else if text.contains('\0') {
        Err(Error::Invalid(format!("The {what} contains a NUL byte. Remove it.")))
    } else if text.chars().count() > max_chars {
        Err(Error::Invalid(format!("The {what} is too long: the limit is {max_chars} characters.")))
    } else {
        Ok(text)
    }
}

/// As [`checked_text`], where blank means absent.
fn optional_text<'a>(what: &str, text: Option<&'a str>, max_chars: usize) -> Result<Option<&'a str>> {
    text.filter(|text| !text::trim(text).is_empty()).map(|text| checked_text(what, text, max_chars)).transpose()
}

/// A name for a workspace or a device.
fn checked_name(what: &str, name: &str) -> Result<String> {
    const MAX_CHARS: usize = 100;
    let name = text::label(checked_text(what, name, MAX_CHARS)?, MAX_CHARS);
    checked_text(what, &name, MAX_CHARS).map(str::to_owned)
}
