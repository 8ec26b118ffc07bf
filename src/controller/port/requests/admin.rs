//! The requests of `mqadmin`. Brokers ask for elections too.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{execute, parse_body};
use crate::controller::port::{Port, Sender};
use crate::controller::protocol;
use crate::controller::rules::{BrokerId, Command, Election};
use crate::net::reply::{Body, Outcome, Reply};
use crate::net::{Access, IncomingRequest};
use crate::wire::code::controller::response::INVALID_CLEAN_BROKER_METADATA;
use crate::wire::{Fields, Header};

/// Stands for no broker in an election request.
const NO_BROKER: BrokerId = -1;
const MAX_NAMES_BYTES: usize = 256 << 10;

pub fn who_may_elect(header: &Header) -> Access {
    if is_designated(&header.fields) { Access::Admin } else { Access::BrokerOrAdmin }
}

fn is_designated(fields: &Fields) -> bool {
    fields.switch("designateElect") == Some(true)
}

pub async fn elect_master(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let broker = request.fields().number("brokerId")?.filter(|&id| id != NO_BROKER);
    let election = match broker {
        _ if is_designated(request.fields()) => Election::Admin {
            id: broker.unwrap_or(NO_BROKER),
            is_forced: request.fields().switch("force") == Some(true),
        },
        Some(id) => Election::Broker(id),
        None => Election::Controller,
    };
    execute(port, request, Command::Elect(election)).await
}

pub async fn clean_broker_data(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let even_if_alive = request.fields().switch("isCleanLivingBroker") == Some(true);
    execute(port, request, Command::Clean { ids: ids_to_clean(request.fields())?, even_if_alive }).await
}

fn ids_to_clean(fields: &Fields) -> Result<BTreeSet<BrokerId>, Reply> {
    let list = fields.get("brokerControllerIdsToClean").map_or("", |list| list.trim());
    list.split_terminator(';').map(|id| id.trim().parse()).collect::<Result<_, _>>().map_err(|_| {
        let remark = "Please set the option <brokerControllerIdsToClean> according to the format, as in 1;2";
        Reply::new(INVALID_CLEAN_BROKER_METADATA, remark)
    })
}

pub async fn sync_state_data(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let names: BTreeSet<String> = parse_body(&request.body, MAX_NAMES_BYTES)?;
    if names.is_empty() {
        return Err(Reply::error("the body names no broker group"));
    }
    port.node.confirm_reading().await?;
    let evidence = port.node.evidence(&port.node.clusters(names.iter().map(String::as_str))).await;
    let state = port.node.state.borrow();
    let known = names.iter().filter_map(|name| state.groups.get_key_value(name));
    Ok(protocol::describe_groups(known.map(|(name, group)| (name, group, evidence.findings(name)))))
}

pub async fn settings(port: &Port, _: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    Ok(Reply::success().body(Body::Own(port.node.config.to_properties().into_bytes())))
}

pub async fn update_settings(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let (config, request) = (Arc::clone(&port.node.config), request.clone().into_owned());
    tokio::task::spawn_blocking(move || request.update_settings(&config)).await.map_err(Reply::error)?
}
