//! Conversations on disk, one file a session, each used by one turn at a time.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use anyhow::Context;
use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::conversation::Conversation;
use crate::runner::state::{cannot_write, read_if_present, write_atomically};
use crate::runner::{blocking, platform};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A session left alone for this long is forgotten by the agent. Its transcript stays on the server.
const RETENTION: Duration = DAY.saturating_mul(90);

pub struct Store {
    directory: PathBuf,
    /// A cancelled turn may still be saving when the session's next turn arrives.
    locks: Mutex<HashMap<Uuid, Weak<tokio::sync::Mutex<()>>>>,
}

pub struct Session {
    pub conversation: Conversation,
    pub was_damaged: bool,
    path: PathBuf,
    _lock: OwnedMutexGuard<()>,
}

impl Store {
    pub fn open(directory: PathBuf) -> anyhow::Result<Self> {
        platform::create_private_directory(&directory).with_context(|| cannot_write(&directory))?;
        tokio::spawn(prune_daily(directory.clone()));
        Ok(Self { directory, locks: Mutex::default() })
    }

    pub async fn session(&self, id: Uuid) -> Session {
        let lock = self.lock_for(id).lock_owned().await;
        let path = self.directory.join(format!("{id}.json"));
        blocking(move || {
            let loaded = load(&path).inspect_err(|error| tracing::warn!("Cannot read {}: {error}", path.display()));
            Session { was_damaged: loaded.is_err(), conversation: loaded.unwrap_or_default(), path, _lock: lock }
        })
        .await
    }

    fn lock_for(&self, id: Uuid) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.locks.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(id, Arc::downgrade(&lock));
        lock
    }
}

impl Session {
    /// A failure costs only the agent's memory, so the turn goes on.
    pub async fn save(&self) {
        let (path, json) = (self.path.clone(), serde_json::to_vec(&self.conversation));
        if let Err(error) = blocking(move || write_atomically(&path, &json?)).await {
            tracing::warn!("{}: {error}", cannot_write(&self.path));
        }
    }
}

fn load(path: &Path) -> std::io::Result<Conversation> {
    read_if_present(path)?.map_or_else(|| Ok(Conversation::default()), |json| Ok(serde_json::from_slice(&json)?))
}

async fn prune_daily(directory: PathBuf) {
    loop {
        let directory = directory.clone();
        blocking(move || {
            for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
                let modified = entry.metadata().and_then(|metadata| metadata.modified());
                if modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > RETENTION)) {
                    std::fs::remove_file(entry.path()).ok();
                }
            }
        })
        .await;
        tokio::time::sleep(DAY).await;
    }
}
