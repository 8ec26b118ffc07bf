//! What one worker knows of its clients. Only that worker touches it, and its memory is fixed.

use std::hash::{BuildHasher, Hasher};
use std::net::IpAddr;
use std::time::Duration;

use arrayvec::ArrayString;
use foldhash::fast::RandomState;
use hashbrown::HashMap;

use crate::wire::software::Software;

/// A count of look-ups fades with this time constant, so it is about that of the last minute.
pub const RATE_WINDOW: Duration = Duration::from_secs(60);

const MAX_CLOSED_ADDRESSES: usize = 4096;

/// A name can stand in any place of the one set that its hash picks.
const SETS: usize = 256;
const PLACES_IN_SET: usize = 4;
/// The longest topic name that a broker accepts. Longer ones are cut.
const NAME_BYTES: usize = 127;
/// The time constant of a weight. Without it, names that are polled for ever would keep every new one out.
const MISS_WINDOW: Duration = Duration::from_secs(600);
const FORGET_AFTER: Duration = Duration::from_secs(3600);

/// One in so many look-ups of a missing topic is charged to its caller. A prime, so that callers who take turns are all met.
const SAMPLING_STEP: u64 = 17;
const CALLERS_OF_TOPIC: usize = 4;
/// The time constant of a caller's recent look-ups. It is short, so that a flood's problem ends soon after the flood.
pub const FLOOD_WINDOW: Duration = Duration::from_secs(10);

/// Of one connection, or of all the closed ones of an address.
#[derive(Clone, Copy, Default)]
pub struct ClientActivity {
    pub software: Option<Software>,
    pub recent_lookups: f64,
}

#[derive(Clone, Copy)]
pub struct ConnectionSummary {
    pub address: IpAddr,
    pub activity: ClientActivity,
    pub watches: usize,
    pub is_tls: bool,
    pub is_slowed: bool,
}

#[derive(Clone, Copy)]
pub struct MissedLookups {
    pub topic: ArrayString<NAME_BYTES>,
    pub count: u64,
    /// The count, reduced over time and when other topics compete for this entry.
    pub weight: f64,
    pub last_caller: IpAddr,
    pub at: Duration,
    pub callers: [Option<Caller>; CALLERS_OF_TOPIC],
}

/// One address's look-ups of one missing topic, as estimated from the samples.
#[derive(Clone, Copy)]
pub struct Caller {
    pub address: IpAddr,
    pub count: u64,
    pub recent: f32,
}

impl MissedLookups {
    /// A new caller takes the place of the quietest.
    #[cold]
    fn sample(&mut self, address: IpAddr) {
        let claim = |place: &Option<Caller>| match place {
            Some(caller) if caller.address == address => f32::NEG_INFINITY,
            Some(caller) => caller.recent,
            None => -1.0,
        };
        let place =
            self.callers.iter_mut().min_by(|a, b| claim(a).total_cmp(&claim(b))).expect("it has places");
        let (count, recent) = place
            .filter(|caller| caller.address == address)
            .map_or((0, 0.0), |known| (known.count, known.recent));
        *place =
            Some(Caller { address, count: count + SAMPLING_STEP, recent: recent + SAMPLING_STEP as f32 });
    }
}

/// The hosts that ask too much.
#[derive(Clone, Default)]
pub struct Excesses {
    pub floods: Vec<Flood>,
    pub slowed: Vec<IpAddr>,
}

/// One host asks for a topic that has no route, far more often than clients poll.
#[derive(Clone)]
pub struct Flood {
    pub address: IpAddr,
    pub topic: String,
    pub per_second: usize,
}

/// A worker's answer when it is asked.
pub struct WorkerClientReport {
    pub open: Vec<ConnectionSummary>,
    pub closed: Vec<(IpAddr, ClientActivity)>,
    pub misses: Vec<MissedLookups>,
}

pub struct WorkerClientTable {
    closed: HashMap<IpAddr, ClientActivity>,
    misses: Box<[[Option<MissedLookups>; PLACES_IN_SET]]>,
    hasher: RandomState,
}

impl Default for WorkerClientTable {
    fn default() -> Self {
        let misses = vec![[None; PLACES_IN_SET]; SETS].into();
        Self { closed: HashMap::new(), misses, hasher: RandomState::default() }
    }
}

impl WorkerClientTable {
    /// A new name wears down the rarest of its set. So a frequent name keeps its place among millions of rare ones.
    pub fn note_miss(&mut self, topic: &str, caller: IpAddr, at: Duration) {
        let topic = &topic[..topic.floor_char_boundary(NAME_BYTES)];
        // `hash_one` would add a round for a terminator.
        let mut hasher = self.hasher.build_hasher();
        hasher.write(topic.as_bytes());
        let set = &mut self.misses[hasher.finish() as usize % SETS];
        if let Some(miss) = set.iter_mut().flatten().find(|miss| miss.topic == *topic) {
            (miss.count, miss.weight, miss.last_caller, miss.at) =
                (miss.count + 1, miss.weight + 1.0, caller, at);
            if miss.count.is_multiple_of(SAMPLING_STEP) {
                miss.sample(caller);
            }
            return;
        }
        let weight = |place: &Option<MissedLookups>| place.as_ref().map_or(0.0, |miss| miss.weight);
        match set.iter_mut().min_by(|a, b| weight(a).total_cmp(&weight(b))).expect("a set has places") {
            Some(rarest) if rarest.weight > 1.0 => rarest.weight -= 1.0,
            place => {
                *place = ArrayString::from(topic).ok().map(|topic| MissedLookups {
                    topic,
                    count: 1,
                    weight: 1.0,
                    last_caller: caller,
                    at,
                    callers: Default::default(),
                })
            }
        }
    }

