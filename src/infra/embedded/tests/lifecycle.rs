use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use futures_util::future::join_all;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{User, geteuid, getpgid};

use super::super::account::Account;
use super::super::layout::set_mode;
use super::super::log::{Log, MAX_FILE_BYTES};
use super::*;

#[tokio::test]
async fn outlives_its_runtime_and_recovers_from_a_killed_postmaster_with_a_busy_backend() {
    let dir = private_dir();
    let settings = settings(dir.path());
    let own = || tokio::runtime::Runtime::new().unwrap().block_on(Postgres::own(&settings)).unwrap();
    let postgres = std::thread::scope(|scope| scope.spawn(own).join().unwrap());
    ask(&postgres, "CREATE TABLE kept AS SELECT 'yes' AS answer").await;

    let spin = try_ask(&postgres, "DO $$ BEGIN LOOP END LOOP; END $$");
    let crash = async {
        let spinning = "SELECT count(*)::text FROM pg_stat_activity WHERE query LIKE 'DO%' AND state = 'active'";
        eventually("a busy backend", async || ask(&postgres, spinning).await == "1").await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        kill(postmaster(dir.path()), Signal::SIGKILL).unwrap();
        eventually("a restart", async || try_ask(&postgres, spinning).await.is_ok_and(|count| count == "0")).await;
    };
    assert!(tokio::join!(spin, crash).0.is_err());
    assert_eq!(ask(&postgres, "SELECT answer FROM kept").await, "yes");

    assert!(refusal(&settings).await.contains("another Belayer server is already using"));
    Postgres::join(&settings).await.unwrap().stop().await;
    assert_eq!(ask(&postgres, "SELECT answer FROM kept").await, "yes");
    postgres.stop().await;
    assert!(!pid_file(dir.path()).exists());
}

#[tokio::test]
async fn admin_commands_and_a_server_all_start_at_once_on_a_fresh_directory() {
    let dir = private_dir();
    let settings = settings(dir.path());
    let admin = async |pause| {
        let postgres = Postgres::join(&settings).await.unwrap();
        tokio::time::sleep(Duration::from_millis(pause)).await;
        assert_eq!(ask(&postgres, "SELECT current_database()::text").await, "belayer");
        postgres.stop().await;
    };
    let server = async {
        eventually("an admin's initdb", async || dir.path().join("postgres/postgres.log").exists()).await;
        Postgres::own(&settings).await.unwrap()
    };
    let (_, server) = tokio::join!(join_all((0..8).map(|n| admin(n * 30))), server);
    assert_eq!(ask(&server, "SHOW max_connections").await, "200");
    server.stop().await;

    let host = Postgres::join(&settings).await.unwrap();
    let guest = Postgres::join(&settings).await.unwrap();
    tokio::join!(host.stop(), async {
        assert_eq!(ask(&guest, "SELECT 'served' FROM pg_sleep(0.3)").await, "served");
        guest.stop().await;
    });
    assert!(!pid_file(dir.path()).exists());
}

