//! Secrets are put together at run time, so that no scanner takes this file for a leak.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;

/// Text with a secret in it, and the parts that must not get out.
type Sample = (String, Vec<String>);

/// What stands before a secret, its length, and what follows it.
const TOKENS: &[(&str, usize, &str)] = &[
    ("blr_device_", 43, ""),
    ("AKIA", 16, ""),
    ("aws_secret_access_key = ", 40, ""),
    (r#""SecretAccessKey": ""#, 40, "\""),
    ("AccountKey=", 86, "=="),
    ("ghp_", 36, ""),
    ("github_pat_", 82, ""),
    ("glpat-", 20, ""),
    ("xoxb-12-", 24, ""),
    ("https://hooks.slack.com/services/T0/B0/", 24, ""),
    ("sk-proj-", 120, ""),
    ("sk-ant-api03-", 95, ""),
    ("xai-", 80, ""),
    ("AIza", 35, ""),
    ("ya29.", 90, ""),
    ("sk_live_", 24, ""),
    ("npm_", 36, ""),
    ("//registry.example.com/:_authToken=", 36, ""),
    ("pypi-AgE", 60, ""),
    ("dckr_pat_", 27, ""),
    ("dop_v1_", 64, ""),
    ("hvs.", 24, ""),
    ("SG.aaaaaaaaaaaaaaaaaaaaaa.", 43, ""),
    ("tskey-auth-", 30, ""),
    ("AGE-SECRET-KEY-1", 58, ""),
    ("PrivateKey = ", 43, "="),
    ("client-key-data: ", 200, ""),
    ("eyJhbGciOiJub25lIn0.eyJhIjoxfQ.", 43, ""),
    ("Authorization: Bearer ", 30, ""),
    ("Server=db;Password=", 12, ";"),
    ("postgres://app:", 12, "@db.example.com/app"),
    ("redis://:é/@", 12, "@cache.example.com"),
];

fn token() -> impl Strategy<Value = Sample> {
    (select(TOKENS), "[A-Za-z0-9]{200}", select(&[" ", "=", "\"", r"\n", "%3D", "\x1b[1m", "é"][..])).prop_map(
        |((lead, length, end), noise, before)| {
            (format!("{before}{lead}{}{end}", &noise[..length]), vec![noise[..length].into()])
        },
    )
}

fn armour(edge: &str, kind: &str) -> String {
    format!("-----{edge} {kind}PRIVATE KEY-----")
}

fn key() -> impl Strategy<Value = Sample> {
    let kinds = select(&["", "RSA ", "EC ", "OPENSSH ", "ENCRYPTED ", "PuTTY"][..]);
    let breaks = select(&["\n", "\r\n", r"\n", r"\\r\\n", " ", "\n    ", "\n  12\t", "\nkeys/id.pem:"][..]);
    let lines = prop::collection::vec("[A-Za-z0-9+/]{64}", 1..5);
    (kinds, breaks, lines, "[A-Za-z0-9+/]{8,60}", any::<bool>()).prop_map(|(kind, between, mut lines, short, whole)| {
        let (first, closing) = match kind {
            "PuTTY" => (format!("Private-Lines: {}", lines.len()), "Private-MAC: 00".into()),
            "RSA " => ([&armour("BEGIN", kind), "Proc-Type: 4,ENCRYPTED", ""].join(between), armour("END", kind)),
            _ => (armour("BEGIN", kind), armour("END", kind)),
        };
        let has_margin = between.contains(['\t', ':']);
        lines.extend(whole.then(|| if has_margin { short + "=" } else { short }));
        let closing = if whole { &closing } else { "" };
        ([&first, &lines.join(between), closing].join(between), lines)
    })
}

fn in_pieces(text: &str, sizes: &[usize]) -> String {
    let (mut masker, mut shown, mut rest) = (Masker::default(), String::new(), text);
    for size in sizes.iter().cycle() {
        let (piece, after) = rest.split_at(rest.ceil_char_boundary(*size));
        shown += &masker.push(piece);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    shown + &masker.finish()
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4usize, 1..200usize], 1..8)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..crate::runner::seeded() })]

    #[test]
    fn secrets_are_masked_wherever_reads_end_and_the_rest_is_kept(
        samples in prop::collection::vec(prop_oneof![token(), key()], 1..5),
        sizes in sizes(),
    ) {
        let text = samples.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>().join("\nand then, é\n");
        let shown = in_pieces(&text, &sizes);
        prop_assert_eq!(&shown, &mask(&text));
        for secret in samples.iter().flat_map(|(_, secrets)| secrets) {
            prop_assert!(!shown.contains(&secret[..8]) && !shown.contains(&secret[secret.len() - 8..]), "{}", shown);
        }
        prop_assert_eq!(shown.matches("\nand then, é\n").count(), samples.len() - 1);
    }

    #[test]
    fn scraps_of_secrets_keep_their_lines_wherever_reads_end(
        scraps in prop::collection::vec(prop_oneof![
            select(TOKENS).prop_map(|(lead, ..)| lead.to_owned()),
            Just(armour("BEGIN", "")),
            "[a-z0-9]{1,24}",
            r"[-:/@.,=\\ \r\né${]{1,3}",
        ], 0..30),
        sizes in sizes(),
    ) {
        let (text, breaks) = (scraps.concat(), |text: &str| text.matches(['\r', '\n']).collect::<String>());
        let shown = in_pieces(&text, &sizes);
        prop_assert_eq!(breaks(&shown), breaks(&text));
        prop_assert_eq!(shown, mask(&text));
    }
}

