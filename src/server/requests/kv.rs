//! The KV store.

use std::fmt::Display;

use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::server::tasks::context::{DiskContext, QueryContext};
use crate::wire::body::KvList;
use crate::wire::code::response;

pub fn get(context: &mut QueryContext, request: &IncomingRequest) -> Outcome {
    let (namespace, key) = (request.name("namespace")?, request.name("key")?);
    match context.kv.table().get(namespace, key) {
        Some(value) => Ok(Reply::success().fields([("value", value.to_owned())])),
        None => Err(not_found(format_args!("{namespace} Key: {key}")).fields([])),
    }
}

pub fn list(context: &mut QueryContext, request: &IncomingRequest) -> Outcome {
    let namespace = request.name("namespace")?;
    match context.kv.table().namespace(namespace) {
        Some(table) => Ok(Reply::success().json(&KvList { table })),
        None => Err(not_found(namespace)),
    }
}

pub fn put(disk: &mut DiskContext, request: &IncomingRequest) -> Outcome {
    let (namespace, key) = key_to_change(request)?;
    disk.kv.put(namespace, key, request.fields().require("value")?).map_err(Reply::error)?;
    request.log_change(format_args!("set the key {key:?} of namespace {namespace:?}"));
    Ok(Reply::success())
}

pub fn delete(disk: &mut DiskContext, request: &IncomingRequest) -> Outcome {
    let (namespace, key) = key_to_change(request)?;
    disk.kv.delete(namespace, key).map_err(Reply::error)?;
    request.log_change(format_args!("deleted the key {key:?} of namespace {namespace:?}"));
    Ok(Reply::success())
}

fn key_to_change<'r>(request: &'r IncomingRequest) -> Result<(&'r str, &'r str), Reply> {
    if request.fields().get("namespace").and(request.fields().get("key")).is_none() {
        return Err(Reply::error("namespace or key is null"));
    }
    Ok((request.name("namespace")?, request.name("key")?))
}

fn not_found(what: impl Display) -> Reply {
    Reply::new(response::QUERY_NOT_FOUND, format_args!("No config item, Namespace: {what}"))
}
