//! Creates the cluster under a draft name, so that an interrupted attempt is never taken for data.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::launch::Launcher;
use super::layout::{publish, remove};
use super::{DATABASE, SUPERUSER};

const STEP_LIMIT: Duration = Duration::from_secs(300);

/// The major version that wrote the existing data, if there is any.
pub fn major_version(cluster: &Path) -> Result<Option<u32>> {
    if !cluster.exists() {
        return Ok(None);
    }
    let path = cluster.join("PG_VERSION");
    let unreadable = || format!("cannot read the database's version from {}", path.display());
    let text = fs::read_to_string(&path).with_context(unreadable)?;
    text.trim().parse().map(Some).with_context(unreadable)
}

pub fn create(launcher: &Launcher, lock: &File) -> Result<()> {
    let draft = launcher.layout.home.join("cluster.new");
    let run = |program: &str, args: &[&str], input: &str| {
        let args: Vec<OsString> = args.iter().map(Into::into).collect();
        let mut process = launcher.spawn(lock, program, &draft, &args, input)?;
        let status = process.exit_within(STEP_LIMIT).with_context(|| format!("{program} did not finish"))?;
        if status.success() { Ok(()) } else { Err(process.failure(status)) }
    };
    let initdb = |ctype: &str| {
        remove(&draft)?;
        launcher.account.create_private_dir(&draft)?;
        // The socket's private directory is the access control.
        let access = ["--username", SUPERUSER, "--auth-local=trust", "--auth-host=reject"];
        let text = ["--encoding=UTF8", "--locale=C", "--lc-ctype", ctype];
        run("initdb", &[access, text].concat(), "")
    };

    // C collation cannot change under an index when the system is upgraded; a UTF-8 ctype lets ILIKE fold any script.
    let mut outcome = initdb("C.UTF-8");
    for ctype in ["en_US.UTF-8", "C"] {
        if outcome.as_ref().is_err_and(|error| error.to_string().contains("locale")) {
            outcome = initdb(ctype);
        }
    }
    outcome?;
    run("postgres", &["--single", "-c", "exit_on_error=on", "postgres"], &format!("CREATE DATABASE {DATABASE}"))?;
    Ok(publish(&draft, &launcher.layout.cluster)?)
}
