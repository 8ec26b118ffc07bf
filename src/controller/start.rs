//! Putting a node together, on a real machine or in the simulation.

use std::sync::Arc;
use std::time::SystemTime;

use openraft::async_runtime::WatchReceiver;
use tokio::time::Instant;

use super::inquiries::Inquiries;
use super::leadership::{Import, Leadership};
use super::node::{ElectionLog, Node};
use super::raft::{self, Peers, RaftInbox, Transport};
use super::shared_view::SharedView;
use super::{Failure, failover, founding, peer_calls, status, tasks};
use crate::config::LiveConfig;

/// Runs in one of the node's tasks, and starts the others.
pub async fn node(
    config: Arc<LiveConfig>,
    peers: Peers,
    brokers: Arc<dyn Transport>,
    now: SystemTime,
    import: Import,
    election_log: ElectionLog,
) -> Result<Arc<Node>, Failure> {
    let peers = Arc::new(peers);
    let (raft, state) = raft::start(&peers).await?;
    let leadership = Arc::new(Leadership::new(raft.clone(), Arc::clone(&peers)));
    let view = SharedView::new(Arc::clone(&leadership), state.clone());
    let node = Arc::new(Node {
        inquiries: Inquiries::new(brokers, Arc::clone(&view.news)),
        view,
        started: (now, Instant::now()),
        inbox: RaftInbox::new(raft, Arc::clone(&peers)),
        config,
        peers,
        leadership,
        state,
        election_log,
        elections: Default::default(),
        watches: Default::default(),
        leaders_troubles: Default::default(),
        has_remote_callers: Default::default(),
        turn: Default::default(),
    });
    spawn(&node, |node| async move { peer_calls::keep_probing(&node).await });
    spawn(&node, |node| async move { node.view.expire_leases().await });
    spawn(&node, |node| async move { status::log_changes(&node).await });
    spawn(&node, |node| async move { failover::run(&node).await });
    spawn(&node, |node| async move { node.leadership.keep_members_current().await });
    spawn(&node, |node| async move { founding::run(&node.leadership.raft, &node.peers).await });
    spawn(&node, |node| async move { node.leadership.prepare_each_term(import, node.state.clone()).await });
    spawn(&node, |node| async move { stop_on_failure(&node.leadership).await });
    Ok(node)
}

fn spawn<Work: Future<Output = ()> + Send + 'static>(node: &Arc<Node>, work: impl FnOnce(Arc<Node>) -> Work) {
    tasks::spawn(work(Arc::clone(node)));
}

/// Only Raft stops. The node still hears brokers for the leader, and says what has happened.
async fn stop_on_failure(Leadership { raft, tasks, .. }: &Leadership) {
    let mut roles = raft.server_metrics();
    tokio::select! {
        biased;
        () = tasks.failed() => {}
        // The channel closes when openraft gives up.
        _ = roles.wait_until(|_| false) => {
            let fatal = raft.metrics().borrow_watched().running_state.clone().err();
            tasks.fail(fatal.map_or("Raft has ended".to_owned(), |fatal| fatal.to_string()));
        }
    }
    let _ = raft.shutdown().await;
}
