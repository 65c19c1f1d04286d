//! `belayer risk`.

use std::io::{BufRead, Read};

use crate::infra::text;
use crate::risk::{self, Level, Rating};
use crate::wire::{Action, Input, MAX_COMMAND_BYTES, Shell};

/// Room for the longest command with every character escaped.
const MAX_LINE_BYTES: u64 = 8 * MAX_COMMAND_BYTES as u64;

#[derive(clap::Args)]
pub struct Risk {
    /// The shell that would run the commands
    #[arg(long, ignore_case = true)]
    shell: Shell,
}

impl Risk {
    /// Every line that is not blank gets one answer, so that a caller can pair them up.
    pub fn run(self) -> anyhow::Result<()> {
        risk::prepare();
        let (mut input, mut line) = (std::io::stdin().lock(), Vec::new());
        while input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            let too_long = line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n");
            let rating = match str::from_utf8(&line).map(text::trim) {
                _ if too_long => {
                    input.skip_until(b'\n')?;
                    Some(unread(format!("The command is too long: the limit is {MAX_COMMAND_BYTES} bytes.")))
                }
                Err(_) => Some(unread("The line is not UTF-8.".into())),
                Ok("") => None,
                Ok(json) => Some(self.rate(json)),
            };
            rating.map(|rating| super::say(serde_json::json!(rating))).transpose()?;
            line.clear();
        }
        Ok(())
    }

    fn rate(&self, json: &str) -> Rating {
        match serde_json::from_str(json) {
            Ok(command) => {
                risk::analyse(
                    &Action { shell: self.shell, directory: String::new(), input: Input::Shell { command } },
                    "",
                )
                .rating
            }
            Err(error) => unread(format!(
                "The line is not a JSON string, such as \"ls -l\": {}.",
                text::label(&error.to_string(), 200)
            )),
        }
    }
}

fn unread(reason: String) -> Rating {
    Rating { level: Level::High, reasons: vec![reason] }
}
