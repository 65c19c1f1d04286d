//! A fetched document. One fetch runs at a time, and a failed one leaves the last good copy in use.

use std::sync::Arc;

use time::{Duration, OffsetDateTime};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

/// How long a key that the issuer has withdrawn may still be believed, while the issuer can be reached.
const FRESH_FOR: Duration = Duration::minutes(10);
const BETWEEN_FETCHES: Duration = Duration::seconds(30);
/// Shorter, since nothing works until there is a copy.
const BETWEEN_FIRST_FETCHES: Duration = Duration::seconds(5);

pub struct Cached<T> {
    /// With the time at which it was fetched.
    copy: watch::Sender<Option<(Arc<T>, OffsetDateTime)>>,
    /// Held for as long as a fetch runs.
    attempts: Arc<Mutex<Attempts>>,
}

#[derive(Default)]
struct Attempts {
    routine: Option<OffsetDateTime>,
    early: Option<OffsetDateTime>,
    /// Why the latest one failed.
    failure: Option<String>,
}

impl<T> Clone for Cached<T> {
    fn clone(&self) -> Self {
        Self { copy: self.copy.clone(), attempts: self.attempts.clone() }
    }
}

impl<T: Send + Sync + 'static> Cached<T> {
    pub fn new() -> Self {
        Self { copy: watch::Sender::new(None), attempts: Arc::default() }
    }

    /// One caller renews an old copy, while the others go on using it.
    pub async fn get<F>(&self, now: OffsetDateTime, fetch: impl FnOnce() -> F) -> Result<Arc<T>, String>
    where
        F: Future<Output = Result<T, String>> + Send + 'static,
    {
        let held = self.copy.borrow().clone();
        if let Some((copy, fetched_at)) = held {
            if now - fetched_at >= FRESH_FOR
                && let Ok(mut attempts) = self.attempts.clone().try_lock_owned()
                && is_due(&mut attempts.routine, now, BETWEEN_FETCHES)
            {
                return Ok(self.renew(attempts, now, fetch()).await.unwrap_or(copy));
            }
            return Ok(copy);
        }
        let mut attempts = self.attempts.clone().lock_owned().await;
        if self.copy.borrow().is_none() && is_due(&mut attempts.routine, now, BETWEEN_FIRST_FETCHES) {
            return self.renew(attempts, now, fetch()).await;
        }
        self.outcome(&attempts)
    }

    /// For when the copy has proved wanting. Anyone can cause that, so it seldom leads to a fetch.
    pub async fn get_again<F>(&self, now: OffsetDateTime, fetch: impl FnOnce() -> F) -> Result<Arc<T>, String>
    where
        F: Future<Output = Result<T, String>> + Send + 'static,
    {
        let mut attempts = self.attempts.clone().lock_owned().await;
        if is_due(&mut attempts.early, now, BETWEEN_FETCHES) {
            return self.renew(attempts, now, fetch()).await;
        }
        self.outcome(&attempts)
    }

    /// Runs as a task, so that a caller who hangs up does not waste the turn.
    async fn renew(
        &self,
        mut attempts: OwnedMutexGuard<Attempts>,
        now: OffsetDateTime,
        fetch: impl Future<Output = Result<T, String>> + Send + 'static,
    ) -> Result<Arc<T>, String> {
        let cached = self.clone();
        let renewing = tokio::spawn(async move {
            let fetched = fetch.await.inspect_err(|cause| tracing::warn!(%cause, "cannot use an issuer"));
            attempts.failure = fetched.map(|copy| cached.copy.send_replace(Some((Arc::new(copy), now)))).err();
            cached.outcome(&attempts)
        });
        renewing.await.map_err(|error| error.to_string())?
    }

    fn outcome(&self, attempts: &Attempts) -> Result<Arc<T>, String> {
        match (&attempts.failure, &*self.copy.borrow()) {
            (None, Some((copy, _))) => Ok(copy.clone()),
            (failure, _) => Err(failure.clone().unwrap_or_default()),
        }
    }
}

/// Whether `pause` has passed since `last`, which then becomes `now`.
fn is_due(last: &mut Option<OffsetDateTime>, now: OffsetDateTime, pause: Duration) -> bool {
    let due = last.is_none_or(|last| now - last >= pause);
    if due {
        *last = Some(now);
    }
    due
}
