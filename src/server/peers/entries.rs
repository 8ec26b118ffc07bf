//! Taking a peer's later KV entries and held drains.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::{Failure, Peer};
use crate::client::LIST_TIME;
use crate::kv::Entry;
use crate::net::Role;
use crate::net::remoting::{Pages, Request};
use crate::routes::PermEdit;
use crate::server::events::ServerEvent;
use crate::server::name_server::NameServer;
use crate::server::peer_state::{PeerSummary, TABLE_FIELD, Table};
use crate::server::pool::Work;
use crate::wire::code::request;

/// More entries that differ say nothing new.
const MAX_DISPUTES: usize = 20;

/// By table, the peer's digest when we last had all that it has.
pub type Compared = BTreeMap<Table, u64>;

/// Compares after each answer of the peer.
pub async fn follow(peer: &Peer, mut answers: watch::Receiver<PeerSummary>, server: &Arc<NameServer>) {
    let mut compared = Compared::new();
    while answers.changed().await.is_ok() {
        let summary = answers.borrow_and_update().clone();
        compare(peer, &summary, &mut compared, server).await;
    }
}

pub async fn compare(peer: &Peer, summary: &PeerSummary, compared: &mut Compared, server: &Arc<NameServer>) {
    for (table, what) in [(Table::Drains, "held drains"), (Table::Kv, "KV entries")] {
        let ours = server.ledger(table).map(|ledger| ledger.digest());
        let digests = summary.digests.get(table.name()).copied().zip(ours);
        let outcome = match digests.filter(|(theirs, ours)| theirs != ours) {
            Some((theirs, _)) if compared.get(&table) == Some(&theirs) => continue,
            Some(_) => adopt(peer, table, server).await,
            None => Ok(Vec::new()),
        };
        server.peers.note(&peer.address, what, outcome.as_ref().err().map(ToString::to_string));
        let Ok(disputed) = outcome else { continue };
        compared.extend(digests.map(|(theirs, _)| (table, theirs)));
        if table == Table::Kv {
            server.peers.update(&peer.address, |report| report.disputed = disputed);
        }
    }
}

/// Gives the namespaces and keys on which neither side can be shown to be right.
async fn adopt(
    peer: &Peer,
    table: Table,
    server: &Arc<NameServer>,
) -> Result<Vec<(String, String)>, Failure> {
    let mut pages = Pages::of(Request::new(request::GET_ENTRIES).field(TABLE_FIELD, table.name()));
    let mut disputes = Vec::new();
    while let Some(mut request) = pages.next_request() {
        if let Some(key) = server.files.access_keys.load().first(Role::Admin) {
            request = key.sign(request);
        }
        let page = pages.take(peer.remoting.call(&peer.address, request, LIST_TIME).await?.success()?)?;
        let theirs = server.blocking(Work::List, move |_| page.json()).await?;
        let disputed = take(&peer.address, table, theirs, server).await?;
        disputes.extend(disputed.into_iter().map(|entry| (entry.namespace, entry.key)));
        disputes.truncate(MAX_DISPUTES);
    }
    Ok(disputes)
}

/// Gives the entries that are in dispute.
pub async fn take(
    peer: &str,
    table: Table,
    theirs: Vec<Entry>,
    server: &Arc<NameServer>,
) -> Result<Vec<Entry>, String> {
    let adopt = move |server: &NameServer| server.ledger(table).expect("it was compared").adopt(theirs);
    let (later, disputed) = server.blocking(Work::Disk, adopt).await?;
    if table == Table::Kv && !later.is_empty() {
        tracing::info!("took the later KV entries of the peer {peer} (entries: {})", later.len());
        server.wake_watcher();
    } else if !later.is_empty() {
        let peer = peer.to_owned();
        let applied = server.write(move |registry, server| {
            let held = server.held_drains.names();
            for Entry { key: name, .. } in later {
                let is_held = held.contains(&name);
                if is_held == registry.drains().is_held(&name) {
                    continue;
                } else if is_held {
                    registry.drains().hold(&name);
                }
                registry.edit_perm(&name, if is_held { PermEdit::WipeWrite } else { PermEdit::Restore });
                server.events.record(ServerEvent::DrainAdopted { peer: peer.clone(), name, is_held });
            }
        });
        applied.await;
    }
    Ok(disputed)
}
