//! One embedded Postgres for the test binary, and a database cloned from a template for each test.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use belayer::infra::db::Db;
use belayer::infra::embedded::{Postgres, Settings};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use uuid::Uuid;

/// The embedded Postgres's own database, once migrated.
const TEMPLATE: &str = "belayer";

static CLUSTER: OnceCell<(Postgres, Child)> = OnceCell::const_new();
/// Keeps a machine with many cores under Postgres's limit on connections.
static SEATS: Semaphore = Semaphore::const_new(8);
static FINISHED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub struct Database {
    pub url: String,
    name: String,
    _seat: SemaphorePermit<'static>,
}

impl Database {
    pub async fn create() -> Self {
        let seat = SEATS.acquire().await.unwrap();
        let (postgres, _) = CLUSTER.get_or_init(start_cluster).await;
        let mut connection =
            PgConnection::connect_with(&postgres.connect_options().database("postgres")).await.unwrap();
        let name = format!("test_{}", Uuid::new_v4().simple());
        let finished = std::mem::take(&mut *FINISHED.lock().unwrap());
        let drops = finished.iter().map(|finished| format!("DROP DATABASE {finished} WITH (FORCE)"));
        for statement in drops.chain([format!("CREATE DATABASE {name} TEMPLATE {TEMPLATE}")]) {
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
        }
        Self { url: postgres.url().replacen(&format!("/{TEMPLATE}?"), &format!("/{name}?"), 1), name, _seat: seat }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        FINISHED.lock().unwrap().push(self.name.clone());
    }
}

async fn start_cluster() -> (Postgres, Child) {
    // Not `TMPDIR`: for root, Postgres runs as another user, who must be able to reach it.
    let data_dir = tempfile::Builder::new().prefix("belayer-tests-").tempdir_in("/tmp").unwrap().keep();
    let janitor = remove_after_exit(&data_dir);
    let bin_dir = std::env::var_os("BELAYER_POSTGRES_BIN").map(Into::into);
    let settings = Settings { data_dir, bin_dir, mirror: std::env::var("BELAYER_POSTGRES_MIRROR").ok() };
    let postgres = Postgres::own(&settings).await.unwrap();
    Db::open(postgres.connect_options(), 1).await.unwrap().close().await;
    (postgres, janitor)
}

/// Statics are never dropped. Postgres stops when this process ends, however it ends, and this then removes its files.
fn remove_after_exit(data_dir: &Path) -> Child {
    const SCRIPT: &str = r#"read -r _
        for _ in $(seq 60); do [ -e "$1/postgres/cluster/postmaster.pid" ] && sleep 1; done
        rm -rf "$1""#;
    let mut janitor = Command::new("sh");
    janitor.args(["-c", SCRIPT, "sh"]).arg(data_dir).process_group(0);
    janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}
