//! File locks between the processes that share a data directory. The system frees them when their holder dies.

use std::fs::{File, TryLockError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::layout::{Layout, open_private};

pub const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Lock {
    /// Held by `serve` for life.
    Serve,
    /// Held while deciding whether to start or join, and while starting.
    Gate,
    /// Held by whoever supervises Postgres.
    Supervisor,
    /// Shared by admin commands that use another process's Postgres.
    Guests,
}

impl Lock {
    pub fn take(self, layout: &Layout) -> Result<File> {
        let file = self.open(layout)?;
        file.lock().context("cannot lock the data directory")?;
        Ok(file)
    }

    pub fn share(self, layout: &Layout) -> Result<File> {
        let file = self.open(layout)?;
        file.lock_shared().context("cannot lock the data directory")?;
        Ok(file)
    }

    pub fn take_within(self, layout: &Layout, patience: Duration) -> Result<Option<File>> {
        let file = self.open(layout)?;
        Ok(lock_within(&file, patience)?.then_some(file))
    }

    /// Waits for as long as it takes, and says why if that is noticeable.
    pub fn take_explaining(self, layout: &Layout, reason: &str) -> Result<File> {
        if let Some(file) = self.take_within(layout, Duration::from_secs(3))? {
            return Ok(file);
        }
        tracing::warn!("waiting for {reason}");
        self.take(layout)
    }

    fn open(self, layout: &Layout) -> Result<File> {
        open_private(&layout.home.join(match self {
            Self::Serve => "serve.lock",
            Self::Gate => "gate.lock",
            Self::Supervisor => "supervisor.lock",
            Self::Guests => "guests.lock",
        }))
    }
}

pub fn lock_within(file: &File, patience: Duration) -> Result<bool> {
    let deadline = Instant::now() + patience;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(POLL),
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the data directory"),
        }
    }
}
