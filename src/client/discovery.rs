//! Where the list of name servers comes from.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{StatusCode, Uri, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::Error;
use crate::config::Settings;
use crate::net::{host_and_port, parse_list};
use crate::util::Task;

const FETCH_TIME: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Discovery {
    List(Vec<String>),
    AddressServer(AddressServer),
}

impl Discovery {
    /// The first source that is set, in upstream's order. `unit` only concerns the address server.
    pub fn choose(explicit: Option<&str>, settings: &Settings, unit: Option<&str>) -> Result<Self, Error> {
        Self::choose_with(explicit, settings, std::env::var("NAMESRV_ADDR").ok().as_deref(), unit)
    }

    pub(super) fn choose_with(
        explicit: Option<&str>,
        settings: &Settings,
        environment: Option<&str>,
        unit: Option<&str>,
    ) -> Result<Self, Error> {
        let sources = [
            ("the list of name servers", explicit),
            ("rocketmq.namesrv.addr", settings.namesrv_addr.as_deref()),
            ("NAMESRV_ADDR", environment),
        ];
        if let Some((source, list)) = sources.iter().find_map(|&(name, list)| Some((name, filled(list)?))) {
            let list =
                parse_list(list).map_err(|cause| Error::InvalidConfig(format!("{source}: {cause}")))?;
            return Ok(Self::List(list));
        }
        // Upstream falls back on a domain that belongs to a stranger.
        let domain = filled(settings.namesrv_domain.as_deref()).ok_or(Error::NotConfigured)?;
        let subgroup = filled(settings.namesrv_domain_subgroup.as_deref()).unwrap_or("nsaddr");
        AddressServer::new(domain, subgroup, filled(unit)).map(Self::AddressServer)
    }
}

fn filled(text: Option<&str>) -> Option<&str> {
    text.map(str::trim).filter(|text| !text.is_empty())
}

/// An HTTP server whose answer is the list (`DefaultTopAddressing`).
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AddressServer {
    authority: String,
    path: Uri,
}

impl AddressServer {
    fn new(domain: &str, subgroup: &str, unit: Option<&str>) -> Result<Self, Error> {
        let authority = if domain.contains(':') { domain.to_owned() } else { format!("{domain}:8080") };
        if host_and_port(&authority).is_none() {
            let cause = format!("rocketmq.namesrv.domain: {domain:?} is neither host nor host:port");
            return Err(Error::InvalidConfig(cause));
        }
        let unit = unit.map(|unit| format!("-{unit}?nofix=1")).unwrap_or_default();
        let path = format!("/rocketmq/{subgroup}{unit}");
        let unusable =
            |_| Error::InvalidConfig(format!("the subgroup and unit name give no URL path: {path:?}"));
        Ok(Self { authority, path: path.parse().map_err(unusable)? })
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.authority, self.path)
    }

    pub async fn fetch(&self) -> Result<Vec<String>, Error> {
        let cause = match tokio::time::timeout(FETCH_TIME, self.get_list()).await {
            Ok(Ok(list)) => return Ok(list),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it did not answer within {FETCH_TIME:?}"),
        };
        Err(Error::AddressServer { url: self.url(), cause })
    }

    async fn get_list(&self) -> Result<Vec<String>, Box<dyn std::error::Error + Send + Sync>> {
        let stream = TcpStream::connect(&self.authority).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let _driver = Task::spawn(async move { connection.await.unwrap_or_default() });
        let request = hyper::Request::get(&self.path).header(header::HOST, &self.authority);
        let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("it answered {}", response.status()).into());
        }
        let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await?.to_bytes();
        Ok(parse_list(crate::util::typed_text(&body).trim().lines().next().unwrap_or_default())?)
    }
}
