//! Who may make a request: the allow lists or else our neighbours, and the credentials.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::access_keys::{AccessKeys, Role};
use super::neighbours::Neighbours;
use super::reply::Reply;
use super::{IncomingRequest, Peer};
use crate::config::{AllowList, Settings};
use crate::util::throttled;
#[cfg(feature = "controller")]
use crate::wire::Header;
use crate::wire::clients::Unauthorized;
use crate::wire::code::response;

const MAX_REMEMBERED: usize = 200;

#[derive(Clone, Copy)]
pub enum Access {
    Anyone,
    Broker,
    Admin,
    BrokerOrAdmin,
    /// Another node of the Controller's group. If its list is not set, the handler has to check the address.
    #[cfg(feature = "controller")]
    ControllerPeer,
    /// The rule depends on what the request asks for.
    #[cfg(feature = "controller")]
    ByHeader(fn(&Header) -> Access),
}

/// Both ports share it.
#[derive(Default)]
pub struct Authorizer {
    keys: Arc<ArcSwap<AccessKeys>>,
    neighbours: Neighbours,
    /// The latest first.
    unauthorized: Mutex<VecDeque<Unauthorized>>,
    /// Requests that lacked credentials, whether or not they were refused for it.
    pub unauthorized_count: AtomicU64,
    /// The name server has its own record of those that it refuses.
    #[cfg(feature = "controller")]
    pub refused_by_controller: super::refused_brokers::RefusedBrokers,
}

impl Authorizer {
    pub fn new(keys: Arc<ArcSwap<AccessKeys>>) -> Self {
        Self { keys, ..Self::default() }
    }

    /// With `credentialsFile` this may hash the whole request.
    pub fn check(&self, access: Access, request: &IncomingRequest, settings: &Settings) -> Result<(), Reply> {
        let (peer, code) = (request.peer, request.header.code);
        let (broker, admin) = (&settings.broker_allow_list, &settings.admin_allow_list);
        let (roles, lists, list_names): (&[_], &[_], _) = match access {
            Access::Anyone => return Ok(()),
            Access::Broker => (&[Role::Broker], &[broker], "brokerAllowList"),
            Access::Admin => (&[Role::Admin], &[admin], "adminAllowList"),
            Access::BrokerOrAdmin => {
                (&[Role::Broker, Role::Admin], &[broker, admin], "brokerAllowList or adminAllowList")
            }
            #[cfg(feature = "controller")]
            Access::ControllerPeer if settings.controller_allow_list.is_unset() => return Ok(()),
            #[cfg(feature = "controller")]
            Access::ControllerPeer => (&[], &[&settings.controller_allow_list], "controllerPeerAllowList"),
            #[cfg(feature = "controller")]
            Access::ByHeader(rule) => return self.check(rule(&request.header), request, settings),
        };
        if lists.iter().any(|list| is_listed(list, &peer)) {
            return Ok(());
        }
        let ip = peer.socket.ip();
        let sender = fmt::from_fn(|out| match (request.name("brokerAddr"), request.name("brokerName")) {
            (Ok(address), Ok(name)) => write!(out, "{peer} (broker {address:?} of {name:?})"),
            _ => write!(out, "{peer}"),
        });
        if settings.credentials_file.is_some() && !roles.is_empty() {
            let Err(cause) = self.keys.load().check(request, roles) else { return Ok(()) };
            let is_enforced = settings.enforce_credentials || peer.is_on_extra_port;
            let verb = if is_enforced { "refused" } else { "enforceCredentials would refuse" };
            throttled!(WARN, "{verb} request {code} from {sender}: {cause}");
            self.remember(Unauthorized { address: ip, code, cause, count: 1 });
            if is_enforced {
                let place = if peer.is_on_extra_port {
                    format!("port {} is in extraListenPorts", peer.dialled_port)
                } else {
                    format!("{ip} is not in {list_names}")
                };
                let remark = format_args!("{place}, and no key of that role signed the request");
                return Err(Reply::new(response::NO_PERMISSION, remark));
            }
        }
        if lists.iter().any(|list| self.knows_address(list, &peer)) {
            return Ok(());
        }
        let remark = if peer.is_on_extra_port {
            let port = peer.dialled_port;
            format!(
                "port {port} is in extraListenPorts, where this request must be signed: use listenPort, or set credentialsFile"
            )
        } else if lists.iter().any(|list| list.is_unset()) {
            let source =
                peer.proxied.map(|source| format!(" (a proxy for {})", source.ip())).unwrap_or_default();
            format!(
                "{ip}{source} is outside the private and local networks: list it in {list_names}, or set credentialsFile"
            )
        } else {
            format!("{ip} is not in {list_names}")
        };
        throttled!(WARN, "refused request {code} from {sender}: {remark}");
        Err(Reply::new(response::NO_PERMISSION, remark))
    }

    /// Whether its address alone gives a peer the role of this list, credentials aside.
    pub fn knows_address(&self, list: &AllowList, peer: &Peer) -> bool {
        is_listed(list, peer) || list.is_unset() && !peer.is_on_extra_port && self.neighbours.include(peer)
    }

    /// Whether an admin's request would pass. It logs and counts nothing, and hashes no long request.
    pub fn is_admin(&self, request: &IncomingRequest, settings: &Settings) -> bool {
        let (list, has_keys) = (&settings.admin_allow_list, settings.credentials_file.is_some());
        let is_signed = || {
            !request.is_slow_to_verify(settings) && self.keys.load().check(request, &[Role::Admin]).is_ok()
        };
        is_listed(list, &request.peer)
            || !(has_keys && settings.enforce_credentials) && self.knows_address(list, &request.peer)
            || has_keys && is_signed()
    }

    pub fn unauthorized(&self) -> Vec<Unauthorized> {
        self.unauthorized.lock().clone().into()
    }

    fn remember(&self, mut new: Unauthorized) {
        self.unauthorized_count.fetch_add(1, Relaxed);
        let mut latest = self.unauthorized.lock();
        let same = latest.iter().position(|old| (old.address, old.code) == (new.address, new.code));
        new.count += same.and_then(|at| latest.remove(at)).map_or(0, |old| old.count);
        latest.truncate(MAX_REMEMBERED - 1);
        latest.push_front(new);
    }
}

fn is_listed(list: &AllowList, peer: &Peer) -> bool {
    !peer.is_on_extra_port && list.contains(peer.socket.ip())
}
