use std::time::Duration;

use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::testing::{StoreBuilder, Suite};
use openraft::{CommittedLeaderId, EntryPayload, RaftSnapshotBuilder};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::format::{Entry, LogId, encode};
use super::message::{AppendAnswer, Call, ProbeAnswer, SnapshotAnswer, VoteAnswer};
use super::store::{Stored, VALUES, put};
use super::validate::Answer;
use super::*;
use crate::Config;

const GROUP: &str = r#"{"cluster":"c","replicas":{"1":{"address":"a:1","checkCode":"a:1;5"}},"nextId":2,"master":1,"masterEpoch":3,"inSync":[1],"inSyncEpoch":4}"#;

fn roster(peers: &str, id: &str) -> Roster {
    let mut config = Config::default();
    config.set("controllerDLegerPeers", peers).unwrap();
    config.set("controllerDLegerSelfId", id).unwrap();
    Roster::new(config.settings()).unwrap()
}

fn open(directory: &TempDir) -> Store {
    Store::open(directory.path(), &mut roster("n0-a:1;n1-b:1", "n0")).unwrap()
}

fn position(index: u64) -> LogId {
    LogId::new(CommittedLeaderId::new(1, 0), index)
}

fn put_group(index: u64, revision: u64, name: &str) -> Entry {
    let groups = [(name.to_owned(), Some(serde_json::from_str(GROUP).unwrap()))].into();
    Entry { log_id: position(index), payload: EntryPayload::Normal(Proposal { revision, groups }) }
}

struct Fresh;

impl StoreBuilder<Types, Store, Machine, TempDir> for Fresh {
    async fn build(&self) -> Stored<(TempDir, Store, Machine)> {
        let directory = TempDir::new().unwrap();
        let store = open(&directory);
        Ok((directory, store.clone(), Machine::restore(store).await?))
    }
}

#[test]
fn passes_openrafts_storage_suite() {
    Suite::test_all(Fresh).unwrap();
}

#[tokio::test]
async fn a_proposal_is_void_on_any_state_but_its_own() {
    let (_directory, _, mut machine) = Fresh.build().await.unwrap();
    let entries = [put_group(0, 0, "first"), put_group(1, 0, "late"), put_group(2, 1, "second")];
    assert_eq!(machine.apply(entries).await.unwrap(), [true, false, true]);
    assert_eq!(Vec::from_iter(machine.subscribe().borrow().groups.keys()), ["first", "second"]);
}

#[tokio::test]
async fn a_received_snapshot_is_saved_before_the_purge_and_outlives_an_older_one() {
    let (_leader_directory, _, mut leader) = Fresh.build().await.unwrap();
    leader.apply([put_group(0, 0, "first"), put_group(1, 1, "second")]).await.unwrap();
    let snapshot = leader.get_snapshot_builder().await.build_snapshot().await.unwrap();

    let (directory, mut store, mut follower) = Fresh.build().await.unwrap();
    follower.apply([put_group(0, 0, "first")]).await.unwrap();
    let mut older = follower.get_snapshot_builder().await;
    follower.begin_receiving_snapshot().await.unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(100), store.purge(position(1))).await.is_err());
    follower.install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    store.purge(position(1)).await.unwrap();
    older.build_snapshot().await.unwrap();

    drop((store, follower, older));
    let restarted = Machine::restore(open(&directory)).await.unwrap();
    assert_eq!(*restarted.subscribe().borrow(), *leader.subscribe().borrow());
}

