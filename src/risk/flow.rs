//! What passes along a PowerShell pipe. A cmdlet may take it for its path or its computer's name.

use super::arguments::Roles;
use super::grammar::{Form, Output, Style};
use super::line::Word;
use super::operands::Role;

#[derive(Debug, Default)]
pub(super) enum Flow {
    /// Objects that the line may have made itself.
    #[default]
    Unknown,
    Text,
    /// Objects that a cmdlet found, such as services.
    Found,
    /// These files, or the files under these folders.
    Files(Vec<Word>),
}

impl Flow {
    /// The roles that it takes in this form. `None` if that cannot be told.
    pub fn roles(&self, style: Style, form: &Form) -> Option<Roles> {
        let fits = match (self, form.input) {
            (Self::Files(files), Some(input)) => return Some(vec![(input.role, files.clone())]),
            (Self::Text | Self::Found, Some(input)) => input.or_text,
            (Self::Unknown, Some(_)) => false,
            (Self::Unknown | Self::Text, None) => style != Style::Cmdlet || form.piped.is_some(),
            (Self::Found | Self::Files(_), None) => true,
        };
        fits.then(Roles::new)
    }

    /// What comes out of a command that was given this.
    pub fn through(self, style: Style, form: &Form, roles: &Roles) -> Self {
        match form.output {
            None if style == Style::Cmdlet => Self::Found,
            None | Some(Output::Prints) => Self::Text,
            Some(Output::Makes) => Self::Unknown,
            Some(Output::Passes) => self,
            Some(Output::Lists) => {
                let paths = roles.iter().filter(|(role, _)| Role::is_path(*role)).flat_map(|(_, words)| words);
                let paths: Vec<Word> = paths.cloned().collect();
                Self::Files(if paths.is_empty() { vec![".".into()] } else { paths })
            }
        }
    }
}
