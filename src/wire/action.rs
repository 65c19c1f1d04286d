//! The things that a device asks permission for, and the questions that its agent asks.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::json_len;

/// Measured as JSON, so that an approval always fits in one tool result.
pub const MAX_COMMAND_BYTES: usize = 16_000;
pub const MAX_PATH_BYTES: usize = 2_000;
pub const MAX_WRITE_BYTES: usize = 256 << 10;
pub const MAX_DIFF_BYTES: usize = 640 << 10;
pub const MAX_QUESTIONS: usize = 10;
pub const MAX_QUESTIONS_BYTES: usize = 12_000;

/// How the text begins that a device shows in place of a secret.
pub const MASK_OPENING: &str = "[redacted by Belayer";
pub const MASK_REFUSAL: &str = "contains a mask that stands for a hidden secret, and could overwrite the real value. \
    Leave the secret where it is, and change only the other lines with a command that edits in place.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(feature = "server", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "lowercase"))]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    Bash,
    Powershell,
}

impl Shell {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Powershell => "powershell",
        }
    }
}

/// Exactly what an approval covers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub shell: Shell,
    pub directory: String,
    pub input: Input,
}

/// File paths are absolute, with links already resolved, so that the path shown is the file touched.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "tool", rename_all = "snake_case")]
pub enum Input {
    Shell { command: String },
    ReadFile { path: String },
    WriteFile { path: String, content: String, diff: String },
}

impl Input {
    /// The command, or the tool and its file.
    pub fn line(&self) -> String {
        match self {
            Self::Shell { command } => command.clone(),
            other => format!("{} {}", other.tool(), other.subject()),
        }
    }

    pub fn tool(&self) -> &'static str {
        match self {
            Self::Shell { .. } => "shell",
            Self::ReadFile { .. } => "read_file",
            Self::WriteFile { .. } => "write_file",
        }
    }

    /// The command, or the file's path.
    pub fn subject(&self) -> &str {
        match self {
            Self::Shell { command } => command,
            Self::ReadFile { path } | Self::WriteFile { path, .. } => path,
        }
    }

    pub fn diff(&self) -> Option<&str> {
        match self {
            Self::WriteFile { diff, .. } => Some(diff),
            _ => None,
        }
    }

    /// Says why this input cannot be put to a person, if it cannot.
    pub fn check(&self) -> Result<(), String> {
        let (noun, limit) = match self {
            Self::Shell { .. } => ("command", MAX_COMMAND_BYTES),
            _ => ("path", MAX_PATH_BYTES),
        };
        let subject = self.subject();
        if subject.trim().is_empty() {
            return Err(format!("The {noun} is empty."));
        }
        if subject.contains('\0') {
            return Err(format!("The {noun} contains a NUL byte. Remove it."));
        }
        if json_len(subject) > limit {
            return Err(format!("The {noun} is too long: the limit is {limit} bytes."));
        }
        match self {
            Self::Shell { command } if command.contains(MASK_OPENING) => Err(format!("The command {MASK_REFUSAL}")),
            Self::WriteFile { content, diff, .. }
                if json_len(content) > MAX_WRITE_BYTES || json_len(diff) > MAX_DIFF_BYTES =>
            {
                Err(format!("The file is too large to review: the limit is {} KiB.", MAX_WRITE_BYTES >> 10))
            }
            Self::WriteFile { content, diff, .. } if content.contains('\0') || diff.contains('\0') => {
                Err("The file contains a NUL byte. Only text files can be written.".into())
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
pub struct Question {
    pub id: String,
    pub text: String,
    #[serde(default)]
    pub options: Vec<String>,
    /// Whether more than one answer may be given.
    #[serde(default)]
    pub multiple: bool,
}

/// Question id to the chosen options or free text.
pub type Answers = BTreeMap<String, Vec<String>>;

/// Says why these questions cannot be put to a person, if they cannot.
pub fn check_questions(questions: &[Question]) -> Result<(), String> {
    if questions.is_empty() || questions.len() > MAX_QUESTIONS {
        return Err(format!("Ask between 1 and {MAX_QUESTIONS} questions."));
    }
    if json_len(questions) > MAX_QUESTIONS_BYTES {
        return Err(format!("The questions are too long: the limit is {MAX_QUESTIONS_BYTES} bytes in all."));
    }
    let mut ids = HashSet::new();
    for question in questions {
        if question.id.trim().is_empty() || question.text.trim().is_empty() || !ids.insert(&question.id) {
            return Err("Each question needs its own id and some text.".into());
        }
        if [&question.id, &question.text].into_iter().chain(&question.options).any(|text| text.contains('\0')) {
            return Err("A question contains a NUL byte. Remove it.".into());
        }
    }
    Ok(())
}
