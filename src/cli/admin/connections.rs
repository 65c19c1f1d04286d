//! Listing and revoking assistants' connections.

use serde_json::json;
use uuid::Uuid;

use super::{InWorkspace, print, print_pages};
use crate::cli::arguments::trimmed;
use crate::domain::Core;
use crate::domain::accounts::{Email, users};
use crate::domain::connections::listing::{self, Life};
use crate::domain::connections::revocation::{self, Which};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a workspace's connections, each with its recent events
    ListConnections {
        #[command(flatten)]
        within: InWorkspace,
        /// List those that ended in the last 30 days instead
        #[arg(long)]
        ended: bool,
    },
    /// Revoke connections, and end the work that they set going
    RemoveConnection {
        #[command(flatten)]
        within: InWorkspace,
        #[command(flatten)]
        chosen: Chosen,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Chosen {
    /// One connection, by its id from list-connections
    #[arg(long, value_name = "ID", value_parser = trimmed::<Uuid>)]
    connection: Option<Uuid>,
    /// All of a member's
    #[arg(long)]
    email: Option<String>,
    /// All of an app's, by its client id or name
    #[arg(long)]
    client: Option<String>,
}

impl Command {
    pub async fn run(self, core: &Core) -> anyhow::Result<()> {
        match self {
            Self::ListConnections { within, ended } => {
                let (operator, life) = (within.operator(core).await?, if ended { Life::Ended } else { Life::Live });
                print_pages(async |page| listing::list(core, &operator.permit()?, life, page).await).await
            }
            Self::RemoveConnection { within, chosen } => {
                let operator = within.operator(core).await?;
                if let Some(connection) = chosen.connection {
                    revocation::revoke(core, &operator.permit()?, connection).await?;
                    return print(&json!({"connectionId": connection}));
                }
                let which = match &chosen.email {
                    Some(email) => Which::OfMember(users::by_email(core, &Email::parse(email)?).await?.id),
                    None => Which::OfClient(chosen.client.as_deref().unwrap_or_default()),
                };
                print(&json!({"revoked": revocation::revoke_all(core, &operator.permit()?, which).await?}))
            }
        }
    }
}