    pub fn note_close(&mut self, address: IpAddr, activity: ClientActivity) {
        if activity.recent_lookups < 1.0 {
            return;
        }
        if self.closed.len() == MAX_CLOSED_ADDRESSES {
            let mut busiest: Vec<_> = self.closed.drain().collect();
            busiest.sort_unstable_by(|a, b| b.1.recent_lookups.total_cmp(&a.1.recent_lookups));
            self.closed.extend(busiest.into_iter().take(MAX_CLOSED_ADDRESSES / 2));
        }
        let sum = self.closed.entry(address).or_default();
        *sum = ClientActivity { recent_lookups: sum.recent_lookups + activity.recent_lookups, ..activity };
    }

    pub fn fade(&mut self, factor: f64, now: Duration) {
        self.closed.values_mut().for_each(|activity| activity.recent_lookups *= factor);
        self.closed.retain(|_, activity| activity.recent_lookups >= 0.5);
        let slower = factor.powf(RATE_WINDOW.div_duration_f64(MISS_WINDOW));
        let faster = factor.powf(RATE_WINDOW.div_duration_f64(FLOOD_WINDOW)) as f32;
        for place in self.misses.as_flattened_mut() {
            place.take_if(|miss| now - miss.at > FORGET_AFTER);
            let Some(miss) = place else { continue };
            miss.weight *= slower;
            miss.callers.iter_mut().flatten().for_each(|caller| caller.recent *= faster);
        }
    }

    pub fn report(&self, open: Vec<ConnectionSummary>) -> WorkerClientReport {
        let closed = self.closed.iter().map(|(&address, &activity)| (address, activity)).collect();
        WorkerClientReport { open, closed, misses: self.misses.iter().flatten().flatten().copied().collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_frequent_name_surfaces_among_those_that_have_long_been_polled() {
        let (mut clients, caller) = (WorkerClientTable::default(), IpAddr::from([192, 0, 2, 1]));
        for _ in 0..300 {
            (0..3000).for_each(|number| clients.note_miss(&number.to_string(), caller, Duration::ZERO));
            clients.fade(0.6, Duration::ZERO);
        }
        (0..100).for_each(|_| clients.note_miss("ordres", caller, Duration::ZERO));
        let first =
            clients.report(Vec::new()).misses.into_iter().max_by(|a, b| a.weight.total_cmp(&b.weight));
        assert_eq!(first.unwrap().topic, *"ordres");
    }

    #[test]
    fn callers_who_take_turns_stand_out_from_a_fleet_that_polls_and_fade_when_they_stop() {
        let (mut clients, busy) =
            (WorkerClientTable::default(), [1, 2].map(|host| IpAddr::from([192, 0, 2, host])));
        for number in 0..10_000u32 {
            for caller in [busy[0], busy[1], number.to_be_bytes().into()] {
                clients.note_miss("ordres", caller, Duration::ZERO);
            }
        }
        let callers =
            |clients: &WorkerClientTable| clients.report(Vec::new()).misses[0].callers.into_iter().flatten();
        let heavy = Vec::from_iter(callers(&clients).filter(|caller| caller.count > 9000));
        assert!(heavy.len() == 2 && heavy.iter().all(|caller| busy.contains(&caller.address)));
        (0..60).for_each(|_| clients.fade(59.0 / 60.0, Duration::ZERO));
        assert!(callers(&clients).all(|caller| caller.recent < 30.0));
    }

    #[test]
    fn a_frequent_name_and_a_busy_address_surface_among_a_million_others() {
        let (mut clients, busy) = (WorkerClientTable::default(), IpAddr::from([192, 0, 2, 1]));
        let activity = |recent_lookups| ClientActivity { software: None, recent_lookups };
        for number in 0..1_000_000u32 {
            clients.note_miss(&number.to_string(), busy, Duration::ZERO);
            if number % 1000 == 0 {
                clients.note_miss("ordres", busy, Duration::ZERO);
                clients.note_close(busy, activity(5.0));
            } else if number % 10 == 0 {
                clients.note_close(number.to_be_bytes().into(), activity(2.0));
            }
        }
        let report = clients.report(Vec::new());
        let first = report.misses.iter().max_by_key(|miss| miss.count).unwrap();
        assert!(first.topic == *"ordres" && first.count > 500, "{} {}", first.topic, first.count);
        assert!(report.closed.iter().any(|&(address, sum)| address == busy && sum.recent_lookups == 5000.0));
        assert!(report.closed.len() <= MAX_CLOSED_ADDRESSES);
    }
}
