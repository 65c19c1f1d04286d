//! What a word is to the program that is given it.

use super::paths::Use;
use super::{Finding, Level, quote};
use crate::words::words;

words! {
    pub(super) enum Role {
        Word = "word",
        Number = "number",
        Value = "value",
        Block = "block",
        Path = "path",
        Read = "read",
        Tree = "tree",
        Write = "write",
        Delete = "delete",
        Wipe = "wipe",
        Host = "host",
        Url = "url",
        Cd = "cd",
        Command = "command",
        Bash = "bash",
        Powershell = "powershell",
        Encoded = "encoded",
        Cmd = "cmd",
    }
}

impl Role {
    pub fn fits(self, text: &str) -> bool {
        let is_plain = |extra: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
        match self {
            Self::Number => {
                text.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit()) && is_plain("+-.,%")
            }
            Self::Block => false,
            Self::Host => !text.is_empty() && is_plain(".-_:"),
            _ => true,
        }
    }

    pub fn file_use(self) -> Option<Use> {
        Some(match self {
            Self::Path | Self::Cd => Use::Look,
            Self::Read => Use::Read,
            Self::Tree => Use::ReadTree,
            Self::Write => Use::Write,
            Self::Delete => Use::Delete,
            Self::Wipe => Use::DeleteTree,
            _ => return None,
        })
    }

    pub fn is_path(self) -> bool {
        self.file_use().is_some()
    }

    pub fn takes_the_rest(self) -> bool {
        matches!(self, Self::Command | Self::Bash | Self::Powershell | Self::Encoded | Self::Cmd)
    }
}

/// A name that is looked up tells its owner whatever is spelled in it.
pub(super) fn judge_host(host: &str) -> Finding {
    const LONGEST_ORDINARY_LABEL: usize = 30;
    const LONGEST_ORDINARY_NAME: usize = 70;
    if host.len() > LONGEST_ORDINARY_NAME || host.split(['.', ':']).any(|label| label.len() > LONGEST_ORDINARY_LABEL) {
        return Level::High.because(format!("The name {} is long enough to carry data out.", quote(host)));
    }
    Level::Low.because(format!("Contacts {}.", quote(host)))
}

/// A request can carry data out, or make a service inside the network act or give up a credential. So only the front
/// page of a public site is `low`, and the pages that systems fetch to test a connection.
pub(super) fn judge_url(url: &str) -> Finding {
    const PLAIN_PAGES: &[&str] =
        &["", "ip", "generate_204", "connecttest.txt", "ncsi.txt", "hotspot-detect.html", "robots.txt"];
    let address = url.to_ascii_lowercase();
    let address = ["https://", "http://"].iter().find_map(|scheme| address.strip_prefix(scheme)).unwrap_or(&address);
    let (host, page) = address.split_once('/').unwrap_or((address, ""));
    if !is_public_name(host) {
        return Level::High.because(format!("Sends a request to {}, which may be inside your network.", quote(url)));
    }
    if !PLAIN_PAGES.contains(&page) {
        return Level::High.because(format!("The address {} can carry data out, or make a site act.", quote(url)));
    }
    judge_host(host)
}

/// No port, account or numeric address passes, nor a name that spells one, such as `10.0.0.1.nip.io`.
fn is_public_name(host: &str) -> bool {
    const PRIVATE_ENDINGS: &[&str] =
        &["local", "localdomain", "lan", "home", "corp", "private", "arpa", "test", "svc", "consul"];
    const PRIVATE_LABELS: &[&str] =
        &["localhost", "localtest", "lvh", "nip", "sslip", "metadata", "internal", "intranet"];
    let is_ordinary = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphabetic())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && !PRIVATE_LABELS.contains(&label)
    };
    host.rsplit_once('.').is_some_and(|(_, ending)| !PRIVATE_ENDINGS.contains(&ending))
        && host.split('.').all(is_ordinary)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_page_of_a_public_site_is_low() {
        for url in ["https://example.com", "HTTP://www.Example.com/", "example.com/generate_204"] {
            assert_eq!(judge_url(url).level, Level::Low, "{url}");
        }
        let others = "http://localhost http://127.1 http://0x7f.0x1 http://2130706433 http://[::1]/ http://10.0.0.1 \
            http://169.254.169.254/ http://metadata.google.internal http://printer http://nas.local http://nas.local. \
            http://a.10.0.0.1.example.com https://example.com:8443 https://a:b@example.com https://example.com?q=1 \
            https://example.com/c2VjcmV0 https://example.com\\@nas https://{a,b}.example.com file:///etc/shadow \
            ftp://example.com https://abcdefghijklmnopqrstuvwxyzabcdefgh.example.com";
        for url in others.split_whitespace() {
            assert_eq!(judge_url(url).level, Level::High, "{url}");
        }
    }
}
