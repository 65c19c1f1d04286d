//! Finds Postgres's programs on this machine, or has them downloaded.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::account::Account;
use super::layout::Layout;
use super::{Settings, cluster, download};

const OLDEST_MAJOR: u32 = 15;

/// A folder, the prefix of its entries, and the way from such an entry to the programs.
const INSTALLS: [(&str, &str, &str); 7] = [
    ("/usr/lib/postgresql", "", "bin"),
    ("/usr", "pgsql-", "bin"),
    ("/usr/libexec", "postgresql", ""),
    ("/opt/homebrew/opt", "postgresql", "bin"),
    ("/usr/local/opt", "postgresql", "bin"),
    ("/home/linuxbrew/.linuxbrew/opt", "postgresql", "bin"),
    ("/Applications/Postgres.app/Contents/Versions", "", "bin"),
];

/// `PATH`, then each packager's folders, newest first.
pub fn usual_places() -> Vec<PathBuf> {
    let mut places: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    places.retain(|place| place.is_absolute());
    for (parent, prefix, bin) in INSTALLS {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let installs = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        let mut found: Vec<PathBuf> = installs.map(|entry| entry.path().join(bin)).collect();
        found.sort();
        places.extend(found.into_iter().rev());
    }
    places
}

/// The folder with `postgres` and `initdb`, of the same major version as any existing data.
pub fn locate(settings: &Settings, layout: &Layout, account: Account, places: Vec<PathBuf>) -> Result<PathBuf> {
    let needed = cluster::major_version(&layout.cluster)?;
    let check = |dir: &Path| check(dir, account, needed);
    if let Some(dir) = &settings.bin_dir {
        return check(dir).with_context(|| format!("BELAYER_POSTGRES_BIN ({}) is unusable", dir.display()));
    }
    if let Some(found) = places.iter().find_map(|place| check(place).ok()) {
        return Ok(found);
    }

    let major = needed.unwrap_or(download::MAJOR);
    let downloaded = || {
        ensure!(major == download::MAJOR, "the data was written by that version");
        // The dynamic loader finds the build's libraries by their real path, so that path must be open.
        account.admit_to(&layout.data_dir)?;
        if !layout.downloaded.exists() {
            download::install(settings.mirror.as_deref(), &layout.downloaded).context("the download failed")?;
        }
        check(&layout.downloaded.join("bin"))
    };
    downloaded().map_err(|error| {
        let wanted = needed.map_or(format!("{OLDEST_MAJOR} or later"), |major| major.to_string());
        anyhow!("found no Postgres {wanted} ({error:#}). Install it with `{}`, or set DATABASE_URL", installer(needed))
    })
}

fn check(dir: &Path, account: Account, needed: Option<u32>) -> Result<PathBuf> {
    // `PATH` often holds only links to some of the programs.
    let postgres = dir.join("postgres").canonicalize().ok().filter(|path| path.is_file());
    let postgres = postgres.context("it has no postgres program")?;
    let dir = postgres.parent().unwrap_or(dir);
    ensure!(dir.join("initdb").exists(), "it has no initdb program");
    let output = account.command(&postgres).arg("--version").output();
    let output = output.with_context(|| format!("user {} cannot run {}", account.uid, postgres.display()))?;
    // Such as "postgres (PostgreSQL) 15.8 (Debian 15.8-1)" or "postgres (PostgreSQL) 18beta1".
    let version = String::from_utf8_lossy(&output.stdout);
    let major = version.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok());
    let major = major.with_context(|| {
        format!("{} gave no version: {}", postgres.display(), String::from_utf8_lossy(&output.stderr).trim())
    })?;
    ensure!(major >= OLDEST_MAJOR, "it is Postgres {major}, and {OLDEST_MAJOR} or later is needed");
    if let Some(needed) = needed {
        ensure!(major == needed, "it is Postgres {major}, but the data was written by Postgres {needed}");
    }
    Ok(dir.to_owned())
}

fn installer(major: Option<u32>) -> String {
    let has = |program: &str| ["/usr/bin", "/sbin"].iter().any(|dir| Path::new(dir).join(program).exists());
    let versioned = |separator: &str| major.map(|major| format!("{separator}{major}")).unwrap_or_default();
    if cfg!(target_os = "macos") {
        format!("brew install postgresql@{}", major.unwrap_or(download::MAJOR))
    } else if has("dnf") {
        format!("sudo dnf install postgresql{}-server", versioned(""))
    } else if has("zypper") {
        format!("sudo zypper install postgresql{}-server", versioned(""))
    } else if has("apk") {
        format!("sudo apk add postgresql{}", versioned(""))
    } else if has("pacman") {
        "sudo pacman -S postgresql".to_owned()
    } else {
        format!("sudo apt-get install postgresql{}", versioned("-"))
    }
}
