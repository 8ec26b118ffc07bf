//! Reading `kvConfig.json`, including what the Java server leaves of it after a crash.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use tracing::warn;

use super::{KvError, KvTable};
use crate::util::durable::backup_path;

enum Content {
    Missing,
    Empty,
    CutOff,
    Whole(KvTable),
}

pub(super) fn encode(table: &KvTable) -> Vec<u8> {
    serde_json::to_vec(table).expect("maps of strings always serialize")
}

/// Only what an interrupted write leaves is replaced by the backup. Any other damage is probably a slip in
/// an edit by hand, and falling back would throw that edit away.
pub(super) fn load(path: &Path) -> Result<KvTable, KvError> {
    let content = match read(path)? {
        Content::Whole(table) => return Ok(table),
        Content::Missing => return Ok(KvTable::default()),
        unfinished => unfinished,
    };
    let state = if matches!(content, Content::Empty) { "empty" } else { "cut off" };
    let backup = backup_path(path);
    match (content, read(&backup)) {
        (_, Ok(Content::Whole(table))) => {
            warn!(
                "{path:?} is {state}; recovered the KV store from {backup:?}, which may lack the last write"
            );
            Ok(table)
        }
        (Content::Empty, Ok(Content::Missing | Content::Empty)) => Ok(KvTable::default()),
        _ => Err(damaged(path, format!("it is {state}, and there is no good copy in {}", backup.display()))),
    }
}

/// Whether [`load`] gives what this very file holds.
pub(super) fn is_whole(path: &Path) -> bool {
    matches!(read(path), Ok(Content::Whole(_)))
}

fn read(path: &Path) -> Result<Content, KvError> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Content::Missing),
        Err(cause) => return Err(KvError::Read { path: path.to_owned(), cause }),
    };
    let (text, _, has_stray_bytes) = encoding_rs::UTF_8.decode(&bytes);
    // After a power cut, blocks that never reached the disk read as zeros.
    let text = text.trim_end_matches('\0').trim_end();
    if text.is_empty() {
        return Ok(Content::Empty);
    }
    match serde_json::from_str(text) {
        Ok(_) if has_stray_bytes => Err(damaged(path, "it is not UTF-8".to_owned())),
        Ok(table) => Ok(Content::Whole(table)),
        Err(error) if error.is_eof() => Ok(Content::CutOff),
        Err(error) => Err(damaged(path, error.to_string())),
    }
}

fn damaged(path: &Path, cause: String) -> KvError {
    KvError::Damaged { path: path.to_owned(), cause }
}
