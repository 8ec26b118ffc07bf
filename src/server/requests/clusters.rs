//! Clusters and broker groups: who is in them, and their write permission.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::handler::Call;
use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::routes::PermEdit;
use crate::server::events::ServerEvent;
use crate::server::lookup::client_address;
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::server::shared_bodies::BodyKey;
use crate::wire::body::{MemberGroup, MemberGroupReply};
use crate::wire::code::response;
use crate::wire::{AS_REGISTERED_FIELD, JsonForm};

pub async fn info(server: &Arc<NameServer>, Call { request, .. }: &mut Call) -> Outcome {
    let client = client_address(request.header.to_lookup().fields.as_client, &request.peer);
    let (version, key) = {
        let routes = server.routes.view();
        (routes.group_generation(), BodyKey::ClusterInfo(routes.address_map().network_of(client)))
    };
    let encode =
        move |server: &NameServer| JsonForm::Legacy.encode(&server.routes.view().cluster_info(client));
    Ok(Reply::success().body(server.shared_body(Work::Query, key, version, encode).await))
}

pub fn member_group(server: &NameServer, request: &IncomingRequest) -> Outcome {
    let (cluster, broker_name) = (request.name("clusterName")?, request.name("brokerName")?);
    let (group, nobody) = (server.routes.view().group(broker_name), BTreeMap::new());
    let broker_addrs = group.as_ref().map_or(&nobody, |group| &group.data.broker_addrs);
    // Upstream forgets to clear this placeholder.
    Ok(Reply::new(response::SUCCESS, "not set any response code")
        .json(&MemberGroupReply { broker_member_group: MemberGroup { broker_addrs, broker_name, cluster } }))
}

pub async fn wipe_write_perm(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let topics = edit_perm(server, call, PermEdit::WipeWrite).await?;
    Ok(Reply::success().fields([("wipeTopicCount", topics.to_string())]))
}

pub async fn add_write_perm(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let restores = call.request.fields().switch(AS_REGISTERED_FIELD) == Some(true);
    let topics =
        edit_perm(server, call, if restores { PermEdit::Restore } else { PermEdit::AddWrite }).await?;
    let echo = restores.then(|| (AS_REGISTERED_FIELD, true.to_string()));
    Ok(Reply::success().fields([("addTopicCount", topics.to_string())].into_iter().chain(echo)))
}

/// Gives the number of the group's topics.
async fn edit_perm(server: &Arc<NameServer>, call: &Call, edit: PermEdit) -> Result<usize, Reply> {
    let (name, by) = (call.request.name("brokerName")?.to_owned(), call.request.peer);
    let is_held = server.config.current().hold_wiped_write_perm;
    if is_held {
        let name = name.clone();
        let saved = call.on_disk(server, move |server, _| {
            server.held_drains.record(&name, edit, by).map_err(Reply::error)
        });
        saved.await?;
    }
    let edited = server.write(move |registry, server| {
        if is_held && edit == PermEdit::WipeWrite {
            registry.drains().hold(&name);
        }
        let topics = registry.edit_perm(&name, edit);
        server.events.record(ServerEvent::PermEdited { by, name, edit, topics });
        topics
    });
    Ok(edited.await)
}
