//! The encoded JSON that replies are made of. Each piece ends in a comma, so that a list is a run of copies.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::wire::JsonForm;

/// For longer copies glibc turns to `rep movsb`, which is slow on AMD's Zen 3.
const COPY_BYTES: usize = 2048;

pub(super) type Piece = Box<[u8]>;

/// One for each way in which clients are shown the same value.
pub(super) type ByForm<T> = [T; JsonForm::BOTH.len()];

pub(super) fn encode(value: &impl Serialize, form: JsonForm) -> Piece {
    let mut bytes = Vec::with_capacity(256);
    form.write(value, &mut bytes);
    bytes.push(b',');
    bytes.as_slice().into()
}

#[inline]
pub(super) fn copy(bytes: &[u8], out: &mut Vec<u8>) {
    if cfg!(target_env = "musl") {
        copy_without_memcpy(bytes, out);
    } else if bytes.len() <= COPY_BYTES {
        out.extend_from_slice(bytes);
    } else {
        bytes.chunks(COPY_BYTES).for_each(|chunk| out.extend_from_slice(chunk));
    }
}

/// musl's `memcpy` takes twice as long for a piece. A zero that the compiler cannot see makes it write a vector loop.
#[inline]
fn copy_without_memcpy(bytes: &[u8], out: &mut Vec<u8>) {
    let Some(last) = bytes.last_chunk::<32>() else { return out.extend_from_slice(bytes) };
    let (last_start, zero) = (out.len() + bytes.len() - last.len(), black_box(0));
    out.extend(bytes[..bytes.len() / 32 * 32].iter().map(|byte| byte ^ zero));
    out.truncate(last_start);
    out.extend_from_slice(last);
}

/// Pieces in one buffer, so that one copy takes several neighbours.
#[derive(Clone)]
pub(super) struct Pieces {
    bytes: Arc<[u8]>,
    /// Where each piece starts, and where the last one ends.
    offsets: Arc<[usize]>,
}

impl Pieces {
    pub fn join<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Self {
        let (pieces, mut end): (Vec<&[u8]>, _) = (pieces.map(|piece| &**piece).collect(), 0);
        let ends = pieces.iter().map(|piece| {
            end += piece.len();
            end
        });
        Self { offsets: [0].into_iter().chain(ends).collect(), bytes: pieces.concat().into() }
    }

    #[inline]
    pub fn get(&self, run: Range<usize>) -> &[u8] {
        &self.bytes[self.offsets[run.start]..self.offsets[run.end]]
    }
}

#[cfg(test)]
#[test]
fn a_copy_without_memcpy_appends_every_length_whole() {
    let bytes = Vec::from_iter(0..200);
    for end in 3..bytes.len() {
        let mut out = bytes[..3].to_vec();
        copy_without_memcpy(&bytes[3..end], &mut out);
        assert_eq!(out, bytes[..end]);
    }
}
