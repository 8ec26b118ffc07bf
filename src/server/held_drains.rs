//! The file in which `holdWipedWritePerm` keeps the names of drained groups.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Settings;
use crate::routes::PermEdit;
use crate::util::durable;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DrainsFile {
    format_version: u32,
    broker_names: BTreeSet<String>,
}

/// What every format will have.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FormatVersion {
    format_version: u32,
}

pub struct HeldDrains {
    path: PathBuf,
    pub names: BTreeSet<String>,
}

impl HeldDrains {
    /// Reads nothing unless drains are held, and creates nothing until the first one.
    pub fn open(settings: &Settings) -> Result<Self, String> {
        let path = settings.kv_config_path.with_extension("drains.json");
        let names = if settings.hold_wiped_write_perm { read(&path) } else { Ok(BTreeSet::new()) };
        let names =
            names.map_err(|cause| format!("cannot read the held drains in {}: {cause}", path.display()))?;
        Ok(Self { path, names })
    }

    /// Blocks until the change is on disk. After an error nothing has changed.
    pub fn record(&mut self, name: &str, edit: PermEdit, settings: &Settings) -> Result<(), String> {
        let mut broker_names = self.names.clone();
        let changed = match edit {
            PermEdit::WipeWrite => broker_names.insert(name.to_owned()),
            PermEdit::AddWrite => broker_names.remove(name),
        };
        if !changed {
            return Ok(());
        }
        if broker_names.len() > settings.max_brokers.max(self.names.len()) {
            return Err("more drains would be held than maxBrokers".to_owned());
        }
        let content = DrainsFile { format_version: FORMAT_VERSION, broker_names };
        let text = serde_json::to_string_pretty(&content).expect("names are JSON") + "\n";
        durable::replace(&self.path, None, text.as_bytes())
            .map_err(|cause| format!("cannot write {}: {cause}", self.path.display()))?;
        self.names = content.broker_names;
        Ok(())
    }
}

fn read(path: &Path) -> Result<BTreeSet<String>, Box<dyn Error>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeSet::new()),
        bytes => bytes?,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    match serde_json::from_str::<FormatVersion>(&text)?.format_version {
        FORMAT_VERSION => Ok(serde_json::from_str::<DrainsFile>(&text)?.broker_names),
        other => Err(format!("it has formatVersion {other}, and this release reads {FORMAT_VERSION}").into()),
    }
}
