//! Who asks for what.

use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::server::tasks::context::QueryContext;

pub fn report(context: &mut QueryContext, _: &IncomingRequest) -> Outcome {
    Ok(Reply::success().json(&context.clients.collect().map_err(Reply::error)?))
}
