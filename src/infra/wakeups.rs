//! In-process wake-ups, keyed by the id of whatever changed. They are hints: a waiter subscribes,
//! then reads the database, then sleeps.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use uuid::Uuid;

/// Sent to other nodes in place of more ids than are worth queueing.
pub const EVERYONE: Uuid = Uuid::nil();
const MAX_UNSENT: usize = 50_000;

#[derive(Default)]
pub struct Wakeups {
    state: Mutex<State>,
    unsent_signal: Notify,
}

#[derive(Default)]
struct State {
    waiters: HashMap<Uuid, Vec<Arc<Notify>>>,
    unsent: HashSet<Uuid>,
}

impl Wakeups {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn subscribe(self: &Arc<Self>, topics: impl IntoIterator<Item = Uuid>) -> Subscription {
        let subscription =
            Subscription { hub: self.clone(), topics: topics.into_iter().collect(), signal: Arc::default() };
        let mut state = self.state();
        for topic in &subscription.topics {
            state.waiters.entry(*topic).or_insert_with(|| Vec::with_capacity(1)).push(subscription.signal.clone());
        }
        subscription
    }

    /// Wakes waiters on this node now, and on the others through the relay.
    pub fn wake(&self, topics: &[Uuid]) {
        if !topics.is_empty() {
            self.wake_here(topics);
            self.queue(topics);
        }
    }

    pub(super) fn wake_here(&self, topics: &[Uuid]) {
        let state = self.state();
        if topics.contains(&EVERYONE) {
            state.waiters.values().flatten().for_each(|signal| signal.notify_one());
        } else {
            topics.iter().filter_map(|topic| state.waiters.get(topic)).flatten().for_each(|signal| signal.notify_one());
        }
    }

    pub(super) fn queue(&self, topics: &[Uuid]) {
        let unsent = &mut self.state().unsent;
        unsent.extend(topics);
        if unsent.len() > MAX_UNSENT {
            *unsent = HashSet::from([EVERYONE]);
        }
        self.unsent_signal.notify_one();
    }

    pub(super) fn take_unsent(&self) -> Vec<Uuid> {
        self.state().unsent.drain().collect()
    }

    pub(super) async fn something_unsent(&self) {
        self.unsent_signal.notified().await;
    }
}

pub struct Subscription {
    hub: Arc<Wakeups>,
    topics: Vec<Uuid>,
    signal: Arc<Notify>,
}

impl Subscription {
    /// Returns at once if a wake-up came since the last call.
    pub async fn woken(&self) {
        self.signal.notified().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.hub.state();
        for topic in &self.topics {
            if let Some(signals) = state.waiters.get_mut(topic) {
                signals.retain(|signal| !Arc::ptr_eq(signal, &self.signal));
                if signals.is_empty() {
                    state.waiters.remove(topic);
                }
            }
        }
    }
}
