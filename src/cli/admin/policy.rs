//! Rules, and a workspace's switches.

use std::time::Duration;

use serde_json::json;
use uuid::Uuid;

use super::{InWorkspace, print, print_pages};
use crate::cli::arguments::{lifetime, switch, trimmed};
use crate::domain::Core;
use crate::domain::access::{Ceiling, Response};
use crate::domain::policy::rules::{self, Draft, Effect, Matching};
use crate::domain::policy::switches::{self, Change};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a standing rule about shell commands
    AddRule {
        #[command(flatten)]
        within: InWorkspace,
        /// allow or deny. Deny wins
        #[arg(long)]
        effect: Effect,
        /// The first words of the commands that it covers, such as 'git status'
        #[arg(long, required_unless_present = "exact", conflicts_with = "exact")]
        prefix: Option<String>,
        /// The whole text that it covers
        #[arg(long)]
        exact: Option<String>,
        /// Only on this device: a machine id, a hostname or a unique name
        #[arg(long)]
        device: Option<String>,
        /// Only in this session
        #[arg(long, value_name = "ID", value_parser = trimmed::<Uuid>)]
        session: Option<Uuid>,
        /// How long it lasts [default: until removed]
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires_in: Option<Duration>,
    },
    /// List a workspace's rules
    ListRules(InWorkspace),
    /// Remove a rule
    RemoveRule {
        #[command(flatten)]
        within: InWorkspace,
        /// Its id, from list-rules
        #[arg(long, value_name = "ID", value_parser = trimmed::<Uuid>)]
        rule: Uuid,
    },
    /// Change a workspace's switches, and print them
    SetPolicy {
        #[command(flatten)]
        within: InWorkspace,
        /// Whether commands rated low run without anyone being asked
        #[arg(long, value_name = "on|off", value_parser = switch)]
        run_low_unasked: Option<bool>,
        /// The highest risk that any connection may approve: none, low, medium or high
        #[arg(long, value_name = "LEVEL")]
        connection_max_risk: Option<Ceiling>,
        /// The widest response that any connection may give: deny, once, session, device or workspace
        #[arg(long, value_name = "RESPONSE")]
        connection_max_response: Option<Response>,
    },
}

impl Command {
    pub async fn run(self, core: &Core) -> anyhow::Result<()> {
        match self {
            Self::AddRule { within, effect, prefix, exact, device, session, expires_in } => {
                // An unset shell variable must not widen a rule to the whole workspace.
                anyhow::ensure!(
                    device.as_ref().is_none_or(|device| !device.trim().is_empty()),
                    "--device is empty; name one, or leave the flag out"
                );
                let matching = if prefix.is_some() { Matching::Prefix } else { Matching::Exact };
                let (text, lasts) =
                    (prefix.or(exact).unwrap_or_default(), expires_in.map(TryInto::try_into).transpose()?);
                let draft = Draft { effect, matching, text: &text, device: device.as_deref(), session, lasts };
                print(&json!({"ruleId": rules::add(core, &within.operator(core).await?.permit()?, draft).await?}))
            }
            Self::ListRules(within) => {
                let operator = within.operator(core).await?;
                print_pages(async |page| rules::list(core, &operator.permit()?, page).await).await
            }
            Self::RemoveRule { within, rule } => {
                rules::remove(core, &within.operator(core).await?.permit()?, rule).await?;
                print(&json!({"ruleId": rule}))
            }
            Self::SetPolicy { within, run_low_unasked, connection_max_risk, connection_max_response } => {
                let operator = within.operator(core).await?;
                if run_low_unasked.is_some() || connection_max_risk.is_some() || connection_max_response.is_some() {
                    let change = Change { run_low_unasked, connection_max_risk, connection_max_response };
                    switches::change(core, &operator.permit()?, change).await?;
                }
                print(&switches::get(core, &operator.permit()?).await?)
            }
        }
    }
}