#[tokio::test]
async fn a_store_opens_only_for_its_node_and_in_its_format() {
    let directory = TempDir::new().unwrap();
    let refusal = |peers, id| {
        Store::open(directory.path(), &mut roster(peers, id)).err().map(|error| error.to_string())
    };
    drop(open(&directory));
    assert_eq!(refusal("n1-moved:2;n0-moved:1", "n0"), None);
    for (peers, id) in [("n0-a:1;n1-b:1", "n1"), ("n0-a:1", "n0")] {
        assert!(refusal(peers, id).unwrap().contains(r#"belongs to node "n0" of ["n0", "n1"]"#));
    }
    open(&directory).write(|transaction| put(transaction, "format", &2)).await.unwrap();
    assert!(refusal("n0-a:1;n1-b:1", "n0").unwrap().contains("has format 2"));
}

#[tokio::test]
async fn the_stores_list_of_members_numbers_the_nodes() {
    let directory = TempDir::new().unwrap();
    let owner = serde_json::json!({"group": "", "members": ["n1", "n0"], "id": "n0"});
    open(&directory).write(move |transaction| put(transaction, "owner", &owner)).await.unwrap();
    let mut roster = roster("n0-a:1;n1-b:1", "n0");
    Store::open(directory.path(), &mut roster).unwrap();
    assert_eq!((roster.own_number, &*roster.own().id, &*roster.member(0).address), (1, "n0", "b:1"));
}

#[test]
fn an_answer_must_fit_the_group_and_the_call() {
    fn flaw<T: Answer>(json: &str) -> String {
        let ballot = format::Ballot { term: 2, candidate: 0, won: true };
        let call =
            Call::Append { ballot, after: None, records: vec![put_group(0, 0, "g").into()], committed: None };
        let checked =
            serde_json::from_str::<T>(json).unwrap().validate(&roster("n0-a:1;n1-b:1", "n0"), &call);
        checked.map_or_else(|flaw| flaw.0.to_owned(), |()| "none".to_owned())
    }
    let ballot = |term: u64, candidate| format!(r#"{{"term":{term},"candidate":{candidate},"won":false}}"#);
    let at = |index: u64| format!(r#"{{"term":1,"leader":0,"index":{index}}}"#);
    let outvoted = |ballot| flaw::<AppendAnswer>(&format!(r#"{{"outvoted":{ballot}}}"#));
    let stored = |index| flaw::<AppendAnswer>(&format!(r#"{{"storedThrough":{}}}"#, at(index)));
    let vote = |ballot| flaw::<VoteAnswer>(&format!(r#"{{"ballot":{ballot},"granted":false,"last":null}}"#));
    for (found, expected) in [
        (outvoted(ballot(3, 1)), "none"),
        (outvoted(ballot(3, 9)), "no member"),
        (outvoted(ballot(1, 1)), "not a higher one"),
        (stored(0), "none"),
        (stored(1), "not sent"),
        (flaw::<AppendAnswer>(r#""conflict""#), "start of the log"),
        (vote(ballot(u64::MAX, 1)), "out of range"),
        (flaw::<SnapshotAnswer>(&format!(r#"{{"seen":{}}}"#, ballot(3, 2))), "no member"),
        (flaw::<ProbeAnswer>(&format!(r#"{{"last":{}}}"#, at(u64::MAX))), "out of range"),
    ] {
        assert!(found.contains(expected), "{found}, not {expected}");
    }
}

/// If this fails, a release can no longer read what an earlier one wrote.
#[tokio::test]
async fn the_store_keeps_format_1() {
    let (_directory, mut store, mut machine) = Fresh.build().await.unwrap();
    store.save_vote(&openraft::Vote::new_committed(7, 1)).await.unwrap();
    machine.apply([put_group(0, 0, "g")]).await.unwrap();
    machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    store.purge(position(0)).await.unwrap();
    let values = store.read(|transaction| {
        let table = transaction.open_table(VALUES)?;
        let rows = redb::ReadableTable::iter(&table)?.map(Result::unwrap);
        Ok(rows
            .map(|(name, json)| format!("{} {}", name.value(), str::from_utf8(json.value()).unwrap()))
            .collect::<Vec<_>>())
    });
    let expected = [
        "format 1",
        r#"owner {"group":"","members":["n0","n1"],"id":"n0"}"#,
        r#"purged {"term":1,"leader":0,"index":0}"#,
        &format!(r#"snapshot {{"revision":1,"groups":{{"g":{GROUP}}}}}"#),
        r#"snapshotHeader {"id":"1","through":{"term":1,"leader":0,"index":0},"voters":[],"votersSince":null}"#,
        r#"vote {"term":7,"candidate":1,"won":true}"#,
    ];
    assert_eq!(values.await.unwrap(), expected);
}

/// If this fails, a group can no longer be upgraded one node at a time. Records are stored as they are sent.
#[test]
fn messages_keep_version_1() {
    fn assert_stable<T: Serialize + DeserializeOwned>(templates: &[&str]) {
        for template in templates {
            let json = (template.replace("BALLOT", r#"{"term":2,"candidate":1,"won":true}"#))
                .replace("AT", r#"{"term":2,"leader":1,"index":9}"#)
                .replace("GROUP", GROUP);
            assert_eq!(String::from_utf8(encode(&serde_json::from_str::<T>(&json).unwrap())).unwrap(), json);
        }
    }
    assert_stable::<ProbeAnswer>(&[r#"{"last":AT}"#, r#"{"last":null}"#]);
    assert_stable::<Call>(&[
        r#""probe""#,
        r#"{"vote":{"ballot":BALLOT,"last":AT}}"#,
        r#"{"append":{"ballot":BALLOT,"after":AT,"records":[{"at":AT,"content":"blank"},{"at":AT,"content":{"voters":[[0,1,2]]}},{"at":AT,"content":{"proposal":{"revision":5,"groups":{"a":GROUP,"b":null}}}}],"committed":null}}"#,
        r#"{"snapshot":{"ballot":BALLOT,"header":{"id":"10","through":AT,"voters":[[0]],"votersSince":AT},"offset":0,"base64":"e30=","done":true}}"#,
    ]);
    assert_stable::<VoteAnswer>(&[r#"{"ballot":BALLOT,"granted":true,"last":AT}"#]);
    assert_stable::<AppendAnswer>(&[
        r#""stored""#,
        r#"{"storedThrough":AT}"#,
        r#""conflict""#,
        r#"{"outvoted":BALLOT}"#,
    ]);
    assert_stable::<SnapshotAnswer>(&[r#"{"seen":BALLOT}"#, r#""startOver""#]);
}
