//! Where things are under the data directory.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::PORT;

/// macOS's limit; Linux allows 107.
const MAX_SOCKET_PATH_BYTES: usize = 103;

pub struct Layout {
    pub data_dir: PathBuf,
    /// `postgres/`, which holds everything below.
    pub home: PathBuf,
    pub cluster: PathBuf,
    pub socket_dir: PathBuf,
    pub log: PathBuf,
    pub downloaded: PathBuf,
    /// A link to the programs in use.
    pub bin_link: PathBuf,
}

impl Layout {
    pub fn create(data_dir: &Path) -> Result<Self> {
        let data_dir = create_data_dir(data_dir)
            .with_context(|| format!("cannot use {} as the data directory", data_dir.display()))?;
        let home = data_dir.join("postgres");
        create_dir(&home, 0o711)?;
        Ok(Self {
            cluster: home.join("cluster"),
            socket_dir: socket_dir(&home),
            log: home.join("postgres.log"),
            downloaded: home.join("downloaded"),
            bin_link: home.join("bin"),
            home,
            data_dir,
        })
    }

    pub fn socket(&self) -> PathBuf {
        socket_in(&self.socket_dir)
    }

    pub fn pid_file(&self) -> PathBuf {
        self.cluster.join("postmaster.pid")
    }
}

fn create_data_dir(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    if !path.exists() {
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        create_dir(&path, 0o700)?;
    }
    ensure!(path.is_dir(), "it is not a directory");
    Ok(path.canonicalize()?)
}

fn socket_in(dir: &Path) -> PathBuf {
    dir.join(format!(".s.PGSQL.{PORT}"))
}

fn socket_dir(home: &Path) -> PathBuf {
    let usual = home.join("run");
    // Postgres and libpq read the directory as a comma-separated list.
    let is_plain = |path: &str| !path.contains(|c: char| c == ',' || c.is_control());
    if socket_in(&usual).to_str().is_some_and(|path| path.len() <= MAX_SOCKET_PATH_BYTES && is_plain(path)) {
        return usual;
    }
    // Not `TMPDIR`: it can be long too, and `serve` and `admin` must agree.
    let digest = Sha256::digest(home.as_os_str().as_encoded_bytes());
    PathBuf::from(format!("/tmp/belayer-{}", hex::encode(&digest[..12])))
}

/// Returns whether the directory is new. It gets `mode` whatever the umask.
pub fn create_dir(dir: &Path, mode: u32) -> Result<bool> {
    match DirBuilder::new().mode(mode).create(dir) {
        Ok(()) => set_mode(dir, mode).map(|()| true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot create {}", dir.display())),
    }
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode)).with_context(|| format!("cannot chmod {}", path.display()))
}

/// Opens or creates a file of ours for appending.
pub fn open_private(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600).custom_flags(nix::libc::O_NOFOLLOW);
    options.open(path).with_context(|| format!("cannot open {}", path.display()))
}

/// Removes a file, link or tree if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removal = match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    };
    match removal {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Gives finished work its final name, durably.
pub fn publish(draft: &Path, path: &Path) -> io::Result<()> {
    fs::rename(draft, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
