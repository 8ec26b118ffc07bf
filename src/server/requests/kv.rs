//! The KV store.

use std::fmt::Display;
use std::sync::Arc;

use super::handler::Call;
use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::server::shared_bodies::BodyKey;
use crate::wire::JsonForm;
use crate::wire::body::KvList;
use crate::wire::code::response;

pub async fn get(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let (namespace, key) = (call.request.name("namespace")?.to_owned(), call.request.name("key")?.to_owned());
    let read = move |server: &NameServer| match server.kv.table().get(&namespace, &key) {
        Some(value) => Ok(Reply::success().fields([("value", value.to_owned())])),
        None => Err(not_found(format_args!("{namespace} Key: {key}")).fields([])),
    };
    server.blocking(Work::Query, read).await
}

pub async fn list(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let namespace = call.request.name("namespace")?;
    let (version, table) = server.kv.versioned(namespace);
    table.ok_or_else(|| not_found(namespace))?;
    let (key, namespace) = (BodyKey::KvList(namespace.to_owned()), namespace.to_owned());
    let encode = move |server: &NameServer| {
        let table = server.kv.table().namespace(&namespace).cloned().unwrap_or_default();
        JsonForm::Legacy.encode(&KvList { table: &*table })
    };
    Ok(Reply::success().body(server.shared_body(Work::List, key, version, encode).await))
}

pub async fn put(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    call.on_disk(server, |server, request| {
        let (namespace, key) = key_to_change(request)?;
        server.kv.put(namespace, key, request.fields().require("value")?).map_err(Reply::error)?;
        request.log_change(format_args!("set the key {key:?} of namespace {namespace:?}"));
        Ok(Reply::success())
    })
    .await
}

pub async fn delete(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    call.on_disk(server, |server, request| {
        let (namespace, key) = key_to_change(request)?;
        server.kv.delete(namespace, key).map_err(Reply::error)?;
        request.log_change(format_args!("deleted the key {key:?} of namespace {namespace:?}"));
        Ok(Reply::success())
    })
    .await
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
