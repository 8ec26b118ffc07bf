//! The reply to `GET_ALL_ROUTES`: topics with their queues, and no addresses.
//!
//! ```text
//! length u32, and that much JSON    the placements and the static topics
//! then for each topic               name length u16, name, count u32, and that many u32 indexes of placements
//! ```

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::body::{QueueData, QueueMapping};
use super::json;
use super::registration::{QueueConfig, RegistrationBody};

pub type PlacementIndex = [u8; 4];

/// About what a placement or a mapping takes in JSON, beside its names and queues.
const ITEM_BYTES: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub struct PackedRoutes {
    placements: Vec<QueueData>,
    /// By the index of a placement whose permission is not the registered one, as in a drain.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    registered_perms: BTreeMap<usize, i32>,
    /// By topic and then by broker name.
    mappings: BTreeMap<String, BTreeMap<String, QueueMapping>>,
    #[serde(skip)]
    topics: Vec<u8>,
    #[serde(skip)]
    head_bytes: usize,
}

impl PackedRoutes {
    /// Gives the index of a new placement.
    pub fn add_placement(&mut self, group: &str, queues: QueueConfig) -> PlacementIndex {
        let index = self.placements.len();
        self.placements.push(queues.on(group));
        self.head_bytes += ITEM_BYTES + group.len();
        self.registered_perms
            .extend((queues.registered_perm != queues.perm).then_some((index, queues.registered_perm)));
        (index as u32).to_be_bytes()
    }

    /// Each placement's group and queues, in the order of their indexes.
    fn queues(&self) -> impl Iterator<Item = (&str, QueueConfig)> {
        self.placements.iter().enumerate().map(|(index, data)| {
            let registered_perm = self.registered_perms.get(&index).copied().unwrap_or(data.perm);
            (&*data.broker_name, QueueConfig { registered_perm, ..data.into() })
        })
    }

    pub fn add_mappings(&mut self, topic: String, by_name: BTreeMap<String, QueueMapping>) {
        let bytes = |mapping: &QueueMapping| ITEM_BYTES + 2 * topic.len() + 12 * mapping.curr_id_map.len();
        self.head_bytes += by_name.values().map(bytes).sum::<usize>();
        self.mappings.extend((!by_name.is_empty()).then_some((topic, by_name)));
    }

    /// About how long it is when encoded.
    pub fn bytes(&self) -> usize {
        self.head_bytes + self.topics.len()
    }

    /// Adds its topics to the bodies of these groups, which are sorted by name.
    pub fn unpack(&self, groups: &mut [(&str, RegistrationBody)]) {
        let find = |name: &str| groups.binary_search_by_key(&name, |(own, _)| own).ok();
        let placements = Vec::from_iter(self.queues().map(|(name, queues)| Some((find(name)?, queues))));
        for (topic, indexes) in self.topics() {
            for (at, queues) in
                indexes.iter().filter_map(|&index| placements[u32::from_be_bytes(index) as usize])
            {
                groups[at].1.topics.push(topic, queues);
            }
        }
        for (topic, by_name) in &self.mappings {
            for (name, mapping) in by_name {
                if let Ok(at) = groups.binary_search_by_key(&&**name, |(own, _)| own) {
                    groups[at].1.mappings.insert(topic.clone(), mapping.clone());
                }
            }
        }
    }

    /// A topic without placements is left out.
    pub fn push(&mut self, topic: &str, placements: &[PlacementIndex]) {
        if placements.is_empty() {
            return;
        }
        self.topics.put_u16(topic.len().try_into().expect("maxNameLength fits 16 bits"));
        self.topics.put_slice(topic.as_bytes());
        self.topics.put_u32(placements.len() as u32);
        self.topics.put_slice(placements.as_flattened());
    }

    fn topics(&self) -> impl Iterator<Item = (&str, &[PlacementIndex])> {
        let mut rest = &*self.topics;
        std::iter::from_fn(move || next_topic(&mut rest))
    }

    pub fn encode(&self) -> Vec<u8> {
        let head = serde_json::to_vec(self).expect("keys are strings and numbers");
        [&(head.len() as u32).to_be_bytes()[..], &head, &self.topics].concat()
    }

    pub fn decode(mut body: &[u8]) -> Result<Self, String> {
        const DAMAGED: &str = "its routes are damaged";
        let length = body.try_get_u32().or(Err(DAMAGED))? as usize;
        let head =
            json::parse(body.split_off(..length).ok_or(DAMAGED)?).map_err(|error| json::describe(&error))?;
        let routes = Self { topics: body.to_vec(), ..head };
        while !body.is_empty() {
            let is_known =
                |&index: &PlacementIndex| (u32::from_be_bytes(index) as usize) < routes.placements.len();
            next_topic(&mut body).filter(|(_, placements)| placements.iter().all(is_known)).ok_or(DAMAGED)?;
        }
        Ok(routes)
    }
}

fn next_topic<'a>(input: &mut &'a [u8]) -> Option<(&'a str, &'a [PlacementIndex])> {
    let length = input.try_get_u16().ok()?.into();
    let name = str::from_utf8(input.split_off(..length)?).ok()?;
    let length = (input.try_get_u32().ok()? as usize).checked_mul(size_of::<PlacementIndex>())?;
    Some((name, input.split_off(..length)?.as_chunks().0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_body_or_an_unknown_placement_is_refused() {
        let mut routes = PackedRoutes::default();
        let index = routes.add_placement("a", QueueConfig::read_write(4).read_only());
        routes.push("orders", &[index]);
        let body = routes.encode();
        assert_eq!(Vec::from_iter(PackedRoutes::decode(&body).unwrap().topics()), [("orders", &[index][..])]);
        assert!(
            PackedRoutes::decode(&body).unwrap().queues().eq([("a", QueueConfig::read_write(4).read_only())])
        );
        assert!([1, 6, body.len() - 1].iter().all(|&length| PackedRoutes::decode(&body[..length]).is_err()));
        routes.push("other", &[[0, 0, 0, 1]]);
        assert!(PackedRoutes::decode(&routes.encode()).is_err());
    }
}
