//! A log file that is rotated by size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 50 << 20;
/// `FILE.1` is the newest of them.
const OLD_FILES: u32 = 4;

pub struct LogFile {
    path: PathBuf,
    max_bytes: u64,
    has_failed: bool,
}

impl LogFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, max_bytes: MAX_BYTES, has_failed: false }
    }

    fn rotate_if_full(&self) -> io::Result<()> {
        if !fs::metadata(&self.path).is_ok_and(|file| file.is_file() && file.len() >= self.max_bytes) {
            return Ok(());
        }
        let old = |number: u32| self.path.with_added_extension(number.to_string());
        for number in (1..OLD_FILES).rev().filter(|&number| old(number).exists()) {
            fs::rename(old(number), old(number + 1))?;
        }
        fs::rename(&self.path, old(1))
    }
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let outcome = self.rotate_if_full().and_then(|()| append(&self.path, line));
        if let (false, Err(cause)) = (std::mem::replace(&mut self.has_failed, outcome.is_err()), &outcome) {
            tracing::warn!("cannot write the log to {:?}: {cause}", self.path);
        }
        outcome.map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It opens the file for each line, so anyone may move or delete it at any time.
pub fn append(path: &Path, line: &[u8]) -> io::Result<()> {
    if !path.exists() {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
    }
    File::options().create(true).append(true).open(path)?.write_all(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_lines_are_kept_in_a_bounded_number_of_files() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogFile { max_bytes: 6, ..LogFile::new(folder.path().join("logs/namesrv.log")) };
        (10..30).for_each(|number| log.write_all(format!("{number}\n").as_bytes()).unwrap());
        let read = |name| fs::read_to_string(folder.path().join("logs").join(name)).unwrap();
        assert_eq!(
            [read("namesrv.log"), read("namesrv.log.1"), read("namesrv.log.4")],
            ["28\n29\n", "26\n27\n", "20\n21\n"]
        );
        assert_eq!(fs::read_dir(folder.path().join("logs")).unwrap().count(), 5);
    }
}
