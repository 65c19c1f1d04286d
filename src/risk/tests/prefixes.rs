//! The ways in which allow and deny rules get bypassed.

use super::{analysed, is_covered};
use crate::wire::Shell::{self, Bash, Powershell};

const ALLOWED: &[&str] =
    &["ls", "git log", "git branch", "find", "sort", "rg", "cat", "systemctl restart", "Get-Date", "Get-Service"];

fn assert_covered(expected: bool, shell: Shell, lines: &[&str]) {
    let wrong: Vec<_> = lines.iter().filter(|line| is_covered(&analysed(shell, line), ALLOWED) != expected).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_allow_prefix_covers_ordinary_uses() {
    assert_covered(
        true,
        Bash,
        &[
            "ls",
            "ls -la '/var/log' 2>/dev/null | sort -r",
            "git log --oneline -5 && ls",
            "find . -name '*.txt'",
            "systemctl restart cups",
        ],
    );
    assert_covered(true, Powershell, &["get-date", "Get-Service -Name Spooler; Get-Date"]);
}

#[test]
fn an_allow_prefix_covers_nothing_else_in_bash() {
    for lines in [
        &["ls && touch x", "ls; touch x", "ls\ntouch x", "ls | tee x", "ls & touch x", "ls #\\\ntouch x"][..],
        &["ls > x", "ls 2>>x", "ls &>x", "ls >&x", "ls <>x", ">x ls", "ls >/dev/null/../x", "cat </etc/shadow"],
        &["ls $(touch x)", "ls `touch x`", "ls <(touch x)", "ls${IFS}x", "ls \"$(ls)\"", "ls $[x]"],
        &["PAGER=./x git log", "PATH=.; ls", "LC_ALL=C ls"],
        &["env ls", "sh -c ls", "ls | xargs ls", "timeout 1 ls", "sudo ls"],
        &["find . -exec touch x \\;", "find . -delete", "find . -fprint x", "find . >/dev/null -delete"],
        &["git log --output=x", "git -c core.pager=x log", "git branch new", "git branch -D old"],
        &["sort -o x", "sort -ro/tmp/x", "sort --out=x", "sort {-o,x}", "sort *", "rg --pre x y"],
        &["lsof", "ls/../x", "./ls", "ls\\\nof", "ls''of", "ls\u{a0}x", "ls\rx", "git logs"],
        &["cat ~/.ssh/id_ed25519"],
    ] {
        assert_covered(false, Bash, lines);
    }
}

#[test]
fn an_allow_prefix_covers_nothing_else_in_powershell() {
    assert_covered(
        false,
        Powershell,
        &[
            "Get-Date &",
            "Get-Date; New-Item x",
            "Get-Date > x",
            "Get-Service { New-Item x }",
            "Get-Service (New-Item x)",
            "Get-Service \"$(New-Item x)\"",
            "Get-Service 'a\u{2019}; New-Item x; \u{2018}b'",
            "Get-Service \u{2013}ComputerName elsewhere",
            "Get-Date\rNew-Item x",
            "powershell -EncodedCommand RwBlAHQALQBEAGEAdABlAA==",
        ],
    );
}

#[test]
fn a_deny_prefix_matches_through_disguises() {
    let mentions = |shell, prefix: &str, line| analysed(shell, line).mentions(&prefix.parse().unwrap());
    for line in [
        "ls && touch x",
        "ls\ntouch x",
        "ls $(touch x)",
        "ls `touch x`",
        "ls <(touch x)",
        "touch${IFS}x",
        "A=b touch x",
        "env A=b timeout 1 sudo touch x",
        "sh -c 'ls; touch x'",
        "ls | xargs touch",
        "find . -exec touch x \\;",
        "/usr/bin/touch x",
        "t'ou'\\ch x",
        "tou\\\nch x",
        "unheard-of touch x",
        "echo touch x | sh",
        "while true; do touch x; done",
    ] {
        assert!(mentions(Bash, "touch", line), "{line}");
    }
    for line in ["Get-Date; new-item x", "ni x", "& { New-Item x }", "echo \"$(New-Item x)\""] {
        assert!(mentions(Powershell, "New-Item", line), "{line}");
    }
    for line in ["rm x -fr", "rm -r -f x", "rm -Rf x", "rm --recursive --force x", "trap 'rm -rf x' EXIT"] {
        assert!(mentions(Bash, "rm -rf", line), "{line}");
    }
    assert!(!mentions(Bash, "rm -rf", "rm -f x"));
    assert!(mentions(Powershell, "Remove-Item -Recurse", "ri x -Rec"));
    assert!(mentions(Powershell, "shutdown /s", "shutdown.exe -s"));
    for line in ["echo touch", "touchpad", "ls # touch x"] {
        assert!(!mentions(Bash, "touch", line), "{line}");
    }
}

#[test]
fn padding_hides_nothing() {
    let padded = analysed(Bash, &format!("{}mkfs.ext4 /dev/sdz9", "true; ".repeat(300)));
    assert_eq!(padded.rating.level, crate::risk::Level::Critical);
    assert!(padded.mentions(&"mkfs.ext4".parse().unwrap()));
}
