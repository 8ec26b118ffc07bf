//! Which peers may make a kind of request.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};

use super::value::{Value, list_entries};

/// Addresses and CIDR ranges. What an unset list admits is for its user to say.
#[derive(Clone, Debug, Default)]
pub(crate) struct AllowList(Vec<IpNet>);

impl AllowList {
    pub(crate) fn is_unset(&self) -> bool {
        self.0.is_empty()
    }

    /// A dual-stack listener sees IPv4 peers as `::ffff:a.b.c.d`; they count as IPv4.
    pub(crate) fn contains(&self, peer: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&peer.to_canonical()))
    }
}

impl Value for AllowList {
    fn parse(text: &str) -> Result<Self, String> {
        let ranges: Vec<_> = list_entries(text).map(parse_range).collect::<Result<_, _>>()?;
        if ranges.is_empty() && !text.is_empty() {
            // Probably a template whose variables were empty, which must not open the server.
            return Err("expected addresses between the separators".to_owned());
        }
        Ok(Self(ranges))
    }

    fn show(&self) -> Option<String> {
        Some(self.0.iter().map(IpNet::to_string).collect::<Vec<_>>().join(","))
    }
}

pub(crate) fn parse_range(entry: &str) -> Result<IpNet, String> {
    let range = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
    let range = range.map_err(|_| format!("{entry:?} is not an IP address or a range such as 10.0.0.0/8"))?;
    Ok(match (range.addr(), range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpAddr::V6(_), IpAddr::V4(mapped), Some(prefix)) => Ipv4Net::new_assert(mapped, prefix).into(),
        _ => range,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_addresses_and_ranges_of_both_families() {
        let list = AllowList::parse("10.1.2.3/16, 192.0.2.7;fd00::/8 ::ffff:198.51.100.0/120").unwrap();
        for peer in ["10.1.255.1", "::ffff:10.1.0.1", "192.0.2.7", "fd12::1", "198.51.100.9"] {
            assert!(list.contains(peer.parse().unwrap()), "{peer}");
        }
        for peer in ["10.2.0.1", "192.0.2.8", "127.0.0.1", "::1", "::ffff:192.0.2.8", "198.51.101.9"] {
            assert!(!list.contains(peer.parse().unwrap()), "{peer}");
        }
    }

    #[test]
    fn only_an_empty_value_is_unset() {
        assert!(AllowList::parse("").unwrap().is_unset());
        for text in [",", "10.0.0.*", "10.0.0.0/33", "broker-a", "10.0.0.1:10911"] {
            assert!(AllowList::parse(text).is_err(), "{text}");
        }
    }
}
