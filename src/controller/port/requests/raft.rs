//! Requests about the group of Controllers itself.

use crate::controller::port::Port;
use crate::controller::port::sender::Sender;
use crate::controller::protocol;
use crate::controller::raft::Envelope;
use crate::controller::roster::NodeNumber;
use crate::net::IncomingRequest;
use crate::net::reply::{Body, Outcome, Reply};
use crate::util::throttled;
use crate::wire::code::response::NO_PERMISSION;

pub async fn metadata(port: &Port, _: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    Ok(protocol::metadata(&port.node.monitor.roster, port.node.monitor.leader()))
}

pub async fn message(port: &Port, request: &IncomingRequest<'_>, sender: &Sender) -> Outcome {
    let node = verify_peer(port, request, sender).map_err(|cause| {
        throttled!(WARN, "refused a Raft message from {}: {cause:?}", request.peer);
        Reply::new(NO_PERMISSION, format_args!("the Raft message is refused: {cause}"))
    })?;
    let answer = port.inbox.answer(node, &request.body).await.map_err(Reply::error)?;
    Ok(Reply::success().body(Body::Own(answer)))
}

fn verify_peer(port: &Port, request: &IncomingRequest, sender: &Sender) -> Result<NodeNumber, String> {
    let node = Envelope::check(&port.node.monitor.roster, request.fields())?;
    let mut verified = sender.verified_peer.lock();
    if *verified != Some(node) {
        port.peers.verify(node, request.peer.socket.ip())?;
        *verified = Some(node);
    }
    Ok(node)
}
