//! Checks that a body is a topic's route, quickly enough to check every reply.
//!
//! A body is parsed and compared with the workload when it is first seen. After that its hash stands for it.

use hashbrown::HashMap;
use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use super::Workload;
use super::workload::{RESIZE_STEP, ZONES};
use crate::wire::body::Route;
use crate::wire::json;
use crate::wire::registration::QueueConfig;

/// Bounds the memory for bodies that seldom repeat.
const MAX_REMEMBERED: usize = 100_000;

/// All that tells one topic's route from another's.
struct Shape {
    groups: SmallVec<[usize; 4]>,
    /// Groups that lack a member.
    incomplete_groups: Vec<usize>,
    queues: i32,
    is_resized: bool,
}

pub struct RouteVerifier {
    workload: Workload,
    shapes: HashMap<u64, Shape>,
    /// Changed registrations are being sent, so a topic may have either size.
    pub allows_resized: bool,
    /// Groups that die and return, so a route may lack them or one of their members.
    pub flapping_groups: Vec<usize>,
    /// Look-ups ask for this zone, so a route has only its groups.
    pub zone: Option<usize>,
}

impl RouteVerifier {
    pub fn new(workload: Workload) -> Self {
        Self {
            workload,
            shapes: HashMap::new(),
            allows_resized: false,
            flapping_groups: Vec::new(),
            zone: None,
        }
    }

    pub fn topic_count(&self) -> usize {
        self.workload.topics
    }

    pub fn is_route_of(&mut self, topic: usize, body: &[u8]) -> bool {
        let hash = XxHash3_64::oneshot(body);
        if !self.shapes.contains_key(&hash) {
            let Some(shape) = shape_of(body, &self.workload) else { return false };
            if self.shapes.len() == MAX_REMEMBERED {
                self.shapes.clear();
            }
            self.shapes.insert(hash, shape);
        }
        let shape = &self.shapes[&hash];
        let mut expected = self.workload.groups_of(topic);
        if let Some(zone) = self.zone {
            expected.retain(|group| self.workload.zone_of(*group) == Some(ZONES[zone]));
        }
        if !self.flapping_groups.is_empty() {
            expected.retain(|group| shape.groups.contains(group) || !self.flapping_groups.contains(group));
        }
        shape.groups == expected
            && shape.incomplete_groups.iter().all(|group| self.flapping_groups.contains(group))
            && shape.queues == Workload::queues_of(topic)
            && (self.allows_resized || !shape.is_resized)
    }
}

/// `None` unless the body is, in every field, a route on groups of the fleet.
fn shape_of(body: &[u8], workload: &Workload) -> Option<Shape> {
    let mut route: Route = json::parse(body).ok()?;
    let number = |name: &str| name.strip_prefix("bench-")?.parse::<usize>().ok();
    route.broker_datas.sort_by_key(|data| number(&data.broker_name));
    route.queue_datas.sort_by_key(|data| number(&data.broker_name));
    route.filter_server_table.retain(|_, servers| !servers.is_empty());

    let queues = route.queue_datas.first()?.write_queue_nums % RESIZE_STEP;
    let mut shape =
        Shape { groups: SmallVec::new(), incomplete_groups: Vec::new(), queues, is_resized: false };
    let mut expected = Route::default();
    for (entry, shown) in route.queue_datas.iter().zip(&route.broker_datas) {
        let group = number(&entry.broker_name)?;
        let mut data = Workload::group(group);
        data.zone_name = workload.zone_of(group).map(Into::into);
        let is_resized = entry.write_queue_nums != queues;
        let config = QueueConfig::read_write(queues + RESIZE_STEP * i32::from(is_resized));
        expected.queue_datas.push(config.on(&data.broker_name));
        // A group's two members come and go one at a time.
        data.broker_addrs.retain(|id, _| shown.broker_addrs.contains_key(id));
        if data.broker_addrs.len() < 2 {
            shape.incomplete_groups.push(group);
        }
        expected.broker_datas.push(data);
        shape.groups.push(group);
        shape.is_resized |= is_resized;
    }
    (route == expected).then_some(shape)
}
