//! Decides whether to start or join the database, then keeps it running until told to stop.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::oneshot;

use super::account::Account;
use super::launch::{Launcher, Process};
use super::layout::{Layout, remove};
use super::locks::{Lock, POLL};
use super::{Settings, postmaster, programs};

const CHECK_EVERY: Duration = Duration::from_millis(200);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(10);
/// Enough for a server that has just been killed to let go.
const SERVE_LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Role {
    Server,
    Admin,
}

#[derive(Debug)]
pub struct Endpoint {
    pub socket_dir: PathBuf,
    pub bin_dir: PathBuf,
}

enum Seat {
    Host(Box<Host>),
    Guest { _lock: File },
}

/// Reports to `ready`, then blocks until the sender of `stop` is dropped.
pub fn run(settings: &Settings, role: Role, ready: oneshot::Sender<Result<Endpoint>>, stop: &Receiver<()>) {
    match take_seat(settings, role) {
        Ok((endpoint, seat)) => {
            let _ = ready.send(Ok(endpoint));
            match seat {
                Seat::Host(host) => host.supervise(stop),
                Seat::Guest { .. } => stop.recv().unwrap_or_default(),
            }
        }
        Err(error) => drop(ready.send(Err(error))),
    }
}

fn take_seat(settings: &Settings, role: Role) -> Result<(Endpoint, Seat)> {
    let layout = Layout::create(&settings.data_dir)?;
    let (socket_dir, bin_link) = (layout.socket_dir.clone(), layout.bin_link.clone());
    let seat = match role {
        Role::Server => own(settings, layout)?,
        Role::Admin => join(settings, layout)?,
    };
    Ok((Endpoint { socket_dir, bin_dir: fs::read_link(bin_link)? }, seat))
}

fn own(settings: &Settings, layout: Layout) -> Result<Seat> {
    let serve = Lock::Serve.take_within(&layout, SERVE_LOCK_PATIENCE)?.with_context(|| {
        format!(
            "another Belayer server is already using {}: stop it, or choose another data directory",
            layout.data_dir.display()
        )
    })?;
    // Holding the gate meanwhile keeps a stream of admin commands from starving the server.
    let _gate = Lock::Gate.take_explaining(&layout, "an admin command to start the database")?;
    let supervisor = Lock::Supervisor.take_explaining(&layout, "admin commands to finish with the database")?;
    Host::start(settings, layout, supervisor, Some(serve))
}

fn join(settings: &Settings, layout: Layout) -> Result<Seat> {
    let _gate = Lock::Gate.take_explaining(&layout, "another Belayer process to start the database")?;
    let guest = Lock::Guests.share(&layout)?;
    let deadline = Instant::now() + postmaster::START_LIMIT;
    loop {
        if let Some(supervisor) = Lock::Supervisor.take_within(&layout, Duration::ZERO)? {
            return Host::start(settings, layout, supervisor, None);
        }
        if postmaster::is_ready(&layout) {
            return Ok(Seat::Guest { _lock: guest });
        }
        ensure!(Instant::now() < deadline, "the database is not accepting connections: see {}", layout.log.display());
        sleep(POLL);
    }
}

struct Host {
    process: Option<Process>,
    launcher: Launcher,
    supervisor_lock: File,
    serve_lock: Option<File>,
}

impl Host {
    fn start(settings: &Settings, layout: Layout, supervisor_lock: File, serve_lock: Option<File>) -> Result<Seat> {
        let account = Account::choose(&layout.cluster)?;
        let bin_dir = programs::locate(settings, &layout, account, programs::usual_places())?;
        remove(&layout.bin_link)?;
        std::os::unix::fs::symlink(&bin_dir, &layout.bin_link)?;
        let launcher = Launcher::new(layout, account, bin_dir)?;
        let process = Some(postmaster::start(&launcher)?);
        Ok(Seat::Host(Box::new(Self { process, launcher, supervisor_lock, serve_lock })))
    }

    fn supervise(mut self, stop: &Receiver<()>) {
        let mut pause = CHECK_EVERY;
        while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            pause = match self.revive() {
                Ok(()) => CHECK_EVERY,
                Err(error) => {
                    tracing::error!("cannot restart Postgres: {error:#}");
                    MAX_RETRY_PAUSE.min(pause * 2)
                }
            };
        }
        self.shut_down();
    }

    fn revive(&mut self) -> Result<()> {
        if let Some(process) = &mut self.process {
            let Some(status) = process.exit_within(Duration::ZERO) else { return Ok(()) };
            tracing::error!("Postgres ended ({status}); restarting it");
            self.process = None;
        }
        // An empty database in place of a lost one would hide the loss.
        let cluster = &self.launcher.layout.cluster;
        ensure!(cluster.exists(), "{} has disappeared", cluster.display());
        self.process = Some(postmaster::start(&self.launcher)?);
        Ok(())
    }

    fn shut_down(self) {
        let layout = &self.launcher.layout;
        // A server must stop when told to; an admin command can afford to wait for its guests.
        let _guests = self.serve_lock.is_none().then(|| Lock::Guests.take_explaining(layout, "other admin commands"));
        drop(self.process);
        let _ = fs::remove_dir(&layout.socket_dir);
        drop(self.supervisor_lock);
    }
}
