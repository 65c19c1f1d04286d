use proptest::prelude::*;

use super::parse;
use crate::risk::{Level, analyse};
use crate::wire::{Action, Input, Shell};

fn level(command: &str) -> Level {
    let input = Input::Shell { command: command.into() };
    analyse(&Action { shell: Shell::Powershell, directory: String::new(), input }, "").rating.level
}

fn assert_all(expected: Level, commands: &[&str]) {
    let wrong: Vec<_> = commands.iter().filter(|command| level(command) != expected).collect();
    assert!(wrong.is_empty(), "not {expected}: {wrong:#?}");
}

#[test]
fn arguments_are_read_as_powershell_reads_them() {
    let line = parse("tool /c:10 --since=1d -Path:'a b' 1GB, \"x`\"\" \"$env:windir\\it's\" a#b `\n 10.0.0.1 # note");
    let words: Vec<_> = line.commands[0].words.iter().map(|word| word.text.as_str()).collect();
    assert_eq!(words, ["tool", "/c:10", "--since=1d", "-Path:a b", "1GB,x\"", r"C:\Windows\it's", "a#b", "10.0.0.1"]);
    assert_eq!(line.findings, []);
}

#[test]
fn what_only_computes_is_low() {
    assert_all(
        Level::Low,
        &[
            "$PSVersionTable.PSVersion.Major",
            "$env:Path -split ';'",
            "[math]::Round((Get-Item C:\\Temp\\a.iso).Length / 1GB, 2)",
            "[System.Environment]::OSVersion.Version",
            "$all = gci C:\\Temp; $all.Count; $all[0].Name.ToUpper()",
            "foreach ($f in Get-ChildItem C:\\Temp) { \"$($f.Name) $f\" }",
            "try { Get-Item C:\\Temp -ea Stop } catch { 'missing' }",
            "[pscustomobject]@{ Now = Get-Date; 'Free GB' = [int]1.5 } | Format-List",
            "gci C:\\Temp |\r\n\t?{ -not $_.PSIsContainer -and\r\n $_.Length -gt 0 } 2>&1 > $null",
        ],
    );
}

#[test]
fn what_may_run_write_or_reveal_is_high() {
    assert_all(
        Level::High,
        &[
            "Get-Date &",
            "& Get-Date",
            "Get-Date --% x",
            "Get-Da`te",
            "Get-Date \u{2013}AsUTC",
            "Get-Date\u{200B}",
            "Get-Date @arguments",
            "#requires -Modules x\nGet-Date",
            "1.exe",
            "$env:Path = 'C:\\Temp'",
            "$PSDefaultParameterValues = @{ 'Get-Date:Format' = 'x' }",
            "$ExecutionContext = 1; $ExecutionContext",
            "${C:\\Temp\\a.txt}",
            "(Get-Item a).Attributes = 'Hidden'",
            "(Get-Item a).Replace('b', 'c')",
            "(Get-Item a).'Delete'()",
            "(gci).ForEach('Delete')",
            "[IO.StreamWriter]'a'",
            "'a' -as 'IO.StreamWriter'",
            "[math]::Round(1)::Parse('1')",
            "(Get-Process)[0].StartInfo",
            "gci | % {Delete}.ToString()",
            "function Get-Date { 1 }",
            "Get-Content ('a' + 'b')",
            "Get-Content -Path:~\\.ssh\\id_rsa,a.log",
            "'a.example.com' | Get-Service",
            "ping 'a\" \"b'",
            "Get-Process | ConvertTo-Json",
            "''\"a\"",
            "echo (Get-Item a).Delete()",
            "echo 'a'.Delete()",
            "echo (gi a).Replace('b', 'c')",
            "echo $::a",
            "$_.Trim ()",
            "(Get-Date\n{ 1 })",
            "(gci)[ -- 0]",
            "echo $env:TEMP::Parse('1')",
            "echo :a'; canary; echo :a'",
            "echo ]# `\ncanary",
            "# nothing",
        ],
    );
}

#[test]
fn the_danger_pass_sees_through_errors_and_disguises() {
    for around in [
        "Get-Date ) ] ; X",
        "echo 'a\u{2019}; X; echo \u{2018}b'",
        "echo \"a $(X)\"",
        "Get-Date\rX",
        "Get-Date & X",
        "@{ a = X }",
        "$a = X",
        "while ($true) { X",
        "if (1) { 2 } X",
        "echo @\"\n$(X)\n\"@",
        "& { X }",
    ] {
        assert_all(Level::Critical, &[&around.replace('X', r"r`m C:\Users -Recurse")]);
    }
    assert_all(Level::Critical, &[r"[IO.Directory]::Delete('C:\Users', $true)", r"& 'Remove-Item' C:\Users -r"]);
}

#[test]
fn long_and_deep_lines_are_high() {
    for piece in ["(", "{", "\"$(", "@{a=", "$a[", "$a=", "1+", "!", ",", "a|", "[", "if "] {
        assert_eq!(level(&piece.repeat(10_000 / piece.len())), Level::High, "{piece}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(4), cases: 2_000, ..Default::default() })]

    #[test]
    fn no_text_hides_the_command_after_it(text in r#"([-$@(){}\[\]'"`|&;,.:=<>#*!\n a1é’]|if|in |--%){0,24}"#) {
        let line = parse(&format!("{text}\n;last"));
        let is_seen = line.commands.iter().any(|command| command.words == ["last".into()]);
        prop_assert!(is_seen || line.findings.iter().any(|finding| finding.level >= Level::High));
    }
}
