use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Error, names};

const NAME_END: char = '\u{1}';
const VALUE_END: char = '\u{2}';
/// A broker stores the length as an `i16`.
const MAX_PROPERTY_BYTES: usize = i16::MAX as usize;
/// The producer writes the first four. The last would store a half message that nobody commits.
const RESERVED_PROPERTIES: [&str; 5] = ["UNIQ_KEY", "WAIT", "TAGS", "KEYS", "TRAN_MSG"];

/// What a [`Producer`](super::Producer) sends. It is checked when it is sent.
#[derive(Clone, Debug)]
#[must_use]
pub struct Message {
    pub(super) topic: String,
    pub(super) body: Bytes,
    pub(super) sharding_key: Option<String>,
    tag: Option<String>,
    keys: Vec<String>,
    properties: BTreeMap<String, String>,
}

impl Message {
    /// The body must not be empty.
    pub fn new(topic: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
        let (topic, body) = (topic.into(), body.into().into());
        Self { topic, body, sharding_key: None, tag: None, keys: Vec::new(), properties: BTreeMap::new() }
    }

    /// Sets the tag by which consumers filter.
    pub fn tag(self, tag: impl Into<String>) -> Self {
        Self { tag: Some(tag.into()), ..self }
    }

    /// Adds a key by which the broker indexes the message. A key has no spaces.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.keys.push(key.into());
        self
    }

    /// Sets a property: your own, or one that brokers act on, such as `DELAY` or `TIMER_DELIVER_MS`.
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// Messages with one sharding key go to one queue, and so stay in order, for as long as the route stands.
    /// It is the queue that Java's `SelectMessageQueueByHash` picks for the same string.
    pub fn sharding_key(self, key: impl Into<String>) -> Self {
        Self { sharding_key: Some(key.into()), ..self }
    }

    pub(super) fn check(&self, body_bytes_max: usize) -> Result<(), Error> {
        names::check_topic(&self.topic)?;
        let size = self.body.len();
        let cause = if size == 0 || size > body_bytes_max {
            format!("a body needs 1 to {body_bytes_max} bytes, and this one has {size}")
        } else if let Some(key) = self.keys.iter().find(|key| key.is_empty() || key.contains(' ')) {
            format!("the key {key:?} is empty or has a space; add each key by itself")
        } else if let Some(name) =
            RESERVED_PROPERTIES.iter().find(|&&name| self.properties.contains_key(name))
        {
            format!("the property {name} is reserved; set tags and keys with Message::tag and Message::key")
        } else {
            return Ok(());
        };
        Err(Error::InvalidMessage(cause))
    }

    /// As `MessageDecoder.messageProperties2String`, which has no escapes and whose reader drops empty text.
    pub(super) fn encode_properties(&self, id: &str) -> Result<String, Error> {
        let keys = (!self.keys.is_empty()).then(|| self.keys.join(" "));
        let own = [
            ("UNIQ_KEY", Some(id)),
            ("WAIT", Some("true")),
            ("TAGS", self.tag.as_deref()),
            ("KEYS", keys.as_deref()),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let mut encoded = String::new();
        for (name, value) in own.chain(self.properties.iter().map(|(name, value)| (&**name, &**value))) {
            if [name, value].iter().any(|text| text.is_empty() || text.contains([NAME_END, VALUE_END])) {
                let cause =
                    format!("the name or value of the property {name:?} is empty, or has U+0001 or U+0002");
                return Err(Error::InvalidMessage(cause));
            }
            encoded += &format!("{name}{NAME_END}{value}{VALUE_END}");
        }
        if encoded.len() > MAX_PROPERTY_BYTES {
            let cause =
                format!("its properties take {} bytes of at most {MAX_PROPERTY_BYTES}", encoded.len());
            return Err(Error::InvalidMessage(cause));
        }
        Ok(encoded)
    }
}