#[test]
fn ordinary_text_is_neither_changed_nor_held_back() {
    let found = format!("/home/someone/keys/old:{0}\n/home/someone/keys/new:{0}\n", armour("BEGIN", "RSA "));
    let certificate = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----", "Ab1+".repeat(16));
    for text in [
        "Password: ",
        "Continue? [y/N] ",
        "\r 42% [=====>    ] 3 MB/s",
        "Checking disks",
        "Waiting for http://localhost:8080...",
        "http://localhost:4873/@scope/name ssh://git@example.com:22/a http://[::1]:80/",
        "postgres://app:${PASSWORD}@db",
        "task-0123456789abcdef0123456789abcdef01 sk-ecdsa-sha2-nistp256-cert-v01@openssh.com npm_config_cache=/tmp",
        &found,
        &certificate,
    ] {
        assert_eq!(Masker::default().push(text), text);
    }
    let cut_off = format!("{}\n{}\nPassword: ", armour("BEGIN", ""), "Ab1+".repeat(16));
    assert!(Masker::default().push(&cut_off).ends_with("private key]\nPassword: "));
}

#[test]
fn a_key_without_its_first_line_is_masked_within_one_read() {
    let (closing, line) = (armour("END", "EC "), marker("private key"));
    let tail = format!("==> id <==\n{}\r\nAQ==\r\n{closing}\n", "Ab1+".repeat(16));
    assert_eq!(mask(&tail), format!("==> id <==\n{line}\r\n{line}\r\n{closing}\n"));
}

#[test]
fn little_is_held_however_long_a_secret_or_a_false_start_is() {
    for (lead, filler) in [("ghp_", "a"), ("a://b:", "c"), ("", "://a:"), (&armour("BEGIN", ""), "A"), ("", "eyJ-")] {
        let mut masker = Masker::default();
        masker.push(lead);
        for _ in 0..8 {
            masker.push(&filler.repeat(4_000));
        }
        assert!(masker.finish().len() <= 4 << 10);
    }
}

#[test]
fn a_diff_masks_the_old_lines_and_shows_the_new_ones() {
    let token = |letter: &str| format!("token=ghp_{}", letter.repeat(36));
    let masked = format!("token=ghp_{}", marker("GitHub token"));
    let expected = format!("--- a\n+++ b\n@@ -1 +1 @@\n-{masked}\n+{}\n\\ No newline at end of file\n", token("b"));
    assert_eq!(diff("a", &(token("a") + "\n"), "b", &token("b")), expected);

    let lines: String = (0..9).map(|number| format!("{}{number}\n", "Ab1".repeat(21))).collect();
    let old = format!("{}\n{lines}", armour("BEGIN", ""));
    let middle = diff("a", &old, "b", &old.replace("Ab16\n", "Ab1x\n"));
    assert!(!middle.contains("BEGIN") && middle.contains("Ab1x\n"));
    assert_eq!(middle.lines().filter(|line| line.contains("Ab1")).count(), 1);
}

#[test]
fn a_mask_may_be_written_only_where_the_file_really_has_it() {
    let note = format!("# Logs show {}\n", marker("password"));
    let old = format!("{note}url=postgres://app:{}@db\n", "a".repeat(9));
    assert!(check_write(&old, &format!("{note}url=\n")).is_ok());
    assert!(check_write(&old, &mask(&old).replace(&note, "")).is_err());
    assert!(check_write("", &note).is_err());
}
