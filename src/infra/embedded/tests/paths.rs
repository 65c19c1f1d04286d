use std::os::unix::fs::MetadataExt;
use std::process::Command;

use super::super::layout::{Layout, create_dir};
use super::*;

async fn assert_url_works(postgres: &Postgres) {
    PgConnection::connect(&postgres.url()).await.unwrap();
    // The downloaded build has no client programs.
    let psql = postgres.bin_dir().join("psql");
    if psql.exists() {
        let output = Command::new(psql).args(["-XAtc", "SELECT current_database()", &postgres.url()]).output().unwrap();
        assert_eq!(output.stdout, b"belayer\n", "{output:?}");
    }
}

#[tokio::test]
async fn runs_with_the_promised_settings_in_an_odd_folder_of_a_closed_directory() {
    let dir = private_dir();
    let data_dir = dir.path().join("my \"données\" $x+&%");
    let postgres = Postgres::own(&settings(&data_dir)).await.unwrap();
    assert_url_works(&postgres).await;
    assert_eq!(fs::metadata(&dir).unwrap().mode() & 0o777, 0o700);
    for (name, value) in [("fsync", "on"), ("jit", "off"), ("listen_addresses", ""), ("server_encoding", "UTF8")] {
        assert_eq!(ask(&postgres, &format!("SHOW {name}")).await, value);
    }
    assert_eq!(ask(&postgres, "SELECT ('ÉCOLE Ж' ILIKE 'école ж' AND 'Z' < 'a')::text").await, "true");

    let mut connection = PgConnection::connect_with(&postgres.connect_options()).await.unwrap();
    sqlx::query("SELECT $1::text::int").bind("hunter2").execute(&mut connection).await.unwrap_err();
    postgres.stop().await;
    let log = fs::read_to_string(data_dir.join("postgres/postgres.log")).unwrap();
    assert!(log.contains("ready to accept connections") && !log.contains("hunter2"), "{log}");
}

#[tokio::test]
async fn a_long_path_gets_a_short_private_socket_directory() {
    let dir = private_dir();
    let settings = settings(&dir.path().join("long, ".repeat(30)));
    let socket_dir = Layout::create(&settings.data_dir).unwrap().socket_dir;
    create_dir(&socket_dir, 0o777).unwrap();
    assert!(refusal(&settings).await.contains("is not a private directory"));
    fs::remove_dir(&socket_dir).unwrap();

    let postgres = Postgres::own(&settings).await.unwrap();
    assert_url_works(&postgres).await;
    assert_eq!(fs::metadata(&socket_dir).unwrap().mode() & 0o777, 0o700);
    postgres.stop().await;
    assert!(!socket_dir.exists());
}

#[tokio::test]
async fn unusable_settings_are_named() {
    let dir = private_dir();
    fs::write(dir.path().join("file"), "").unwrap();
    assert!(refusal(&settings(&dir.path().join("file"))).await.contains("it is not a directory"));
    let error = refusal(&Settings { bin_dir: Some(dir.path().to_owned()), ..settings(dir.path()) }).await;
    assert!(error.contains("BELAYER_POSTGRES_BIN") && error.contains("no postgres program"), "{error}");
}
