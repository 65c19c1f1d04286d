//! Against the real Postgres of this machine.

mod fetching;
mod lifecycle;
mod paths;

use std::fs;
use std::path::Path;
use std::time::Duration;

use nix::unistd::Pid;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Postgres, Settings};

fn settings(data_dir: &Path) -> Settings {
    Settings { data_dir: data_dir.to_owned(), bin_dir: None, mirror: None }
}

/// Like `mktemp -d`: closed to other users.
fn private_dir() -> tempfile::TempDir {
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    super::layout::set_mode(dir.path(), 0o700).unwrap();
    dir
}

async fn try_ask(postgres: &Postgres, sql: &str) -> sqlx::Result<String> {
    let mut connection = PgConnection::connect_with(&postgres.connect_options()).await?;
    let answer = sqlx::query_scalar(AssertSqlSafe(sql)).fetch_optional(&mut connection).await?;
    Ok(answer.unwrap_or_default())
}

async fn ask(postgres: &Postgres, sql: &str) -> String {
    try_ask(postgres, sql).await.unwrap()
}

async fn refusal(settings: &Settings) -> String {
    format!("{:#}", Postgres::own(settings).await.unwrap_err())
}

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("never happened: {what}");
}

fn pid_file(data_dir: &Path) -> std::path::PathBuf {
    data_dir.join("postgres/cluster/postmaster.pid")
}

fn postmaster(data_dir: &Path) -> Pid {
    Pid::from_raw(fs::read_to_string(pid_file(data_dir)).unwrap().lines().next().unwrap().parse().unwrap())
}
