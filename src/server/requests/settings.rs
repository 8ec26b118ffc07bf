//! Reading and changing the settings.

use std::sync::Arc;

use super::handler::Call;
use crate::net::reply::{Body, Outcome, Reply};
use crate::server::name_server::NameServer;

pub async fn list(server: &Arc<NameServer>, _: &mut Call) -> Outcome {
    Ok(Reply::success().body(Body::Own(server.config.to_properties().into_bytes())))
}

pub async fn update(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    call.on_disk(server, |server, request| request.update_settings(&server.config)).await
}
