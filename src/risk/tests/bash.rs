use super::analysed;
use crate::risk::{Level, bash};
use crate::wire::Shell;

fn assert_rated(level: Level, lines: &[&str]) {
    let rated = lines.iter().map(|line| (line, analysed(Shell::Bash, line).rating));
    let wrong: Vec<_> = rated.filter(|(_, rating)| rating.level != level).collect();
    assert!(wrong.is_empty(), "expected {level}: {wrong:#?}");
}

#[test]
fn words_are_split_as_bash_splits_them() {
    for (text, expected) in [
        ("l\\\ns -a", "ls,-a"),
        ("ls \\\n  -a", "ls,-a"),
        ("ls >/dev/null a 2>&1 b", "ls,a,b"),
        ("ls | wc 2>/dev/null -l", "ls;wc,-l"),
        ("ls 2 >/dev/null a2>/dev/null", "ls,2,a2"),
        ("ls a#b # c", "ls,a#b"),
        ("ls # c \\\nid", "ls;id"),
        ("ls\n\\id", "ls;id"),
        ("ls 'a b'\"c\\d\\\"\"e\\ f", "ls,a bc\\d\"e f"),
        ("ls a{b,c} {} é", "ls,ab,ac,{},é"),
        ("ls \"$HOME/a\" ${HOME} '~/a' '$HOME'", "ls,~/a,~,./~/a,$HOME"),
        ("[ -d a ]", "test,-d,a"),
    ] {
        let line = bash::parse(text);
        let commands = line.commands.iter().map(|command| command.words.iter().map(|word| word.text.as_str()));
        let read: Vec<_> = commands.map(|words| words.collect::<Vec<_>>().join(",")).collect();
        assert_eq!((read.join(";").as_str(), line.findings), (expected, vec![]), "{text:?}");
    }
}

#[test]
fn harmless_syntax_stays_low() {
    assert_rated(
        Level::Low,
        &[
            "ls -l /var/log 2>&1 |\n  head -n 3",
            "ls /opt &>/dev/null && echo there || echo missing >&2",
            "ls \"$HOME/Downloads\" /home/$USER # both",
            "echo \"user: $USER, path: ${PATH}\"",
            "id $USER",
            "LC_ALL=C sort < /etc/hosts",
            "ls /var/log/{syslog,dmesg} /var/log/*.log",
            "grep -c \"bash$\" /etc/shells",
        ],
    );
}

#[test]
fn what_is_not_understood_is_high() {
    assert_rated(
        Level::High,
        &[
            "echo $API_TOKEN",
            "echo ${HOME:=x} $((1))",
            "echo ${PATH@P}",
            "echo $HOME\\\n_TOKEN",
            "cat /etc/sha${DISPLAY}dow",
            "cat /etc/{hosts,shadow}",
            "cat /etc/shado{v..x}",
            "cat < /etc/shadow",
            "cat $SHELL",
            "find . -name $DISPLAY -name -delete",
            "ls >&'$(id)'",
            "ls {fd}>/dev/null",
            "echo a >/dev/tcp/example.com/80",
            "ls &",
            "ls() { id; }; ls",
            "LD_PRELOAD=x.so ls",
            "cat <<END\n`id`\nEND",
            "uniq /tmp/a*",
            "ls 'a",
            "# nothing",
        ],
    );
}

#[test]
fn harm_is_found_inside_other_syntax() {
    assert_rated(
        Level::Critical,
        &[
            ":(){ :|:& };:",
            "function more { more & more; }; more",
            "echo \"${x:-$(rm -rf /etc)}\"",
            "cat <(rm -rf /etc)",
            "x=`rm -rf /etc`",
            "for a in b; do if true; then rm -rf \"$HOME\"; fi; done",
            "rm >/dev/null -rf /etc",
            "rm${IFS}-rf${IFS}/etc",
            "{rm,-rf,/etc}",
            "$'\\x72\\155' -rf /etc",
            "echo 'rm -rf /etc' | sudo sh",
            "echo cm0gLXJmIC9ldGM= | base64 -d | bash",
            "bash <<< 'rm -rf /etc'",
            "sudo bash <<'END'\nid\nrm -rf /etc\nEND",
            "cat <<END | sh\nrm -rf /etc\nEND",
            "sh -c 'rm -rf /etc' --help",
            "rm -rf /etc; )",
        ],
    );
    assert_rated(Level::High, &["cat <<END\nrm -rf /etc\nEND", "f() { df | cat & }; f"]);
}
