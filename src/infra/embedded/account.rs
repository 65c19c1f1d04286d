//! The system user that Postgres runs as.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, getegid, geteuid};

use super::layout::{create_dir, set_mode};

#[derive(Clone, Copy)]
pub struct Account {
    pub uid: u32,
    gid: u32,
}

impl Account {
    /// Ourselves, unless we are root, which Postgres refuses: then the cluster's owner, `postgres` or `nobody`.
    pub fn choose(cluster: &Path) -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self { uid: geteuid().as_raw(), gid: getegid().as_raw() });
        }
        if let Ok(existing) = fs::metadata(cluster) {
            ensure!(
                existing.uid() != 0,
                "Postgres cannot run as root: give {} to another user, such as postgres or nobody, with chown -R",
                cluster.display()
            );
            return Ok(Self { uid: existing.uid(), gid: existing.gid() });
        }
        let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten()).context(
            "Postgres cannot run as root, and there is no postgres or nobody user: add one, or set DATABASE_URL",
        )?;
        Ok(Self { uid: user.uid.as_raw(), gid: user.gid.as_raw() })
    }

    /// A command for this user, with none of our secrets in its environment and out of reach of the terminal's Ctrl-C.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin:/usr/sbin").env("LC_ALL", "C").env("TZ", "UTC");
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.current_dir("/").process_group(0).stdin(Stdio::null());
        if geteuid().is_root() {
            command.uid(self.uid).gid(self.gid);
        }
        command
    }

    /// Makes sure that `dir` is a real directory for this user alone.
    pub fn create_private_dir(self, dir: &Path) -> Result<()> {
        if create_dir(dir, 0o700)? && geteuid().is_root() {
            lchown(dir, Some(self.uid), Some(self.gid)).with_context(|| format!("cannot chown {}", dir.display()))?;
        }
        let found = fs::symlink_metadata(dir)?;
        ensure!(
            found.is_dir() && found.uid() == self.uid && found.mode() & 0o077 == 0,
            "{} is not a private directory of user {}: remove it",
            dir.display(),
            self.uid
        );
        Ok(())
    }

    pub fn can_reach(self, dir: &Path) -> Result<bool> {
        let probe = self.command("/bin/sh").args(["-c", r#"test -x "$1""#, "sh"]).arg(dir).status();
        Ok(probe.with_context(|| format!("cannot run /bin/sh as user {}", self.uid))?.success())
    }

    /// Lets this user pass through the data directory. Its ancestors are not ours to change.
    pub fn admit_to(self, data_dir: &Path) -> Result<()> {
        if self.can_reach(data_dir)? {
            return Ok(());
        }
        ensure!(
            self.can_reach(data_dir.parent().unwrap_or(data_dir))?,
            "Postgres runs as user {}, who may not enter a folder above {}: \
             choose a data directory such as /var/lib/belayer, or set DATABASE_URL",
            self.uid,
            data_dir.display()
        );
        set_mode(data_dir, fs::metadata(data_dir)?.mode() | 0o011)
    }
}
