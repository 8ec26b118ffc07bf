//! The other nodes by name: where they are, how to call them, and what each last said of itself.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::envelope::Envelope;
use super::format::{Member, Members, NodeNumber, StoreId, encode};
use super::message::{Call, NodeReport, ProbeAnswer};
use super::{Metrics, Store};
use crate::controller::peer_list::PeerList;
use crate::controller::tasks;
use crate::net::remoting::{Error, Remoting, Request, Response};
use crate::util::throttled;
use crate::wire::code::response::NO_PERMISSION;

/// Upstream's limit for a call.
pub const CALL_TIME: Duration = Duration::from_secs(3);

/// The network, or the simulation's.
pub trait Transport: Send + Sync {
    fn call<'a>(&'a self, address: &'a str, request: Request) -> BoxFuture<'a, Result<Response, Error>>;
    fn send_oneway<'a>(&'a self, address: &'a str, request: Request) -> BoxFuture<'a, Result<(), Error>>;
}

impl Transport for Remoting {
    fn call<'a>(&'a self, address: &'a str, request: Request) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(self.call(address, request, CALL_TIME))
    }

    fn send_oneway<'a>(&'a self, address: &'a str, request: Request) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.send_oneway(address, request, CALL_TIME))
    }
}

pub struct Peers {
    pub list: PeerList,
    pub store: Store,
    pub transport: Arc<dyn Transport>,
    pub election_timeout: Duration,
    /// Set once Raft runs, which needs this to start.
    pub(super) metrics: OnceLock<Metrics>,
    contacts: Mutex<BTreeMap<String, Contact>>,
    /// The last node of a running group that called without being known here, and when.
    unlisted_caller: Mutex<Option<(String, Instant)>>,
    /// Marked when a probe has brought news.
    pub news: watch::Sender<()>,
}

#[derive(Clone, Default)]
pub struct Contact {
    /// To the last probe, unless that failed.
    pub answer: Option<ProbeAnswer>,
    /// Why the last probe failed.
    pub error: Option<String>,
    /// The node runs, but takes this one for a stranger.
    pub refuses: bool,
    /// Why it last turned down one of Raft's calls, until it takes one.
    pub objection: Option<String>,
    answered_at: Option<Instant>,
    is_probing: bool,
}

impl Contact {
    pub fn report(&self) -> Option<&NodeReport> {
        Some(&self.answer.as_ref()?.node)
    }
}

impl Peers {
    pub fn new(
        list: PeerList,
        store: Store,
        transport: Arc<dyn Transport>,
        election_timeout: Duration,
    ) -> Self {
        let (metrics, contacts, unlisted_caller, news) = Default::default();
        Self { list, store, transport, election_timeout, metrics, contacts, unlisted_caller, news }
    }

    /// The latest in this node's log.
    pub fn members(&self) -> Members {
        let Some(metrics) = self.metrics.get() else { return Members::default() };
        Members::from(metrics.borrow_watched().membership_config.membership())
    }

    /// The members' addresses by name. This node's list has the last word, so that a node can move.
    pub fn member_addresses(&self) -> BTreeMap<String, String> {
        let locate = |Member { name, address, .. }| {
            let address = self.list.addresses.get(&name).cloned().unwrap_or(address);
            (name, address)
        };
        self.members().nodes.into_values().map(locate).collect()
    }

    /// The members, or the list while this node knows none.
    pub fn group_addresses(&self) -> BTreeMap<String, String> {
        Some(self.member_addresses())
            .filter(|members| !members.is_empty())
            .unwrap_or_else(|| self.list.addresses.clone())
    }

    /// Every other node that the list, the log or a node of the same group names.
    pub fn addresses(&self) -> BTreeMap<String, String> {
        let mut addresses = BTreeMap::new();
        for report in self.contacts.lock().values().filter_map(Contact::report) {
            if self.may_share_a_group(report) {
                addresses.extend(report.members.clone());
            }
        }
        addresses.extend(self.member_addresses());
        addresses.extend(self.list.addresses.clone());
        addresses.remove(&self.list.own_name);
        addresses
    }

    pub fn address(&self, name: &str) -> Option<String> {
        self.list.addresses.get(name).cloned().or_else(|| self.addresses().remove(name))
    }

