//! All of a store's routes, for another server's warm start.

use hashbrown::HashMap;

use super::Group;
use crate::wire::packed_routes::{PackedRoutes, PlacementIndex};
use crate::wire::registration::QueueConfig;

#[derive(Default)]
pub(super) struct Packer {
    pub routes: PackedRoutes,
    /// A group is known by its address in memory, which is quicker to hash than its name.
    indexes: HashMap<(*const Group, QueueConfig), PlacementIndex>,
    scratch: Vec<PlacementIndex>,
}

impl Packer {
    pub fn add<'a>(&mut self, topic: &str, entries: impl Iterator<Item = (&'a Group, QueueConfig)>) {
        self.scratch.clear();
        for (group, queues) in entries {
            let add = || self.routes.add_placement(queues.on(group.name()));
            self.scratch.push(*self.indexes.entry((group, queues)).or_insert_with(add));
        }
        if !self.scratch.is_empty() {
            self.routes.push(topic, &self.scratch);
        }
    }
}
