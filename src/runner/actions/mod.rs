//! Carries out approved actions. [`perform`] is the only way in, and it begins with the claim.

mod files;
mod output;
mod shell;
#[cfg(all(test, unix))]
mod tests;

use std::time::Duration;

pub use files::{locate, prepare_edit, prepare_read, prepare_write};
use output::Output;
pub use output::gap_marker;
use uuid::Uuid;

use super::blocking;
use super::turns::{Stopped, Turn};
use crate::wire::{Action, ActionResult, Facts, Input, Report};

pub struct Prepared {
    pub action: Action,
    /// For a write, the content that the diff was made from; `None` if there was no file.
    before: Option<Vec<u8>>,
}

impl From<Action> for Prepared {
    fn from(action: Action) -> Self {
        Self { action, before: None }
    }
}

/// `input` in this device's shell and working directory.
pub fn action_here(facts: &Facts, input: Input) -> Action {
    Action { shell: facts.shell, directory: facts.directory.clone(), input }
}

pub struct Outcome {
    pub result: ActionResult,
    /// Exactly what the transcript was sent.
    pub output: String,
}

/// Claims the approval, acts, and reports the output and the result. `Err` means that nothing was done.
pub async fn perform(turn: &Turn, approval: Uuid, prepared: Prepared, limit: Duration) -> Result<Outcome, Stopped> {
    turn.claim(approval).await?;
    let Prepared { action, before } = prepared;
    tracing::info!(%approval, tool = action.input.tool(), "Acting on an approval");
    let mut output = Output::new(turn, approval);
    let result = match action.input {
        _ if turn.is_stopped() => ActionResult::Stopped,
        Input::Shell { command } => {
            shell::run(turn, action.shell, &action.directory, &command, limit, &mut output).await
        }
        Input::ReadFile { path } => on_file(turn, limit, &mut output, move || files::read(&path)).await,
        Input::WriteFile { path, content, .. } => {
            on_file(turn, limit, &mut output, move || files::write(&path, &content, before.as_deref())).await
        }
    };
    let output = output.finish();
    turn.report(Report::Finished { approval, result: result.clone() });
    Ok(Outcome { result, output })
}

async fn on_file(
    turn: &Turn,
    limit: Duration,
    output: &mut Output<'_>,
    work: impl FnOnce() -> anyhow::Result<Vec<u8>> + Send + 'static,
) -> ActionResult {
    // File work cannot be interrupted, so a stop gives it a moment to report what really happened.
    let abandoned = async {
        turn.stopped().await;
        tokio::time::sleep(Duration::from_secs(2)).await;
    };
    tokio::select! {
        done = tokio::time::timeout(limit, blocking(work)) => match done {
            Ok(Ok(bytes)) => {
                output.push(&bytes);
                ActionResult::Done
            }
            Ok(Err(error)) => ActionResult::Failed { message: format!("{error:#}") },
            Err(_) => ActionResult::TimedOut,
        },
        () = abandoned => ActionResult::Stopped,
    }
}
