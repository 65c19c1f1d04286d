use super::*;
use crate::risk::analyse;
use crate::wire::{Action, Input};

/// Each line is a level, a use and a path.
fn check(place: &Place, table: &str) {
    let mut wrong = Vec::new();
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let [level, how, path] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let found = place.judge(how.parse().unwrap(), &path.into());
        if found.level.as_str() != level {
            wrong.push(format!("{line}: {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn unix_paths_are_judged_by_where_they_lead() {
    check(
        &Place::new(Shell::Bash, "/home/ada", "/home/ada/agent"),
        "low look .ssh
        low look /var/lib/*
        low read //etc/./hosts
        low read /private/var/log/*.log
        low read /Users/ada/Library/Logs/app.log
        low read /sys/class/power_supply/BAT*/capacity
        low read /proc/*/status
        low tree /var/log
        low tree /etc/hosts
        high tree /proc/self
        high tree /proc/sys/net
        high tree /etc
        high tree /home/ada
        high read notes.txt
        high read /etc/host*
        high read /etc/[s]hadow
        high read /var/log/../../etc/shadow
        high read /var/log/.*/.*/etc/shadow
        high read /proc/1/cwd/../status
        high read /proc/self/env*
        high read /proc/self/root/etc/hosts
        high read C:/Windows/Logs/x
        medium write /tmp/report.txt
        medium write Documents/notes.md
        medium delete /tmp/report.txt
        high delete Documents/notes.md
        high write /tmp/fix.sh
        high write /tmp/repo/.git/x.txt
        high write /tmp/../etc/x.txt
        high write /etc/hosts
        high delete /var/log/*.gz
        high wipe /tmp/*
        high wipe /home/*/.cache/*
        critical write /dev/nvme0n1
        critical write /tmp/../ETC/shadow
        critical write /proc/1/root/etc/passwd
        critical delete /var/log/*.log
        critical wipe .
        critical wipe ..
        critical wipe /e?c/
        critical wipe /usr/*
        critical wipe ~bob/Documents
        critical read ~/agent/identity.json
        critical read a*/id*
        critical read /root/.local/share/bel*/identity.json
        critical look /var/lib/belayer
        low look agent-notes
        low look src/belayer",
    );
}

#[test]
fn windows_paths_are_judged_by_where_they_lead() {
    check(
        &Place::new(Shell::Powershell, r"C:\Users\Ada", r"\\?\D:\Agent\State"),
        r"low look C:\Program Files
        low look Cert:\LocalMachine\My
        low look Env:\COMPUTERNAME
        low read c:/WINDOWS/Logs/CBS/CBS.log
        low read \Windows\System32\drivers\etc\hosts
        low read HKLM\SOFTWARE\Microsoft\Windows NT\CurrentVersion
        low read Registry::HKEY_LOCAL_MACHINE\SOFTWARE\WOW6432Node\Microsoft\Windows\CurrentVersion\Uninstall\*
        high look HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion
        high read HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Win*
        high look env:
        high look env:p*
        high look Environment::x
        high look Microsoft.PowerShell.Core\Environment::x
        high look variable:
        high look function:\prompt
        high look \\files\team
        high look //files/c$/Windows
        high look FileSystem::\\files\team
        high look \\?\UNC\files\team
        high read C:\Windows\Logs\.. \System32\config\SAM
        medium write ~\Desktop\report.csv
        high write Desktop\run.bat:x.txt
        high write Documents\WindowsPowerShell\x.txt
        high write Documents\WINDOW~1\x.txt
        high wipe C:\Windows\Temp\*
        high wipe C:\Windows\System32\spool\PRINTERS\*
        high wipe C:\Windows.old
        critical write \\.\PhysicalDrive0
        critical write \\localhost\c$\Windows\System32\config\SAM
        critical wipe C:\Windows.\System32 .
        critical wipe C:\PROGRA~1
        critical wipe %USERPROFILE%\*.*
        critical wipe E:
        critical delete HKLM\SOFTWARE
        critical read d:\agent\state\identity.json::$DATA
        critical read AppData\Local\BELAYE~1\identity.json",
    );
}

#[test]
fn a_relative_path_may_lead_from_before_or_after_a_cd() {
    let mut place = Place::new(Shell::Bash, "/var/log", "/opt/agent/state");
    check(&place, "low read syslog");
    place.enter(&"/opt/agent".into());
    check(&place, "high read syslog\ncritical read state/journal\ncritical wipe .");

    let mut place = Place::new(Shell::Bash, "/home/ada", "");
    place.enter(&"/tmp/build".into());
    check(&place, "high wipe *\ncritical wipe /etc");
    (0..100).for_each(|step| place.enter(&step.to_string().as_str().into()));
    assert_eq!(place.directories.len(), MAX_DIRECTORIES);
}

#[test]
fn the_file_tools_are_rated_like_commands() {
    let rate = |input| {
        let action = Action { shell: Shell::Bash, directory: "/srv/belayer".into(), input };
        analyse(&action, "/srv/belayer/state").rating.level
    };
    let read = |path: &str| rate(Input::ReadFile { path: path.into() });
    let write = |path: &str| rate(Input::WriteFile { path: path.into(), content: "x".into(), diff: "+x".into() });
    assert_eq!(read("/etc/os-release"), Level::Low);
    assert_eq!(read("/srv/belayer/statement.txt"), Level::High);
    assert_eq!(read("/srv/belayer/state/identity.json"), Level::Critical);
    assert_eq!(write("/tmp/notes.txt"), Level::Medium);
    assert_eq!(write("/home/ada/.bashrc"), Level::High);
    assert_eq!(write("/etc/sudoers.d/ada"), Level::Critical);
}
