//! Exporting and verifying the audit trail.

use serde_json::{Value, json};

use super::{InWorkspace, print};
use crate::domain::Core;
use crate::domain::audit::{self, Head};
use crate::infra::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a workspace's audit trail as JSON Lines, oldest first
    AuditExport {
        #[command(flatten)]
        within: InWorkspace,
    },
    /// Check the audit trail and print its head, or exit 1 naming the first break
    AuditVerify {
        #[command(flatten)]
        within: InWorkspace,
        /// A head that was printed earlier, which must still be in the chain
        #[arg(long, value_name = "HEAD", value_parser = earlier_head)]
        expect: Option<Head>,
    },
}

impl Command {
    pub async fn run(self, core: &Core) -> anyhow::Result<()> {
        match self {
            Self::AuditExport { within } => {
                let (operator, mut after) = (within.operator(core).await?, i64::MIN);
                loop {
                    let events = audit::events_after(core, &operator.permit()?, after).await?;
                    events.iter().try_for_each(print)?;
                    match events.last() {
                        Some(last) if events.len() >= audit::PAGE => after = last.seq,
                        _ => return Ok(()),
                    }
                }
            }
            Self::AuditVerify { within, expect } => {
                let head = audit::verify(core, &within.operator(core).await?.permit()?, expect).await?;
                print(&json!({"events": head.seq, "head": head.to_string()}))
            }
        }
    }
}

/// The head alone, or the whole line that it was printed in.
fn earlier_head(typed: &str) -> Result<Head, &'static str> {
    let typed = text::trim(typed);
    let line: Value = serde_json::from_str(typed).unwrap_or_default();
    line["head"].as_str().or(line.as_str()).unwrap_or(typed).parse()
}
