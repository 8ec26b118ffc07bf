//! The client's half of name service: find the name servers, follow routes, send messages.
//!
//! A [`Client`] asks Waypost or the Java NameServer for routes, and a [`Producer`] sends to the brokers in
//! them. Both need a tokio runtime with I/O and timers. `docs/client.md` is the manual.
//!
//! Following a route, here on a name server that runs in this process:
//!
//! ```
//! use waypost::client::{Client, ClientConfig, Error};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mut config = waypost::Config::default();
//! # config.set("bindAddress", "127.0.0.1")?;
//! # config.set("listenPort", "0")?;
//! let server = waypost::Server::start(config)?;
//! let client = Client::start(ClientConfig::default().name_servers(server.local_addr().to_string())).await?;
//! assert!(matches!(client.route("orders").await, Err(Error::UnknownTopic(_))));
//!
//! let mut watch = client.watch("orders");
//! assert_eq!(watch.next().await?, None); // The next call returns when a broker registers the topic.
//! # Ok(())
//! # }
//! ```
//!
//! Sending, which needs a broker (`examples/produce.rs` is a whole program):
//!
//! ```no_run
//! use waypost::client::{Client, ClientConfig, Message, Producer};
//!
//! # async fn send() -> Result<(), waypost::client::Error> {
//! let client = Client::start(ClientConfig::default().name_servers("127.0.0.1:9876")).await?;
//! let producer = Producer::start(&client, "checkout")?;
//! let receipt = producer.send(&Message::new("orders", "two teas").tag("paid").key("order-17")).await?;
//! println!("{} is on {}", receipt.message_id, receipt.broker_name);
//! producer.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod config;
mod discovery;
mod dump;
mod error;
mod groups;
mod identity;
mod instance;
mod message;
mod name_servers;
mod names;
mod producer;
mod queues;
mod route_cache;
#[cfg(test)]
mod tests;
mod watch;

pub use config::ClientConfig;
pub(crate) use discovery::Discovery;
pub(crate) use dump::ServerDump;
pub use error::Error;
pub use instance::Client;
pub use message::Message;
pub(crate) use name_servers::{CALL_TIME, LIST_TIME, NameServers, read_route};
pub use producer::{Producer, Receipt, SendStatus};
pub use watch::RouteWatch;
