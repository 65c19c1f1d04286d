//! Request rates, counted in each node's memory.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};

pub struct RateLimit {
    buckets: Option<DefaultKeyedRateLimiter<u64>>,
    hasher: RandomState,
}

impl RateLimit {
    pub fn new(enabled: bool, burst: u32, per_minute: u32) -> Self {
        let at_least_one = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        let quota = Quota::per_minute(at_least_one(per_minute)).allow_burst(at_least_one(burst));
        Self { buckets: enabled.then(|| DefaultKeyedRateLimiter::keyed(quota)), hasher: RandomState::new() }
    }

    /// Counts one request for `key`, or says how long to wait.
    pub fn check(&self, key: impl Hash) -> Result<(), Duration> {
        let Some(buckets) = &self.buckets else { return Ok(()) };
        buckets.check_key(&self.hasher.hash_one(key)).map_err(|until| until.wait_time_from(buckets.clock().now()))
    }

    pub fn forget_idle_keys(&self) {
        if let Some(buckets) = &self.buckets {
            buckets.retain_recent();
            buckets.shrink_to_fit();
        }
    }
}
