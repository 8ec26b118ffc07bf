//! The parked watches by topic, and the watched topics by group, so that a change finds those that it may affect.

use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};
use slab::Slab;

use crate::routes::{Changes, NameHash, View};
use crate::server::lookup::LookupView;
use crate::server::mailbox::ParkedWatch;
use crate::server::watch::current_digest;

#[derive(Default)]
pub struct WatchTable {
    watches: Slab<ParkedWatch>,
    topics: HashMap<NameHash, Watchers>,
    topics_by_group: HashMap<NameHash, HashSet<NameHash>>,
}

/// Of one topic.
struct Watchers {
    /// Keys of the slab. Never empty.
    watches: HashSet<usize>,
    /// Those that had the topic when it was last compared.
    groups: Vec<NameHash>,
}

impl WatchTable {
    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    /// Parks the watches whose answers are still the same, and gives the others.
    pub fn park(&mut self, mut watches: Vec<ParkedWatch>, view: &LookupView) -> Vec<ParkedWatch> {
        compare(&mut watches, view);
        let is_outdated =
            |parked: &mut ParkedWatch| parked.watch.topics.iter().any(|topic| topic.new_digest.is_some());
        let outdated = watches.extract_if(.., is_outdated).collect();
        watches.into_iter().for_each(|parked| self.insert(parked, &view.routes));
        outdated
    }

    /// Takes out the watches that these changes may affect.
    pub fn take_affected(&mut self, changes: Changes) -> Vec<ParkedWatch> {
        let Changes::Named(names) = changes else {
            return std::mem::take(self).watches.drain().collect();
        };
        let mut affected = Vec::new();
        for name in names {
            for topic in self.topics_by_group.remove(&name).unwrap_or_default().into_iter().chain([name]) {
                let keys = self.topics.get(&topic).map(|watchers| watchers.watches.clone());
                affected.extend(keys.into_iter().flatten().map(|key| self.remove(key)));
            }
        }
        affected
    }

    pub fn take_if(&mut self, is_due: impl Fn(&ParkedWatch) -> bool) -> Vec<ParkedWatch> {
        let keys = Vec::from_iter(self.watches.iter().filter(|(_, one)| is_due(one)).map(|(key, _)| key));
        let due = keys.into_iter().map(|key| self.remove(key)).collect();
        if self.is_empty() {
            *self = Self::default(); // Frees the memory.
        }
        due
    }

    fn insert(&mut self, parked: ParkedWatch, routes: &View) {
        for watched in &parked.watch.topics {
            let topic = NameHash::of_topic(&*watched.name);
            let watchers = self.topics.entry(topic).or_insert_with(|| {
                let mut groups = Vec::new();
                routes.for_each_group_of(&watched.name, |name| groups.push(NameHash::of_group(name)));
                for &group in &groups {
                    self.topics_by_group.entry(group).or_default().insert(topic);
                }
                Watchers { watches: HashSet::new(), groups }
            });
            watchers.watches.insert(self.watches.vacant_key());
        }
        self.watches.insert(parked);
    }

    fn remove(&mut self, key: usize) -> ParkedWatch {
        let parked = self.watches.remove(key);
        for topic in parked.watch.topics.iter().map(|watched| NameHash::of_topic(&*watched.name)) {
            if let Entry::Occupied(mut watchers) = self.topics.entry(topic)
                && watchers.get_mut().watches.remove(&key)
                && watchers.get().watches.is_empty()
            {
                watchers.remove().groups.into_iter().for_each(|group| self.unlink(group, topic));
            }
        }
        parked
    }

    fn unlink(&mut self, group: NameHash, topic: NameHash) {
        if self
            .topics_by_group
            .get_mut(&group)
            .is_some_and(|topics| topics.remove(&topic) && topics.is_empty())
        {
            self.topics_by_group.remove(&group);
        }
    }
}

/// Sets `new_digest` where a route has changed. It assembles each route once, however many watch it.
fn compare(watches: &mut [ParkedWatch], view: &LookupView) {
    let (mut digests, mut body) = (HashMap::with_capacity(watches.len()), Vec::new());
    let map = view.routes.address_map();
    for ParkedWatch { watch, .. } in watches {
        let audience = watch.lookup.audience(&map);
        for topic in &mut watch.topics {
            let digest = *digests
                .entry((&*topic.name, audience))
                .or_insert_with(|| current_digest(&watch.lookup.of_topic(&topic.name), view, &mut body));
            topic.new_digest = (topic.digest != Some(digest)).then_some(digest);
        }
    }
}
