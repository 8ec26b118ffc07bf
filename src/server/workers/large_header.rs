//! A header that would hold a worker for too long. A decoder parses it, and its connection waits.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::context::{TURN_INPUT_BYTES, WorkerServices};
use super::pending_jobs::PendingJobs;
use crate::net::reply::Reply;
use crate::server::tasks::job::JobStep;
use crate::wire::{Frame, FrameError, Header, frame};

pub type ParsedHeader = Result<Header<'static>, FrameError>;

/// Input that starts with a whole frame, whose header is with a decoder.
pub struct LargeHeader {
    input: Bytes,
    parsed: Arc<OnceLock<ParsedHeader>>,
}

impl LargeHeader {
    /// A frame behind the first came in one read, so only the first can have one.
    pub fn is_first_in(input: &[u8]) -> bool {
        first_frame(input).is_some_and(|frame| frame.header.len() > TURN_INPUT_BYTES)
    }

    /// The end of the job gives the connection a turn.
    pub fn parse(input: Bytes, jobs: &mut PendingJobs, services: &WorkerServices) -> Self {
        let header = Self { input: input.clone(), parsed: Arc::default() };
        let (parsed, size) = (Arc::clone(&header.parsed), input.len());
        let step = JobStep::Decode(Box::new(move |_| {
            let frame = first_frame(&input).expect("the input starts with a frame");
            parsed.get_or_init(|| Header::decode(&frame).map(Header::into_owned));
            Ok(JobStep::Reply(Reply::success()))
        }));
        jobs.push(step, None, None, size, services);
        header
    }

    /// The decoder has let go of it, so it is parsed.
    pub fn is_parsed(&self) -> bool {
        Arc::strong_count(&self.parsed) == 1
    }

    pub fn finish(self) -> (Bytes, Option<ParsedHeader>) {
        (self.input, Arc::into_inner(self.parsed).and_then(OnceLock::into_inner))
    }
}

fn first_frame(input: &[u8]) -> Option<Frame<'_>> {
    frame::split(input, usize::MAX).ok()?
}
