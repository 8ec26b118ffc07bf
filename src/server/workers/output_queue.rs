//! Output that a full socket did not take.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use super::transport::Transport;
use crate::net::CloseReason;
use crate::net::budget::Held;

/// Each chunk with the bytes that it holds of its own. A shared body holds none: it is charged once for all.
#[derive(Default)]
pub struct OutputQueue(VecDeque<(Bytes, usize)>);

impl OutputQueue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn own_bytes(&self) -> usize {
        self.0.iter().map(|(_, own)| own).sum()
    }

    /// Sends these bytes behind what waits already, and keeps a copy of what has to wait.
    #[inline]
    pub fn send(&mut self, bytes: &[u8], transport: &mut Transport) -> Result<(), CloseReason> {
        let taken = if self.is_empty() { transport.write(bytes)? } else { 0 };
        if taken < bytes.len() {
            self.0.push_back((Bytes::copy_from_slice(&bytes[taken..]), bytes.len() - taken));
        }
        Ok(())
    }

    /// Offers the socket `bytes` and then `tail`, and leaves in `bytes` what it did not take of both.
    pub fn send_with_tail(
        &self,
        bytes: &mut Vec<u8>,
        tail: &[u8],
        transport: &mut Transport,
    ) -> Result<(), CloseReason> {
        let taken = if self.is_empty() { transport.write_both(bytes, tail)? } else { 0 };
        let from_tail = taken.saturating_sub(bytes.len());
        bytes.drain(..taken - from_tail);
        bytes.extend_from_slice(&tail[from_tail..]);
        Ok(())
    }

    pub fn push_shared(&mut self, body: Held) {
        self.0.push_back((body.into(), 0));
    }

    /// Sends what the socket takes, and says whether that was anything.
    #[inline]
    pub fn flush(&mut self, transport: &mut Transport) -> Result<bool, CloseReason> {
        let mut progressed = false;
        while let Some((chunk, _)) = self.0.front_mut() {
            let taken = transport.write(chunk)?;
            progressed |= taken > 0;
            chunk.advance(taken);
            if chunk.has_remaining() {
                break;
            }
            self.0.pop_front();
        }
        Ok(progressed)
    }
}
