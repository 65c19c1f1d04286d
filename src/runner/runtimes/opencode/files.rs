//! OpenCode's permission requests for reads and edits, as approvals.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::patch;
use super::work::Work;
use crate::runner::actions::{self, Prepared};
use crate::runner::blocking;
use crate::runner::runtimes::asking;
use crate::runner::turns::Stopped;
use crate::wire::{ActionResult, Facts};

#[derive(Default)]
pub struct Files(Mutex<Open>);

#[derive(Default)]
struct Open {
    /// A tool call's arguments, which its permission request lacks.
    inputs: HashMap<String, Value>,
    awaited: HashMap<String, oneshot::Sender<anyhow::Result<String>>>,
    /// By request: what OpenCode has yet to be told.
    refusals: HashMap<String, String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Files {
    fn open(&self) -> MutexGuard<'_, Open> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn called(&self, mut event: Value) {
        self.open().inputs.insert(text(&event["id"]), event["input"].take());
    }

    pub fn ended(&self, event: &Value) {
        let (mut open, call) = (self.open(), text(&event["id"]));
        open.inputs.remove(&call);
        let said = event["content"].as_array().into_iter().flatten().map(|part| text(&part["text"]) + "\n").collect();
        let result = event["error"]["message"].as_str().map_or(Ok(said), |failure| Err(anyhow!("{failure}")));
        open.awaited.remove(&call).map(|waiter| waiter.send(result));
    }

    pub async fn answer(&self, work: &Work<'_>, request: Value) -> anyhow::Result<()> {
        let Ok(refusal) = self.carry_out(work, &request).await else { return Ok(()) };
        self.open().refusals.extend(refusal.map(|why| (text(&request["id"]), why)));
        self.send_refusals(work).await
    }

    /// Returns why not, unless OpenCode was let through.
    async fn carry_out(&self, work: &Work<'_>, request: &Value) -> Result<Option<String>, Stopped> {
        let call = text(&request["source"]["id"]);
        let input = self.open().inputs.get(&call).cloned().unwrap_or_default();
        let (facts, asked) = (work.facts.clone(), request.clone());
        let prepared = match work.turn.unless_stopped(blocking(move || prepare(&facts, &asked, &input))).await? {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Some(format!("Error: {error:#}"))),
        };
        let approval = match asking::ask(work.turn, &prepared.action, None).await? {
            Ok(approval) => approval,
            Err(refusal) => return Ok(Some(refusal)),
        };
        let (waiter, result) = oneshot::channel();
        let mut let_through = false;
        let go = async {
            self.open().awaited.insert(call, waiter);
            // Never "always", which OpenCode would remember.
            work.api.post(&reply_path(work, &text(&request["id"])), json!({"decision": "once"})).await?;
            let_through = true;
            result.await?
        };
        Ok(match actions::delegate(work.turn, approval, prepared, work.limit, go).await? {
            ActionResult::Failed { message } if !let_through => Some(format!("Error: {message}")),
            _ if !let_through => Some("Error: the file could not be reached in time.".into()),
            _ => None,
        })
    }

    /// Rejecting one request rejects all of the session's, so refusals wait until only they are left.
    async fn send_refusals(&self, work: &Work<'_>) -> anyhow::Result<()> {
        if self.open().refusals.is_empty() || work.turn.is_stopped() {
            return Ok(());
        }
        let pending = work.api.get(&work.path("permission")).await?;
        let pending: Vec<String> =
            pending.as_array().into_iter().flatten().map(|request| text(&request["id"])).collect();
        let mut reasons: Vec<String> = {
            let refusals = &mut self.open().refusals;
            if !pending.iter().all(|id| refusals.contains_key(id)) {
                return Ok(());
            }
            pending.iter().filter_map(|id| refusals.remove(id)).collect()
        };
        reasons.dedup();
        let Some(first) = pending.first() else { return Ok(()) };
        // With no message, a rejection would end the turn.
        work.api
            .post(&reply_path(work, first), json!({"decision": "reject", "message": reasons.join("\n")}))
            .await
            .map(drop)
    }
}

fn reply_path(work: &Work<'_>, request: &str) -> String {
    work.path(&format!("permission/{request}/reply"))
}

fn prepare(facts: &Facts, request: &Value, input: &Value) -> anyhow::Result<Prepared> {
    let path = input["path"].as_str().context("Only reads and edits of one file can be approved")?;
    let changes = request["metadata"]["files"].as_array().map_or(&[][..], Vec::as_slice);
    let prepared = match (request["action"].as_str(), input["content"].as_str(), changes) {
        (Some("read"), ..) => actions::prepare_read(facts, path)?,
        (Some("edit"), Some(content), [_]) => actions::prepare_write(facts, path, content.into())?,
        (Some("edit"), None, [change]) => {
            actions::prepare_edit(facts, path, |old| patch::apply(old, &text(&change["patch"])))?
        }
        _ => bail!("Only reads and edits of one file can be approved"),
    };
    anyhow::ensure!(prepared.action.input.subject() == path, "{path} now leads somewhere else");
    Ok(prepared)
}
