//! Output that a full socket did not take.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use super::context::WorkerContext;
use super::transport::Transport;
use crate::net::CloseReason;

#[derive(Default)]
pub struct OutputQueue(VecDeque<Bytes>);

impl OutputQueue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sends the worker's write buffer behind what waits already, and keeps a copy of what has to wait.
    #[inline]
    pub fn send(&mut self, context: &WorkerContext, transport: &mut Transport) -> Result<(), CloseReason> {
        let (bytes, budget) = (&context.write_buffer, &context.services.budgets.buffered_bytes);
        let taken = if self.is_empty() { transport.write(bytes)? } else { 0 };
        if taken < bytes.len() {
            self.push(budget.hold(bytes[taken..].to_vec()).into());
        }
        Ok(())
    }

    pub fn push(&mut self, chunk: Bytes) {
        self.0.push_back(chunk);
    }

    /// Sends what the socket takes, and says whether that was anything.
    #[inline]
    pub fn flush(&mut self, transport: &mut Transport) -> Result<bool, CloseReason> {
        let mut progressed = false;
        while let Some(chunk) = self.0.front_mut() {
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
