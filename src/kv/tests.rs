use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::*;
use crate::util::durable::backup_path;

const GOOD: &str =
    r#"{"configTable":{"emptied":{},"ns":{"escapes":"q\" \\ \n\u007F\u2028","键":"世界 🚀"}}}"#;

struct Disk {
    path: PathBuf,
    _directory: TempDir,
}

impl Disk {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { path: directory.path().join("kvConfig.json"), _directory: directory }
    }

    fn with(content: impl AsRef<[u8]>, backup: Option<&str>) -> Self {
        let disk = Self::new();
        fs::write(&disk.path, content).unwrap();
        if let Some(backup) = backup {
            fs::write(backup_path(&disk.path), backup).unwrap();
        }
        disk
    }

    fn open(&self) -> Result<KvStore, KvError> {
        KvStore::open(&self.path, 200)
    }
}

fn assert_good(store: &KvStore) {
    let table = store.table();
    assert_eq!(table.get("ns", "键"), Some("世界 🚀"));
    assert_eq!(table.get("ns", "escapes"), Some("q\" \\ \n\u{7f}\u{2028}"));
    assert_eq!(table.namespace("emptied"), Some(&Default::default()));
}

#[test]
fn reads_the_file_however_an_editor_saved_it() {
    let utf16: Vec<u8> = format!("\u{feff}{GOOD}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [GOOD.into(), format!("\u{feff}{GOOD}\r\n").into_bytes(), utf16] {
        assert_good(&Disk::with(content, None).open().unwrap());
    }
}

