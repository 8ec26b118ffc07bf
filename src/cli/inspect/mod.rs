//! `status`, `route`, `clusters`, `topics` and `clients`: what a name server knows, without a JVM.

mod diagnosis;
mod tables;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::process::ExitCode;

use serde::Serialize;

use super::COULD_NOT_ASK;
use super::log::Log;
use super::servers::{Answer, Outcome, ServerLink, Servers};
use crate::client::read_route;
use crate::net::remoting::Request;
use crate::wire::AS_CLIENT_FIELD;
use crate::wire::body::ClusterInfo;
use crate::wire::clients::ClientReport;
use crate::wire::code::request;
use crate::wire::state::{Condition, Drain, DrainChanges, ServerState};

const UNKNOWN_TOPIC: u8 = 1;
const HAS_PROBLEMS: u8 = 1;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List each server's problems; exits 0 if there are none, 1 if there are any, 2 if one cannot be asked
    Status(Servers),
    /// Show the brokers and queues of a topic
    Route {
        /// The topic's name
        topic: String,
        /// Go on, and show each change as it happens
        #[arg(long, conflicts_with = "OtherClient")]
        watch: bool,
        #[command(flatten)]
        client: OtherClient,
        #[command(flatten)]
        servers: Servers,
    },
    /// List the brokers of every cluster
    Clusters(Servers),
    /// List every topic
    Topics(Servers),
    /// Show who is connected to each server, and which topics are asked for in vain
    Clients(Servers),
}

#[derive(clap::Args)]
pub(super) struct OtherClient {
    /// Show the addresses that brokerAddressMapFile gives a client at this address
    #[arg(long, value_name = "IP")]
    as_client: Option<IpAddr>,
    /// Likewise for a client that dials this port of the name server
    #[arg(long, value_name = "PORT")]
    on_port: Option<u16>,
}

pub(super) async fn run(command: Command, log: &Log) -> Outcome<ExitCode> {
    match command {
        Command::Status(servers) => return status(&servers).await,
        Command::Route { topic, watch: true, servers, .. } => follow(&topic, &servers, log).await?,
        Command::Route { topic, client, servers, .. } => return route(&topic, &client, &servers, log).await,
        Command::Clusters(servers) => clusters(&servers, log).await?,
        Command::Topics(servers) => {
            _ = servers.print(&servers.any().await?.topics().await?, |topics| tables::topics(topics))?
        }
        Command::Clients(servers) => return clients(&servers).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn status(servers: &Servers) -> Outcome<ExitCode> {
    let answers = servers.each(ServerLink::problems).await?;
    servers.print(&answers, |answers| answers.iter().map(tables::problems).collect())?;
    let status = answers.iter().map(|answer| match &answer.result {
        Some(problems) if problems.is_empty() => 0,
        Some(_) => HAS_PROBLEMS,
        None => COULD_NOT_ASK,
    });
    Ok(status.max().unwrap_or(0).into())
}

async fn route(topic: &str, client: &OtherClient, servers: &Servers, log: &Log) -> Outcome<ExitCode> {
    let mut request = Request::new(request::GET_ROUTEINFO_BY_TOPIC).field("topic", topic);
    let words = [
        client.as_client.map(|ip| ip.to_canonical().to_string()),
        client.on_port.map(|port| port.to_string()),
    ];
    if let Some(words) = words.into_iter().flatten().reduce(|ip, port| format!("{ip} {port}")) {
        request = request.field(AS_CLIENT_FIELD, words);
    }
    let route = read_route(servers.any().await?.call(request).await?)?;
    match &route {
        Some(route) => _ = servers.print(route, tables::route)?,
        None => log.line(&format!("waypost: the topic {topic:?} has no route")),
    }
    for line in diagnosis::diagnose(topic, route.as_ref(), servers).await? {
        log.line(&format!("waypost: {line}"));
    }
    Ok(if route.is_some() { 0 } else { UNKNOWN_TOPIC }.into())
}

/// The cluster info, and what only a Waypost adds.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Clusters {
    #[serde(flatten)]
    info: ClusterInfo,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    drains: BTreeMap<String, Drain>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    drain_changes: DrainChanges,
    /// By broker name and id, of the brokers that are not healthy.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    conditions: BTreeMap<String, BTreeMap<i64, Condition>>,
}

async fn clusters(servers: &Servers, log: &Log) -> Outcome<()> {
    let any = servers.any().await?;
    let info = any.clusters().await?;
    let state = any.call(Request::new(request::GET_SERVER_STATE)).await?.if_supported()?;
    let ServerState { drains, drain_changes, groups, .. } = state.unwrap_or_default();
    let mut conditions = BTreeMap::<_, BTreeMap<_, _>>::new();
    for group in groups {
        for (id, member) in group.members.iter().filter(|(_, member)| member.condition != Condition::Healthy)
        {
            conditions.entry(group.data.broker_name.clone()).or_default().insert(*id, member.condition);
        }
    }
    let differences = differences_from(&info, servers).await?;
    servers.print(&Clusters { info, drains, drain_changes, conditions }, tables::clusters)?;
    differences.iter().for_each(|difference| log.line(&format!("waypost: {difference}")));
    Ok(())
}

/// One line for each server that does not have the brokers that are shown.
async fn differences_from(shown: &ClusterInfo, servers: &Servers) -> Outcome<Vec<String>> {
    let answers = servers.each(async |server| {
        Ok(server.ask(Request::new(request::GET_BROKER_CLUSTER_INFO)).await?.json::<ClusterInfo>()?)
    });
    let difference = |Answer { server, result, error }: Answer<ClusterInfo>| {
        let Some(info) = result else { return Some(format!("{server} could not be compared: {}", error?)) };
        let (shown, theirs) = (&shown.broker_addr_table, &info.broker_addr_table);
        let name = shown.keys().chain(theirs.keys()).find(|&name| shown.get(name) != theirs.get(name))?;
        Some(format!(
            "the servers differ: {server} has another view of {name:?}; `waypost diff` lists it all"
        ))
    };
    Ok(answers.await?.into_iter().filter_map(difference).collect())
}

/// Only a failure of the first call ends it. Later ones are logged, so that a watch outlasts an outage.
async fn follow(topic: &str, servers: &Servers, log: &Log) -> Outcome<()> {
    let mut watch = servers.client().await?.watch(topic);
    let mut route = watch.next().await?;
    let with_time = |route: &Option<_>| {
        let table = route.as_ref().map_or_else(|| format!("{topic:?} has no route\n"), tables::route);
        format!("{}\n{table}\n", chrono::Local::now().format("%F %T%.3f"))
    };
    while servers.print(&route, with_time)? {
        route = loop {
            match watch.next().await {
                Ok(changed) => break changed,
                Err(error) => log.line(&format!("waypost: {error}; trying again")),
            }
        };
    }
    Ok(())
}

async fn clients(servers: &Servers) -> Outcome<ExitCode> {
    let answers = servers.each(async |server| {
        Ok(server.ask(Request::new(request::GET_CLIENTS)).await?.json::<ClientReport>()?)
    });
    let answers = answers.await?;
    servers.print(&answers, |answers| Vec::from_iter(answers.iter().map(tables::clients)).join("\n"))?;
    Ok(if answers.iter().any(|answer| answer.error.is_some()) { COULD_NOT_ASK } else { 0 }.into())
}
