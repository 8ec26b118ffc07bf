use std::fs;
use std::path::PathBuf;

use futures_util::stream;
use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftSnapshotBuilder, StorageError};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::format::{Entry, LogId, Position, encode};
use super::message::{AppendAnswer, Call, ProbeAnswer, SnapshotAnswer, VoteAnswer};
use super::rows::Change;
use super::validate::Answer;
use super::*;
use crate::controller::open_store;
use crate::controller::peer_list::{PeerList, test_config};
use crate::controller::tasks::Tasks;

const GROUP: &str = r#"{"cluster":"c","replicas":{"1":{"address":"a:1","checkCode":"a:1;5"}},"nextId":2,"master":1,"masterEpoch":3,"inSync":[1],"inSyncEpoch":4}"#;

fn list(peers: &str, id: &str) -> PeerList {
    PeerList::new(test_config(peers, id, &[]).settings()).unwrap()
}

fn path(directory: &TempDir) -> PathBuf {
    StoreFile::locate(directory.path(), &list("n0-a:1", "n0")).unwrap()
}

async fn open(directory: &TempDir) -> Store {
    open_store(&path(directory), &list("n0-a:1;n1-b:1", "n0")).await.unwrap()
}

fn position(index: u64) -> LogId {
    Position { term: 1, leader: 0, index }.into()
}

fn put_group(index: u64, revision: u64, name: &str) -> Entry {
    let groups = [(name.to_owned(), Some(serde_json::from_str(GROUP).unwrap()))].into();
    Entry { log_id: position(index), payload: EntryPayload::Normal(Proposal { revision, groups }) }
}

async fn apply<const COUNT: usize>(machine: &mut Machine, entries: [Entry; COUNT]) {
    machine.apply(stream::iter(entries.map(|entry| Ok((entry, None))))).await.unwrap();
}

struct Fresh;

impl StoreBuilder<Types, Store, Machine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, Store, Machine), StorageError<Types>> {
        let directory = TempDir::new().unwrap();
        let store = open(&directory).await;
        Ok((directory, store.clone(), Machine::restore(store).unwrap()))
    }
}