#[test]
fn writes_upstreams_format_and_keeps_the_previous_content() {
    let disk = Disk::new();
    let store = disk.open().unwrap();
    store.delete("ns", "k").unwrap();
    assert!(!disk.path.exists());
    store.put("ns", "k", "v").unwrap();
    store.delete("ns", "k").unwrap();
    assert_eq!(fs::read_to_string(&disk.path).unwrap(), r#"{"configTable":{"ns":{}}}"#);
    assert_eq!(fs::read_to_string(backup_path(&disk.path)).unwrap(), r#"{"configTable":{"ns":{"k":"v"}}}"#);
}

#[test]
fn a_file_cut_off_at_any_byte_is_recovered_from_its_backup() {
    for length in 0..GOOD.len() {
        for zeros in [0, 9] {
            let content = [&GOOD.as_bytes()[..length], &vec![0; zeros]].concat();
            assert_good(&Disk::with(content, Some(GOOD)).open().unwrap());
        }
    }
}

#[test]
fn the_first_write_after_recovery_keeps_a_good_backup() {
    let disk = Disk::with(&GOOD[..20], Some(GOOD));
    disk.open().unwrap().put("new", "k", "v").unwrap();
    assert_good(&KvStore::open(&backup_path(&disk.path), 200).unwrap());
    assert_eq!(disk.open().unwrap().table().get("new", "k"), Some("v"));
}

#[test]
fn an_empty_file_alone_is_an_empty_store() {
    assert_eq!(**Disk::with("", None).open().unwrap().table(), KvTable::default());
}

#[test]
fn damage_without_a_remedy_is_refused_and_left_alone() {
    let cases: [(&[u8], _, _); 5] = [
        (br#"{"configTable":{"ns"#, None, "cut off"),
        (b"", Some("{\"con"), "empty"),
        (br#"{"configTable":{"ns":{"k":"v",}}}"#, Some(GOOD), "line 1 column 31"),
        (br#"{"topics":{}}"#, None, "configTable"),
        (b"{\"configTable\":{\"ns\":{\"k\":\"\xca\xc0\"}}}", None, "UTF-8"),
    ];
    for (content, backup, cause) in cases {
        let disk = Disk::with(content, backup);
        let message = disk.open().unwrap_err().to_string();
        assert!(message.contains("kvConfig.json is damaged") && message.contains(cause), "{message}");
        assert_eq!(fs::read(&disk.path).unwrap(), content);
    }
}

#[test]
fn a_store_over_its_limit_can_shrink_but_not_grow() {
    let disk = Disk::with(GOOD, None);
    let store = KvStore::open(&disk.path, 10).unwrap();
    assert!(store.put("ns", "k", "v").unwrap_err().to_string().contains("maxKvBytes"));
    assert_eq!(store.table().get("ns", "k"), None);
    store.delete("ns", "键").unwrap();
    assert_eq!(disk.open().unwrap().table().get("ns", "键"), None);
}

#[test]
fn a_write_keeps_what_another_store_has_put_in_the_file_and_does_not_show_it() {
    let disk = Disk::new();
    let (one, other) = (disk.open().unwrap(), disk.open().unwrap());
    one.put("ns", "a", "1").unwrap();
    other.put("ns", "b", "2").unwrap();
    assert_eq!(fs::read_to_string(&disk.path).unwrap(), r#"{"configTable":{"ns":{"a":"1","b":"2"}}}"#);
    assert_eq!(other.table().get("ns", "a"), None);
}

#[test]
fn a_failed_write_changes_nothing() {
    let disk = Disk::with(GOOD, None);
    let store = disk.open().unwrap();
    fs::set_permissions(&disk.path, Permissions::from_mode(0o444)).unwrap();
    assert!(matches!(store.put("ns", "键", "other"), Err(KvError::Write { .. })));
    assert_good(&store);
    assert_eq!(fs::read_to_string(&disk.path).unwrap(), GOOD);
}

#[test]
fn the_write_after_a_failed_one_reaches_the_file_even_if_it_changes_nothing() {
    let disk = Disk::with(GOOD, None);
    let store = disk.open().unwrap();
    fs::write(&disk.path, "{}").unwrap();
    fs::set_permissions(&disk.path, Permissions::from_mode(0o444)).unwrap();
    store.put("ns", "键", "other").unwrap_err();
    fs::set_permissions(&disk.path, Permissions::from_mode(0o644)).unwrap();
    store.delete("ns", "absent").unwrap();
    assert_good(&disk.open().unwrap());
}

/// Has `store` take what is later in `peer`, and gives the keys that are in dispute.
fn adopt(store: &KvStore, peer: &KvStore) -> Vec<String> {
    store.adopt(peer.page(0).0).unwrap().1.into_iter().map(|entry| entry.key).collect()
}

#[test]
fn the_later_change_wins_through_restarts_and_a_deletion_is_a_change() {
    let disks = [Disk::new(), Disk::new()];
    let [one, other] = disks.each_ref().map(|disk| disk.open().unwrap());
    ["changed", "deleted"].into_iter().for_each(|key| one.put("ns", key, "old").unwrap());
    adopt(&other, &one);
    other.put("ns", "changed", "new").unwrap();
    other.delete("ns", "deleted").unwrap();

    let [one, other] = disks.each_ref().map(|disk| disk.open().unwrap());
    assert!(adopt(&other, &one).is_empty() && adopt(&one, &other).is_empty());
    assert_eq!(one.digest(), other.digest());
    for disk in disks {
        assert_eq!(fs::read_to_string(disk.path).unwrap(), r#"{"configTable":{"ns":{"changed":"new"}}}"#);
    }
}

#[test]
fn values_that_differ_without_a_time_are_left_until_one_is_set() {
    let disks = [r#"{"k":"1","only":"here"}"#, r#"{"k":"2"}"#]
        .map(|values| Disk::with(format!(r#"{{"configTable":{{"ns":{values}}}}}"#), None));
    let [one, other] = disks.each_ref().map(|disk| disk.open().unwrap());
    assert_eq!(adopt(&other, &one), ["k"]);
    assert_eq!(["k", "only"].map(|key| other.entry("ns", key).unwrap().value.unwrap()), ["2", "here"]);
    one.put("ns", "k", "1").unwrap();
    assert!(adopt(&other, &one).is_empty());
    assert_eq!(other.table().get("ns", "k"), Some("1"));
}

#[test]
fn an_edit_of_the_file_is_a_change_but_its_loss_is_none() {
    let (disk, peers_disk) = (Disk::new(), Disk::new());
    let peer = peers_disk.open().unwrap();
    let entry = Entry {
        namespace: "ns".into(),
        key: "k".into(),
        value: Some("old".into()),
        unix_millis: Some(1),
        by: None,
    };
    peer.store(&[entry]).unwrap();
    adopt(&disk.open().unwrap(), &peer);
    fs::remove_file(&disk.path).unwrap();
    adopt(&disk.open().unwrap(), &peer);
    assert_eq!(disk.open().unwrap().table().get("ns", "k"), Some("old"));
    fs::write(&disk.path, r#"{"configTable":{"ns":{"k":"edited"}}}"#).unwrap();
    adopt(&peer, &disk.open().unwrap());
    assert_eq!(peer.table().get("ns", "k"), Some("edited"));
}

#[test]
fn a_file_that_was_lost_or_cut_off_overrules_no_peer_even_after_a_write() {
    let mishaps: [fn(&Path); 2] =
        [|path| fs::remove_file(path).unwrap(), |path| fs::write(path, "{").unwrap()];
    for mishap in mishaps {
        let (disk, peers_disk) = (Disk::new(), Disk::new());
        let (store, peer) = (disk.open().unwrap(), peers_disk.open().unwrap());
        ["old", "new"].into_iter().for_each(|value| store.put("ns", "k", value).unwrap());
        adopt(&peer, &store);
        // Times count in milliseconds, and the file's clock is coarser still.
        std::thread::sleep(std::time::Duration::from_millis(20));
        mishap(&disk.path);
        disk.open().unwrap().put("ns", "other", "value").unwrap();
        let restarted = disk.open().unwrap();
        adopt(&peer, &restarted);
        adopt(&restarted, &peer);
        assert_eq!(
            [peer, restarted].map(|store| store.entry("ns", "k").unwrap().value),
            [Some("new".into()), Some("new".into())]
        );
    }
}
