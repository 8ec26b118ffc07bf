//! The allow lists.

use super::Peer;
use super::reply::Reply;
use crate::config::Settings;
use crate::util::throttled;
use crate::wire::Header;
use crate::wire::code::response;

/// Who may make a request. A list that is not set allows everyone.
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

impl Access {
    pub fn check(self, header: &Header, peer: Peer, settings: &Settings) -> Result<(), Reply> {
        let ip = peer.socket.ip();
        let (broker, admin) =
            (|| settings.broker_allow_list.allows(ip), || settings.admin_allow_list.allows(ip));
        let (allowed, list) = match self {
            Self::Anyone => return Ok(()),
            Self::Broker => (broker(), "brokerAllowList"),
            Self::Admin => (admin(), "adminAllowList"),
            Self::BrokerOrAdmin => (broker() || admin(), "brokerAllowList or adminAllowList"),
            #[cfg(feature = "controller")]
            Self::ControllerPeer => (settings.controller_allow_list.allows(ip), "controllerPeerAllowList"),
            #[cfg(feature = "controller")]
            Self::ByHeader(rule) => return rule(header).check(header, peer, settings),
        };
        if allowed {
            return Ok(());
        }
        throttled!(WARN, "refused request {} from {peer}, which is not in {list}", header.code);
        Err(Reply::new(response::NO_PERMISSION, format_args!("{ip} is not in {list}")))
    }
}