    /// Opens the envelope in a header. Succeeds if the sender is another node that this one knows of.
    pub fn recognize<'a>(&self, field: impl Fn(&str) -> Option<&'a str>) -> Result<Envelope, String> {
        let envelope = Envelope::open(&self.list, field)?;
        let from = &envelope.from;
        if *from != self.list.own_name && self.address(from).is_some() {
            return Ok(envelope);
        }
        if envelope.group_id.is_some() {
            *self.unlisted_caller.lock() = Some((format!("{from:.100}"), Instant::now()));
        }
        Err("its sender is not another member".into())
    }

    pub fn unlisted_caller(&self) -> Option<String> {
        let (name, at) = self.unlisted_caller.lock().clone()?;
        (at.elapsed() < self.election_timeout * 2).then_some(name)
    }

    pub fn may_share_a_group(&self, report: &NodeReport) -> bool {
        self.store.group_id().zip(report.group_id).is_none_or(|(own, theirs)| own == theirs)
    }

    /// Of those that have been called.
    pub fn contacts(&self) -> BTreeMap<String, Contact> {
        self.contacts.lock().clone()
    }

    pub fn with_contact<T>(&self, name: &str, read: impl FnOnce(&Contact) -> T) -> T {
        read(self.contacts.lock().get(name).unwrap_or(&Contact::default()))
    }

    pub fn is_in_touch(&self, name: &str) -> bool {
        name == self.list.own_name || self.with_contact(name, |contact| self.has_answered_lately(contact))
    }

    /// The report of another node, if that is in touch and has not stopped.
    pub fn working(&self, name: &str) -> Option<NodeReport> {
        let report = self.with_contact(name, |contact| contact.report().cloned())?;
        (report.failure.is_none() && self.is_in_touch(name)).then_some(report)
    }

    /// Whether another member is working, with the store that has this number.
    pub fn runs(&self, number: NodeNumber, members: &Members) -> bool {
        let report = members.nodes.get(&number).and_then(|member| self.working(&member.name));
        report.is_some_and(|report| report.number == number)
    }

    /// The same, by a call that is made now.
    pub async fn runs_now(&self, number: NodeNumber, members: &Members) -> bool {
        let Some(member) = members.nodes.get(&number) else { return false };
        let answer =
            timeout(self.election_timeout, self.call::<ProbeAnswer>(&member.name, None, &Call::Probe)).await;
        matches!(answer, Ok(Ok(ProbeAnswer { node, .. })) if node.number == number && node.failure.is_none())
    }

    /// The names of the other nodes that are in touch and pass the test.
    pub fn in_touch(&self, test: impl Fn(&NodeReport) -> bool) -> Vec<String> {
        let contacts = self.contacts.lock();
        let passing = contacts
            .iter()
            .filter(|(_, contact)| self.has_answered_lately(contact) && contact.report().is_some_and(&test));
        passing.map(|(name, _)| name.clone()).collect()
    }

    /// Three probes fit in this time, and electing a new leader takes longer.
    fn has_answered_lately(&self, contact: &Contact) -> bool {
        contact.answered_at.is_some_and(|at| at.elapsed() < self.election_timeout * 3 / 2)
    }

    /// Asks a node about itself in the background, unless that is under way.
    pub fn probe(self: &Arc<Self>, name: String) {
        if self.edit(&name, |contact| std::mem::replace(&mut contact.is_probing, true)) {
            return;
        }
        let peers = Arc::clone(self);
        tasks::spawn(async move {
            let outcome = peers.call::<ProbeAnswer>(&name, None, &Call::Probe).await;
            if let Ok(answer) = &outcome {
                peers.learn_group_id(&answer.node).await;
            }
            let has_news = peers.edit(&name, |contact| {
                contact.is_probing = false;
                contact.refuses = matches!(outcome, Err(Error::Refused { code: NO_PERMISSION, .. }));
                let (error, answer) = (outcome.as_ref().err().map(Error::to_string), outcome.ok());
                let differs = contact.answer != answer || contact.error.is_some() != error.is_some();
                (contact.answer, contact.error) = (answer, error);
                differs
            });
            if has_news {
                peers.news.send_replace(());
            }
        });
    }

    /// A leader may die before all know the id, and those that know it would refuse the others their votes.
    async fn learn_group_id(&self, report: &NodeReport) {
        if let (None, Some(group_id)) = (self.store.group_id(), report.group_id)
            && self.members().nodes.values().any(|member| member.store == report.store)
        {
            // A disk error is reported where it happens.
            let _ = self.store.join(group_id).await;
        }
    }

    pub fn probe_all(self: &Arc<Self>) {
        let addresses = self.addresses();
        self.contacts.lock().retain(|name, _| addresses.contains_key(name));
        addresses.into_keys().for_each(|name| self.probe(name));
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        name: &str,
        store: Option<StoreId>,
        call: &Call,
    ) -> Result<T, Error> {
        let address = self.address(name).ok_or_else(|| Error::Connection {
            address: name.to_owned(),
            cause: std::io::Error::other("the peer list has no address for it"),
        })?;
        let request = Envelope::seal(&self.list, &self.store, name, store).body(encode(call));
        let start = Instant::now();
        let answer = self.transport.call(&address, request).await?.success()?.json()?;
        self.edit(name, |contact| contact.answered_at = Some(Instant::now()));
        if start.elapsed() > self.election_timeout / 2 {
            throttled!(
                WARN,
                "Controller {name} took {} ms to answer: if that lasts, raise jRaftElectionTimeoutMs above twice as much",
                start.elapsed().as_millis()
            );
        }
        Ok(answer)
    }

    pub(super) fn edit<T>(&self, name: &str, change: impl FnOnce(&mut Contact) -> T) -> T {
        change(self.contacts.lock().entry(name.to_owned()).or_default())
    }
}
