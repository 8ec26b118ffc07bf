//! Request 105, the hot path: no lock, no allocation, no shared counter.

use std::borrow::Cow;

use crate::config::Settings;
use crate::kv::KvTable;
use crate::routes::{RouteQuery, View};
use crate::server::reply::{NoRoute, Reply};
use crate::server::request::{FORWARDED, Forward, ZONE_MODE, ZONE_NAME, name_field};
use crate::wire::body::ORDER_TOPIC_NAMESPACE;
use crate::wire::code::response;
use crate::wire::{Head, Header, HeaderForm, JsonForm, version};

pub struct Lookup<'a> {
    pub topic: Cow<'a, str>,
    zone: Option<Cow<'a, str>>,
    form: JsonForm,
    pub opaque: i32,
    may_forward: bool,
}

pub enum Answer {
    Found,
    Missing,
    /// Nothing was written: another name server should be asked.
    Forward(Forward),
}

impl<'a> Lookup<'a> {
    #[inline]
    pub fn parse(header: &Header<'a>, settings: &Settings) -> Result<Self, Reply> {
        let fields = &header.fields;
        let standard =
            header.version >= version::STANDARD_JSON || fields.switch("acceptStandardJsonOnly") == Some(true);
        let is_zoned = fields.switch(ZONE_MODE) == Some(true) && fields.get(ZONE_NAME).is_some();
        let zone = is_zoned.then(|| name_field(fields, ZONE_NAME, settings.max_name_length)).transpose()?;
        Ok(Self {
            topic: name_field(fields, "topic", settings.max_name_length)?.clone(),
            zone: zone.filter(|zone| !zone.trim().is_empty()).cloned(),
            form: if standard && !settings.cluster_test { JsonForm::Standard } else { JsonForm::Legacy },
            opaque: header.opaque,
            may_forward: settings.cluster_test && fields.get(FORWARDED).is_none(),
        })
    }

    pub fn into_owned(self) -> Lookup<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        let Self { topic, zone, form, opaque, may_forward } = self;
        Lookup { topic: own(topic), zone: zone.map(own), form, opaque, may_forward }
    }

    /// `order_topics` is the KV table, if routes carry their `orderTopicConf`.
    #[inline]
    pub fn query<'q>(&'q self, order_topics: Option<&'q KvTable>, settings: &Settings) -> RouteQuery<'q> {
        RouteQuery {
            zone: self.zone.as_deref(),
            order_topic_conf: order_topics.and_then(|table| table.get(ORDER_TOPIC_NAMESPACE, &self.topic)),
            ..RouteQuery::new(&self.topic, self.form, settings)
        }
    }

    /// Appends the reply.
    #[inline]
    pub fn answer(
        &self,
        routes: &View,
        order_topics: Option<&KvTable>,
        settings: &Settings,
        out: &mut Vec<u8>,
    ) -> Answer {
        let query = self.query(order_topics, settings);
        let (start, form, mut found) = (out.len(), HeaderForm::from(settings.serialize_type), false);
        Head::response(response::SUCCESS, self.opaque)
            .write_frame(form, out, |out| found = routes.write_route(&query, out));
        if found {
            return Answer::Found;
        }
        out.truncate(start);
        if self.may_forward {
            return Answer::Forward(Forward {
                topic: self.topic.to_string(),
                zone: self.zone.as_deref().map(str::to_owned),
            });
        }
        let remark = NoRoute(&self.topic);
        Head { remark: Some(&remark), ..Head::response(response::TOPIC_NOT_EXIST, self.opaque) }
            .write(form, 0, out);
        Answer::Missing
    }
}
