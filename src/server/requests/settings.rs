//! Reading and changing the settings.

use crate::net::IncomingRequest;
use crate::net::reply::{Body, Outcome, Reply};
use crate::server::tasks::context::{DiskContext, QueryContext};

pub fn list(context: &mut QueryContext, _: &IncomingRequest) -> Outcome {
    Ok(Reply::success().body(Body::Own(context.config.to_properties().into_bytes())))
}

pub fn update(disk: &mut DiskContext, request: &IncomingRequest) -> Outcome {
    request.update_settings(&disk.config)
}
