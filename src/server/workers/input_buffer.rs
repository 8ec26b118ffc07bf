//! Input that a turn could not use: the start of a frame, or frames whose replies had no room.

use bytes::{Bytes, BytesMut};

use super::context::TURN_INPUT_BYTES;
use crate::wire::code::request::REGISTER_BROKER;
use crate::wire::{Header, frame};

/// A buffer grows by this factor, so it follows the bytes received and not the length announced.
const GROWTH: usize = 16;

#[derive(Default)]
pub struct InputBuffer {
    bytes: BytesMut,
}

impl InputBuffer {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it starts with a whole frame, or with what can never become one.
    pub fn has_frame(&self, frame_limit: usize) -> bool {
        !matches!(frame::split(&self.bytes, frame_limit), Ok(None))
    }

    /// The size of the first frame, or zero while that is unknown.
    pub fn announced_size(&self) -> usize {
        frame::announced_size(&self.bytes, usize::MAX).ok().flatten().unwrap_or(0)
    }

    pub fn starts_with_registration(&self) -> bool {
        Header::peek(&self.bytes).is_some_and(|header| header.code == REGISTER_BROKER)
    }

    #[inline]
    pub fn append(&mut self, input: &[u8]) {
        if input.is_empty() {
            return;
        }
        let needed = self.bytes.len() + input.len();
        if needed > self.bytes.capacity() {
            // The last read of a long frame may bring what follows it too.
            let announced = self.announced_size();
            let wanted = if announced > TURN_INPUT_BYTES { announced + TURN_INPUT_BYTES } else { announced };
            let mut grown = BytesMut::with_capacity(wanted.clamp(needed, needed * GROWTH));
            grown.extend_from_slice(&self.bytes);
            self.bytes = grown;
        }
        self.bytes.extend_from_slice(input);
    }

    /// Leaves it empty and without a buffer.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.bytes).freeze()
    }
}
