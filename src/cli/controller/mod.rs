//! `controller`: looking at a group of Controllers and changing it, while it serves.

mod tables;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::servers::{CallOptions, Outcome, of_change};
use super::settings::Overrides;
use super::table::count;
use crate::controller::status::{Overview, Role};
use crate::net::remoting::{self, Remoting, Request, Response};
use crate::wire::code::controller::request::*;
use crate::wire::code::controller::response::{MASTER_STILL_EXIST, NOT_LEADER};
use crate::{controller, net};

/// The status of `status` when there are warnings.
const WARNS: u8 = 1;
const STATUS_TIME: Duration = Duration::from_secs(3);
/// Above the time after which a Controller gives up itself.
const CHANGE_TIME: Duration = Duration::from_secs(15);
/// For a leader to be elected, or a new node to catch up.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the nodes, the broker groups and any warnings; exits 1 if there are warnings
    Status {
        /// Print standard JSON, on one line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Make a replica the master of its broker group. Under a live master, wait for it to catch up
    Elect {
        /// The group's brokerName
        broker_name: String,
        /// The replica's id, as `status` shows it
        id: i64,
        /// Even if it is behind, or not in sync. The messages that it lacks are lost
        #[arg(long)]
        force: bool,
        /// How long to wait for it to catch up
        #[arg(long, value_name = "SECONDS", default_value_t = 30, conflicts_with = "force")]
        timeout: u32,
        #[command(flatten)]
        target: Target,
    },
    /// Hand the lead to another node
    Transfer {
        /// The new leader's id [default: any that is up to date]
        id: Option<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Add a node that runs with an empty store, and wait until it votes
    Add {
        /// Its controllerDLegerSelfId, or its jRaftServerId
        id: String,
        /// Where brokers and peers reach it, as host:port
        address: String,
        #[command(flatten)]
        target: Target,
    },
    /// Take a node out of the group
    Remove {
        /// The node's id
        id: String,
        #[command(flatten)]
        target: Target,
    },
    /// Make a stopped node's store the start of a new group, after a majority of the stores is lost
    Recover {
        /// The node's config file
        #[arg(short = 'c', long = "configFile", value_name = "FILE")]
        file: Option<PathBuf>,
        #[command(flatten)]
        overrides: Overrides,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// One Controller or more, as 'host1:9878;host2:9878'
    #[arg(short = 'a', long = "controllerAddress", value_name = "ADDRS")]
    controllers: String,
    #[command(flatten)]
    options: CallOptions,
}

pub(super) async fn run(command: Command) -> Outcome<ExitCode> {
    let mut has_warnings = false;
    let text = match command {
        Command::Status { json, target } => {
            let overview = Controllers::new(&target)?.overview().await?;
            has_warnings = !overview.status.warnings.is_empty();
            if json { serde_json::to_string(&overview)? } else { tables::overview(&overview) }
        }
        Command::Elect { broker_name, id, force, timeout, target } => {
            let controllers = Controllers::new(&target)?;
            if !force {
                controllers
                    .wait_for_catching_up(&broker_name, id, Duration::from_secs(timeout.into()))
                    .await?;
            }
            let request = Request::new(ELECT_MASTER).field("brokerName", &broker_name).field("brokerId", id);
            let request = request.field("designateElect", true).field("force", force);
            let reply = controllers.ask_leader(request).await?;
            let reply = if reply.code == MASTER_STILL_EXIST { reply } else { reply.success()? };
            format!("{id} is the master of {broker_name} in epoch {}", reply.field::<i32>("masterEpoch")?)
        }
        Command::Transfer { id, target } => {
            let request =
                id.iter().fold(Request::new(TRANSFER_LEADER), |request, id| request.field("id", id));
            let reply = Controllers::new(&target)?.ask_leader(request).await?.success()?;
            format!("{} leads", reply.field::<String>("id")?.escape_debug())
        }
        Command::Add { id, address, target } => {
            let controllers = Controllers::new(&target)?;
            let request = Request::new(ADD_CONTROLLER).field("id", &id).field("address", address);
            controllers.ask_leader(request).await?.success()?;
            controllers.wait_for_vote(&id).await?;
            format!("{id} votes. Put it in every node's peer list, and in the brokers' controllerAddr")
        }
        Command::Remove { id, target } => {
            let request = Request::new(REMOVE_CONTROLLER).field("id", &id);
            Controllers::new(&target)?.ask_leader(request).await?.success()?;
            format!(
                "{id} is removed. Stop it, and take it out of every peer list and the brokers' controllerAddr"
            )
        }
        Command::Recover { file, overrides } => {
            let config = overrides.config(file.as_deref())?;
            let groups = controller::recover(config.settings()).await?;
            format!(
                "the store has {}, and is the only voter. Start this node, and the others with empty directories",
                count(groups.len(), "broker group")
            )
        }
    };
    writeln!(io::stdout(), "{}", text.trim_end())?;
    Ok(if has_warnings { WARNS } else { 0 }.into())
}

struct Controllers {
    remoting: Remoting,
    addresses: Vec<String>,
}

impl Controllers {
    fn new(target: &Target) -> Outcome<Self> {
        Ok(Self { remoting: target.options.remoting()?, addresses: net::parse_list(&target.controllers)? })
    }

    async fn ask(&self, address: &str, with_groups: bool) -> Result<Overview, remoting::Error> {
        let request = Request::new(GET_CONTROLLER_STATUS).field("groups", with_groups);
        self.remoting.call(address, request, STATUS_TIME).await?.success()?.json()
    }

    /// The view of a node that knows the leader, or else of any that answers.
    async fn best_view(&self) -> Outcome<Overview> {
        let (mut views, mut failures) = (Vec::new(), Vec::new());
        for answer in join_all(self.addresses.iter().map(|address| self.ask(address, false))).await {
            match answer {
                Ok(view) => views.push(view),
                Err(error) => failures.push(error.to_string()),
            }
        }
        let best = views.into_iter().max_by_key(|view| (leader_address(view).is_some(), view.status.term));
        best.ok_or_else(|| format!("no Controller answers: {}", failures.join("; ")).into())
    }

    async fn overview(&self) -> Outcome<Overview> {
        let view = self.best_view().await?;
        let Some(leader) = leader_address(&view) else { return Ok(view) };
        Ok(self.ask(leader, true).await?)
    }

    /// Only a refusal to lead is tried again. After any other failure, the change may have been made.
    async fn ask_leader(&self, request: Request) -> Outcome<Response> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let view = self.best_view().await?;
            if let Some(leader) = leader_address(&view) {
                let reply =
                    self.remoting.call(leader, request.clone(), CHANGE_TIME).await.map_err(of_change)?;
                if reply.code != NOT_LEADER {
                    return Ok(reply);
                }
            }
            if Instant::now() > deadline {
                return Err(format!("there is no leader: {}", view.status.warnings.join("; ")).into());
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Until the replica is in sync and has what the master had at first. The leader refuses one that still is not.
    async fn wait_for_catching_up(&self, name: &str, id: i64, limit: Duration) -> Outcome<()> {
        let (deadline, mut goal) = (Instant::now() + limit, None);
        while Instant::now() < deadline {
            let groups = self.overview().await?.groups.unwrap_or_default();
            let Some(group) = groups.iter().find(|group| group.name == name) else { break };
            let live =
                |id| group.replicas.iter().find(|replica| replica.id == id && !replica.heard_by.is_empty());
            let Some((master, replica)) = group.master.and_then(live).zip(live(id)) else { break };
            let is_first_look = goal.is_none();
            if replica.max_offset >= *goal.get_or_insert(master.max_offset) && replica.in_sync {
                break;
            }
            if is_first_look {
                writeln!(io::stderr(), "waiting for {id} to catch up with {}", master.id)?;
            }
            sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    async fn wait_for_vote(&self, id: &str) -> Outcome<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let nodes = self.overview().await?.status.nodes;
            match nodes.into_iter().find(|node| node.id == id) {
                Some(node) if node.role != Role::Learner => return Ok(()),
                node if Instant::now() > deadline => {
                    let problem = node.and_then(|node| node.problem).unwrap_or_default();
                    let outlook = "It stays a learner until it has caught up or is removed";
                    return Err(format!("{id} {problem}. {outlook}").into());
                }
                _ => sleep(RETRY_PAUSE).await,
            }
        }
    }
}

fn leader_address(view: &Overview) -> Option<&str> {
    view.status.nodes.iter().find(|node| node.role == Role::Leader).map(|node| &*node.address)
}
