//! Input that a turn could not use: the start of a frame, or frames whose replies had no room.

use bytes::{Bytes, BytesMut};

use crate::net::budget::{Budget, Charge};
use crate::wire::frame;

/// A buffer grows by this factor, so it follows the bytes received and not the length announced.
const GROWTH: usize = 4;

pub struct InputBuffer {
    bytes: BytesMut,
    charge: Charge,
}

impl InputBuffer {
    pub fn new(budget: &Budget) -> Self {
        Self { bytes: BytesMut::new(), charge: budget.charge(0) }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether it starts with a whole frame, or with what can never become one.
    pub fn has_frame(&self, frame_limit: usize) -> bool {
        !matches!(frame::split(&self.bytes, frame_limit), Ok(None))
    }

    pub fn append(&mut self, input: &[u8]) {
        let needed = self.bytes.len() + input.len();
        if needed > self.bytes.capacity() {
            let announced = frame::announced_size(&self.bytes, usize::MAX).ok().flatten().unwrap_or(0);
            let mut grown = BytesMut::with_capacity(announced.clamp(needed, needed * GROWTH));
            grown.extend_from_slice(&self.bytes);
            self.bytes = grown;
        }
        self.bytes.extend_from_slice(input);
        self.charge.set(needed);
    }

    /// Leaves it empty and without a buffer.
    pub fn take(&mut self) -> Bytes {
        self.charge.set(0);
        std::mem::take(&mut self.bytes).freeze()
    }
}
