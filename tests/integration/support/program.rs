//! One of the two real programs, run to its end.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::{PATIENCE, Value};

pub struct Program {
    pub(super) command: Command,
    input: String,
}

#[derive(Debug)]
pub struct Exit {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    /// It gets none of the developer's settings or proxies.
    pub fn new(path: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new(path);
        let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LLVM_PROFILE_FILE");
        command.args(arguments).env_clear().envs(kept).kill_on_drop(true);
        Self { command, input: String::new() }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: &str) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Leaves it running, with its output piped.
    pub fn spawn(mut self) -> Child {
        self.command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub async fn exit(mut self) -> Exit {
        let mut child =
            self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // It may end without reading.
        let _ = child.stdin.take().unwrap().write_all(self.input.as_bytes()).await;
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.expect("it hangs").unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Exit { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The list of JSON lines that it prints on succeeding.
    pub async fn lines(self) -> Value {
        let exit = self.exit().await;
        assert_eq!(exit.code, Some(0), "{exit:?}");
        exit.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
    }

    /// The one JSON line that it prints on succeeding.
    pub async fn succeeds(self) -> Value {
        let mut lines = self.lines().await;
        assert!(lines[0].is_object() && lines[1].is_null(), "not one line: {lines}");
        lines[0].take()
    }

    /// The one line that it prints on failing.
    pub async fn fails(self) -> String {
        let exit = self.exit().await;
        assert!(exit.code == Some(1) && exit.stdout.is_empty() && exit.stderr.lines().count() == 1, "{exit:?}");
        exit.stderr
    }
}
