//! Addresses as text: `host:port`, and lists of them.

/// The port follows the last colon, since brokers register IPv6 addresses with and without brackets.
pub(crate) fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let bare = host.trim_start_matches('[').trim_end_matches(']');
    let is_name = !bare.is_empty() && bare.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let is_ipv6 = || bare.split('%').next().is_some_and(|ip| ip.parse::<std::net::Ipv6Addr>().is_ok());
    (is_name || is_ipv6()).then_some((bare, port.parse().ok()?))
}

/// Reads `host:port;host:port` into distinct addresses, at least one.
pub(crate) fn parse_list(text: &str) -> Result<Vec<String>, String> {
    let mut list = Vec::new();
    for entry in text.split(';').map(str::trim).filter(|entry| !entry.is_empty()) {
        // Cloud consoles give endpoints with a scheme, which upstream also just cuts off.
        let address = entry.strip_prefix("http://").unwrap_or(entry).trim_end_matches('/').to_owned();
        if host_and_port(&address).is_none() {
            let shown = format!("{entry:.80}");
            return Err(format!("{shown:?} is not host:port; write 'host1:9876;host2:9876'"));
        }
        if !list.contains(&address) {
            list.push(address);
        }
    }
    if list.is_empty() { Err("the list is empty".to_owned()) } else { Ok(list) }
}
