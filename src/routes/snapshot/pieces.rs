//! The encoded JSON that replies are made of. Each piece ends in a comma, so that a list is a run of copies.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::util::append;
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
    if bytes.len() <= COPY_BYTES {
        append(bytes, out);
    } else {
        bytes.chunks(COPY_BYTES).for_each(|chunk| append(chunk, out));
    }
}

/// Pieces in one buffer, so that one copy takes several neighbours.
#[derive(Clone)]
pub(super) struct JoinedPieces {
    bytes: Arc<[u8]>,
    /// Where each piece starts, and where the last one ends.
    offsets: Arc<[usize]>,
}

impl JoinedPieces {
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
