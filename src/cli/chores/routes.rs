//! `drain`, `undrain` and `delete-topic`.

use std::process::ExitCode;

use super::{on_each, one_line};
use crate::cli::servers::{Outcome, Servers, UNKNOWN_OUTCOME};
use crate::cli::table::count;
use crate::net::remoting::Request;
use crate::util::{nearest, quoted};
use crate::wire::AS_REGISTERED_FIELD;
use crate::wire::body::ClusterInfo;
use crate::wire::code::request;
use crate::wire::state::Drain;

pub async fn drain(name: &str, even_if_absent: bool, servers: &Servers) -> Outcome<ExitCode> {
    // A mistyped name must not leave a held drain behind. One server that knows it is enough, as others may just have started.
    let known = servers.results(async |server| {
        Ok(server.ask(Request::new(request::GET_BROKER_CLUSTER_INFO)).await?.json::<ClusterInfo>()?)
    });
    let names: Vec<_> =
        known.await?.into_iter().flat_map(|info| info.broker_addr_table.into_keys()).collect();
    on_each(servers, one_line, async |server| {
        if !even_if_absent && !names.iter().any(|known| known == name) {
            server.state().await?;
            let near = nearest(name, names.iter().map(String::as_str));
            let hint = near.first().map(|near| format!("; the nearest is {near:?}")).unwrap_or_default();
            return Err(format!("no server has the broker group {name:?}{hint}").into());
        }
        let request = Request::new(request::WIPE_WRITE_PERM_OF_BROKER).field("brokerName", name);
        let edited: usize = server.change(request).await?.field("wipeTopicCount")?;
        let topics = count(edited, "topic");
        let state = server.state().await.map_err(|error| {
            format!("{UNKNOWN_OUTCOME}it drained {topics} of {name:?}, but did not say for how long: {error}")
        })?;
        match (edited, state.drains.get(name)) {
            (_, Some(Drain::Held)) => Ok(format!("drained {topics} of {name:?}, until undrain")),
            (0, _) if even_if_absent => Err("it does not run with holdWipedWritePerm=true".into()),
            (0, _) => unknown_group(name),
            _ => Ok(format!("drained {topics} of {name:?}, until it next changes a topic or reconnects")),
        }
    })
    .await
}

pub async fn undrain(name: &str, servers: &Servers) -> Outcome<ExitCode> {
    on_each(servers, one_line, async |server| {
        let was_drained = server.state().await?.drains.contains_key(name);
        let request = Request::new(request::ADD_WRITE_PERM_OF_BROKER).field("brokerName", name);
        let response = server.change(request.field(AS_REGISTERED_FIELD, true)).await?;
        let edited: usize = response.field("addTopicCount")?;
        let topics = count(edited, "topic");
        match edited {
            0 if !was_drained => unknown_group(name),
            _ if response.fields.contains_key(AS_REGISTERED_FIELD) => {
                Ok(format!("gave {topics} of {name:?} the permission that it registered"))
            }
            _ => Ok(format!("made {topics} of {name:?} writable: this server cannot spare read-only ones")),
        }
    })
    .await
}

pub async fn delete_topic(topic: &str, servers: &Servers) -> Outcome<ExitCode> {
    on_each(servers, one_line, async |server| {
        let route = server.route(topic).await?.ok_or_else(|| format!("it has no topic {topic:?}"))?;
        server.change(Request::new(request::DELETE_TOPIC_IN_NAMESRV).field("topic", topic)).await?;
        let groups = quoted(route.queue_datas.iter().map(|data| &data.broker_name));
        Ok(format!("deleted {topic:?}; it returns unless it is deleted on {groups} too"))
    })
    .await
}

fn unknown_group(name: &str) -> Outcome<String> {
    Err(format!("it has no topics of the broker group {name:?}").into())
}
