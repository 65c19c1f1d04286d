//! The turns that this runner holds, and what each is waiting for from the server.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::journal::Journal;
use crate::wire::{Action, Answers, Question, Report};

/// The turn was closed by the server, or the runner is shutting down.
#[derive(Debug, PartialEq)]
pub struct Stopped;

pub struct Decision {
    pub approved: bool,
    pub message: Option<String>,
}

#[derive(Default)]
pub struct Ledger {
    held: HashMap<Uuid, CancellationToken>,
    /// Over here but perhaps still open on the server, which may then send them again.
    over: HashSet<Uuid>,
    decisions: HashMap<Uuid, oneshot::Sender<Decision>>,
    answers: HashMap<Uuid, oneshot::Sender<Answers>>,
    /// By approval: the nonce, and who waits to hear whether it was granted.
    claims: HashMap<Uuid, (Uuid, oneshot::Sender<bool>)>,
}

impl Ledger {
    pub fn held(&self) -> Vec<Uuid> {
        self.held.keys().copied().collect()
    }

    /// The approval and nonce of each claim that still wants an answer.
    pub fn claims(&self) -> HashSet<(Uuid, Uuid)> {
        let waiting = self.claims.iter().filter(|(_, (_, waiter))| !waiter.is_closed());
        waiting.map(|(approval, (nonce, _))| (*approval, *nonce)).collect()
    }

    fn release(&mut self, turn: Uuid) {
        self.held.remove(&turn);
        self.over.insert(turn);
        self.decisions.retain(|_, waiter| !waiter.is_closed());
        self.answers.retain(|_, waiter| !waiter.is_closed());
        self.claims.retain(|_, (_, waiter)| !waiter.is_closed());
    }
}

#[derive(Clone)]
pub struct Turns {
    journal: Journal,
    ledger: watch::Sender<Ledger>,
    shutdown: CancellationToken,
}

impl Turns {
    pub fn new(journal: Journal) -> Self {
        Self { journal, ledger: watch::Sender::default(), shutdown: CancellationToken::new() }
    }

    pub fn ledger(&self) -> watch::Receiver<Ledger> {
        self.ledger.subscribe()
    }

    /// Starts `work`, unless this turn has been seen before.
    pub fn start<F: Future<Output = ()> + Send + 'static>(&self, id: Uuid, work: impl FnOnce(Turn) -> F) {
        let known = |ledger: &Ledger| ledger.held.contains_key(&id) || ledger.over.contains(&id);
        if self.shutdown.is_cancelled() || known(&self.ledger.borrow()) {
            return;
        }
        let stop = self.shutdown.child_token();
        self.ledger.send_modify(|ledger| _ = ledger.held.insert(id, stop.clone()));
        let work = work(Turn { id, stop, turns: self.clone() });
        let turns = self.clone();
        tokio::spawn(async move {
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                let failure = Some("The runner hit an internal error. Its log has the details.".into());
                turns.journal.append(id, Report::Ended { failure });
            }
            // The server ends a turn that `Synced` omits, so the last report must be in the backlog first.
            turns.journal.flush().await;
            turns.ledger.send_modify(|ledger| ledger.release(id));
        });
    }

    pub fn keep_only(&self, open: &[Uuid]) {
        self.ledger.send_modify(|ledger| {
            ledger.over.retain(|turn| open.contains(turn));
            ledger.held.iter().filter(|(turn, _)| !open.contains(turn)).for_each(|(_, stop)| stop.cancel());
        });
    }

    pub fn decide(&self, approval: Uuid, decision: Decision) {
        self.deliver(decision, |ledger| ledger.decisions.remove(&approval));
    }

    pub fn answer(&self, request: Uuid, answers: Answers) {
        self.deliver(answers, |ledger| ledger.answers.remove(&request));
    }

    pub fn answer_claim(&self, approval: Uuid, granted: bool) {
        self.deliver(granted, |ledger| ledger.claims.remove(&approval).map(|(_, waiter)| waiter));
    }

    fn deliver<T>(&self, reply: T, waiter: impl FnOnce(&mut Ledger) -> Option<oneshot::Sender<T>>) {
        self.ledger.send_modify(|ledger| _ = waiter(ledger).map(|waiter| waiter.send(reply)));
    }

    /// Stops every turn, takes no more, and waits until their last reports are journaled.
    pub async fn shut_down(&self) {
        self.shutdown.cancel();
        self.ledger().wait_for(|ledger| ledger.held.is_empty()).await.ok();
    }
}

/// One turn's line to the server.
pub struct Turn {
    pub id: Uuid,
    stop: CancellationToken,
    turns: Turns,
}

impl Turn {
    pub fn report(&self, report: Report) {
        self.turns.journal.append(self.id, report);
    }

    pub fn notice(&self, text: &str) {
        self.report(Report::Notice { text: text.into() });
    }

    /// Stops whatever the turn is doing or waiting for, as a cancellation would.
    pub fn abandon(&self) {
        self.stop.cancel();
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub fn is_shutting_down(&self) -> bool {
        self.turns.shutdown.is_cancelled()
    }

    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        tokio::select! {
            biased;
            () = self.stopped() => Err(Stopped),
            value = work => Ok(value),
        }
    }

    pub async fn request(&self, approval: Uuid, action: Action, reason: Option<String>) -> Result<Decision, Stopped> {
        self.wait(|ledger, waiter| {
            ledger.decisions.insert(approval, waiter);
            self.report(Report::Request { approval, action, reason });
        })
        .await
    }

    pub async fn ask(&self, questions: Vec<Question>) -> Result<Answers, Stopped> {
        let request = Uuid::now_v7();
        self.wait(|ledger, waiter| {
            ledger.answers.insert(request, waiter);
            self.report(Report::Ask { request, questions });
        })
        .await
    }

    /// `Ok` means that the server granted the claim, and is now owed a `Finished` even if the turn has stopped.
    pub async fn claim(&self, approval: Uuid) -> Result<(), Stopped> {
        let granted = self.wait(|ledger, waiter| _ = ledger.claims.insert(approval, (Uuid::new_v4(), waiter))).await?;
        if !granted {
            self.stop.cancel();
            return Err(Stopped);
        }
        Ok(())
    }

    async fn wait<T>(&self, register: impl FnOnce(&mut Ledger, oneshot::Sender<T>)) -> Result<T, Stopped> {
        if self.is_stopped() {
            return Err(Stopped);
        }
        let (waiter, reply) = oneshot::channel();
        self.turns.ledger.send_modify(|ledger| register(ledger, waiter));
        tokio::select! {
            biased;
            reply = reply => reply.map_err(|_| Stopped),
            () = self.stopped() => Err(Stopped),
        }
    }
}
