//! What brokers send: registrations, heartbeats and goodbyes.

use std::time::Duration;

use bytes::Bytes;

use super::handler::WorkerHandlerContext;
use crate::config::Settings;
use crate::net::reply::{Outcome, Reply};
use crate::net::{IncomingRequest, Peer};
use crate::routes::{Accepted, Broker, Refusal};
use crate::server::metrics::RefusalReason;
use crate::server::tasks::context::{DecoderContext, WriterContext};
use crate::server::tasks::job::JobStep;
use crate::util::throttled;
use crate::wire::body::{DataVersion, KvList, ORDER_TOPIC_NAMESPACE};
use crate::wire::lookup_fields::ZONE_NAME;
use crate::wire::registration::{BodyDigest, BodyError, RegistrationBody, checksum, is_compressed};
use crate::wire::{FieldError, Fields, JsonForm, json};

/// A worker parses a data version itself, so it has to be small.
const MAX_DATA_VERSION_BYTES: usize = 4096;

/// A body that inflates beyond this goes to the inflater. It has some 100,000 topics.
const MAX_DECODER_INFLATED_BYTES: usize = 4 << 20;

pub fn heartbeat(context: &WorkerHandlerContext, request: &IncomingRequest) -> Outcome {
    renew_lease(context, request)?;
    Ok(Reply::success())
}

pub fn query_data_version(context: &WorkerHandlerContext, request: &IncomingRequest) -> Outcome {
    let unreadable = |cause: &str| Reply::error(format_args!("the body is not a DataVersion: {cause}"));
    let claimed = match request.body.len() {
        0 => None,
        1..=MAX_DATA_VERSION_BYTES => {
            Some(json::parse(&request.body).map_err(|error| unreadable(&json::describe(&error)))?)
        }
        _ => return Err(unreadable("it is too long")),
    };
    let held = renew_lease(context, request)?;
    let reply = Reply::success().fields([("changed", (held.is_none() || held != claimed).to_string())]);
    Ok(match held {
        Some(version) => reply.json(&version),
        None => reply,
    })
}

fn renew_lease(
    context: &WorkerHandlerContext,
    request: &IncomingRequest,
) -> Result<Option<DataVersion>, FieldError> {
    Ok(context.leases.renew(request.name("clusterName")?, request.name("brokerAddr")?, context.uptime))
}

pub fn unregister(writer: &mut WriterContext, request: &IncomingRequest) -> Outcome {
    request.fields().require_number::<i64>("brokerId")?;
    let (cluster, name) = (request.name("clusterName")?, request.name("brokerName")?);
    writer.registry.unregister_from(writer.origin, cluster, name, request.name("brokerAddr")?);
    Ok(Reply::success())
}

/// The worker reads the header, a decoder the body, and the writer applies both.
pub fn register(request: &IncomingRequest, _: &Settings) -> Result<JobStep, Reply> {
    let (fields, body, peer) = (request.fields(), request.body.clone(), request.peer);
    let unreadable = |error: FieldError| {
        let (name, address) = (fields.get("brokerName"), fields.get("brokerAddr"));
        log_refusal(name.map_or("", |name| name), address.map_or("", |address| address), peer, error.into())
    };
    let broker = parse_broker(fields).map_err(unreadable)?;
    let expected = fields.number("bodyCrc32").map_err(unreadable)?.filter(|&sum| sum != 0);
    if fields.switch("compressed") == Some(true) && !body.is_empty() && !is_compressed(&body) {
        return Err(log_refusal(&broker.name, &broker.address, peer, undecodable(BodyError::NotCompressed)));
    }
    let registration = UnparsedRegistration { broker, version: request.header.version, body, peer };
    Ok(JobStep::Decode(Box::new(move |decoder| registration.check(decoder, expected))))
}

fn parse_broker(fields: &Fields) -> Result<Broker, FieldError> {
    Ok(Broker {
        cluster: fields.require("clusterName")?.to_string(),
        name: fields.require("brokerName")?.to_string(),
        id: fields.require_number("brokerId")?,
        address: fields.require("brokerAddr")?.to_string(),
        ha_address: fields.get("haServerAddr").map(ToString::to_string),
        zone: fields.get(ZONE_NAME).map(ToString::to_string),
        enable_acting_master: fields.switch("enableActingMaster"),
        heartbeat_timeout: fields.number("heartbeatTimeoutMillis")?.map(Duration::from_millis),
    })
}

/// A registration whose body is not parsed yet.
struct UnparsedRegistration {
    broker: Broker,
    version: i32,
    body: Bytes,
    peer: Peer,
}

