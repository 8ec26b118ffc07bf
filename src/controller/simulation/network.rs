//! Links that lose and delay messages. While one is cut, messages wait, as they do under TCP.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::executor::NETWORK;
use super::world::{Hardware, World};
use crate::controller::node::Node;
use crate::controller::peer_calls;
use crate::controller::raft::Transport;
use crate::controller::raft::format::{Ballot, encode};
use crate::controller::raft::message::{Call, VoteAnswer};
use crate::controller::rules::Sightings;
use crate::net::remoting::{Error, Request, Response};
use crate::wire::code::controller::request::NOTIFY_BROKER_ROLE_CHANGED;
use crate::wire::code::response::{NO_PERMISSION, SUCCESS, SYSTEM_ERROR};

pub const CALL_TIME: Duration = Duration::from_secs(3);
/// A message may arrive long after its sender has given up.
const RETRANSMIT_TIME: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Node(usize),
    Broker(usize),
    Operator,
}

#[derive(Default)]
pub struct Links {
    /// By sender and receiver: when the link was mended, or `None` while it is cut.
    cuts: BTreeMap<(Host, Host), Option<Instant>>,
    /// The share of messages that are lost, and the longest delay in milliseconds.
    noise: Option<(f64, u64)>,
    calm_since: Option<Instant>,
    distant: Option<(Host, Duration)>,
}

impl Links {
    pub fn cut(&mut self, from: Host, to: Host) {
        self.cuts.insert((from, to), None);
    }

    pub fn disturb(&mut self, loss: f64, delay_millis: u64) {
        self.noise = Some((loss, delay_millis));
    }

    /// Both ways, for good.
    pub fn slow_down(&mut self, host: Host, delay: Duration) {
        self.distant = Some((host, delay));
    }

    pub fn heal(&mut self) {
        self.cuts.values_mut().for_each(|mended| _ = mended.get_or_insert_with(Instant::now));
        if self.noise.take().is_some() {
            self.calm_since = Some(Instant::now());
        }
    }

    pub fn is_cut(&self, from: Host, to: Host) -> bool {
        self.cuts.get(&(from, to)).is_some_and(Option::is_none)
    }

    pub fn were_sound(&self, one: Host, other: Host, since: Instant) -> bool {
        let was_whole = |link| self.cuts.get(&link).is_none_or(|mended| mended.is_some_and(|at| at < since));
        was_whole((one, other))
            && was_whole((other, one))
            && self.noise.is_none()
            && self.calm_since < Some(since)
    }
}

impl World {
    /// Waits while a message travels. `None`: it is lost.
    pub async fn carry(&self, from: Host, to: Host) -> Option<()> {
        let (loss, delay) = self.links().noise.unwrap_or((0.0, 2));
        let start = Instant::now();
        let distance = self.links().distant.filter(|(host, _)| [from, to].contains(host));
        sleep(
            Duration::from_millis(fastrand::u64(..=delay))
                + distance.map_or(Duration::ZERO, |(_, delay)| delay),
        )
        .await;
        while self.links().is_cut(from, to) {
            (start.elapsed() < RETRANSMIT_TIME).then_some(())?;
            sleep(Duration::from_millis(fastrand::u64(500..2500))).await;
        }
        (fastrand::f64() >= loss).then_some(())
    }

    /// Has a node do something, as a request over the network would.
    pub async fn ask<T: Send + 'static, Work: Future<Output = T> + Send + 'static>(
        &self,
        from: Host,
        node: usize,
        work: impl FnOnce(Arc<Node>) -> Work + Send + 'static,
    ) -> Option<T> {
        let (world, (sender, answer)) = (self.clone(), oneshot::channel());
        self.spawn(NETWORK, async move {
            world.carry(from, Host::Node(node)).await?;
            let outcome = match world.node(node) {
                Some(running) => running.leadership.tasks.clone().spawn(work(running)).await.ok(),
                None => None,
            };
            world.carry(Host::Node(node), from).await?;
            sender.send(outcome).ok()
        });
        // The sender of a lost message learns nothing until its time-out.
        let answer =
            async { if let Ok(outcome) = answer.await { outcome } else { std::future::pending().await } };
        timeout(CALL_TIME, answer).await.ok().flatten()
    }

    async fn call_broker(&self, node: usize, address: &str, request: Request) -> Result<Response, Error> {
        let broker = self.brokers.lock().iter().position(|broker| broker.address() == address);
        let refused =
            || Error::Connection { address: address.into(), cause: io::ErrorKind::ConnectionRefused.into() };
        let is_question = request.code != NOTIFY_BROKER_ROLE_CHANGED;
        let broker =
            broker.filter(|_| !(is_question && self.options.without_asking_brokers)).ok_or_else(refused)?;
        let exchange = async {
            self.carry(Host::Node(node), Host::Broker(broker)).await?;
            let answer = {
                let broker = &mut self.brokers.lock()[broker];
                (!broker.is_host_lost)
                    .then(|| broker.process.filter(|_| !broker.is_walled).map(|_| broker.answer(&request)))?
            };
            self.carry(Host::Broker(broker), Host::Node(node)).await?;
            Some(answer)
        };
        let deadline = Instant::now() + CALL_TIME;
        let Ok(Some(answer)) = timeout(CALL_TIME, exchange).await else {
            sleep_until(deadline).await;
            return Err(Error::Timeout { address: address.into(), after: CALL_TIME });
        };
        let (code, body) =
            answer.ok_or_else(refused)?.map_or((NO_PERMISSION, Vec::new()), |body| (SUCCESS, encode(&body)));
        Ok(Response {
            connection: 0,
            address: address.into(),
            code,
            remark: None,
            fields: BTreeMap::new(),
            body: body.into(),
        })
    }
}

impl Transport for Hardware {
    fn call<'a>(&'a self, address: &'a str, request: Request) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(async move {
            if self.world.machine(self.node, |machine| machine.cannot_dial) {
                sleep(CALL_TIME).await;
                return Err(Error::Timeout { address: address.into(), after: CALL_TIME });
            }
            let Some(to) = address.strip_prefix("node-") else {
                return self.world.call_broker(self.node, address, request).await;
            };
            let to = to.trim_end_matches(":1").parse().unwrap();
            let lacks_safeguards = self.world.options.without_pre_vote_and_shared_view;
            let answer = self.world.ask(Host::Node(self.node), to, move |node| async move {
                let envelope = node.peers.recognize(|name| request.fields.get(name).map(|value| &**value));
                let envelope = envelope.map_err(|cause| (NO_PERMISSION, cause))?;
                match lacks_safeguards.then(|| serde_json::from_slice(&request.body).unwrap()) {
                    Some(Call::PreVote { .. }) => {
                        Ok(encode(&VoteAnswer { ballot: Ballot::default(), granted: true, last: None }))
                    }
                    Some(Call::Sightings(_)) => Ok(encode(&Sightings::default())),
                    _ => peer_calls::answer(&node, &envelope, &request.body)
                        .await
                        .map_err(|error| (SYSTEM_ERROR, error.to_string())),
                }
            });
            let (address, fields) = (address.to_owned(), BTreeMap::new());
            let body = match answer.await {
                Some(Ok(body)) => body.into(),
                Some(Err((code, remark))) => return Err(Error::Refused { address, code, remark }),
                None => return Err(Error::Connection { address, cause: io::ErrorKind::NotConnected.into() }),
            };
            Ok(Response { connection: 0, address, code: SUCCESS, remark: None, fields, body })
        })
    }

    fn send_oneway<'a>(&'a self, address: &'a str, request: Request) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { self.call(address, request).await.map(drop) })
    }
}
