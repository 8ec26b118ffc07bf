//! Requests about the group of Controllers itself.

use std::sync::atomic::Ordering::Relaxed;

use crate::config::ControllerType;
use crate::controller::node::Undecided;
use crate::controller::peer_calls;
use crate::controller::peer_list::PeerList;
use crate::controller::port::{Port, Sender};
use crate::controller::raft::Envelope;
use crate::controller::status::{self, Overview};
use crate::net::IncomingRequest;
use crate::net::reply::{Body, Outcome, Reply};
use crate::util::throttled;
use crate::wire::JsonForm;
use crate::wire::code::response::NO_PERMISSION;

pub async fn metadata(Port { node, .. }: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    node.has_remote_callers.fetch_or(!request.peer.socket.ip().is_loopback(), Relaxed);
    let leader = node.leadership.leader().and_then(|name| Some(name.clone()).zip(node.peers.address(&name)));
    let PeerList { own_name, group, .. } = &node.peers.list;
    let entry = |(name, address)| match node.config.current().controller_type {
        ControllerType::DLedger => format!("{name}:{address};"),
        ControllerType::JRaft => format!("{address};"),
    };
    let mut fields = vec![
        ("isLeader", leader.as_ref().is_some_and(|(name, _)| name == own_name).to_string()),
        ("peers", node.peers.group_addresses().iter().map(entry).collect()),
    ];
    if !group.is_empty() {
        fields.push(("group", group.clone()));
    }
    if let Some((name, address)) = leader {
        fields.extend([("controllerLeaderId", name), ("controllerLeaderAddress", address)]);
    }
    Ok(Reply::success().fields(fields))
}

pub async fn message(port: &Port, request: &IncomingRequest<'_>, sender: &Sender) -> Outcome {
    let envelope = verify_peer(port, request, sender).map_err(|cause| {
        throttled!(WARN, "refused a Raft message from {}: {cause:?}", request.peer);
        Reply::new(NO_PERMISSION, format_args!("the Raft message is refused: {cause}"))
    })?;
    let answer = peer_calls::answer(&port.node, &envelope, &request.body).await.map_err(|cause| {
        throttled!(WARN, "refused a Raft message from Controller {}: {:?}", envelope.from, cause.to_string());
        Reply::error(cause)
    })?;
    Ok(Reply::success().body(Body::Own(answer)))
}

fn verify_peer(port: &Port, request: &IncomingRequest, sender: &Sender) -> Result<Envelope, String> {
    let envelope = port.node.peers.recognize(|name| request.fields().get(name).map(|value| &**value))?;
    let mut verified = sender.verified_peer.lock();
    if verified.as_ref() != Some(&envelope.from) {
        port.peer_hosts.verify(&envelope.from, request.peer.socket.ip())?;
        *verified = Some(envelope.from.clone());
    }
    Ok(envelope)
}

pub async fn overview(Port { node, .. }: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let wants_groups = request.fields().switch("groups") == Some(true);
    let groups = if wants_groups { status::groups(node).await.ok() } else { None };
    Ok(Reply::success()
        .body(Body::Own(JsonForm::Standard.encode(&Overview { status: status::status(node), groups }))))
}

pub async fn transfer_leader(Port { node, .. }: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let wanted = request.fields().get("id").map(|_| request.name("id")).transpose()?;
    node.confirm_reading().await?;
    let leader = match wanted {
        Some(own) if own == node.peers.list.own_name => own.to_owned(),
        to => node.leadership.hand_over(to).await.map_err(Reply::error)?,
    };
    request.log_change(format_args!("had the lead handed to Controller {leader}"));
    Ok(Reply::success().fields([("id", leader)]))
}

pub async fn add(Port { node, .. }: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let (name, address) = (request.name("id")?, request.name("address")?);
    node.confirm_reading().await?;
    node.leadership.add_member(name, address).await.map_err(Reply::error)?;
    request.log_change(format_args!("added Controller {name:?} at {address}"));
    Ok(Reply::success())
}

pub async fn remove(Port { node, .. }: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let name = request.name("id")?;
    node.confirm_reading().await?;
    if name == node.peers.list.own_name {
        // The sender then asks the new leader.
        node.leadership.hand_over(None).await.map_err(Reply::error)?;
        return Err(Undecided::NotLeader.into());
    }
    node.leadership.remove_member(name).await.map_err(Reply::error)?;
    request.log_change(format_args!("removed Controller {name:?}"));
    Ok(Reply::success())
}
