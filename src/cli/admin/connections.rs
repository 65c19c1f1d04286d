//! Listing and revoking assistants' connections.

use serde_json::json;
use uuid::Uuid;

use super::{InWorkspace, print, print_pages};
use crate::cli::arguments::trimmed;
use crate::domain::Core;
use crate::domain::connections::{listing, revocation};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a workspace's connections
    ListConnections(InWorkspace),
    /// Revoke a connection, and end the work that it set going
    RemoveConnection {
        #[command(flatten)]
        within: InWorkspace,
        /// Its id, from list-connections
        #[arg(long, value_name = "ID", value_parser = trimmed::<Uuid>)]
        connection: Uuid,
    },
}

impl Command {
    pub async fn run(self, core: &Core) -> anyhow::Result<()> {
        match self {
            Self::ListConnections(within) => {
                let operator = within.operator(core).await?;
                print_pages(async |page| listing::list(core, &operator.permit()?, page).await).await
            }
            Self::RemoveConnection { within, connection } => {
                revocation::revoke(core, &within.operator(core).await?.permit()?, connection).await?;
                print(&json!({"connectionId": connection}))
            }
        }
    }
}
