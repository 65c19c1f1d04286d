//! A real `belayer-runner` process, killed on drop.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::process::Child;

use super::{Json, Node, PATIENCE, Program, eventually};

pub struct Runner {
    pub id: String,
    node: Node,
    process: Option<Child>,
    /// Holds `state/`, `work/` and `log`.
    home: TempDir,
}

pub fn runner_program(arguments: &[&str]) -> Program {
    Program::new(env!("CARGO_BIN_EXE_belayer-runner"), arguments)
}

impl Runner {
    fn new(node: &Node) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("work")).unwrap();
        Self { id: String::new(), node: node.clone(), process: None, home }
    }

    /// It is not started yet.
    pub async fn enroll(node: &Node, token: &str, name: &str) -> Self {
        let mut runner = Self::new(node);
        let enrolled = runner.program(&["enroll", "--server", &node.url, "--token", token, "--name", name]);
        runner.id = enrolled.succeeds().await["machineId"].str().into();
        runner
    }

    /// `belayer-runner` with these arguments and this one's state directory.
    pub fn program(&self, arguments: &[&str]) -> Program {
        let mut program = runner_program(arguments).env("HOME", self.path(""));
        program.command.arg("--state-dir").arg(self.state_dir());
        program
    }

    /// Returns once the device has a new link.
    pub async fn start(&mut self) {
        let before = self.link().await.0;
        let log = fs::File::options().create(true).append(true).open(self.home.path().join("log")).unwrap();
        let mut command = self.program(&["run"]).command;
        self.process = Some(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap());
        eventually("the runner connects", async || matches!(self.link().await, (epoch, true) if epoch > before)).await;
    }

    /// As `kill -9`. Returns once the server has noticed.
    pub async fn kill(&mut self) {
        self.signal(Signal::SIGKILL).await;
    }

    /// As a service manager would. Returns once the server has noticed.
    pub async fn stop(&mut self) {
        self.signal(Signal::SIGTERM).await;
    }

    async fn signal(&mut self, signal: Signal) {
        kill(Pid::from_raw(self.process.as_ref().unwrap().id().unwrap() as i32), signal).unwrap();
        self.exit_code().await;
        eventually("the device goes offline", async || !self.link().await.1).await;
    }

    /// Waits for the process to end.
    pub async fn exit_code(&mut self) -> Option<i32> {
        let mut process = self.process.take().unwrap();
        tokio::time::timeout(PATIENCE, process.wait()).await.expect("the runner does not end").unwrap().code()
    }

    async fn link(&self) -> (i64, bool) {
        let query = sqlx::query_as("SELECT confirmed_epoch, link_node IS NOT NULL FROM devices WHERE id = $1::uuid");
        query.bind(&self.id).fetch_one(self.node.core.db.pool()).await.unwrap()
    }

    /// Another computer, made from an image of this one's disk. It is not started yet.
    pub fn clone_disk(&self) -> Self {
        let mut copy = Self::new(&self.node);
        copy.id.clone_from(&self.id);
        let copied = std::process::Command::new("cp").arg("-Rp").args([self.state_dir(), copy.state_dir()]).status();
        assert!(copied.unwrap().success());
        copy
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home.path().join("state")
    }

    /// A path in the directory where commands start.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("work").join(name)
    }

    pub fn file(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    /// Waits until a command has written a whole line to this file.
    pub async fn line_in(&self, name: &str) -> String {
        eventually(name, async || self.file(name).is_some_and(|text| text.ends_with('\n'))).await;
        self.file(name).unwrap().trim_end().into()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The runner's log:\n{}", self.log());
        }
    }
}
