mod files;
mod reference;
mod updates;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

struct ConfigFile {
    path: PathBuf,
    _directory: TempDir,
}

impl ConfigFile {
    fn new(content: impl AsRef<[u8]>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("namesrv.conf");
        fs::write(&path, content).unwrap();
        Self { path, _directory: directory }
    }

    fn settings(&self) -> Settings {
        Config::from_file(&self.path).unwrap().settings
    }
}
