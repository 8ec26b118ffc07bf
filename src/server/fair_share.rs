//! One address's share of the server: `maxConnectionsPerAddress` and `maxLookupsPerSecondPerAddress`.
//!
//! A look-up reserves the address's next free slot in time, and is set aside until then. Other requests pass it,
//! a broker's first registration among them. A connection with many set aside is not read.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use hashbrown::HashMap;

use crate::util::throttled;
use crate::wire::Header;

/// An address that has been quiet may use this much of its rate at once.
const BURST_NANOS: u64 = 1_000_000_000;

/// Over a hundred look-ups: far more than a broker has in flight before its registration shows what it is.
const MAX_SLOWED_BYTES: usize = 96 << 10;

/// The acceptor's table. It and each connection hold an `Arc` of a share, so the count gives the connections.
#[derive(Default)]
pub struct AddressShares {
    shares: HashMap<IpAddr, Arc<AddressShare>>,
    prune_at: usize,
}

#[derive(Default)]
pub struct AddressShare {
    /// When the next look-up may run, in nanoseconds. Zero is a burst before the start, so a burst is allowed at once.
    next_slot: AtomicU64,
    /// Between two slots, in nanoseconds.
    interval: AtomicU64,
    warned_of_connections: AtomicBool,
    warned_of_rate: AtomicBool,
}

impl AddressShares {
    /// `None` if the address has `limit` connections already.
    pub fn admit(
        &mut self,
        address: IpAddr,
        limit: Option<NonZero<u32>>,
        now: Duration,
    ) -> Option<Arc<AddressShare>> {
        if self.shares.len() >= self.prune_at {
            // A share outlives its connections while it is used up, or dialling again would renew it.
            let is_used = |share: &AddressShare| u128::from(share.next_slot.load(Relaxed)) > now.as_nanos();
            self.shares.retain(|_, share| Arc::strong_count(share) > 1 || is_used(share));
            self.prune_at = 2 * self.shares.len() + 1024;
        }
        let share = self.shares.entry(address).or_default();
        let Some(limit) = limit.filter(|limit| Arc::strong_count(share) > limit.get() as usize) else {
            return Some(Arc::clone(share));
        };
        if !share.warned_of_connections.swap(true, Relaxed) {
            throttled!(
                WARN,
                "closing new connections of {address}: it has maxConnectionsPerAddress ({limit})"
            );
        }
        None
    }
}

/// One connection's use of its address's rate.
pub struct LookupPacer {
    share: Arc<AddressShare>,
    /// The look-ups that wait, each with the bytes that it holds. Only the first has a slot.
    pub slowed: VecDeque<Box<(Header<'static>, usize)>>,
    slot: Option<LookupReservation>,
}

struct LookupReservation {
    due: Duration,
    interval: u64,
}

impl LookupPacer {
    pub fn new(share: Arc<AddressShare>) -> Self {
        Self { share, slowed: VecDeque::new(), slot: None }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.slowed.iter().map(|lookup| lookup.1).sum()
    }

    pub fn is_full(&self) -> bool {
        self.bytes() >= MAX_SLOWED_BYTES
    }

    /// Whether the next look-up may be answered now. If not, ask again once it is [`LookupPacer::due`].
    pub fn admit(&mut self, rate: Option<NonZero<u32>>, address: IpAddr, now: Duration) -> bool {
        let Some(rate) = rate else {
            self.give_up_slot();
            return true;
        };
        let slot = self.slot.take().unwrap_or_else(|| self.reserve(rate, now));
        self.slot = (slot.due > now).then_some(slot);
        if self.slot.is_some() && !self.share.warned_of_rate.swap(true, Relaxed) {
            throttled!(WARN, "slowing {address} down to maxLookupsPerSecondPerAddress ({rate})");
        }
        self.slot.is_none()
    }

    /// As [`LookupPacer::admit`], but keeps no later slot.
    pub fn take_free_slot(&mut self, rate: NonZero<u32>, now: Duration) -> bool {
        self.slot = Some(self.reserve(rate, now)).filter(|slot| slot.due > now);
        let is_free = self.slot.is_none();
        self.give_up_slot();
        is_free
    }

    fn reserve(&self, rate: NonZero<u32>, now: Duration) -> LookupReservation {
        let (interval, earliest) = (1_000_000_000 / u64::from(rate.get()), now.as_nanos() as u64);
        if self.share.interval.load(Relaxed) != interval {
            self.share.interval.store(interval, Relaxed);
            self.share.next_slot.store(0, Relaxed);
        }
        let slot = self.share.next_slot.update(Relaxed, Relaxed, |next| next.max(earliest) + interval);
        LookupReservation {
            due: Duration::from_nanos((slot.max(earliest) + interval).saturating_sub(BURST_NANOS)),
            interval,
        }
    }

    pub fn give_up_slot(&mut self) {
        if let Some(LookupReservation { interval, .. }) = self.slot.take()
            && self.share.interval.load(Relaxed) == interval
        {
            self.share.next_slot.update(Relaxed, Relaxed, |next| next.saturating_sub(interval));
        }
    }

    #[inline]
    pub fn due(&self) -> Option<Duration> {
        self.slot.as_ref().map(|slot| slot.due)
    }
}

/// A client that times out dials again. If its slots stayed taken, the wait would grow until all timed out.
impl Drop for LookupPacer {
    fn drop(&mut self) {
        self.give_up_slot();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    /// The look-ups that five eager connections get in ten seconds at 100 a second.
    fn answered(dials_for_each: bool) -> usize {
        let (mut shares, mut count) = (AddressShares::default(), 0);
        let mut dial = |now| LookupPacer::new(shares.admit(ADDRESS, None, now).unwrap());
        let mut pacers = [(); 5].map(|()| dial(Duration::ZERO));
        for now in (0..=10_000).map(Duration::from_millis) {
            for pacer in &mut pacers {
                while pacer.due().is_none_or(|due| due <= now) && pacer.admit(NonZero::new(100), ADDRESS, now)
                {
                    count += 1;
                    if dials_for_each {
                        *pacer = dial(now);
                    }
                }
            }
        }
        count
    }

    #[test]
    fn hanging_up_earns_no_slot_and_a_new_rate_forgives_the_debt() {
        let (mut shares, now) = (AddressShares::default(), Duration::from_secs(1));
        let mut answered = |rate| {
            let mut pacer = LookupPacer::new(shares.admit(ADDRESS, None, now).unwrap());
            (0..10).take_while(|_| pacer.admit(NonZero::new(rate), ADDRESS, now)).count()
        };
        let total: usize = (0..300).map(|_| answered(10)).sum();
        assert_eq!((total, answered(1000)), (10, 10));
    }

    #[test]
    fn the_rate_and_one_burst_hold_over_many_connections_and_over_new_ones() {
        assert_eq!([false, true].map(|dials_for_each| answered(dials_for_each) / 10), [110, 110]);
    }
}
