//! Runs Postgres's programs so that they end with us, and so that we can tell when the last of them has gone.
//!
//! Each inherits a locked descriptor of `postgres/` as number 9. While that lock is held some process of the cluster
//! lives; once it is free, pid files are stale whatever pid they name.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::account::Account;
use super::layout::Layout;
use super::locks::{POLL, lock_within};
use super::log::Log;

/// Standard input is a pipe that only we can close. A watcher then interrupts the process group, twice in case the
/// program had no handler yet. Standard output carries the locked directory in.
const TETHER: &str = r#"
exec 9>&1 1>&2 8<&0 </dev/null
(trap '' INT TERM HUP; read -r _ <&8; kill -INT 0; sleep 1; kill -INT 0) 9>&- >/dev/null 2>&1 &
input=$1; shift
[ -z "$input" ] || { printf '%s\n' "$input" | "$@" 8<&-; exit; }
exec "$@" 8<&-
"#;

/// Sends signal `$1` to this cluster's processes. Backends each lead a session, so no group signal reaches them.
/// It runs as their user because root in a container may not inspect another user's descriptors.
const SIGNAL_LEFTOVERS: &str = if cfg!(target_os = "linux") {
    r#"exec 9>&1 1>&2
    for p in /proc/[0-9]*; do
        [ "$p/fd/9" -ef /proc/self/fd/9 ] && read -r name <"$p/comm" || continue
        case $name in postgres|initdb) kill -"$1" "${p#/proc/}";; esac
    done"#
} else {
    r#"exec 1>&2; kill -"$1" $(lsof -t -a -d 9 -c postgres -c initdb -- "$2")"#
};

pub struct Launcher {
    pub layout: Layout,
    pub account: Account,
    pub bin_dir: PathBuf,
    home_for_child: PathBuf,
}

impl Launcher {
    pub fn new(layout: Layout, account: Account, bin_dir: PathBuf) -> Result<Self> {
        // Linux can name a directory by its descriptor, which skips closed ancestors and grants nothing else.
        let home_for_child = if Path::new("/proc/self/fd").exists() && !account.can_reach(&layout.home)? {
            PathBuf::from("/proc/self/fd/9")
        } else {
            account.admit_to(&layout.data_dir)?;
            layout.home.clone()
        };
        Ok(Self { layout, account, bin_dir, home_for_child })
    }

    /// `path` as the child must spell it.
    pub fn for_child(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.layout.home).map_or_else(|_| path.to_owned(), |rest| self.home_for_child.join(rest))
    }

    /// Ends what an earlier run left behind, after `grace` to finish by itself, and returns the lock for the next.
    pub fn clear_leftovers(&self, grace: Duration) -> Result<File> {
        let home = File::open(&self.layout.home)?;
        if lock_within(&home, grace)? {
            return Ok(home);
        }
        for (signal, seconds) in [("QUIT", 1), ("KILL", 30)] {
            let mut command = self.shell(SIGNAL_LEFTOVERS);
            command.arg(signal).arg(&self.layout.home).stdout(home.try_clone()?).stderr(Stdio::null()).status()?;
            if lock_within(&home, Duration::from_secs(seconds))? {
                return Ok(home);
            }
        }
        bail!("an earlier Postgres is still using {}: end its processes", self.layout.home.display())
    }

    /// Runs `program` on `cluster`, with `input` (if not empty) as its standard input.
    pub fn spawn(&self, lock: &File, program: &str, cluster: &Path, args: &[OsString], input: &str) -> Result<Process> {
        let mut command = self.shell(TETHER);
        command.arg(input).arg(self.bin_dir.join(program)).args(args).env("PGDATA", self.for_child(cluster));
        command.stdin(Stdio::piped()).stdout(lock.try_clone()?).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        let output = child.stderr.take().context("the child has no output pipe")?;
        Ok(Process { log: Log::record(output, self.layout.log.clone())?, child })
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = self.account.command("/bin/sh");
        command.args(["-c", script, "belayer-postgres"]);
        command
    }
}

pub struct Process {
    child: Child,
    log: Log,
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Polls, because `Child::wait` would close the tether.
    pub fn exit_within(&mut self, patience: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + patience;
        loop {
            match self.child.try_wait() {
                Ok(Some(status)) => return Some(status),
                _ if Instant::now() >= deadline => return None,
                _ => sleep(POLL),
            }
        }
    }

    pub fn failure(&self, status: ExitStatus) -> anyhow::Error {
        anyhow!("{} ({status})", self.log.cause())
    }
}

impl Drop for Process {
    /// Postgres's fast shutdown, then its immediate one, then force.
    fn drop(&mut self) {
        for (signal, seconds) in [(Signal::SIGINT, 30), (Signal::SIGQUIT, 10), (Signal::SIGKILL, 10)] {
            if self.exit_within(Duration::ZERO).is_none() {
                let _ = kill(self.pid(), signal);
                self.exit_within(Duration::from_secs(seconds));
            }
        }
        // The watcher is still in the group, so its id cannot have been reused.
        let _ = killpg(self.pid(), Signal::SIGKILL);
    }
}
