//! A file that people edit while the server runs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use tracing::{info, warn};

const MAX_BYTES: u64 = 1 << 20;

type Reading = Result<String, String>;
type Apply = dyn Fn(&str) -> Result<(), String> + Send;

pub struct FollowedFile {
    /// The setting that names it.
    key: &'static str,
    path: PathBuf,
    apply: Box<Apply>,
    previous: Reading,
    applied: Reading,
}

impl FollowedFile {
    /// Keeps `value` at what the file says. A bad file is an error now, and only a warning later.
    pub fn open<T: Send + Sync + 'static>(
        key: &'static str,
        path: &Path,
        value: Arc<ArcSwap<T>>,
        parse: impl Fn(&str) -> Result<T, String> + Send + 'static,
    ) -> Result<Self, String> {
        let apply = Box::new(move |text: &str| parse(text).map(|parsed| value.store(Arc::new(parsed))));
        let reading = read_text(path);
        let file = Self { key, path: path.to_owned(), apply, previous: reading.clone(), applied: reading };
        file.apply_reading().map(|()| file)
    }

    pub fn reload_if_changed(&mut self) {
        let current = read_text(&self.path);
        // The first half of a file may be a valid file, so a reading counts only once it repeats.
        if current == self.previous && current != self.applied {
            self.applied = current.clone();
            match self.apply_reading() {
                Ok(()) => info!("{} {:?} was edited, and is now in use", self.key, self.path),
                Err(error) => warn!("{error}; its last good content stays in use"),
            }
        }
        self.previous = current;
    }

    fn apply_reading(&self) -> Result<(), String> {
        let outcome = self.applied.clone().and_then(|text| (self.apply)(&text));
        outcome.map_err(|cause| format!("cannot use {} {}: {cause}", self.key, self.path.display()))
    }
}

pub fn read_text(path: &Path) -> Reading {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 > MAX_BYTES => Err(format!("it has more than {MAX_BYTES} bytes")),
        Ok(_) => Ok(super::typed_text(&bytes)),
        Err(error) => Err(error.to_string()),
    }
}

/// Gives the words of each line to `parse`. A word that starts with `#` begins a comment.
pub fn parse_lines<T>(text: &str, parse: impl Fn(&[&str]) -> Result<T, String>) -> Result<Vec<T>, String> {
    let mut parsed = Vec::new();
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\r', '\n'])) {
        let words = Vec::from_iter(line.split_whitespace().take_while(|word| !word.starts_with('#')));
        if !words.is_empty() {
            parsed.push(parse(&words).map_err(|cause| format!("line {number}: {cause}"))?);
        }
    }
    Ok(parsed)
}
