use std::io::{Cursor, Write};
use std::path::PathBuf;

use axum::routing::get;
use sha2::{Digest, Sha512};

use super::super::account::Account;
use super::super::layout::Layout;
use super::super::{download, programs};
use super::*;

async fn locate(settings: Settings, places: Vec<PathBuf>) -> Result<PathBuf, String> {
    let locate = move || {
        let layout = Layout::create(&settings.data_dir)?;
        programs::locate(&settings, &layout, Account::choose(&layout.cluster)?, places)
    };
    tokio::task::spawn_blocking(locate).await.unwrap().map_err(|error| format!("{error:#}"))
}

/// Zonky's format, a zip around a `.txz`, with programs that hand over to the real ones.
fn archive(real_bin_dir: &Path) -> Vec<u8> {
    let mut tar = tar::Builder::new(liblzma::write::XzEncoder::new(Vec::new(), 0));
    for program in ["postgres", "initdb"] {
        let script = format!("#!/bin/sh\nexec '{}' \"$@\"\n", real_bin_dir.join(program).display());
        let mut header = tar::Header::new_gnu();
        header.set_size(script.len() as u64);
        header.set_mode(0o700);
        tar.append_data(&mut header, format!("bin/{program}"), script.as_bytes()).unwrap();
    }
    let mut jar = zip::ZipWriter::new(Cursor::new(Vec::new()));
    jar.start_file("postgres.txz", zip::write::SimpleFileOptions::default()).unwrap();
    jar.write_all(&tar.into_inner().unwrap().finish().unwrap()).unwrap();
    jar.finish().unwrap().into_inner()
}

/// Serves `archive` under `/good` and a damaged copy under `/damaged`.
async fn start_mirror(archive: Vec<u8>) -> String {
    let checksum = hex::encode(Sha512::digest(&archive));
    let mut router = axum::Router::new();
    for (root, body) in [("damaged", archive[1..].to_vec()), ("good", archive)] {
        let path = format!("/{root}/{}", download::archive_path());
        router = router.route(&path, get(body)).route(&format!("{path}.sha512"), get(checksum.clone()));
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, router).await });
    format!("http://{address}")
}

#[tokio::test]
async fn downloads_once_from_a_mirror_and_refuses_a_damaged_archive() {
    let (dir, other_dir) = (private_dir(), private_dir());
    let real = locate(settings(other_dir.path()), programs::usual_places()).await.unwrap();
    let mirror = start_mirror(archive(&real)).await;
    let from = |mirror: String| locate(Settings { mirror: Some(mirror), ..settings(dir.path()) }, Vec::new());

    let failures = [(format!("{mirror}/empty"), "404"), (format!("{mirror}/damaged"), "checksum")];
    for (mirror, cause) in failures.into_iter().chain([("nonsense".to_owned(), "BELAYER_POSTGRES_MIRROR")]) {
        let error = from(mirror).await.unwrap_err();
        assert!(error.contains(cause) && error.contains("Install it with `"), "{error}");
        assert!(!dir.path().join("postgres/downloaded").exists());
    }

    let bin_dir = from(format!(" {mirror}/good/ ")).await.unwrap();
    assert!(bin_dir.ends_with("postgres/downloaded/bin"));
    assert_eq!(from(format!("{mirror}/empty")).await.unwrap(), bin_dir);
    let postgres = Postgres::own(&Settings { bin_dir: Some(bin_dir.clone()), ..settings(dir.path()) }).await.unwrap();
    assert_eq!(postgres.bin_dir(), bin_dir);
    assert_eq!(ask(&postgres, "SELECT current_database()::text").await, "belayer");
    postgres.stop().await;
}
