//! The only source of the date and time, so that tests can move it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use time::{Duration, OffsetDateTime};

#[derive(Debug, Clone, Default)]
pub struct Clock {
    ahead_micros: Arc<AtomicI64>,
}

impl Clock {
    /// The time to the microsecond, which is what Postgres keeps.
    pub fn now(&self) -> OffsetDateTime {
        #[expect(clippy::disallowed_methods, reason = "this is the clock")]
        let now = OffsetDateTime::now_utc();
        let ahead = Duration::microseconds(self.ahead_micros.load(Ordering::Relaxed));
        now + ahead - Duration::nanoseconds(i64::from(now.nanosecond() % 1000))
    }

    pub fn advance(&self, by: Duration) {
        self.ahead_micros.fetch_add(by.whole_microseconds() as i64, Ordering::Relaxed);
    }
}
