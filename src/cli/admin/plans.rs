//! A workspace's plan, limits and billing state.

use super::{InWorkspace, print};
use crate::domain::Core;
use crate::domain::plans::standing::{self, Allowance, Change};
use crate::domain::plans::{Billing, Limit};
use crate::infra::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Change a workspace's plan, limits or billing state, and print them. A limit is a number, `unlimited` or `plan`
    SetPlan {
        #[command(flatten)]
        within: InWorkspace,
        /// A plan from BELAYER_PLANS
        #[arg(long)]
        plan: Option<String>,
        /// active, past_due or suspended
        #[arg(long, value_name = "STATE")]
        billing: Option<Billing>,
        /// Enrolled devices
        #[arg(long, value_name = "N", value_parser = allowance)]
        max_devices: Option<Allowance>,
        /// Members of any role
        #[arg(long, value_name = "N", value_parser = allowance)]
        max_members: Option<Allowance>,
        /// Live connections
        #[arg(long, value_name = "N", value_parser = allowance)]
        max_connections: Option<Allowance>,
        /// Sessions that are running or waiting at once
        #[arg(long, value_name = "N", value_parser = allowance)]
        max_turns: Option<Allowance>,
        /// Model tokens in a calendar month
        #[arg(long, value_name = "N", value_parser = allowance)]
        monthly_tokens: Option<Allowance>,
    },
}

fn allowance(typed: &str) -> Result<Allowance, &'static str> {
    match text::fold(typed).as_str() {
        "unlimited" => Ok(Allowance::Unlimited),
        "plan" => Ok(Allowance::AsInPlan),
        number => {
            let amount = number.replace('_', "").parse().ok().filter(|amount| *amount >= 0);
            amount.map(Allowance::AtMost).ok_or("expected a whole number, `unlimited` or `plan`")
        }
    }
}

impl Command {
    pub async fn run(self, core: &Core) -> anyhow::Result<()> {
        let Self::SetPlan {
            within,
            plan,
            billing,
            max_devices,
            max_members,
            max_connections,
            max_turns,
            monthly_tokens,
        } = self;
        let given = [
            (Limit::Devices, max_devices),
            (Limit::Members, max_members),
            (Limit::Connections, max_connections),
            (Limit::ConcurrentTurns, max_turns),
            (Limit::MonthlyTokens, monthly_tokens),
        ];
        let limits = given.into_iter().filter_map(|(limit, allowance)| Some((limit, allowance?))).collect();
        let operator = within.operator(core).await?;
        standing::set(core, &operator.permit()?, Change { plan, billing, limits }).await?;
        print(&standing::get(core, &operator.permit()?).await?.to_json())
    }
}
