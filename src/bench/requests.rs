//! The frames that a made-up broker sends.

use std::time::Duration;

use super::{BlockingConnection, Workload};
use crate::net::remoting::{Credentials, Request};
use crate::wire::Head;
use crate::wire::code::request;
use crate::wire::lookup_fields::ZONE_NAME;
use crate::wire::registration::{checksum, is_compressed};

/// A broker's `registerBrokerTimeoutMills`.
pub const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(24);
/// All other requests have 0.
pub const POLL_OPAQUE: i32 = 1;

#[derive(Clone)]
pub struct BrokerRequests {
    pub credentials: Option<Credentials>,
    pub workload: Workload,
}

impl BrokerRequests {
    pub fn registration(&self, group: usize, id: i64, body: &[u8]) -> Vec<u8> {
        let request = Request::new(request::REGISTER_BROKER)
            .field("haServerAddr", Workload::group(group).broker_addrs[&id].replace("10911", "10912"))
            .field("bodyCrc32", checksum(body))
            .field("compressed", is_compressed(body))
            .field("enableActingMaster", false);
        let request =
            self.workload.zone_of(group).iter().fold(request, |request, zone| request.field(ZONE_NAME, zone));
        self.frame(request.body(body.to_vec()), group, id)
    }

    pub fn poll() -> Vec<u8> {
        BlockingConnection::frame(Head::request(request::GET_BROKER_CLUSTER_INFO, POLL_OPAQUE, &[]), &[])
    }

    /// A request that only names its sender.
    pub fn plain(&self, code: i32, group: usize, id: i64) -> Vec<u8> {
        self.frame(Request::new(code), group, id)
    }

    fn frame(&self, request: Request, group: usize, id: i64) -> Vec<u8> {
        let data = Workload::group(group);
        let request = request
            .field("clusterName", &data.cluster)
            .field("brokerName", &data.broker_name)
            .field("brokerId", id)
            .field("brokerAddr", &data.broker_addrs[&id]);
        let request = self.credentials.iter().fold(request, |request, credentials| credentials.sign(request));
        let fields = Vec::from_iter(request.fields.iter().map(|(name, value)| (&**name, &**value)));
        BlockingConnection::frame(Head::request(request.code, 0, &fields), &request.body)
    }
}
