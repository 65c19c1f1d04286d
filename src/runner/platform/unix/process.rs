//! A command and all that it starts, ended together.
//!
//! The killing is done by a watchdog process, so that it also happens when the runner is killed outright.
//! On Linux the command adopts its orphaned descendants, so none can leave the tree while it runs.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};
use tokio::process::{Child, Command};
use tokio::time::timeout;

pub type OutputPipe = tokio::net::unix::pipe::Receiver;

/// A process in uninterruptible sleep, or one of another account, may never die.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping this before the command has exited kills the tree.
pub struct ProcessTree {
    root: Child,
    watchdog: Child,
    leash: Option<PipeWriter>,
}

impl ProcessTree {
    /// Starts `command` with no input and no terminal, and both of its outputs in one pipe.
    pub fn spawn(mut command: Command) -> io::Result<(Self, OutputPipe)> {
        let (output, output_writer) = io::pipe()?;
        let (leash_reader, leash) = io::pipe()?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", include_str!("watchdog.sh"), "belayer-watchdog"])
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir("/")
            .process_group(0)
            .stdin(leash_reader)
            .stdout(output.try_clone()?)
            .stderr(Stdio::null())
            .spawn()?;
        let output = OutputPipe::from_owned_fd(output.into())?;
        command.stdin(Stdio::null()).stdout(output_writer.try_clone()?).stderr(output_writer);
        let child_leash = leash.try_clone()?;
        // SAFETY: between fork and exec this makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || enter_tree(&child_leash)) };
        let root = command.spawn();
        let mut leash = Some(leash);
        let root = root.inspect_err(|_| release(&mut leash))?;
        Ok((Self { root, watchdog, leash }, output))
    }

    /// The exit code. What the command left running in the background is then left alone.
    pub async fn wait(&mut self) -> io::Result<i32> {
        let status = self.root.wait().await?;
        release(&mut self.leash);
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
    }

    pub async fn kill(&mut self) {
        self.leash = None;
        timeout(KILL_TIMEOUT, self.watchdog.wait()).await.ok();
        // The command may have killed its watchdog.
        if let Some(id) = self.root.id() {
            killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL).ok();
        }
        timeout(KILL_TIMEOUT, self.root.wait()).await.ok();
    }
}

/// The child names itself to the watchdog, so there is no moment at which it runs unwatched.
fn enter_tree(mut leash: &PipeWriter) -> io::Result<()> {
    setsid()?;
    // Some emulators lack this; the process group and the living tree are still killed there.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true).ok();
    writeln!(leash, "{}", std::process::id())
}

fn release(leash: &mut Option<PipeWriter>) {
    if let Some(mut leash) = leash.take() {
        leash.write_all(b"done\n").ok();
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

    use super::*;

    /// Each sleeper holds the pipe, so the pipe ends only when all of them are dead.
    async fn scattered_sleepers() -> (ProcessTree, BufReader<OutputPipe>) {
        let sleeper = "sh -c 'echo up; exec sleep 120'";
        let mut command = Command::new("bash");
        command.arg("-c").arg(format!(
            "trap '' TERM HUP; {sleeper} & setsid {sleeper} & (setsid env -i {sleeper} &); set -m; {sleeper} & wait"
        ));
        let (tree, output) = ProcessTree::spawn(command).unwrap();
        let mut output = BufReader::new(output);
        for _ in 0..4 {
            let mut line = String::new();
            output.read_line(&mut line).await.unwrap();
            assert_eq!(line, "up\n");
        }
        (tree, output)
    }

    async fn all_dead(mut output: BufReader<OutputPipe>) -> bool {
        timeout(Duration::from_secs(60), output.read_to_end(&mut Vec::new())).await.is_ok()
    }

    #[tokio::test]
    async fn killing_reaches_children_that_left_the_group_or_lost_their_parent() {
        let (mut tree, output) = scattered_sleepers().await;
        tree.kill().await;
        assert!(all_dead(output).await);
    }

    #[tokio::test]
    async fn the_tree_dies_when_the_runner_lets_go_without_a_word() {
        let (tree, output) = scattered_sleepers().await;
        drop(tree);
        assert!(all_dead(output).await);
    }
}
