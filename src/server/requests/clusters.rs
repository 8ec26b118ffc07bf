//! Clusters and broker groups: who is in them, and their write permission.

use std::collections::BTreeMap;

use super::handler::WorkerHandlerContext;
use crate::config::Settings;
use crate::net::reply::{Outcome, Reply};
use crate::net::{IncomingRequest, Peer};
use crate::routes::PermEdit;
use crate::server::journal::{ChangeKind, record_change};
use crate::server::lookup::client_address;
use crate::server::tasks::CachedBody;
use crate::server::tasks::context::{QueryContext, WriterContext};
use crate::server::tasks::job::JobStep;
use crate::wire::JsonForm;
use crate::wire::body::{MemberGroup, MemberGroupReply};
use crate::wire::code::response;

pub fn info(context: &mut QueryContext, request: &IncomingRequest) -> Outcome {
    let (routes, client) =
        (context.routes.view(), client_address(request.header.to_lookup().fields.as_client, &request.peer));
    let (generation, network) = (routes.group_generation(), routes.address_map().network_of(client));
    let cached = context.cluster_info.entry(network).or_insert_with(|| CachedBody::new(&context.budget));
    Ok(Reply::success()
        .body(cached.get_or_encode(generation, || JsonForm::Legacy.encode(&routes.cluster_info(client)))))
}

pub fn member_group(context: &WorkerHandlerContext, request: &IncomingRequest) -> Outcome {
    let (cluster, broker_name) = (request.name("clusterName")?, request.name("brokerName")?);
    let (group, nobody) = (context.routes.view().group(broker_name), BTreeMap::new());
    let broker_addrs = group.as_ref().map_or(&nobody, |group| &group.data.broker_addrs);
    // Upstream forgets to clear this placeholder.
    Ok(Reply::new(response::SUCCESS, "not set any response code")
        .json(&MemberGroupReply { broker_member_group: MemberGroup { broker_addrs, broker_name, cluster } }))
}

pub fn wipe_write_perm(request: &IncomingRequest, settings: &Settings) -> Result<JobStep, Reply> {
    edit_perm(request, PermEdit::WipeWrite, settings)
}

pub fn add_write_perm(request: &IncomingRequest, settings: &Settings) -> Result<JobStep, Reply> {
    edit_perm(request, PermEdit::AddWrite, settings)
}

/// With `holdWipedWritePerm`, the edit is on disk before the writer applies it.
fn edit_perm(request: &IncomingRequest, edit: PermEdit, settings: &Settings) -> Result<JobStep, Reply> {
    let (name, peer) = (request.name("brokerName")?.to_owned(), request.peer);
    let write =
        move |name: String| JobStep::Write(Box::new(move |writer| Ok(apply(writer, &name, edit, peer))));
    if !settings.hold_wiped_write_perm {
        return Ok(write(name));
    }
    Ok(JobStep::Disk(Box::new(move |disk| {
        disk.held_drains.record(&name, edit, peer, &disk.config.current()).map_err(Reply::error)?;
        Ok(write(name))
    })))
}

fn apply(writer: &mut WriterContext, name: &str, edit: PermEdit, peer: Peer) -> JobStep {
    if edit == PermEdit::WipeWrite && writer.config.current().hold_wiped_write_perm {
        writer.registry.drains().hold(name);
    }
    let count = writer.registry.edit_perm(name, edit);
    let (field, verb, kind) = match edit {
        PermEdit::WipeWrite => ("wipeTopicCount", "wiped", ChangeKind::Drained),
        PermEdit::AddWrite => ("addTopicCount", "added", ChangeKind::Undrained),
    };
    record_change!(
        writer.journal,
        INFO,
        kind,
        "{peer} {verb} the write permission of {name:?} (topics: {count})"
    );
    JobStep::Reply(Reply::success().fields([(field, count.to_string())]))
}