impl UnparsedRegistration {
    /// A body that is the same as this broker's last goes to the writer unparsed, and ahead of the parsed ones.
    fn check(self, decoder: &DecoderContext, expected_checksum: Option<i32>) -> Result<JobStep, Reply> {
        // The broker is alive even if its body is refused, and may send no other heartbeat.
        decoder.leases.renew(&self.broker.cluster, &self.broker.address, decoder.lifecycle.uptime());
        if expected_checksum.is_some_and(|expected| checksum(&self.body) != expected) {
            let reply = Reply::error("crc32 not match").fields([]);
            return Err(log_refusal(&self.broker.name, &self.broker.address, self.peer, reply));
        }
        let digest = BodyDigest::of(&self.body, self.version);
        let lease = decoder.leases.get(&self.broker.cluster, &self.broker.address);
        if lease.is_some_and(|lease| lease.digest == Some(digest)) {
            return Ok(JobStep::Write(Box::new(move |writer| Ok(self.repeat(writer, digest)))));
        }
        self.parse(decoder, digest)
    }

    /// If the topics were edited since that body was applied, it has to be parsed after all.
    fn repeat(self, writer: &mut WriterContext, digest: BodyDigest) -> JobStep {
        let Some(accepted) =
            writer.registry.repeat(&self.broker, digest, writer.origin, &writer.config.current())
        else {
            return JobStep::Decode(Box::new(move |decoder| self.parse(decoder, digest)));
        };
        throttled!(DEBUG, "{:?} repeated its registration", self.broker.address);
        JobStep::Reply(accept(writer, accepted))
    }

    fn parse(self, decoder: &DecoderContext, digest: BodyDigest) -> Result<JobStep, Reply> {
        let limit = decoder.config.current().inflation_limit();
        match RegistrationBody::decode(&self.body, self.version, limit.min(MAX_DECODER_INFLATED_BYTES)) {
            Err(BodyError::InflatesTooFar(_)) => Ok(JobStep::Inflate(Box::new(move |_| {
                let parsed = RegistrationBody::decode(&self.body, self.version, limit);
                self.register(parsed, digest)
            }))),
            parsed => self.register(parsed, digest),
        }
    }

    fn register(
        self,
        parsed: Result<RegistrationBody, BodyError>,
        digest: BodyDigest,
    ) -> Result<JobStep, Reply> {
        let Self { broker, peer, .. } = self;
        let body =
            parsed.map_err(|error| log_refusal(&broker.name, &broker.address, peer, undecodable(error)))?;
        Ok(JobStep::Register(Box::new(move |writer| {
            let settings = writer.config.current();
            let outcome = writer.registry.register(&broker, body, Some(digest), writer.origin, &settings);
            let accepted = outcome.map_err(|refusal| refuse(writer, &broker, peer, &refusal))?;
            Ok(JobStep::Reply(accept(writer, accepted)))
        })))
    }
}

fn accept(writer: &mut WriterContext, accepted: Accepted) -> Reply {
    let fields = [("haServerAddr", accepted.master_ha_address), ("masterAddr", accepted.master_address)];
    let reply = Reply::success().fields(fields.into_iter().filter_map(|(name, value)| Some((name, value?))));
    match writer.kv.table().namespace(ORDER_TOPIC_NAMESPACE) {
        Some(table) if writer.config.current().return_order_topic_config_to_broker => {
            let encode = || JsonForm::Legacy.encode(&KvList { table: &**table });
            reply.body(writer.order_topics.get_or_encode(table.clone(), encode))
        }
        _ => reply,
    }
}

fn refuse(writer: &WriterContext, broker: &Broker, peer: Peer, refusal: &Refusal) -> Reply {
    let (Broker { name, address, .. }, reply) = (broker, count_refusal(writer, refusal).fields([]));
    if *refusal != Refusal::SingleTopic {
        return log_refusal(name, address, peer, reply);
    }
    throttled!(
        WARN,
        "refused {address:?} of {name:?}: it sent one topic, and has not registered in full yet"
    );
    reply
}

fn undecodable(error: BodyError) -> Reply {
    Reply::error(format_args!("Failed to decode RegisterBrokerBody: {error}"))
}

fn log_refusal(name: &str, address: &str, peer: Peer, reply: Reply) -> Reply {
    throttled!(WARN, "refused a registration of {address:?} of {name:?} from {peer}: {:?}", reply.remark());
    reply
}

/// Gives the reply to a refusal of the route table, and counts it if a limit caused it.
pub(super) fn count_refusal(writer: &WriterContext, refusal: &Refusal) -> Reply {
    match refusal {
        Refusal::TooManyTopics
        | Refusal::TooManyPairs
        | Refusal::TooManyQueueConfigs
        | Refusal::TooManyQueueConfigsInGroup
        | Refusal::TooManyMappings => writer.metrics.refuse(RefusalReason::TopicLimit),
        Refusal::TooManyBrokers => writer.metrics.refuse(RefusalReason::BrokerLimit),
        Refusal::SingleTopic | Refusal::NameTooLong(_) => {}
    }
    Reply::error(refusal)
}
