//! What the commands that call servers share: their flags, their connections and their output.

use std::env;
use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::OnceLock;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::timeout;

use super::settings::Overrides;
use crate::client::{CALL_TIME, Client, ClientConfig, Discovery, NameServers, read_route};
use crate::config::Config;
use crate::net::remoting::{self, Credentials, Remoting, Request, Resolver, Response};
use crate::net::{AccessKeys, Role, client_tls, host_and_port};
use crate::util::followed_file::read_text;
use crate::wire::body::Route;
use crate::wire::code::request;
use crate::wire::state::{Problem, ServerState};

pub type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Starts the error of a change that may have been made, or may still be.
pub const UNKNOWN_OUTCOME: &str = "outcome unknown: ";

/// A secret is never a flag, since any user of the machine can read those.
const KEY_VARIABLES: [&str; 2] = ["WAYPOST_ACCESS_KEY", "WAYPOST_SECRET_KEY"];

#[derive(clap::Args)]
pub struct CallOptions {
    /// Sign with a key from a file like credentialsFile [default: $WAYPOST_ACCESS_KEY and $WAYPOST_SECRET_KEY]
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    #[arg(skip)]
    config: OnceLock<Config>,
}

#[derive(clap::Args)]
pub struct Servers {
    /// The name servers, as 'host1:9876;host2:9876' [default: $NAMESRV_ADDR]
    #[arg(short = 'n', long = "namesrvAddr", value_name = "ADDRS")]
    list: Option<String>,
    /// Print standard JSON, on one line
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub options: CallOptions,
}

/// What one of several servers said.
#[derive(Serialize)]
pub struct Answer<T> {
    pub server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The way to one of the servers.
pub struct ServerLink {
    remoting: Remoting,
    address: String,
}

impl ServerLink {
    /// Any code is a response.
    pub async fn call(&self, request: Request) -> Outcome<Response> {
        Ok(self.remoting.call(&self.address, request, CALL_TIME).await?)
    }

    /// Only success is.
    pub async fn ask(&self, request: Request) -> Outcome<Response> {
        Ok(self.call(request).await?.success()?)
    }

    /// As [`Self::ask`], for a request that changes the server.
    pub async fn change(&self, request: Request) -> Outcome<Response> {
        Ok(self.remoting.call(&self.address, request, CALL_TIME).await.map_err(of_change)?.success()?)
    }

    pub async fn route(&self, topic: &str) -> Outcome<Option<Route>> {
        Ok(read_route(self.call(Request::new(request::GET_ROUTEINFO_BY_TOPIC).field("topic", topic)).await?)?)
    }

    pub async fn problems(&self) -> Outcome<Vec<Problem>> {
        let problems = self.call(Request::new(request::GET_PROBLEMS)).await?.if_supported()?;
        Ok(problems.ok_or("it keeps no list of problems: it is a Java server, or an earlier release")?)
    }

    /// That of a Java server is empty.
    pub async fn state(&self) -> Outcome<ServerState> {
        Ok(self.call(Request::new(request::GET_SERVER_STATE)).await?.if_supported()?.unwrap_or_default())
    }
}

impl CallOptions {
    /// Read once, so that each warning is printed once.
    pub fn config(&self) -> Outcome<&Config> {
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let config = self.overrides.config(None)?;
        Ok(self.config.get_or_init(|| config))
    }

    pub fn credentials(&self, role: Role) -> Outcome<Option<Credentials>> {
        if let Some(path) = &self.credentials {
            let keys = read_text(path).and_then(|text| AccessKeys::parse(&text));
            let key = keys
                .and_then(|keys| keys.first(role).cloned().ok_or(format!("no key has the role {role:?}")));
            return Ok(Some(key.map_err(|cause| format!("cannot use {}: {cause}", path.display()))?));
        }
        match KEY_VARIABLES
            .map(|name| Some(env::var(name).ok()?.trim().to_owned()).filter(|text| !text.is_empty()))
        {
            [Some(access_key), Some(secret_key)] => {
                Ok(Some(Credentials { access_key, secret_key, security_token: None }))
            }
            [None, None] => Ok(None),
            _ => Err(format!("set both {}, or neither", KEY_VARIABLES.join(" and ")).into()),
        }
    }

