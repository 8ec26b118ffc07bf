//! The replies that upstream gives brokers and `mqadmin`. A refusal carries the fields that were set before it.

pub mod body;

use self::body::{Elected, ReplicaInfo, ReplicasInfo, SyncStateData, SyncStateSet};
use crate::controller::rules::{
    Command, Decision, Election, FIRST_ID, Findings, Rejection, Replica, ReplicaGroup,
};
use crate::net::remoting;
use crate::net::reply::{Body, Reply};
use crate::wire::JsonForm;
use crate::wire::body::MemberGroup;
use crate::wire::code::controller::request::NOTIFY_BROKER_ROLE_CHANGED;

type Field = (&'static str, String);

pub fn reply_to(name: &str, command: &Command, decision: &Decision) -> Reply {
    let reply = decision.verdict.as_ref().map_or_else(|no| Reply::new(no.code(), no), |()| Reply::success());
    let is_answered = matches!(decision.verdict, Ok(()) | Err(Rejection::MasterStillExists(..)));
    let group = decision.group.as_ref().filter(|_| is_answered);
    let echo = |cluster: &str| vec![("clusterName", cluster.to_owned()), ("brokerName", name.to_owned())];
    match (command, group) {
        (Command::NextId { cluster }, _) => {
            let next_id = group.map_or(FIRST_ID, |group| group.next_id);
            reply.fields([echo(cluster), vec![("nextBrokerId", next_id.to_string())]].concat())
        }
        (Command::ApplyId { cluster, .. }, _) | (Command::Register { cluster, .. }, None) => {
            reply.fields(echo(cluster))
        }
        (Command::Register { cluster, .. }, Some(group)) => {
            let role = if decision.gives_roles() { role_fields(group) } else { Vec::new() };
            reply.fields([echo(cluster), role].concat()).json(&SyncStateSet::from(group))
        }
        (Command::Describe, Some(group)) => {
            reply.fields(master_fields(group)).json(&SyncStateSet::from(group))
        }
        (Command::Elect(election), Some(group)) => {
            let addresses =
                group.replicas.iter().map(|(&id, replica)| (id, replica.address.clone())).collect();
            let members =
                MemberGroup { broker_addrs: &addresses, broker_name: name, cluster: &group.cluster };
            let broker_member_group = decision.verdict.is_ok().then_some(members);
            let body = Elected { broker_member_group, sync_state_set: &group.in_sync };
            // `mqadmin electMaster` of 5.5.0 fails on the bare keys that its own Controller sends.
            let form = if matches!(election, Election::Admin { .. }) {
                JsonForm::Standard
            } else {
                JsonForm::Legacy
            };
            reply.fields(role_fields(group)).body(Body::Own(form.encode(&body)))
        }
        (Command::AlterInSync { .. }, Some(group)) => reply
            .fields([("newSyncStateSetEpoch", group.in_sync_epoch.to_string())])
            .json(&SyncStateSet::from(group)),
        (Command::AlterInSync { .. }, None) => reply.fields([("newSyncStateSetEpoch", "0".to_owned())]),
        (Command::Describe | Command::Elect(_), None) => reply.fields([]),
        (Command::Clean { .. } | Command::Rebuild { .. }, _) => reply,
    }
}

pub fn role_notice(group: &ReplicaGroup) -> remoting::Request {
    let notice = remoting::Request::new(NOTIFY_BROKER_ROLE_CHANGED);
    let notice = notice.body(JsonForm::Legacy.encode(&SyncStateSet::from(group)));
    role_fields(group).into_iter().fold(notice, |notice, (name, value)| notice.field(name, value))
}

fn master_fields(group: &ReplicaGroup) -> Vec<Field> {
    let id = group.master.map(|id| ("masterBrokerId", id.to_string()));
    let address = group.master_address().map(|address| ("masterAddress", address.to_owned()));
    id.into_iter().chain(address).chain([("masterEpoch", group.master_epoch.to_string())]).collect()
}

fn role_fields(group: &ReplicaGroup) -> Vec<Field> {
    [master_fields(group), vec![("syncStateSetEpoch", group.in_sync_epoch.to_string())]].concat()
}

pub fn describe_groups<'a>(groups: impl Iterator<Item = (&'a String, &'a ReplicaGroup, Findings)>) -> Reply {
    let describe = |(name, group, findings): (&String, &ReplicaGroup, Findings)| {
        let replica_info = |(id, replica): (&i64, &Replica)| ReplicaInfo {
            alive: findings.of(*id).is_heard(),
            broker_address: replica.address.clone(),
            broker_id: *id,
            broker_name: name.clone(),
        };
        let (in_sync_replicas, not_in_sync_replicas) =
            group.replicas.iter().map(replica_info).partition(|info| group.in_sync.contains(&info.broker_id));
        let info = ReplicasInfo {
            in_sync_replicas,
            master_address: group.master_address().map(str::to_owned),
            master_broker_id: group.master,
            master_epoch: group.master_epoch,
            not_in_sync_replicas,
            sync_state_set_epoch: group.in_sync_epoch,
        };
        (name.clone(), info)
    };
    Reply::success().json(&SyncStateData { replicas_info_table: groups.map(describe).collect() })
}
