//! This program as OpenCode's shell. It runs nothing: it hands the text to the runner, and prints what comes back.

use std::io::Write;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::door::{SESSION_HEADER, SHELL_PATH};
use crate::runner::server::{loopback_client, root_cause};

pub const ADDRESS_VARIABLE: &str = "BELAYER_GATE_ADDRESS";
pub const KEY_VARIABLE: &str = "BELAYER_GATE_KEY";

/// A tool call, as OpenCode holds it: a shell command that is one comment, so that even a real shell would run nothing.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    pub tool: String,
    pub arguments: Value,
}

impl Sealed {
    pub fn as_command(&self) -> String {
        format!("# {}", json!(self))
    }

    /// Any other text is a command of OpenCode's own, and needs an approval like the rest.
    pub fn from_command(text: &str) -> Self {
        let sealed = text.strip_prefix("# ").and_then(|json| serde_json::from_str(json).ok());
        sealed.unwrap_or_else(|| Self { tool: "shell".into(), arguments: json!({"command": text}) })
    }
}

/// `None` unless OpenCode started this process.
pub fn main() -> Option<ExitCode> {
    let address = std::env::var(ADDRESS_VARIABLE).ok()?;
    let (code, said) = match hand_over(&address) {
        Ok(said) => (0, said),
        Err(error) => (126, format!("Belayer's runner did not take this command: {}", root_cause(error))),
    };
    std::io::stdout().write_all(said.as_bytes()).ok();
    Some(ExitCode::from(code))
}

fn hand_over(address: &str) -> anyhow::Result<String> {
    let text = std::env::args_os().skip(1).next_back().unwrap_or_default().to_string_lossy().into_owned();
    let request = loopback_client()?.post(format!("{address}{SHELL_PATH}")).bearer_auth(std::env::var(KEY_VARIABLE)?);
    let request = request.header(SESSION_HEADER, std::env::var("OPENCODE_SESSION_ID")?).body(text);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(async { request.send().await?.error_for_status()?.text().await })?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::runner::seeded())]

        #[test]
        fn a_sealed_command_is_one_comment_and_comes_back_whole(command in "[a-c \n\r\"'\\\\;#`$]{0,20}") {
            let request = Sealed { tool: "shell".into(), arguments: json!({"command": command}) };
            let sealed = request.as_command();
            prop_assert!(sealed.starts_with('#') && !sealed.ends_with('\\') && !sealed.contains(['\n', '\r']));
            prop_assert_eq!(Sealed::from_command(&sealed), request);
        }
    }
}
