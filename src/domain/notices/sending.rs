//! One attempt at one row of the outbox. No database connection is held while a target answers.

use time::Duration;
use uuid::Uuid;

use super::content::{Audience, Notice};
use super::outbox::{Channel, Item};
use super::posting::Endpoint;
use super::{formats, subscriptions};
use crate::domain::{Core, Result};
use crate::infra::mail::Letter;

/// What becomes of the row.
enum Fate {
    Finished,
    /// With the wait that the target asked for.
    Retried(Duration),
    Summarised,
}

pub(super) async fn attempt(core: &Core, item: &Item) -> Result<()> {
    let fate = match (item.workspace_id, item.channel) {
        (Some(workspace), Channel::Webhook) => to_webhook(core, item, workspace).await?,
        (Some(workspace), Channel::Mail) => to_member(core, item, workspace).await?,
        (None, _) => match item.letter(core) {
            Some(letter) => mail(core, item, letter).await,
            None => {
                tracing::error!(id = %item.id, "a queued letter was altered in the database, and is dropped");
                Fate::Finished
            }
        },
    };
    match fate {
        Fate::Finished => item.remove(core).await,
        Fate::Retried(asked) => item.try_later(core, asked).await,
        Fate::Summarised => item.fold_into_summary(core).await,
    }
}

async fn to_webhook(core: &Core, item: &Item, workspace: Uuid) -> Result<Fate> {
    let Some(endpoint) = Endpoint::find(core, workspace, item.target).await? else { return Ok(Fate::Finished) };
    let audience = Audience { workspace, device_tags: None, sees_commands: endpoint.shows_commands };
    let Some(notice) = Notice::of_waiting(core, &audience, item.request_id).await? else { return Ok(Fate::Finished) };
    if floods(core, item) {
        return Ok(Fate::Summarised);
    }
    Ok(match endpoint.deliver(core, item.id, &notice).await? {
        Ok(()) => Fate::Finished,
        Err(failure) => Fate::Retried(failure.wait),
    })
}

async fn to_member(core: &Core, item: &Item, workspace: Uuid) -> Result<Fate> {
    let Some((address, audience)) = subscriptions::subscriber(core, workspace, item.target).await? else {
        return Ok(Fate::Finished);
    };
    let Some(notice) = Notice::of_waiting(core, &audience, item.request_id).await? else { return Ok(Fate::Finished) };
    if floods(core, item) {
        return Ok(Fate::Summarised);
    }
    let settings = format!("{}/switch?workspace={workspace}&next=/settings/notifications", core.settings.public_url);
    Ok(mail(core, item, formats::letter(&notice, address, &settings)).await)
}

/// Counts each notice once. Summaries need no count: a target has one at a time.
fn floods(core: &Core, item: &Item) -> bool {
    let is_new_notice = item.request_id.is_some() && item.attempts == 1;
    is_new_notice && core.rates.notices_by_target.check((item.workspace_id, item.target)).is_err()
}

async fn mail(core: &Core, item: &Item, letter: Letter) -> Fate {
    let Some(mailer) = &core.settings.mail else { return Fate::Retried(Duration::ZERO) };
    let Err(unsent) = mailer.send(item.id, letter).await else { return Fate::Finished };
    tracing::warn!(cause = unsent.cause, will_retry = !unsent.for_good, "cannot send an email");
    if unsent.for_good { Fate::Finished } else { Fate::Retried(Duration::ZERO) }
}
