//! Copies a child's output to a bounded file, and remembers why it failed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

use super::layout::open_private;

pub const MAX_FILE_BYTES: u64 = 1024 * 1024;
const MAX_LINE_BYTES: u64 = 4096;
const MAX_QUOTED_LINES: usize = 5;

pub struct Log {
    cause: mpsc::Receiver<String>,
}

impl Log {
    pub fn record(output: impl Read + Send + 'static, path: PathBuf) -> Result<Self> {
        let (report, cause) = mpsc::channel();
        std::thread::Builder::new().name("postgres-log".into()).spawn(move || report.send(copy(output, &path)))?;
        Ok(Self { cause })
    }

    /// The last lines of a child that has ended.
    pub fn cause(&self) -> String {
        self.cause.recv_timeout(Duration::from_secs(2)).unwrap_or_default()
    }
}

fn copy(output: impl Read, path: &Path) -> String {
    let mut output = BufReader::new(output);
    let (mut line, mut tail) = (Vec::new(), Vec::new());
    while output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
        // Keep reading even when the disk is full, or Postgres would block on the pipe.
        if let Ok(mut file) = open_with_room(path) {
            let _ = file.write_all(&line);
        }
        let text = String::from_utf8_lossy(&line).trim().to_owned();
        line.clear();
        if !text.is_empty() {
            tail.push(text);
            tail.drain(..tail.len().saturating_sub(MAX_QUOTED_LINES));
        }
    }
    tail.join("; ")
}

fn open_with_room(path: &Path) -> Result<File> {
    if fs::metadata(path).is_ok_and(|file| file.len() + MAX_LINE_BYTES > MAX_FILE_BYTES) {
        fs::rename(path, path.with_extension("log.1"))?;
    }
    open_private(path)
}
