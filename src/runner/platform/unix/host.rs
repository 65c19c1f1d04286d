//! The names of this computer, its system and its people.

use std::process::Stdio;
use std::time::Duration;

use nix::unistd::{User, geteuid, gethostname};

use crate::runner::blocking;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_PERSONAL_UID: u32 = if cfg!(target_os = "macos") { 501 } else { 1000 };

pub fn hostname() -> Option<String> {
    gethostname().ok()?.into_string().ok().filter(|name| !name.is_empty())
}

pub fn account_name() -> String {
    User::from_uid(geteuid()).ok().flatten().map_or_else(|| format!("uid {}", geteuid()), |user| user.name)
}

pub async fn os_name() -> String {
    if cfg!(target_os = "macos") {
        return format!("macOS {}", output_of("sw_vers", &["-productVersion"]).await).trim().into();
    }
    let release = ["/etc/os-release", "/usr/lib/os-release"].iter().find_map(|path| std::fs::read_to_string(path).ok());
    release.as_deref().and_then(pretty_name).unwrap_or(std::env::consts::OS).into()
}

fn pretty_name(os_release: &str) -> Option<&str> {
    let value = os_release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
    Some(value.trim().trim_matches(['"', '\''])).filter(|name| !name.is_empty())
}

/// `last` lists sign-ins newest first. Where there is no such history, `who` lists the present ones.
pub async fn last_user() -> Option<String> {
    // Without -w, Linux cuts names to eight letters.
    let arguments: &[&str] = if cfg!(target_os = "linux") { &["-w", "-n", "100"] } else { &["-100"] };
    let (history, present) = tokio::join!(output_of("last", arguments), output_of("who", &[]));
    blocking(move || first_person(history.lines().chain(present.lines().rev()), is_person)).await
}

fn first_person<'a>(lines: impl Iterator<Item = &'a str>, is_person: impl Fn(&str) -> bool) -> Option<String> {
    lines.filter_map(|line| line.split_whitespace().next()).find(|name| is_person(name)).map(Into::into)
}

fn is_person(name: &str) -> bool {
    User::from_name(name).ok().flatten().is_some_and(|user| {
        let can_sign_in = !user.shell.ends_with("nologin") && !user.shell.ends_with("false");
        user.uid.as_raw() >= FIRST_PERSONAL_UID && user.name != "nobody" && can_sign_in
    })
}

/// Empty when the program is missing or slow.
async fn output_of(program: &str, arguments: &[&str]) -> String {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    match tokio::time::timeout(LOOKUP_TIMEOUT, command.output()).await {
        Ok(Ok(output)) => String::from_utf8_lossy(&output.stdout).into(),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_user_is_never_a_system_account() {
        let history = "reboot   system boot\nroot     pts/0\n\nfrontdesk tty2\nwtmp begins Tue";
        assert_eq!(first_person(history.lines(), |name| name == "frontdesk").as_deref(), Some("frontdesk"));
        assert!(!["root", "nobody", "daemon", "reboot", "wtmp"].into_iter().any(is_person));
    }

    #[test]
    fn the_system_is_named_as_it_names_itself() {
        assert_eq!(pretty_name("NAME=x\nPRETTY_NAME=\"Debian 12 (bookworm)\"\n"), Some("Debian 12 (bookworm)"));
        assert_eq!(pretty_name("PRETTY_NAME=\"\""), None);
    }
}
