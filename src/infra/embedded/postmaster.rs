//! One start of the database server.

use std::ffi::OsString;
use std::fs;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::launch::{Launcher, Process};
use super::layout::{Layout, remove};
use super::locks::POLL;
use super::{PORT, cluster};

/// Long, because it includes crash recovery.
pub const START_LIMIT: Duration = Duration::from_secs(600);

/// On the command line, where an edited `postgresql.conf` cannot weaken them.
const SETTINGS: [&str; 13] = [
    "listen_addresses=",
    "unix_socket_permissions=0700",
    "fsync=on",
    "synchronous_commit=on",
    "full_page_writes=on",
    "max_connections=200",
    "timezone=UTC",
    "jit=off",
    "logging_collector=off",
    // Above ERROR, whose messages quote values. The client still gets them.
    "log_min_messages=log",
    "log_min_error_statement=panic",
    "log_parameter_max_length=0",
    "log_parameter_max_length_on_error=0",
];

/// Returns once the server accepts connections.
pub fn start(launcher: &Launcher) -> Result<Process> {
    let layout = &launcher.layout;
    // A postmaster whose parent was killed is already shutting down cleanly; orphaned backends are not.
    let is_shutting_down = PidFile::read(layout).is_some_and(|file| kill(file.pid, None).is_ok());
    let lock = launcher.clear_leftovers(Duration::from_secs(if is_shutting_down { 5 } else { 0 }))?;
    if !layout.cluster.exists() {
        cluster::create(launcher, &lock).context("cannot create the database")?;
    }
    launcher.account.create_private_dir(&layout.socket_dir)?;
    remove_stale_files(layout)?;

    let socket_dir = launcher.for_child(&layout.socket_dir).to_string_lossy().replace('"', "\"\"");
    let placement = [format!("port={PORT}"), format!("unix_socket_directories=\"{socket_dir}\"")];
    let settings = SETTINGS.into_iter().chain(placement.iter().map(String::as_str));
    let args: Vec<OsString> = settings.flat_map(|setting| ["-c".into(), setting.into()]).collect();
    let mut process = launcher.spawn(&lock, "postgres", &layout.cluster, &args, "")?;

    let deadline = Instant::now() + START_LIMIT;
    while !is_ready(layout) {
        if let Some(status) = process.exit_within(POLL) {
            return Err(process.failure(status).context("Postgres did not start"));
        }
        ensure!(Instant::now() < deadline, "Postgres is still not ready: see {}", layout.log.display());
    }
    Ok(process)
}

pub fn is_ready(layout: &Layout) -> bool {
    PidFile::read(layout).is_some_and(|file| file.is_ready) && UnixStream::connect(layout.socket()).is_ok()
}

/// Postgres would believe a pid that has been reused. We hold the lock, so we know that none of ours is running.
fn remove_stale_files(layout: &Layout) -> Result<()> {
    if let Some(file) = PidFile::read(layout) {
        // A copied data directory has the original's pid file, which names the original.
        let is_this_cluster = fs::canonicalize(&file.cluster).is_ok_and(|path| path == layout.cluster);
        ensure!(
            !is_this_cluster || UnixStream::connect(&file.socket).is_err(),
            "a Postgres that was started by hand (pid {}) is using {}: stop it, or set DATABASE_URL to use it",
            file.pid,
            layout.cluster.display()
        );
    }
    remove(&layout.pid_file())?;
    remove(&layout.socket().with_added_extension("lock"))
}

/// `postmaster.pid`, whose lines are listed in Postgres's `pidfile.h`.
struct PidFile {
    pid: Pid,
    cluster: String,
    socket: String,
    is_ready: bool,
}

impl PidFile {
    fn read(layout: &Layout) -> Option<Self> {
        let bytes = fs::read(layout.pid_file()).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().collect();
        Some(Self {
            pid: Pid::from_raw(lines.first()?.parse().ok().filter(|pid| *pid > 0)?),
            cluster: (*lines.get(1)?).to_owned(),
            socket: format!("{}/.s.PGSQL.{}", lines.get(4)?, lines.get(3)?),
            is_ready: lines.last()?.trim() == "ready",
        })
    }
}