#[tokio::test]
async fn passes_openrafts_storage_suite() {
    Tasks::on_tokio().spawn(Suite::test_all(Fresh)).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_proposal_is_void_on_any_state_but_its_own() {
    let (_directory, _, mut machine) = Fresh.build().await.unwrap();
    apply(&mut machine, [put_group(0, 0, "first"), put_group(1, 0, "late"), put_group(2, 1, "second")]).await;
    assert_eq!(Vec::from_iter(machine.subscribe().borrow().groups.keys()), ["first", "second"]);
}

#[tokio::test]
async fn a_received_snapshot_outlives_an_older_one() {
    let (_leader_directory, _, mut leader) = Fresh.build().await.unwrap();
    apply(&mut leader, [put_group(0, 0, "first"), put_group(1, 1, "second")]).await;
    let snapshot = leader.get_snapshot_builder().await.build_snapshot().await.unwrap();

    let (directory, store, mut follower) = Fresh.build().await.unwrap();
    apply(&mut follower, [put_group(0, 0, "first")]).await;
    let mut older = follower.get_snapshot_builder().await;
    follower.install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    older.build_snapshot().await.unwrap();

    drop((store, follower, older));
    let restarted = Machine::restore(open(&directory).await).unwrap();
    assert_eq!(*restarted.subscribe().borrow(), *leader.subscribe().borrow());
}

#[tokio::test]
async fn a_store_opens_only_for_its_node_and_in_a_known_format() {
    let directory = TempDir::new().unwrap();
    let refusal = async |peers, id| {
        open_store(&path(&directory), &list(peers, id)).await.err().map(|error| error.to_string())
    };
    let id = open(&directory).await.id();
    assert_eq!(open(&directory).await.id(), id);
    assert_eq!(refusal("n2-new:2;n0-moved:1", "n0").await, None);
    assert!(refusal("n0-a:1;n1-b:1", "n1").await.unwrap().contains(r#"belongs to node "n0""#));
    let renamed = StoreFile::locate(directory.path(), &list("m0-a:1", "m0"));
    assert!(renamed.unwrap_err().to_string().contains("waypost-n0"));
    open(&directory).await.write(|_| Ok(vec![Change::put("format", &3)])).await.unwrap();
    assert!(refusal("n0-a:1;n1-b:1", "n0").await.unwrap().contains("has format 3"));
}

#[tokio::test]
async fn damage_anywhere_in_the_file_is_reported_or_harmless() {
    let (directory, mut store, mut machine) = Fresh.build().await.unwrap();
    apply(&mut machine, [put_group(0, 0, "g")]).await;
    machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    store.save_vote(&openraft::Vote::new(13, 0)).await.unwrap();
    let expected = store.rows().clone();
    drop((store, machine));
    let (path, mut reported) = (path(&directory), 0);
    let whole = fs::read(&path).unwrap();
    let in_use = (0..whole.len()).filter(|&at| whole[at] != 0);
    let flips = in_use.step_by(23).map(|at| (at, vec![whole[at] ^ 1]));
    let pages = whole.chunks(4096).enumerate().filter(|(_, page)| page.iter().any(|&byte| byte != 0));
    for (at, bytes) in flips.chain(pages.map(|(number, page)| (number * 4096, vec![0; page.len()]))) {
        fs::write(&path, [&whole[..at], &bytes, &whole[at + bytes.len()..]].concat()).unwrap();
        match StoreFile::open(&path) {
            Ok((_, rows)) => assert_eq!(rows, expected, "at {at}"),
            Err(error) => {
                assert!(error.is_fault(), "at {at}: {error}");
                reported += 1;
            }
        }
    }
    assert!(reported > 10, "{reported}");
}

#[test]
fn an_answer_must_fit_the_call() {
    fn flaw<T: Answer>(json: &str) -> String {
        let ballot = format::Ballot { term: 2, candidate: 0, won: true };
        let call =
            Call::Append { ballot, after: None, records: vec![put_group(0, 0, "g").into()], committed: None };
        let checked = serde_json::from_str::<T>(json).unwrap().validate(&call);
        checked.map_or_else(|flaw| flaw.0.to_owned(), |()| "none".to_owned())
    }
    let ballot = |term: u64, candidate| format!(r#"{{"term":{term},"candidate":{candidate},"won":false}}"#);
    let at = |index: u64| format!(r#"{{"term":1,"leader":0,"index":{index}}}"#);
    let outvoted = |ballot| flaw::<AppendAnswer>(&format!(r#"{{"outvoted":{ballot}}}"#));
    let stored = |index| flaw::<AppendAnswer>(&format!(r#"{{"storedThrough":{}}}"#, at(index)));
    let vote = |ballot| flaw::<VoteAnswer>(&format!(r#"{{"ballot":{ballot},"granted":false,"last":null}}"#));
    for (found, expected) in [
        (outvoted(ballot(3, 1)), "none"),
        (outvoted(ballot(1, 1)), "not a higher one"),
        (stored(0), "none"),
        (stored(1), "not sent"),
        (flaw::<AppendAnswer>(r#""conflict""#), "start of the log"),
        (vote(ballot(u64::MAX, 1)), "out of range"),
        (flaw::<SnapshotAnswer>(&format!(r#"{{"seen":{}}}"#, ballot(u64::MAX, 2))), "out of range"),
    ] {
        assert!(found.contains(expected), "{found}, not {expected}");
    }
}

/// If this fails, a release can no longer read what an earlier one wrote.
#[tokio::test]
async fn the_store_keeps_format_2() {
    let (_directory, mut store, mut machine) = Fresh.build().await.unwrap();
    store.save_vote(&openraft::Vote::new_committed(7, 1)).await.unwrap();
    apply(&mut machine, [put_group(0, 0, "g")]).await;
    store.join(9).await.unwrap();
    machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    store.purge(position(0)).await.unwrap();
    let values = store.rows().values.clone().into_iter();
    let values = values.map(|(name, json)| format!("{name} {}", String::from_utf8(json).unwrap()));
    let expected = [
        "format 2",
        "groupId 9",
        r#"owner {"group":"","members":[],"id":"n0"}"#,
        r#"purged {"term":1,"leader":0,"index":0}"#,
        &format!(r#"snapshot {{"revision":1,"groups":{{"g":{GROUP}}}}}"#),
        r#"snapshotHeader {"id":"1","through":{"term":1,"leader":0,"index":0},"voters":[],"votersSince":null}"#,
        &format!("storeId {}", store.id()),
        r#"vote {"term":7,"candidate":1,"won":true}"#,
    ];
    assert_eq!(Vec::from_iter(values), expected);
}

/// If this fails, a group can no longer be upgraded one node at a time. Records are stored as they are sent.
#[test]
fn messages_keep_their_form() {
    fn assert_stable<T: Serialize + DeserializeOwned>(templates: &[&str]) {
        for template in templates {
            let json = (template.replace("BALLOT", r#"{"term":2,"candidate":1,"won":true}"#))
                .replace("AT", r#"{"term":2,"leader":1,"index":9}"#)
                .replace("NODES", r#"{"7":{"name":"n0","address":"a:1","store":7}}"#)
                .replace("GROUP", GROUP);
            assert_eq!(String::from_utf8(encode(&serde_json::from_str::<T>(&json).unwrap())).unwrap(), json);
        }
    }
    assert_stable::<Call>(&[
        r#""probe""#,
        r#"{"vote":{"ballot":BALLOT,"last":AT}}"#,
        r#"{"append":{"ballot":BALLOT,"after":AT,"records":[{"at":AT,"content":"blank"},{"at":AT,"content":{"voters":[[0,1,2]]}},{"at":AT,"content":{"proposal":{"revision":5,"groups":{"a":GROUP,"b":null}}}}],"committed":null}}"#,
        r#"{"snapshot":{"ballot":BALLOT,"header":{"id":"10","through":AT,"voters":[[0]],"votersSince":AT},"offset":0,"base64":"e30=","done":true}}"#,
        r#""brokerLost""#,
        r#"{"sightings":{"broker-a":"c"}}"#,
        r#"{"preVote":{"ballot":BALLOT,"last":AT}}"#,
        r#"{"vote":{"ballot":BALLOT,"last":AT,"transfer":true}}"#,
        r#"{"transferLeader":{"ballot":BALLOT,"to":7,"last":AT}}"#,
        r#"{"append":{"ballot":BALLOT,"after":AT,"records":[{"at":AT,"content":{"members":{"voters":[[7]],"nodes":NODES}}}],"committed":null}}"#,
        r#"{"snapshot":{"ballot":BALLOT,"header":{"id":"10","through":AT,"voters":[[7]],"votersSince":AT,"nodes":NODES},"offset":0,"base64":"e30=","done":true}}"#,
    ]);
    assert_stable::<ProbeAnswer>(&[
        r#"{"last":AT,"node":{"store":7,"number":7,"groupId":9,"hasHistory":true,"list":["n0"],"members":{"n0":"a:1"},"leadsIn":2,"holdsElections":false,"failure":null}}"#,
    ]);
    let released = r#"{"groups":{"a":{"1":{"heard":{"epoch":1,"maxOffset":2,"priority":3}},"2":{"lost":"closed"},"3":{"lost":"expired"}}},"isComplete":true}"#;
    let more = r#""priority":3,"confirmOffset":-1,"address":"","timeoutMillis":10000,"ageMillis":0"#;
    let written = encode(&serde_json::from_str::<crate::controller::rules::Sightings>(released).unwrap());
    assert_eq!(
        String::from_utf8(written).unwrap(),
        released.replace(r#""priority":3"#, more).replace(r#""isC"#, r#""lastHeartbeats":{},"isC"#)
    );
    assert_stable::<VoteAnswer>(&[r#"{"ballot":BALLOT,"granted":true,"last":AT}"#]);
    assert_stable::<AppendAnswer>(&[
        r#""stored""#,
        r#"{"storedThrough":AT}"#,
        r#""conflict""#,
        r#"{"outvoted":BALLOT}"#,
    ]);
    assert_stable::<SnapshotAnswer>(&[r#"{"seen":BALLOT}"#, r#""startOver""#]);
}
