//! `export-controller`: the state of a group of Controllers, in a file that a new group can start from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use tracing::{info, warn};

use super::servers::Outcome;
use super::settings::Overrides;
use crate::client::{self, Discovery, NameServers};
use crate::controller::Export;
use crate::net::remoting::Remoting;
use crate::net::{client_tls, parse_list};
use crate::util::quoted;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    /// The file to write, or an earlier export to update
    file: PathBuf,
    /// Every Controller, as 'host1:9878;host2:9878'
    #[arg(short = 'a', long = "controllerAddress", value_name = "ADDRS")]
    controllers: String,
    /// The name servers, which know the broker groups [default: $NAMESRV_ADDR]
    #[arg(short = 'n', long = "namesrvAddr", value_name = "ADDRS")]
    name_servers: Option<String>,
    /// Also export a broker group that has no running broker
    #[arg(long, value_name = "CLUSTER/NAME", value_parser = name_and_cluster)]
    also: Vec<(String, String)>,
    /// Go on, and keep the file up to date
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    overrides: Overrides,
}

/// Only a failure of the first round ends it: the point of watching is to outlast the old Controllers.
pub(super) async fn run(arguments: &Arguments) -> Outcome<()> {
    let file = arguments.file.display();
    let mut saved = Export::resume(&arguments.file)
        .map_err(|error| format!("{file} is not an export to update: {error}"))?;
    let mut source = Source::new(arguments, &saved).await?;
    source.learn_names().await?;
    let first = source.read().await?;
    if let Some((name, _)) = arguments.also.iter().find(|(name, _)| !first.groups.contains_key(name)) {
        return Err(format!("--also names {name:?}, which the Controller does not know").into());
    }
    let mut complaints = saved.update(first);
    complaints.iter().for_each(|complaint| warn!("{complaint}"));
    save(&saved, arguments)?;
    if !arguments.watch {
        return Ok(());
    }
    let mut was_read = true;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        // The name servers go down with the Controllers in them, and the names seen so far remain.
        let _ = tokio::time::timeout(POLL_INTERVAL, source.learn_names()).await;
        let (before, latest) = (saved.clone(), source.read().await);
        let is_read = latest.is_ok();
        let current = match latest {
            Ok(latest) => saved.update(latest),
            Err(cause) => vec![format!("the file holds the last state seen, and now {cause}")],
        };
        current.iter().filter(|new| !complaints.contains(new)).for_each(|new| warn!("{new}"));
        // After a failure, the line that this logs shows that the Controller answers again.
        if saved != before || is_read && !was_read {
            save(&saved, arguments)?;
        }
        (complaints, was_read) = (current, is_read);
    }
}

fn save(export: &Export, Arguments { file, .. }: &Arguments) -> Result<(), String> {
    export.save(file).map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    info!("wrote the broker groups {:?} to {file:?}", export.groups.keys());
    Ok(())
}

struct Source {
    remoting: Remoting,
    name_servers: NameServers,
    /// The last to answer comes first.
    controllers: Vec<String>,
    /// By broker name. A Controller lists neither.
    clusters: BTreeMap<String, String>,
}

impl Source {
    async fn new(arguments: &Arguments, saved: &Export) -> Outcome<Self> {
        let config = arguments.overrides.config(None)?;
        let remoting = Remoting::new(client_tls(config.settings())?, None);
        remoting.detect_tls();
        let discovery = Discovery::choose(arguments.name_servers.as_deref(), config.settings(), None)?;
        let saved = saved.groups.iter().map(|(name, group)| (name.clone(), group.cluster.clone()));
        Ok(Self {
            controllers: parse_list(&arguments.controllers)?,
            name_servers: NameServers::start(discovery, remoting.clone()).await,
            remoting,
            clusters: saved.chain(arguments.also.iter().cloned()).collect(),
        })
    }

    async fn learn_names(&mut self) -> Result<(), client::Error> {
        for (name, group) in self.name_servers.clusters().await?.broker_addr_table {
            self.clusters.insert(name, group.cluster);
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<Export, String> {
        if self.clusters.is_empty() {
            return Err("the name server knows no broker group: name them with --also".to_owned());
        }
        let mut failures = Vec::new();
        for _ in 0..self.controllers.len() {
            match Export::fetch(&self.remoting, &self.controllers[0], &self.clusters).await {
                Ok(export) if export.groups.is_empty() => {
                    let names = quoted(self.clusters.keys());
                    return Err(format!("the Controller knows none of the groups {names}"));
                }
                Ok(export) => return export.check().map(|()| export),
                Err(error) => failures.push(error.to_string()),
            }
            self.controllers.rotate_left(1);
        }
        Err(format!("no Controller answers as the leader: {}", failures.join("; ")))
    }
}

fn name_and_cluster(text: &str) -> Result<(String, String), &'static str> {
    let (cluster, name) = text.split_once('/').ok_or("expected a cluster, a slash and a broker name")?;
    Ok((name.to_owned(), cluster.to_owned()))
}
