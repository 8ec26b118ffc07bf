//! `brokerAddressMapFile`: which address of a broker each client is told.
//!
//! Clients that the same rules apply to form a *network*, for which routes are encoded ahead. Network 0 has no rules.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::iter::once;
use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;

use crate::config::parse_range;
use crate::net::host_and_port;
use crate::util::followed_file::parse_lines;
use crate::wire::body::BrokerData;

/// Each costs memory, and time whenever a broker comes or goes.
const MAX_NETWORKS: usize = 64;

/// What rules go by. The default matches none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClientAddress {
    pub source: Option<IpAddr>,
    pub dialled_port: Option<u16>,
}

#[derive(Debug, PartialEq)]
pub struct AddressMap {
    /// The narrowest first. Two ranges are nested or apart, so the first that has a client says which others do.
    ranges: Vec<IpNet>,
    pub ports: Vec<u16>,
    /// By range and then by port, each followed by a place for all others.
    network_ids: Vec<u8>,
    networks: Vec<Vec<Rule>>,
}

#[derive(PartialEq)]
enum Clients {
    Range(IpNet),
    Port(u16),
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    broker: Host,
    broker_port: Option<u16>,
    /// In brackets if it is IPv6.
    told_host: String,
    told_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Host {
    Range(IpNet),
    Name(String),
}

impl Default for AddressMap {
    fn default() -> Self {
        Self { ranges: Vec::new(), ports: Vec::new(), network_ids: vec![0], networks: vec![Vec::new()] }
    }
}

impl AddressMap {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (lines, mut map) = (parse_lines(text, parse_line)?, Self::default());
        for (clients, _) in &lines {
            match clients {
                Clients::Range(range) => map.ranges.push(range.trunc()),
                Clients::Port(port) => map.ports.push(*port),
            }
        }
        map.ranges.sort_by_key(|range| (Reverse(range.prefix_len()), *range));
        map.ranges.dedup();
        map.ports.sort_unstable();
        map.ports.dedup();
        map.network_ids.clear();
        for range in map.ranges.iter().map(Some).chain(once(None)) {
            for port in map.ports.iter().map(Some).chain(once(None)) {
                let matching = lines.iter().filter(|(clients, _)| match clients {
                    Clients::Range(outer) => range.is_some_and(|range| outer.contains(range)),
                    Clients::Port(own) => port == Some(own),
                });
                let rules: Vec<_> = matching.map(|(_, rule)| rule.clone()).collect();
                let id = map.networks.iter().position(|known| *known == rules).unwrap_or(map.networks.len());
                if id > MAX_NETWORKS {
                    return Err(format!("it gives clients more than {MAX_NETWORKS} different sets of rules"));
                }
                map.networks.extend((id == map.networks.len()).then_some(rules));
                map.network_ids.push(id as u8);
            }
        }
        Ok(map)
    }

    pub fn network_count(&self) -> usize {
        self.networks.len()
    }

    #[inline]
    pub fn network_of(&self, client: ClientAddress) -> usize {
        if self.networks.len() == 1 {
            return 0;
        }
        let range =
            client.source.and_then(|source| self.ranges.iter().position(|range| range.contains(&source)));
        let port = self.ports.iter().position(|&port| Some(port) == client.dialled_port);
        let (row, column) = (range.unwrap_or(self.ranges.len()), port.unwrap_or(self.ports.len()));
        self.network_ids[row * (self.ports.len() + 1) + column].into()
    }

    pub fn address<'a>(&self, network: usize, address: &'a str) -> Cow<'a, str> {
        let Some((host, port)) = host_and_port(address) else { return address.into() };
        let ip = host.parse::<IpAddr>().map(|ip| ip.to_canonical());
        let matches = |rule: &&Rule| {
            rule.broker_port.is_none_or(|own| own == port)
                && match &rule.broker {
                    Host::Range(range) => ip.as_ref().is_ok_and(|ip| range.contains(ip)),
                    Host::Name(name) => name.eq_ignore_ascii_case(host),
                }
        };
        match self.networks[network].iter().find(matches) {
            Some(rule) => format!("{}:{}", rule.told_host, rule.told_port.unwrap_or(port)).into(),
            None => address.into(),
        }
    }

    pub fn broker_data<'a>(&self, network: usize, mut data: Cow<'a, BrokerData>) -> Cow<'a, BrokerData> {
        if network != 0 {
            for address in data.to_mut().broker_addrs.values_mut() {
                *address = self.address(network, address).into_owned();
            }
        }
        data
    }
}

