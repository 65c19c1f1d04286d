//! Users, workspaces and members.

use std::io::Read;

use anyhow::Context;
use secrecy::SecretString;
use serde_json::json;

use super::{InWorkspace, print, print_pages};
use crate::domain::access::{Caller, Ceiling, Origin, Response, Role};
use crate::domain::accounts::members::{self, Change};
use crate::domain::accounts::users::{self, User};
use crate::domain::accounts::{Email, addresses, workspaces};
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
    /// Vouch for the address of an account that was made from a copied invitation link
    ConfirmEmail {
        #[arg(long)]
        email: String,
    },
    /// Take an unconfirmed address away from the account that claimed it
    ReleaseEmail {
        #[arg(long)]
        email: String,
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
    /// Change a member's role, cap what they may approve, or limit their devices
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
        /// Limit a member or viewer to devices with one of these tags; '' lifts the limit
        #[arg(long, value_name = "A,B")]
        tags: Option<String>,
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
            Self::ConfirmEmail { email } => {
                let user = users::by_email(core, &Email::parse(&email)?).await?;
                addresses::confirm(core, &user).await?;
                print(&json!({"userId": user.id}))
            }
            Self::ReleaseEmail { email } => {
                let user = users::by_email(core, &Email::parse(&email)?).await?;
                addresses::release(core, &user).await?;
                print(&json!({"userId": user.id}))
            }
            Self::CreateWorkspace { name, owner } => {
                let owner = users::by_email(core, &Email::parse(&owner)?).await?;
                addresses::check_confirmed(core, &owner.email).await?;
                print(&json!({"workspaceId": workspaces::create(core, &name, &owner, Origin::Cli).await?}))
            }
            Self::ListWorkspaces => workspaces::all(core).await?.iter().try_for_each(print),
            Self::ListMembers(within) => {
                let operator = within.operator(core).await?;
                print_pages(async |page| members::list(core, &operator.permit()?, page).await).await
            }
            Self::AddMember { person, role } => {
                let (operator, user) = person.find(core).await?;
                addresses::check_confirmed(core, &user.email).await?;
                members::add(core, &operator.permit()?, &user, role).await?;
                print(&json!({"userId": user.id}))
            }
            Self::SetMember { person, role, max_response, max_risk, tags } => {
                let (operator, user) = person.find(core).await?;
                let change = Change { role, max_risk, max_response, tags: tags.as_deref() };
                members::change(core, &operator.permit()?, user.id, change).await?;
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