    pub fn remoting(&self) -> Outcome<Remoting> {
        let tls = client_tls(self.config()?.settings())?;
        let remoting = Remoting::new(tls, self.credentials(Role::Admin)?);
        remoting.detect_tls();
        Ok(remoting)
    }
}

impl Servers {
    /// A name with several addresses stands for as many servers.
    pub async fn addresses(&self) -> Outcome<Vec<String>> {
        let listed = match self.discovery()? {
            Discovery::List(addresses) => addresses,
            Discovery::AddressServer(server) => server.fetch().await?,
        };
        let resolver = Resolver::default();
        let expand = async |address: String| {
            let (host, port) = host_and_port(&address).expect("the list was checked");
            // If the look-up fails, so does the call, which then says why.
            let found = timeout(CALL_TIME, resolver.resolve(host, port)).await.ok().and_then(Result::ok);
            servers_behind(host, found.unwrap_or_default()).unwrap_or_else(|| vec![address.clone()])
        };
        Ok(join_all(listed.into_iter().map(expand)).await.concat())
    }

    /// For a question that any one of them can answer.
    pub async fn any(&self) -> Outcome<NameServers> {
        Ok(NameServers::start(self.discovery()?, self.options.remoting()?).await)
    }

    /// Asks all at once.
    pub async fn each<T>(&self, ask: impl AsyncFn(&ServerLink) -> Outcome<T>) -> Outcome<Vec<Answer<T>>> {
        let remoting = self.options.remoting()?;
        let answer = async |server: String| {
            let link = ServerLink { remoting: remoting.clone(), address: server.clone() };
            match ask(&link).await {
                Ok(result) => Answer { server, result: Some(result), error: None },
                Err(error) => Answer { server, result: None, error: Some(error.to_string()) },
            }
        };
        Ok(join_all(self.addresses().await?.into_iter().map(answer)).await)
    }

    /// As [`Self::each`], without the servers that failed.
    pub async fn results<T>(&self, ask: impl AsyncFn(&ServerLink) -> Outcome<T>) -> Outcome<Vec<T>> {
        Ok(self.each(ask).await?.into_iter().filter_map(|answer| answer.result).collect())
    }

    pub async fn client(&self) -> Outcome<Client> {
        let mut config = ClientConfig::default().properties(self.options.config()?.clone());
        if let Some(key) = self.options.credentials(Role::Admin)? {
            config = config.credentials(&key.access_key, &key.secret_key, None);
        }
        let client = Client::start(config.name_servers(self.list.clone().unwrap_or_default())).await?;
        client.remoting.detect_tls();
        Ok(client)
    }

    /// Says whether anyone still reads. One who does not, such as `head`, has seen enough.
    pub fn print<T: Serialize>(&self, value: &T, as_text: impl FnOnce(&T) -> String) -> Outcome<bool> {
        let text = if self.json { serde_json::to_string(value)? + "\n" } else { as_text(value) };
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    fn discovery(&self) -> Outcome<Discovery> {
        Ok(Discovery::choose(self.list.as_deref(), self.options.config()?.settings(), None)?)
    }
}

/// A request that got no answer may wait in a socket's buffer for minutes, and then take effect.
pub fn of_change(error: remoting::Error) -> String {
    if error.may_have_arrived() {
        format!(
            "{UNKNOWN_OUTCOME}{error}. The change may have been made, or may still be: check once it answers"
        )
    } else {
        error.to_string()
    }
}

/// `None` if there is at most one. IPv6 counts only without IPv4, since a host with both is still one server.
fn servers_behind(name: &str, mut found: Vec<SocketAddr>) -> Option<Vec<String>> {
    found.sort();
    found.dedup();
    let first = *found.first()?;
    found.retain(|address| address.is_ipv4() == first.is_ipv4());
    (found.len() > 1).then(|| found.iter().map(|address| format!("{name}/{address}")).collect())
}

pub fn block_on<T>(command: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background(); // A name look-up may still hang.
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stands_for_each_address_of_one_family() {
        let behind =
            |found: &str| servers_behind("ns", found.split(' ').map(|one| one.parse().unwrap()).collect());
        assert_eq!(behind("[::1]:1 127.0.0.1:1 127.0.0.1:1"), None);
        assert_eq!(behind("127.0.0.2:1 [::1]:1 127.0.0.1:1").unwrap(), ["ns/127.0.0.1:1", "ns/127.0.0.2:1"]);
        assert_eq!(behind("[::1]:1 [::2]:1").unwrap(), ["ns/[::1]:1", "ns/[::2]:1"]);
    }
}
