//! `kv`.

use std::process::ExitCode;

use super::{on_each, one_line, pairs};
use crate::cli::servers::{Outcome, ServerLink, Servers};
use crate::kv::check_order_config;
use crate::net::remoting::Request;
use crate::wire::body::{KvList, ORDER_TOPIC_NAMESPACE};
use crate::wire::code::request;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a value
    Get(Key),
    /// Set a value
    Put {
        #[command(flatten)]
        key: Key,
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Delete a value
    Delete(Key),
    /// Show all values of a namespace
    List {
        namespace: String,
        #[command(flatten)]
        servers: Servers,
    },
}

#[derive(clap::Args)]
pub struct Key {
    /// Such as ORDER_TOPIC_CONFIG
    namespace: String,
    key: String,
    #[command(flatten)]
    servers: Servers,
}

impl Key {
    fn request(&self, code: i32) -> Request {
        Request::new(code).field("namespace", &self.namespace).field("key", &self.key)
    }

    async fn value(&self, server: &ServerLink) -> Outcome<String> {
        Ok(server.ask(self.request(request::GET_KV_CONFIG)).await?.field("value")?)
    }
}

pub async fn run(command: Command) -> Outcome<ExitCode> {
    match command {
        Command::Get(key) => on_each(&key.servers, one_line, async |server| key.value(server).await).await,
        Command::Put { key, value } => {
            if key.namespace == ORDER_TOPIC_NAMESPACE {
                check_order_config(&value).map_err(|cause| {
                    format!("Java clients could not use this value: {cause}. Write 'broker-a:4;broker-b:4'")
                })?;
            }
            let request = key.request(request::PUT_KV_CONFIG).field("value", value);
            let put = async |server: &ServerLink| server.change(request.clone()).await.map(|_| "set");
            on_each(&key.servers, one_line, put).await
        }
        Command::Delete(key) => {
            // A server deletes what is not there without a word.
            let delete = async |server: &ServerLink| {
                let value = key.value(server).await?;
                server
                    .change(key.request(request::DELETE_KV_CONFIG))
                    .await
                    .map(|_| format!("deleted {value:?}"))
            };
            on_each(&key.servers, one_line, delete).await
        }
        Command::List { namespace, servers } => {
            let request = Request::new(request::GET_KVLIST_BY_NAMESPACE).field("namespace", namespace);
            let list =
                async |server: &ServerLink| Ok(server.ask(request.clone()).await?.json::<KvList>()?.table);
            on_each(&servers, pairs, list).await
        }
    }
}
