//! Looking up host names, with the last good answer for when DNS fails. It often fails together with a network.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::MAX_CONNECTIONS;

/// After this time, a name that was resolved before is dialled at its old addresses.
const PATIENCE: Duration = Duration::from_millis(500);
/// A look-up that hangs holds one of the threads that also write to the disk.
const MAX_LOOKUPS: usize = 16;

pub(crate) struct Resolver {
    last_good: Arc<Mutex<HashMap<String, Vec<SocketAddr>>>>,
    lookups: Arc<Semaphore>,
}

impl Default for Resolver {
    fn default() -> Self {
        Self { last_good: Arc::default(), lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)) }
    }
}

impl Resolver {
    pub async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        if let Ok(literal) = host.parse::<IpAddr>() {
            return Ok(vec![(literal, port).into()]);
        }
        let mut found = self.ask(host, |host| Ok((host, 0).to_socket_addrs()?.collect())).await?;
        found.iter_mut().for_each(|address| address.set_port(port));
        Ok(found)
    }

    async fn ask(
        &self,
        host: &str,
        dns: fn(&str) -> io::Result<Vec<SocketAddr>>,
    ) -> io::Result<Vec<SocketAddr>> {
        let (host, last_good) = (host.to_owned(), Arc::clone(&self.last_good));
        let known = last_good.lock().get(&host).cloned();
        let lookup = async {
            let permit = Arc::clone(&self.lookups).acquire_owned().await;
            // It stores the answer itself, so that one that comes too late serves the next dial.
            let lookup = tokio::task::spawn_blocking(move || {
                let (_permit, found) = (permit, dns(&host)?);
                let mut last_good = last_good.lock();
                if last_good.len() < MAX_CONNECTIONS || last_good.contains_key(&host) {
                    last_good.insert(host, found.clone());
                }
                Ok(found)
            });
            lookup.await?
        };
        match known {
            Some(known) => Ok(timeout(PATIENCE, lookup).await.ok().and_then(Result::ok).unwrap_or(known)),
            None => lookup.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_name_keeps_its_last_address_while_dns_fails_or_hangs() {
        let (resolver, down) = (Resolver::default(), |_: &str| Err(io::Error::other("DNS is down")));
        let slow = |_: &str| {
            std::thread::sleep(PATIENCE * 3);
            Ok(vec![([127, 0, 0, 3], 0).into()])
        };
        assert!(resolver.ask("peer", down).await.is_err());
        let first = resolver.ask("peer", |_| Ok(vec![([127, 0, 0, 2], 0).into()])).await.unwrap();
        assert_eq!(resolver.ask("peer", down).await.unwrap(), first);
        assert_eq!(resolver.ask("peer", slow).await.unwrap(), first);

        drop(resolver.lookups.acquire_many(MAX_LOOKUPS as u32).await);
        assert_eq!(resolver.ask("peer", down).await.unwrap(), [([127, 0, 0, 3], 0).into()]);
    }
}
