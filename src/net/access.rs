//! Who may make a request: the allow lists, and the credentials.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::IncomingRequest;
use super::access_keys::{AccessKeys, Role};
use super::reply::Reply;
use crate::config::Settings;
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
    /// The latest first.
    unauthorized: Mutex<VecDeque<Unauthorized>>,
    /// Requests that lacked credentials, whether or not they were refused for it.
    pub unauthorized_count: AtomicU64,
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
            Access::ControllerPeer => (&[], &[&settings.controller_allow_list], "controllerPeerAllowList"),
            #[cfg(feature = "controller")]
            Access::ByHeader(rule) => return self.check(rule(&request.header), request, settings),
        };
        let ip = peer.socket.ip();
        let sender = fmt::from_fn(|out| match (request.name("brokerAddr"), request.name("brokerName")) {
            (Ok(address), Ok(name)) => write!(out, "{peer} (broker {address:?} of {name:?})"),
            _ => write!(out, "{peer}"),
        });
        if settings.credentials_file.is_some()
            && !roles.is_empty()
            && !lists.iter().any(|list| list.contains(ip))
        {
            let Err(cause) = self.keys.load().check(request, roles) else { return Ok(()) };
            let verb =
                if settings.enforce_credentials { "refused" } else { "enforceCredentials would refuse" };
            throttled!(WARN, "{verb} request {code} from {sender}: {cause}");
            self.remember(Unauthorized { address: ip, code, cause, count: 1 });
            if settings.enforce_credentials {
                let remark =
                    format_args!("{ip} is not in {list_names}, and no key of that role signed the request");
                return Err(Reply::new(response::NO_PERMISSION, remark));
            }
        }
        if lists.iter().any(|list| list.allows(ip)) {
            return Ok(());
        }
        throttled!(WARN, "refused request {code} from {sender}, which is not in {list_names}");
        Err(Reply::new(response::NO_PERMISSION, format_args!("{ip} is not in {list_names}")))
    }

    /// Whether an admin's request would pass. It logs and counts nothing, and hashes no long request.
    pub fn is_admin(&self, request: &IncomingRequest, settings: &Settings) -> bool {
        let (list, ip) = (&settings.admin_allow_list, request.peer.socket.ip());
        let has_keys = settings.credentials_file.is_some();
        let is_signed = || {
            !request.is_slow_to_verify(settings) && self.keys.load().check(request, &[Role::Admin]).is_ok()
        };
        list.contains(ip)
            || list.is_open() && !(has_keys && settings.enforce_credentials)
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