/// Runs itself as the parent to kill: as an ordinary user, with misleading `PG*` variables and a relative path.
#[tokio::test]
async fn stops_with_a_killed_parent_and_starts_again_at_once() {
    const MARKER: &str = "BELAYER_TEST_SECRET";
    if std::env::var_os(MARKER).is_some() {
        let postgres = Postgres::own(&settings(Path::new("data"))).await.unwrap();
        ask(&postgres, "CREATE TABLE IF NOT EXISTS seen (line text)").await;
        ask(&postgres, "COPY seen FROM PROGRAM 'env'").await;
        fs::write("ready", "").unwrap();
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let dir = private_dir();
    let (data_dir, ready, program) = (dir.path().join("data"), dir.path().join("ready"), dir.path().join("parent"));
    // The build directory may be closed to the other user.
    assert!(Command::new("cp").arg(std::env::current_exe().unwrap()).arg(&program).status().unwrap().success());
    set_mode(&program, 0o755).unwrap();
    let mut command = Command::new(program);
    command.args(["--exact", std::thread::current().name().unwrap()]).current_dir(dir.path());
    command.env(MARKER, "1").stdin(Stdio::piped()).stdout(Stdio::null());
    command.envs([("PGHOST", "/none"), ("PGHOSTADDR", "127.0.0.1"), ("PGPORT", "1"), ("PGUSER", "none")]);
    command.envs([("PGDATABASE", "none"), ("PGSSLMODE", "require"), ("PGDATA", "/none")]);
    if geteuid().is_root() {
        let user = User::from_name("nobody").unwrap().unwrap();
        nix::unistd::chown(dir.path(), Some(user.uid), None).unwrap();
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    let mut kill_parent_at = async |sign: &Path| {
        let mut parent = command.spawn().unwrap();
        eventually("the parent's progress", async || sign.exists()).await;
        parent.kill().unwrap();
        parent.wait().unwrap();
    };

    kill_parent_at(&data_dir.join("postgres/cluster.new/PG_VERSION")).await;
    kill_parent_at(&ready).await;
    eventually("a clean shutdown", async || !pid_file(&data_dir).exists()).await;
    fs::remove_file(&ready).unwrap();
    kill_parent_at(&ready).await;

    let postgres = Postgres::own(&settings(&data_dir)).await.unwrap();
    let environment = ask(&postgres, "SELECT string_agg(line, ' ') FROM seen").await;
    assert!(environment.contains("TZ=UTC") && !environment.contains(MARKER), "{environment}");
    assert_ne!(getpgid(Some(postmaster(&data_dir))).unwrap(), getpgid(None).unwrap());
    postgres.stop().await;
}

#[tokio::test]
async fn survives_a_reused_pid_and_names_the_cause_when_it_cannot_start() {
    let dir = private_dir();
    let settings = settings(dir.path());
    let postgres = Postgres::own(&settings).await.unwrap();
    let bin_dir = postgres.bin_dir().to_owned();
    let old = (postmaster(dir.path()).to_string(), fs::read_to_string(pid_file(dir.path())).unwrap());
    postgres.stop().await;

    let cluster = dir.path().join("postgres/cluster");
    let account = Account::choose(&cluster).unwrap();
    let mut bystander = account.command("sleep").arg("60").spawn().unwrap();
    let stale = old.1.replacen(&old.0, &bystander.id().to_string(), 1);
    account.create_private_dir(&dir.path().join("postgres/run")).unwrap();
    fs::write(dir.path().join("postgres/run/.s.PGSQL.5432.lock"), &stale).unwrap();
    fs::write(pid_file(dir.path()), &stale).unwrap();
    Postgres::own(&settings).await.unwrap().stop().await;
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().unwrap();
    bystander.wait().unwrap();

    fs::write(cluster.join("postgresql.auto.conf"), "no_such_setting = 1\n").unwrap();
    let error = refusal(&settings).await;
    assert!(error.contains("Postgres did not start") && error.contains("no_such_setting"), "{error}");

    fs::write(cluster.join("PG_VERSION"), "99\n").unwrap();
    assert!(refusal(&settings).await.contains("found no Postgres 99"));
    let error = refusal(&Settings { bin_dir: Some(bin_dir), ..settings }).await;
    assert!(error.contains("the data was written by Postgres 99"), "{error}");
}

#[tokio::test]
async fn leaves_a_postgres_that_was_started_by_hand_alone() {
    let dir = private_dir();
    set_mode(dir.path(), 0o711).unwrap();
    let settings = settings(dir.path());
    let postgres = Postgres::own(&settings).await.unwrap();
    let program = postgres.bin_dir().join("postgres");
    postgres.stop().await;

    let (cluster, run) = (dir.path().join("postgres/cluster"), dir.path().join("by-hand"));
    let account = Account::choose(&cluster).unwrap();
    account.create_private_dir(&run).unwrap();
    let mut command = account.command(program);
    command.env("PGDATA", &cluster).args(["-h", "", "-k"]).arg(&run).stderr(Stdio::null());
    let mut by_hand = command.spawn().unwrap();
    let is_ready = async || fs::read_to_string(pid_file(dir.path())).is_ok_and(|text| text.contains("ready"));
    eventually("its start", is_ready).await;
    let error = refusal(&settings).await;
    kill(postmaster(dir.path()), Signal::SIGINT).unwrap();
    assert!(by_hand.wait().unwrap().success());
    assert!(error.contains("started by hand"), "{error}");
}

#[test]
fn the_log_is_bounded_even_without_line_breaks() {
    let dir = private_dir();
    let mut output = vec![b'x'; 3 * MAX_FILE_BYTES as usize];
    output.extend(b"\nFATAL: the cause\nLOG: shut down\n");
    let log = Log::record(std::io::Cursor::new(output), dir.path().join("postgres.log")).unwrap();
    assert!(log.cause().ends_with("FATAL: the cause; LOG: shut down"));
    let sizes: Vec<u64> = fs::read_dir(&dir).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).collect();
    assert!(sizes.len() == 2 && sizes.iter().all(|size| *size <= MAX_FILE_BYTES), "{sizes:?}");
}