fn parse_line(words: &[&str]) -> Result<(Clients, Rule), String> {
    let &[clients, broker, told] = words else {
        return Err("expected three words: the clients, the broker, and what they are told".to_owned());
    };
    let clients = match clients.to_ascii_lowercase().strip_prefix("port:") {
        Some(port) => Clients::Port(port.parse().map_err(|_| format!("{clients:?} is not port:NUMBER"))?),
        None => Clients::Range(parse_range(clients).map_err(|cause| cause + ", or port:NUMBER")?),
    };
    let (broker, broker_port) = if broker.contains('/') { (broker, None) } else { split_port(broker)? };
    let broker = match parse_range(broker) {
        Err(_) if !broker.contains('/') => Host::Name(broker.to_owned()),
        range => Host::Range(range?),
    };
    let (host, told_port) = split_port(told)?;
    let told_host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    Ok((clients, Rule { broker, broker_port, told_host, told_port }))
}

fn split_port(word: &str) -> Result<(&str, Option<u16>), String> {
    let bare = word.trim_matches(['[', ']']);
    let (host, port) = match host_and_port(word) {
        Some((host, port)) if bare.parse::<Ipv6Addr>().is_err() => (host, Some(port)),
        _ => (bare, None),
    };
    // Digits and dots alone are a mistyped address or a lone port, and no name.
    let is_name = host_and_port(&format!("{host}:1")).is_some() && host.contains(char::is_alphabetic);
    if port != Some(0) && (is_name || host.parse::<IpAddr>().is_ok()) {
        return Ok((host, port));
    }
    Err(format!("{word:?} is not a host, or a host and a port"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_client_and_broker_wins() {
        let map = AddressMap::parse(
            "203.0.113.0/24  10.0.1.1        wide.example
             203.0.113.7     10.0.1.0/24     narrow.example  # one host
             port:19876      10.0.1.2:10911  mq.example:30912
             PORT:19876      Broker-0.mq     2001:db8::1
             ::/0            [fd00::1]:10911 [2001:db8::2]:1",
        );
        let map = map.unwrap();
        for (source, port, broker, told) in [
            ("203.0.113.7", 9876, "10.0.1.1:10911", "wide.example:10911"),
            ("203.0.113.7", 19876, "10.0.1.2:10911", "narrow.example:10911"),
            ("203.0.113.8", 19876, "10.0.1.2:10911", "mq.example:30912"),
            ("203.0.113.8", 19876, "10.0.1.2:10921", "10.0.1.2:10921"),
            ("203.0.113.8", 9876, "10.0.1.2:10911", "10.0.1.2:10911"),
            ("192.0.2.1", 19876, "broker-0.mq:10911", "[2001:db8::1]:10911"),
            ("192.0.2.1", 19876, "no address", "no address"),
            ("2001:db8::9", 9876, "fd00:0:0:0:0:0:0:1:10911", "[2001:db8::2]:1"),
        ] {
            let network =
                map.network_of(ClientAddress { source: source.parse().ok(), dialled_port: Some(port) });
            assert_eq!(map.address(network, broker), told, "{source} on {port}");
        }
        assert_eq!(map.network_of(ClientAddress::default()), 0);
    }

    #[test]
    fn a_bad_line_is_named_and_line_ends_make_no_difference() {
        for line in [
            "port:1 a",
            "port:x a b",
            "host a b",
            "port:1 10.0.0.0/33 b",
            "port:1 10.0.0.256 b",
            "port:1 a 30911",
            "port:1 a b:0",
            "port:1 a b:99999",
            "port:1 a b\"c",
            "port:1 a 10.0.0.0/8",
        ] {
            let error = AddressMap::parse(&format!("# ours\r\n\r\n{line}")).unwrap_err();
            assert!(error.starts_with("line 3: "), "{line}");
        }
        assert_eq!(
            AddressMap::parse("port:1 a b\nport:2 a c"),
            AddressMap::parse("\tport:1\ta\u{a0}b \rport:2 a c\r\n")
        );
    }

    #[test]
    fn ranges_with_the_same_rules_count_as_one_network() {
        let file = |told: fn(u8) -> u8| {
            String::from_iter((0..200).map(|n| format!("10.{n}.0.0/16 a b{}\n", told(n))))
        };
        assert_eq!(AddressMap::parse(&file(|n| n % 2)).unwrap().network_count(), 3);
        assert!(AddressMap::parse(&file(|n| n)).unwrap_err().contains("more than 64"));
    }
}
