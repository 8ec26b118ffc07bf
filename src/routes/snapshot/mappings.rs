//! A static topic's `topicQueueMappingByBroker`, encoded.

use std::sync::Arc;

use super::pages::{Item, Page, Pages};
use super::pieces::{ByForm, Piece, copy};
use crate::wire::JsonForm;
use crate::wire::body::QueueMapping;

struct EncodedMapping {
    broker_name: String,
    /// With the name as its key.
    piece: ByForm<Piece>,
}

impl EncodedMapping {
    fn new(broker_name: &str, mapping: &QueueMapping) -> Self {
        let piece = JsonForm::BOTH.map(|form| {
            [&*form.encode(broker_name), b":", &form.encode(mapping), b","].concat().into_boxed_slice()
        });
        Self { broker_name: broker_name.to_owned(), piece }
    }
}

impl Item for EncodedMapping {
    fn name(&self) -> &str {
        &self.broker_name
    }

    fn bytes(&self) -> usize {
        self.piece[0].len()
    }
}

struct MappingPage {
    mappings: Box<[Arc<EncodedMapping>]>,
    bytes: ByForm<Vec<u8>>,
}

impl Page for MappingPage {
    type Item = EncodedMapping;

    fn new(mappings: &[Arc<EncodedMapping>], _: Option<&Self>) -> Self {
        let join = |form: usize| Vec::from_iter(mappings.iter().map(|one| &*one.piece[form])).concat();
        Self { mappings: mappings.into(), bytes: std::array::from_fn(join) }
    }

    fn items(&self) -> &[Arc<EncodedMapping>] {
        &self.mappings
    }
}

#[derive(Clone, Default)]
pub(super) struct Mappings(Pages<MappingPage>);

impl Mappings {
    pub fn is_empty(&self) -> bool {
        self.0.0.is_empty()
    }

    pub fn set(&mut self, broker_name: &str, mapping: Option<&QueueMapping>) {
        let encoded = mapping.map(|mapping| Arc::new(EncodedMapping::new(broker_name, mapping)));
        self.0.update([(broker_name, encoded)]);
    }

    pub fn write(&self, form: JsonForm, out: &mut Vec<u8>) {
        self.0.0.iter().for_each(|page| copy(&page.bytes[form as usize], out));
    }
}
