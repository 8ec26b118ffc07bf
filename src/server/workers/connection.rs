//! One open connection and its turn. An idle one holds no buffer.

use std::time::Instant;

use mio::Token;

use super::context::WorkerContext;
use super::dispatch::{Dispatcher, TURN_OUTPUT_BYTES};
use super::input_buffer::InputBuffer;
use super::output_queue::OutputQueue;
use super::pending_jobs::PendingJobs;
use super::transport::Transport;
use crate::config::Settings;
use crate::net::CloseReason;
use crate::net::budget::Charge;
use crate::net::reply::Reply;
use crate::routes::ConnectionId;
use crate::server::mailbox::{ConnectionHandle, NewConnection, ParkedWatch};
use crate::server::watch::Watch;

pub struct Connection {
    pub id: ConnectionId,
    pub transport: Transport,
    input: InputBuffer,
    output: OutputQueue,
    pub jobs: Option<Box<PendingJobs>>,
    last_active: Instant,
    /// When it last completed a frame, sent held output, or held no buffer.
    last_progress: Instant,
    /// It is in the worker's list for another turn.
    pub is_scheduled: bool,
    _charge: Charge,
}

impl Connection {
    pub fn new(NewConnection { id, socket, peer, charge }: NewConnection, context: &WorkerContext) -> Self {
        Self {
            id,
            transport: Transport::new(socket, peer),
            input: InputBuffer::new(&context.services.budgets.buffered_bytes),
            output: OutputQueue::default(),
            jobs: None,
            last_active: context.now,
            last_progress: context.now,
            is_scheduled: false,
            _charge: charge,
        }
    }

    /// Reads once, answers what it can in one write, and says whether it could go on at once.
    pub fn take_turn(&mut self, token: Token, context: &mut WorkerContext) -> Result<bool, CloseReason> {
        if self.holding_since().is_none() && !self.transport.is_half_open() {
            self.last_progress = context.now;
        }
        if self.output.flush(&mut self.transport)? {
            (self.last_active, self.last_progress) = (context.now, context.now);
        }
        let mut settings = context.services.config.current();
        if !self.is_paused(&settings) {
            let has_frame = self.input.has_frame(settings.frame_max_length);
            let (buffer, tls) = (&mut context.read_buffer, &context.services.tls);
            let count = if has_frame { 0 } else { self.transport.read(buffer, tls)? };
            if has_frame || count > 0 {
                self.last_active = context.now;
                // Loaded again after the read, to show every change that the peer can have heard of.
                settings = context.services.config.current();
                self.dispatch(count, token, &settings, context)?;
            }
        }
        self.transport.flush()?;
        if let Some(jobs) = &mut self.jobs {
            jobs.start_next(self.output.is_empty(), context.services);
            if !jobs.watches_to_answer.is_empty() && self.output.is_empty() && self.answer_watches(context)? {
                return Ok(true);
            }
        }
        Ok((self.transport.is_readable() || self.input.has_frame(settings.frame_max_length))
            && !self.is_paused(&settings))
    }

    /// Handles the buffered input and the `count` bytes just read. As a rule none is buffered, and nothing is copied.
    fn dispatch(
        &mut self,
        count: usize,
        token: Token,
        settings: &Settings,
        context: &mut WorkerContext,
    ) -> Result<(), CloseReason> {
        let mut held = None;
        if !self.input.is_empty() {
            self.input.append(&context.read_buffer[..count]);
            if !self.input.has_frame(settings.frame_max_length) {
                return Ok(());
            }
            held = Some(self.input.take());
        }
        let input = held.as_deref().unwrap_or(&context.read_buffer[..count]);
        let (id, peer, jobs) = (self.id, self.transport.peer, &mut self.jobs);
        let &mut WorkerContext { services, mailbox, metrics, write_buffer: ref mut out, .. } = context;
        let new_handle = &|| ConnectionHandle::new(id, peer, token, mailbox);
        out.clear();
        let used =
            Dispatcher { services, metrics, settings, peer, jobs, new_handle, out }.run(input, held.as_ref());

        // The requests before a bad frame still get their replies.
        self.output.send(context, &mut self.transport)?;
        let used = used?;
        if used > 0 {
            self.last_progress = context.now;
        }
        self.input.append(&input[used..]);
        Ok(())
    }

    /// Sends a turn's worth of replies to watches, and says whether it could go on at once.
    fn answer_watches(&mut self, context: &mut WorkerContext) -> Result<bool, CloseReason> {
        let Some(jobs) = &mut self.jobs else { return Ok(false) };
        let settings = context.services.config.current();
        let view = context.services.source.view(&settings);
        context.write_buffer.clear();
        while let Some(ParkedWatch { watch, .. }) =
            jobs.watches_to_answer.pop_front_if(|_| context.write_buffer.len() < TURN_OUTPUT_BYTES)
        {
            let reply = Watch::refusal(&context.services.lifecycle, &settings)
                .unwrap_or_else(|| watch.reply(&view).0);
            reply.write(watch.opaque, settings.serialize_type.into(), &mut context.write_buffer);
        }
        self.last_active = context.now;
        self.output.send(context, &mut self.transport)?;
        jobs.watches_to_answer.shrink_to(2 * jobs.watches_to_answer.len());
        Ok(!jobs.watches_to_answer.is_empty() && self.output.is_empty())
    }

    /// Sends the reply of a finished job.
    pub fn deliver(
        &mut self,
        opaque: Option<i32>,
        reply: Reply,
        context: &mut WorkerContext,
    ) -> Result<(), CloseReason> {
        let Some(opaque) = opaque else { return Ok(()) };
        self.last_active = context.now;
        if self.output.is_empty() {
            self.last_progress = context.now;
        }
        context.write_buffer.clear();
        let form = context.services.config.current().serialize_type.into();
        let shared_body = reply.write(opaque, form, &mut context.write_buffer);
        self.output.send(context, &mut self.transport)?;
        shared_body.into_iter().for_each(|body| self.output.push(body.into()));
        Ok(())
    }

    /// A peer that does not read, or is far ahead with its requests, is not read: TCP then holds it back.
    fn is_paused(&self, settings: &Settings) -> bool {
        !self.output.is_empty()
            || self.jobs.as_ref().is_some_and(|jobs| jobs.is_full(settings.frame_max_length))
    }

    pub fn holding_since(&self) -> Option<Instant> {
        (!self.input.is_empty() || !self.output.is_empty()).then_some(self.last_progress)
    }

    pub fn check_timeouts(&self, now: Instant, settings: &Settings) -> Result<(), CloseReason> {
        if settings.idle_timeout().is_some_and(|timeout| now - self.last_active >= timeout) {
            return Err(CloseReason::Idle);
        }
        let awaits_frame =
            (!self.input.is_empty() || self.transport.is_half_open()) && !self.is_paused(settings);
        if awaits_frame && now - self.last_progress >= settings.frame_timeout() {
            return Err(CloseReason::Stalled);
        }
        Ok(())
    }
}
