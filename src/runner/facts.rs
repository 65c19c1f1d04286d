//! What this device says about itself.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::watch;

use super::{RuntimeKind, platform};
use crate::wire::Facts;

const REFRESH_INTERVAL: Duration = Duration::from_secs(60);

/// The home directory, or for a service account that has none, the temporary one.
pub fn default_workdir() -> PathBuf {
    dirs::home_dir().filter(|home| home.is_dir()).unwrap_or_else(std::env::temp_dir)
}

pub async fn gather(workdir: &Path, state_dir: &Path, runtime: RuntimeKind) -> Facts {
    Facts {
        hostname: platform::hostname(),
        os: platform::os_name().await,
        shell: platform::SHELL,
        directory: workdir.to_string_lossy().into(),
        state_directory: state_dir.to_string_lossy().into(),
        runs_as: platform::account_name(),
        last_user: platform::last_user().await,
        runtime: runtime.as_str().into(),
        problem: None,
        runner_version: env!("CARGO_PKG_VERSION").into(),
    }
}

/// Follows the facts that change while the runner is up.
pub async fn keep_fresh(facts: watch::Sender<Facts>) {
    loop {
        tokio::time::sleep(REFRESH_INTERVAL).await;
        let last_user = platform::last_user().await;
        let known = facts.borrow().clone();
        // Sign-in records are rotated away, which does not change who was here last.
        let last_user = last_user.or_else(|| known.last_user.clone());
        let fresh = Facts { hostname: platform::hostname(), last_user, ..known.clone() };
        if fresh != known {
            facts.send_replace(fresh);
        }
    }
}
