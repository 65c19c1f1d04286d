//! Real commands through the claim, the shell and the journal.

use std::path::Path;

use tokio::sync::oneshot;

use super::*;
use crate::runner::journal::Journal;
use crate::runner::turns::Turns;
use crate::wire::{DeviceFrame, MAX_CHUNK_BYTES, OUTPUT_END_BYTES, Shell};

const AMPLE: Duration = Duration::from_secs(100);

struct Running {
    directory: tempfile::TempDir,
    journal: Journal,
    turns: Turns,
    outcome: oneshot::Receiver<Result<Outcome, Stopped>>,
}

impl Running {
    async fn start(command: &str, granted: bool, limit: Duration) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let journal = Journal::open(&directory.path().join("journal")).unwrap();
        let turns = Turns::new(journal.clone());
        let input = Input::Shell { command: command.into() };
        let action = Action { shell: Shell::Bash, directory: directory.path().display().to_string(), input };
        let (done, outcome) = oneshot::channel();
        turns.start(Uuid::nil(), |turn| async move {
            done.send(perform(&turn, Uuid::max(), action.into(), limit).await).ok();
        });
        turns.ledger().wait_for(|ledger| !ledger.claims().is_empty()).await.unwrap();
        turns.answer_claim(Uuid::max(), granted);
        Self { directory, journal, turns, outcome }
    }

    async fn finish(&mut self) -> Result<Outcome, Stopped> {
        self.turns.ledger().wait_for(|ledger| ledger.held().is_empty()).await.unwrap();
        self.outcome.try_recv().unwrap()
    }

    fn reports(&self) -> Vec<Report> {
        let records = self.journal.backlog().borrow().after(0);
        let report = |frame: &str| match serde_json::from_str(frame).unwrap() {
            DeviceFrame::Report { report, .. } => report,
            other => panic!("{other:?}"),
        };
        records.iter().map(|record| report(&record.frame)).collect()
    }

    fn has(&self, file: impl AsRef<Path>) -> bool {
        self.directory.path().join(file).exists()
    }
}

async fn outcome_of(command: &str) -> Outcome {
    Running::start(command, true, AMPLE).await.finish().await.unwrap()
}

#[tokio::test]
async fn both_streams_arrive_in_order_with_the_exit_code() {
    let outcome = outcome_of(r"echo a; echo b >&2; cat; printf 'c\xff'; exit 7").await;
    assert_eq!((outcome.output.as_str(), outcome.result), ("a\nb\nc\u{fffd}", ActionResult::Exited { code: 7 }));
    assert_eq!(outcome_of("kill -9 $$").await.result, ActionResult::Exited { code: 137 });
}

#[tokio::test]
async fn a_refused_claim_runs_and_reports_nothing_and_the_turn_is_not_taken_again() {
    let mut running = Running::start("touch ran", false, AMPLE).await;
    assert!(running.finish().await.is_err());
    assert!(!running.has("ran") && running.reports().is_empty());
    running.turns.start(Uuid::nil(), |_| async {});
    assert!(running.turns.ledger().borrow().held().is_empty());
}

#[tokio::test]
async fn a_grant_that_crosses_a_cancel_is_reported_but_not_run() {
    let mut running = Running::start("touch ran", true, AMPLE).await;
    running.turns.keep_only(&[]);
    running.finish().await.unwrap();
    assert_eq!(running.reports(), [Report::Finished { approval: Uuid::max(), result: ActionResult::Stopped }]);
    assert!(!running.has("ran"));
}

#[tokio::test]
async fn a_closed_turn_and_a_timeout_each_end_the_command() {
    let mut running = Running::start("echo up; sleep 120", true, AMPLE).await;
    running.journal.backlog().wait_for(|backlog| !backlog.after(0).is_empty()).await.unwrap();
    running.turns.keep_only(&[]);
    assert_eq!(running.finish().await.unwrap().result, ActionResult::Stopped);

    let mut running = Running::start("sleep 120", true, Duration::from_millis(20)).await;
    assert_eq!(running.finish().await.unwrap().result, ActionResult::TimedOut);
}

#[tokio::test]
async fn a_background_child_that_holds_the_pipe_does_not_hold_the_result() {
    // The child lives until the directory is removed, which is only after the result.
    let outcome = outcome_of("(while [ -e journal ]; do sleep 0.1; done) & echo started").await;
    assert_eq!((outcome.output.as_str(), outcome.result), ("started\n", ActionResult::Exited { code: 0 }));
}

#[tokio::test]
async fn a_flood_keeps_its_ends_in_frames_of_legal_size() {
    let mut running = Running::start("seq 400000", true, AMPLE).await;
    let output = running.finish().await.unwrap().output;
    assert!(output.starts_with("1\n2\n") && output.ends_with("\n400000\n") && output.contains("bytes left out"));
    assert!(output.len() < 2 * OUTPUT_END_BYTES + 100);
    let chunks = running.reports().into_iter().filter_map(|report| match report {
        Report::Output { text, .. } if text.len() <= MAX_CHUNK_BYTES => Some(text),
        _ => None,
    });
    assert!(chunks.collect::<String>() == output);
}
