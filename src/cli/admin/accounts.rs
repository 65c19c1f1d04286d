//! Letting people back in.

use serde_json::json;
use time::format_description::well_known::Rfc3339;

use super::{InWorkspace, print};
use crate::domain::accounts::sign_ins::Proof;
use crate::domain::accounts::users::{self, User};
use crate::domain::accounts::{Email, required_proof, resets, second_factor};
use crate::domain::{Core, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a link at which someone chooses a new password
    ResetPassword {
        #[command(flatten)]
        account: Account,
        /// Also for an account that has only single sign-on, such as one whose provider is gone
        #[arg(long)]
        replace_sso: bool,
    },
    /// Turn off a lost second factor, and end the account's sign-ins
    ClearSecondFactor(Account),
    /// Change how a workspace's members must sign in
    SetSignIn {
        #[command(flatten)]
        within: InWorkspace,
        /// password, second_factor or single_sign_on
        #[arg(long, value_name = "METHOD")]
        require: Proof,
    },
}

#[derive(clap::Args)]
pub struct Account {
    #[arg(long)]
    email: String,
}

impl Account {
    async fn find(&self, core: &Core) -> Result<User> {
        users::by_email(core, &Email::parse(&self.email)?).await
    }
}

impl Command {
    pub async fn run(self, core: &Core) -> anyhow::Result<()> {
        match self {
            Self::ResetPassword { account, replace_sso } => {
                let link = resets::issue(core, &account.find(core).await?, replace_sso).await?;
                print(&json!({"url": link.url, "expiresAt": link.expires_at.format(&Rfc3339)?}))
            }
            Self::ClearSecondFactor(account) => {
                let user = account.find(core).await?;
                second_factor::clear(core, &user).await?;
                print(&json!({"userId": user.id}))
            }
            Self::SetSignIn { within, require } => {
                let ended = required_proof::set(core, &within.operator(core).await?.permit()?, require).await?;
                print(&json!({"requires": require, "connectionsEnded": ended}))
            }
        }
    }
}
