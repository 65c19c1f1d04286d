//! A turn's model calls go one at a time, each after the last has been counted. Otherwise a device could send them all at
//! once, and spend far past its workspace's allowance.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

type Queue = tokio::sync::Mutex<()>;
pub(super) type Place = OwnedMutexGuard<()>;

/// By device and turn, on this node.
#[derive(Default)]
pub struct Queues(Mutex<HashMap<(Uuid, Uuid), Weak<Queue>>>);

impl Queues {
    pub(super) fn join(&self, device: Uuid, turn: Uuid) -> impl Future<Output = Place> + use<> {
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&(device, turn)).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert((device, turn), Arc::downgrade(&queue));
        queue.lock_owned()
    }
}
