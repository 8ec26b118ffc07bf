//! The queue mappings of static topics: which each group has, and which of them routes show.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::routes::store::Edit;
use crate::wire::body::QueueMapping;

/// By topic.
pub type Announced = BTreeMap<String, QueueMapping>;

#[derive(Default)]
pub struct MappingTable {
    /// By group and then by topic. No group has an empty entry.
    held: HashMap<String, BTreeMap<String, Arc<QueueMapping>>>,
    /// A route files a mapping under its `bname`, which need not be its group's name. These are the groups that have
    /// one for each topic and `bname`, in name order. The last one's is shown.
    claims: HashMap<(String, String), Vec<String>>,
    /// What counts against `maxQueueMappings`.
    pub count: usize,
}

fn count(mapping: &QueueMapping) -> usize {
    mapping.curr_id_map.len().max(1)
}

impl MappingTable {
    /// What [`MappingTable::count`] would be after [`MappingTable::put`].
    pub fn count_with(&self, group: &str, mappings: &Announced, overwrite: bool) -> usize {
        mappings.iter().fold(self.count, |sum, (topic, mapping)| match self.get(group, topic) {
            Some(held) if overwrite => sum + count(mapping) - count(held),
            Some(_) => sum,
            None => sum + count(mapping),
        })
    }

    pub fn put(&mut self, group: &str, mappings: Announced, overwrite: bool, edits: &mut Vec<Edit>) {
        for (topic, mapping) in mappings {
            if self.get(group, &topic).is_some_and(|held| !overwrite || **held == mapping) {
                continue;
            }
            self.remove(group, &topic, edits);
            self.count += count(&mapping);
            let key = (topic.clone(), mapping.bname.clone());
            self.held.entry_ref(group).or_default().insert(topic, Arc::new(mapping));
            let claims = self.claims.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
            claims.insert(claims.partition_point(|other| **other < *group), group.to_owned());
            edits.push(self.to_edit(key));
        }
    }

    pub fn remove(&mut self, group: &str, topic: &str, edits: &mut Vec<Edit>) {
        let Some(of_group) = self.held.get_mut(group) else { return };
        let Some((topic, mapping)) = of_group.remove_entry(topic) else { return };
        if of_group.is_empty() {
            self.held.remove(group);
        }
        self.count -= count(&mapping);
        let key = (topic, mapping.bname.clone());
        let claims = self.claims.get_mut(&key).expect("each mapping is a claim");
        claims.remove(claims.partition_point(|other| **other < *group));
        if claims.is_empty() {
            self.claims.remove(&key);
        }
        edits.push(self.to_edit(key));
    }

    /// The topics for which a group has a mapping.
    pub fn topics(&self, group: &str) -> Vec<String> {
        self.held.get(group).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    fn get(&self, group: &str, topic: &str) -> Option<&Arc<QueueMapping>> {
        self.held.get(group)?.get(topic)
    }

    fn to_edit(&self, key: (String, String)) -> Edit {
        let mapping = self.claims.get(&key).and_then(|claims| self.get(claims.last()?, &key.0)).cloned();
        Edit::SetMapping { topic: key.0, broker_name: key.1, mapping }
    }
}
