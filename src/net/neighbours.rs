//! Who has a role while its allow list is unset: addresses that the internet cannot have, and our own subnets.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use if_addrs::IfAddr;
use ipnet::IpNet;
use parking_lot::Mutex;

use super::Peer;
use crate::util::throttled;

/// Interfaces come and go, but a flood of requests must not have them read each time.
const SUBNETS_KEPT: Duration = Duration::from_secs(1);
/// A host with thousands of interfaces is read less often, so that it takes one part in this many of the time.
const READING_ONE_IN: u32 = 100;

#[derive(Default)]
pub struct Neighbours {
    /// With the time when a new reading is due. Only a public address asks for one.
    subnets: Mutex<(Option<Instant>, Vec<IpNet>)>,
}

impl Neighbours {
    /// A PROXY header gives no rights. But a balancer beside us must not lend its own to the source that it names.
    pub fn include(&self, peer: &Peer) -> bool {
        let mut addresses = peer.proxied.iter().chain([&peer.socket]).map(|end| end.ip().to_canonical());
        addresses.all(|ip| is_private(ip) || self.is_in_own_subnet(ip))
    }

    fn is_in_own_subnet(&self, ip: IpAddr) -> bool {
        let ((due, subnets), now) = (&mut *self.subnets.lock(), Instant::now());
        if due.is_none_or(|due| now >= due) {
            match if_addrs::get_if_addrs() {
                Ok(interfaces) => *subnets = interfaces.iter().filter_map(|one| subnet(&one.addr)).collect(),
                Err(error) => throttled!(WARN, "cannot read this host's subnets: {error}"),
            }
            *due = Some(now + SUBNETS_KEPT.max(now.elapsed() * READING_ONE_IN));
        }
        subnets.iter().any(|subnet| subnet.contains(&ip))
    }
}

/// An interface without a mask has a prefix of 0, which would be everyone.
fn subnet(address: &IfAddr) -> Option<IpNet> {
    let prefix = match address {
        IfAddr::V4(own) => own.prefixlen,
        IfAddr::V6(own) => own.prefixlen,
    };
    IpNet::new(address.ip(), prefix).ok().filter(|_| prefix > 0)
}

fn is_private(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => {
            // 100.64/10, 198.18/15 and 240/4 are not routed either, and clusters give them to pods.
            let is_reserved =
                matches!(ip.octets(), [100, 64..=127, ..] | [198, 18 | 19, ..] | [240..=255, ..]);
            ip.is_loopback() || ip.is_private() || ip.is_link_local() || is_reserved
        }
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_ranges_end_where_they_should() {
        let inside = "127.9.9.9 10.255.0.1 172.16.0.0 172.31.255.255 192.168.0.1 169.254.0.1 100.64.0.0 \
                      100.127.255.255 198.19.0.1 240.0.0.1 ::1 fc00::1 fdff::1 fe80::1";
        let outside = "11.0.0.0 172.15.255.255 172.32.0.0 192.169.0.1 100.63.255.255 100.128.0.0 198.20.0.0 \
                       203.0.113.7 2001:db8::1 64:ff9b::a00:1 2002:a00:1::1";
        for (addresses, expected) in [(inside, true), (outside, false)] {
            addresses.split(' ').for_each(|ip| assert_eq!(is_private(ip.parse().unwrap()), expected, "{ip}"));
        }
    }
}
