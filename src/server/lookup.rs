//! From a look-up to its route, for workers, watches and the status page alike.
//!
//! This is the hot path: no lock, no allocation, no shared counter.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::hash::Hash;
use std::sync::Arc;

use arc_swap::Guard;

use crate::config::Settings;
use crate::kv::{KvStore, KvTable};
use crate::net::remoting::Request;
use crate::net::{Peer, check_name};
use crate::routes::snapshot::FoundTopic;
use crate::routes::{AddressMap, ClientAddress, Reader, RouteQuery, View};
use crate::wire::body::ORDER_TOPIC_NAMESPACE;
use crate::wire::code::{request, response};
use crate::wire::lookup_fields::{FORWARDED, ZONE_MODE, ZONE_NAME};
use crate::wire::{FieldError, Head, JsonForm, LookupHeader, version};

/// The route that a client asks for.
#[derive(Clone)]
pub struct Lookup<'a> {
    pub topic: Cow<'a, str>,
    zone: Option<Cow<'a, str>>,
    form: JsonForm,
    client: ClientAddress,
    /// If there is no route here, the production name servers should be asked.
    pub may_forward: bool,
}

impl<'a> Lookup<'a> {
    /// As a current client asks, in no zone and with no address mapped.
    pub fn of(topic: &'a str) -> Self {
        Self {
            topic: topic.into(),
            zone: None,
            form: JsonForm::Standard,
            client: ClientAddress::default(),
            may_forward: false,
        }
    }

    #[inline(always)]
    pub fn parse(header: &LookupHeader<'a>, peer: &Peer, settings: &Settings) -> Result<Self, FieldError> {
        let (fields, max_length) = (&header.fields, settings.max_name_length);
        let standard = header.version >= version::STANDARD_JSON || fields.standard_json_only;
        let zone = fields.zone_name.filter(|_| fields.zone_mode);
        let zone = zone.map(|zone| check_name(ZONE_NAME, zone, max_length)).transpose()?;
        Ok(Self {
            topic: check_name("topic", fields.topic.ok_or(FieldError::Missing("topic"))?, max_length)?.into(),
            zone: zone.filter(|zone| !zone.chars().all(char::is_whitespace)).map(Cow::Borrowed),
            form: if standard && !settings.cluster_test { JsonForm::Standard } else { JsonForm::Legacy },
            client: client_address(fields.as_client, peer),
            may_forward: settings.cluster_test && !fields.is_forwarded,
        })
    }

    pub fn into_owned(self) -> Lookup<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        let Self { topic, zone, form, client, may_forward } = self;
        Lookup { topic: own(topic), zone: zone.map(own), form, client, may_forward }
    }

    /// The same client's look-up of another topic.
    pub fn of_topic<'b>(&'b self, topic: &'b str) -> Lookup<'b> {
        Lookup { topic: topic.into(), zone: self.zone.as_deref().map(Cow::Borrowed), ..*self }
    }

    /// Equal for two clients only if they get the same routes.
    pub fn audience(&self, map: &AddressMap) -> impl Hash + Eq + Copy + use<'_> {
        (self.zone.as_deref(), self.form, map.network_of(self.client))
    }

    pub fn text_bytes(&self) -> usize {
        self.topic.len() + self.zone.as_deref().map_or(0, str::len)
    }

    /// The same question, for another name server.
    pub fn to_forwarded_request(&self) -> Request {
        let request = Request::new(request::GET_ROUTEINFO_BY_TOPIC)
            .field("topic", &self.topic)
            .field(FORWARDED, "true");
        match &self.zone {
            Some(zone) => request.field(ZONE_MODE, "true").field(ZONE_NAME, zone),
            None => request,
        }
    }
}

/// Whose broker addresses a request gets. These are no secret, so a PROXY header and the request are believed.
/// A broker dials those that it looks up, so it gets the true ones.
#[inline(always)]
pub fn client_address(as_client: Option<&str>, peer: &Peer) -> ClientAddress {
    let Some(other) = as_client else {
        if peer.is_broker {
            return ClientAddress::default();
        }
        let source = peer.proxied.map_or(peer.socket.ip(), |source| source.ip().to_canonical());
        return ClientAddress { source: Some(source), dialled_port: Some(peer.dialled_port) };
    };
    let words = || other.splitn(2, ' ');
    ClientAddress {
        source: words().find_map(|word| word.parse().ok()),
        dialled_port: words().find_map(|word| word.parse().ok()),
    }
}

/// All that a route depends on, at one moment.
pub struct LookupView<'a> {
    pub routes: View<'a>,
    /// The KV table, if routes carry their `orderTopicConf`.
    order_topics: Option<Guard<Arc<KvTable>>>,
    settings: &'a Settings,
}

impl<'a> LookupView<'a> {
    #[inline]
    pub fn new(routes: &'a Reader, kv: &KvStore, settings: &'a Settings) -> Self {
        let order_topics = (settings.order_message_enable || settings.cluster_test).then(|| kv.table());
        Self { routes: routes.view(), order_topics, settings }
    }

    /// Appends the route as JSON, and says whether there is one.
    pub fn write_route(&self, lookup: &Lookup, out: &mut Vec<u8>) -> bool {
        self.routes.write_route(&self.query(lookup), out)
    }

    #[inline(always)]
    fn query<'q>(&'q self, lookup: &'q Lookup) -> RouteQuery<'q> {
        let order_topics = self.order_topics.as_ref();
        RouteQuery {
            zone: lookup.zone.as_deref(),
            client: lookup.client,
            order_topic_conf: order_topics.and_then(|table| table.get(ORDER_TOPIC_NAMESPACE, &lookup.topic)),
            ..RouteQuery::new(&lookup.topic, lookup.form, self.settings)
        }
    }

    /// The route, if it is at hand in one piece.
    #[inline(always)]
    pub fn ready_route(&self, lookup: &Lookup, topic: FoundTopic) -> Option<&[u8]> {
        self.routes.ready_route(topic, &self.query(lookup))
    }

    /// Appends the whole reply, and says whether it has a route. A look-up to be forwarded gets nothing yet.
    pub fn write_reply(&self, lookup: &Lookup, topic: FoundTopic, opaque: i32, out: &mut Vec<u8>) -> bool {
        let (start, form, mut found) = (out.len(), self.settings.serialize_type, false);
        Head::response(response::SUCCESS, opaque)
            .write_frame(form, out, |out| found = self.routes.write_found(topic, &self.query(lookup), out));
        if !found {
            out.truncate(start);
            if !lookup.may_forward {
                let remark = NoRouteRemark(&lookup.topic);
                Head { remark: Some(&remark), ..Head::response(response::TOPIC_NOT_EXIST, opaque) }
                    .write(form, 0, out);
            }
        }
        found
    }
}

/// The remark of `TOPIC_NOT_EXIST`.
pub struct NoRouteRemark<'a>(pub &'a str);

impl Display for NoRouteRemark<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "No topic route info in name server for the topic: {}\n\
             See https://rocketmq.apache.org/docs/faq/ for further details.",
            self.0
        )
    }
}
