//! The parked watches by topic, and the watched topics by group, so that a change finds those that it may affect.

use hashbrown::{HashMap, HashSet};

use crate::routes::{Changes, NameHash, View};
use crate::server::lookup::LookupView;
use crate::server::mailbox::ParkedWatch;

#[derive(Default)]
pub struct WatchTable {
    topics: HashMap<NameHash, WatchedTopic>,
    topics_by_group: HashMap<NameHash, HashSet<NameHash>>,
}

struct WatchedTopic {
    /// Never empty.
    watches: Vec<ParkedWatch>,
    /// Those that had the topic when it was last compared.
    groups: Vec<NameHash>,
}

impl WatchTable {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    /// Parks the watches whose answer is still the same, and gives the others.
    pub fn park(&mut self, mut watches: Vec<ParkedWatch>, view: &LookupView) -> Vec<ParkedWatch> {
        let outdated = extract_outdated(&mut watches, view);
        for parked in watches {
            let name = &parked.watch.lookup.topic;
            let topic = NameHash::of_topic(&**name);
            let watched = self.topics.entry(topic).or_insert_with(|| {
                let groups = groups_of(name, &view.routes);
                groups
                    .iter()
                    .for_each(|&group| _ = self.topics_by_group.entry(group).or_default().insert(topic));
                WatchedTopic { watches: Vec::with_capacity(1), groups }
            });
            watched.watches.push(parked);
        }
        outdated
    }

    /// Takes out the watches that these changes may affect.
    pub fn take_affected(&mut self, changes: Changes) -> Vec<ParkedWatch> {
        let Changes::Named(names) = changes else {
            return std::mem::take(self).topics.into_values().flat_map(|topic| topic.watches).collect();
        };
        let mut affected = Vec::new();
        for name in names {
            for topic in self.topics_by_group.remove(&name).unwrap_or_default().into_iter().chain([name]) {
                affected.extend(self.remove(topic));
            }
        }
        affected
    }

    pub fn take_if(&mut self, is_due: impl Fn(&ParkedWatch) -> bool) -> Vec<ParkedWatch> {
        let (mut due, mut unwatched) = (Vec::new(), Vec::new());
        for (&topic, WatchedTopic { watches, .. }) in &mut self.topics {
            due.extend(watches.extract_if(.., |parked| is_due(parked)));
            unwatched.extend(watches.is_empty().then_some(topic));
        }
        unwatched.into_iter().for_each(|topic| drop(self.remove(topic)));
        due
    }

    fn remove(&mut self, topic: NameHash) -> Vec<ParkedWatch> {
        let Some(WatchedTopic { watches, groups }) = self.topics.remove(&topic) else { return Vec::new() };
        for group in groups {
            if self
                .topics_by_group
                .get_mut(&group)
                .is_some_and(|topics| topics.remove(&topic) && topics.is_empty())
            {
                self.topics_by_group.remove(&group);
            }
        }
        watches
    }
}

fn groups_of(topic: &str, routes: &View) -> Vec<NameHash> {
    let mut groups = Vec::new();
    routes.for_each_group_of(topic, |name| groups.push(NameHash::of_group(name)));
    groups
}

/// Assembles each route once, however many watch it.
fn extract_outdated(watches: &mut Vec<ParkedWatch>, view: &LookupView) -> Vec<ParkedWatch> {
    let (mut digests, mut body) = (HashMap::with_capacity(watches.len()), Vec::new());
    let map = view.routes.address_map();
    let is_outdated = watches.iter().map(|ParkedWatch { watch, .. }| {
        let digest =
            digests.entry(watch.lookup.key(&map)).or_insert_with(|| watch.current_digest(view, &mut body));
        watch.digest != Some(*digest)
    });
    let mut outdated = is_outdated.collect::<Vec<_>>().into_iter();
    drop(digests);
    watches.extract_if(.., |_| outdated.next() == Some(true)).collect()
}
