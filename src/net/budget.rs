//! Counting what peers make the server hold.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use crossbeam_utils::CachePadded;

/// The sum of all its live [`Charge`]s. It only counts: whoever charges decides what to do about a limit.
#[derive(Clone, Default)]
pub struct Budget(Arc<CachePadded<AtomicUsize>>);

impl Budget {
    pub fn used(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn charge(&self, amount: usize) -> Charge {
        let mut charge = Charge { total: Arc::clone(&self.0), amount: 0 };
        charge.set(amount);
        charge
    }

    /// The buffer counts once, however many connections share it, until the last of them has sent it.
    pub fn hold(&self, buffer: impl Into<Bytes>) -> Held {
        let buffer = buffer.into();
        Held(Arc::new((self.charge(buffer.len()), buffer)))
    }
}

/// An amount that counts against a [`Budget`] until it is dropped.
pub struct Charge {
    total: Arc<CachePadded<AtomicUsize>>,
    amount: usize,
}

impl Charge {
    pub fn amount(&self) -> usize {
        self.amount
    }

    pub fn set(&mut self, amount: usize) {
        if amount != self.amount {
            self.total.fetch_add(amount.wrapping_sub(self.amount), Relaxed);
            self.amount = amount;
        }
    }

    pub fn move_to(&mut self, budget: &Budget) {
        if !Arc::ptr_eq(&self.total, &budget.0) {
            *self = budget.charge(self.amount);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// A buffer that counts against a [`Budget`] for as long as it lives.
pub struct Held(pub Arc<(Charge, Bytes)>);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0.1
    }
}

impl From<Held> for Bytes {
    fn from(held: Held) -> Self {
        Self::from_owner(held)
    }
}
