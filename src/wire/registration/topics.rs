//! A broker's topics, held flat: a registration may have tens of thousands.

use crate::wire::body::{QueueData, perm};

/// What a route says of a topic on one broker group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueConfig {
    pub read: i32,
    pub write: i32,
    pub perm: i32,
    pub sys_flag: i32,
    /// `perm` before any drain or admin's edit. No route shows it.
    pub registered_perm: i32,
}

impl QueueConfig {
    pub fn new(read: i32, write: i32, perm: i32, sys_flag: i32) -> Self {
        Self { read, write, perm, sys_flag, registered_perm: perm }
    }

    /// `count` queues to read and write.
    pub fn read_write(count: i32) -> Self {
        Self::new(count, count, perm::READ | perm::WRITE, 0)
    }

    pub fn is_writable(self) -> bool {
        self.perm & perm::WRITE != 0
    }

    pub fn read_only(self) -> Self {
        Self { perm: self.perm & !perm::WRITE, ..self }
    }

    pub fn on(self, broker_name: &str) -> QueueData {
        QueueData {
            broker_name: broker_name.to_owned(),
            perm: self.perm,
            read_queue_nums: self.read,
            topic_sys_flag: self.sys_flag,
            write_queue_nums: self.write,
        }
    }
}

impl From<&QueueData> for QueueConfig {
    fn from(data: &QueueData) -> Self {
        Self::new(data.read_queue_nums, data.write_queue_nums, data.perm, data.topic_sys_flag)
    }
}

/// Topics in the order sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicTable {
    names: String,
    /// Where each name ends in `names`, and its queues.
    entries: Vec<(usize, QueueConfig)>,
}

impl TopicTable {
    #[inline]
    pub fn push(&mut self, name: &str, queues: QueueConfig) {
        self.names.push_str(name);
        self.entries.push((self.names.len(), queues));
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> (&str, QueueConfig) {
        let start = index.checked_sub(1).map_or(0, |before| self.entries[before].0);
        let (end, queues) = self.entries[index];
        (&self.names[start..end], queues)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, QueueConfig)> + Clone {
        let mut start = 0;
        self.entries
            .iter()
            .map(move |&(end, queues)| (&self.names[std::mem::replace(&mut start, end)..end], queues))
    }

    pub fn make_read_only(&mut self) {
        for (_, queues) in &mut self.entries {
            *queues = queues.read_only();
        }
    }
}

impl<Name: AsRef<str>> FromIterator<(Name, QueueConfig)> for TopicTable {
    fn from_iter<I: IntoIterator<Item = (Name, QueueConfig)>>(topics: I) -> Self {
        let topics = topics.into_iter();
        let mut table = Self { names: String::new(), entries: Vec::with_capacity(topics.size_hint().0) };
        for (name, queues) in topics {
            table.push(name.as_ref(), queues);
        }
        table
    }
}
