//! `belayer admin`. Each command prints JSON, a line for each thing.

mod accounts;
mod audit;
mod connections;
mod devices;
mod people;
mod plans;
mod policy;

use uuid::Uuid;

use super::arguments::trimmed;
use super::installation::{Behaviour, Storage, Tenure};
use crate::domain::access::{self, Caller};
use crate::domain::audit::seal_all;
use crate::domain::paging::{Page, PageRequest};
use crate::domain::{Core, Result};
use crate::web::origins::Origins;

#[derive(clap::Args)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    behaviour: Behaviour,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    People(people::Command),
    #[command(flatten)]
    Accounts(accounts::Command),
    #[command(flatten)]
    Devices(devices::Command),
    #[command(flatten)]
    Connections(connections::Command),
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Plans(plans::Command),
    #[command(flatten)]
    Audit(audit::Command),
}

impl Admin {
    pub async fn run(self) -> anyhow::Result<()> {
        let origins = Origins::new(self.behaviour.listen, self.behaviour.public_url.as_deref(), &[])?;
        let run = async |core: &std::sync::Arc<Core>| {
            let done = match self.command {
                Command::People(command) => command.run(core).await,
                Command::Accounts(command) => command.run(core).await,
                Command::Devices(command) => command.run(core).await,
                Command::Connections(command) => command.run(core).await,
                Command::Policy(command) => command.run(core).await,
                Command::Plans(command) => command.run(core).await,
                Command::Audit(command) => return command.run(core).await,
            };
            // There may be no server to do it. A failure is logged, and does not undo the command.
            if done.is_ok() {
                let _ = seal_all(core).await;
            }
            done
        };
        self.storage.with_core(Tenure::Join, self.behaviour.settings(&origins)?, run).await
    }
}

#[derive(clap::Args)]
struct InWorkspace {
    /// The workspace's id, from list-workspaces
    #[arg(long, value_name = "ID", value_parser = trimmed::<Uuid>)]
    workspace: Uuid,
}

impl InWorkspace {
    async fn operator(&self, core: &Core) -> Result<Caller> {
        access::operator(core, self.workspace).await
    }
}

fn print(thing: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(super::say(serde_json::to_string(thing)?)?)
}

async fn print_pages<T: serde::Serialize>(fetch: impl AsyncFn(&PageRequest) -> Result<Page<T>>) -> anyhow::Result<()> {
    let mut request = PageRequest::first(200);
    loop {
        let page = fetch(&request).await?;
        page.items.iter().try_for_each(print)?;
        request.cursor = page.next_cursor;
        if request.cursor.is_none() {
            return Ok(());
        }
    }
}
