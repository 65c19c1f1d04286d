//! Users, workspaces and members.

use std::io::Read;

use anyhow::Context;
use secrecy::SecretString;
use serde_json::json;

use super::{InWorkspace, print};
use crate::domain::access::{Caller, Ceiling, Origin, Response, Role};
use crate::domain::accounts::members::{self, Change};
use crate::domain::accounts::users::{self, User};
use crate::domain::accounts::{Email, workspaces};
use crate::domain::{Core, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an account
    CreateUser {
        #[arg(long)]
        email: String,
        /// Read the password from standard input
        #[arg(long, required = true)]
        password_stdin: bool,
    },
    /// Make a workspace
    CreateWorkspace {
        #[arg(long)]
        name: String,
        /// The email address of an existing user
        #[arg(long, value_name = "EMAIL")]
        owner: String,
    },
    /// List every workspace
    ListWorkspaces,
    /// List a workspace's members
    ListMembers(InWorkspace),
    /// Add an existing user to a workspace
    AddMember {
        #[command(flatten)]
        person: Person,
        /// owner, admin, member or viewer
        #[arg(long)]
        role: Role,
    },
    /// Change a member's role, or cap what they may approve
    SetMember {
        #[command(flatten)]
        person: Person,
        /// owner, admin, member or viewer
        #[arg(long)]
        role: Option<Role>,
        /// once, session, device or workspace
        #[arg(long, value_name = "RESPONSE")]
        max_response: Option<Response>,
        /// none, low, medium, high or critical
        #[arg(long, value_name = "LEVEL")]
        max_risk: Option<Ceiling>,
    },
    /// Remove a member, and end their connections and work
    RemoveMember(Person),
}

#[derive(clap::Args)]
pub struct Person {
    #[command(flatten)]
    within: InWorkspace,
    #[arg(long)]
    email: String,
}

impl Person {
    async fn find(&self, core: &Core) -> Result<(Caller, User)> {
        Ok((self.within.operator(core).await?, users::by_email(core, &Email::parse(&self.email)?).await?))
    }
}

impl Command {
    pub async fn run(self, core: &Core) -> anyhow::Result<()> {
        match self {
            Self::CreateUser { email, .. } => {
                print(&json!({"userId": users::create(core, &Email::parse(&email)?, read_password()?).await?.id}))
            }
            Self::CreateWorkspace { name, owner } => {
                let owner = users::by_email(core, &Email::parse(&owner)?).await?;
                print(&json!({"workspaceId": workspaces::create(core, &name, &owner, Origin::Cli).await?}))
            }
            Self::ListWorkspaces => workspaces::all(core).await?.iter().try_for_each(print),
            Self::ListMembers(within) => {
                members::list(core, &within.operator(core).await?.permit()?).await?.iter().try_for_each(print)
            }
            Self::AddMember { person, role } => {
                let (operator, user) = person.find(core).await?;
                members::add(core, &operator.permit()?, &user, role).await?;
                print(&json!({"userId": user.id}))
            }
            Self::SetMember { person, role, max_response, max_risk } => {
                let (operator, user) = person.find(core).await?;
                members::change(core, &operator.permit()?, user.id, Change { role, max_risk, max_response }).await?;
                print(&json!({"userId": user.id}))
            }
            Self::RemoveMember(person) => {
                let (operator, user) = person.find(core).await?;
                members::remove(core, &operator.permit()?, user.id).await?;
                print(&json!({"userId": user.id}))
            }
        }
    }
}

/// Without the line ending and byte-order mark that shells add. Spaces are part of a password.
fn read_password() -> anyhow::Result<SecretString> {
    let typed = std::io::read_to_string(std::io::stdin().take(4096))
        .context("cannot read the password; give it as UTF-8 on standard input")?;
    Ok(typed.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}
