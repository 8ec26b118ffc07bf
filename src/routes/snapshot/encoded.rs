//! The pieces of all placements in one buffer, laid out for readers.
//!
//! Broker data stands in name order, and queue data by shape and then by name. A route lists its groups in name
//! order too, so pieces that follow each other in a reply often do so here, and one copy takes them all.

use std::ops::Range;
use std::sync::Arc;

use super::placement::{Piece, Placement};
use crate::wire::JsonForm;

/// For longer copies glibc turns to `rep movsb`, which is slow on AMD's Zen 3.
const COPY_BYTES: usize = 2048;

/// The number of a piece in the buffer. Piece 0 is empty, and is all that the placement of a dead group has.
pub(super) type Position = u32;

#[derive(Clone, Copy, Default)]
pub(super) struct Positions {
    pub broker_data: Position,
    /// What a query for acting masters gets: the same, unless a slave stands in.
    pub acting_broker_data: Position,
    pub queue_data: Position,
}

impl Positions {
    #[inline]
    pub fn is_live(&self) -> bool {
        self.queue_data > 0
    }
}

/// In one JSON form.
pub(super) struct EncodedPlacements {
    bytes: Vec<u8>,
    /// Where each piece starts, and where the last one ends.
    offsets: Vec<usize>,
    /// By placement id.
    pub positions: Vec<Positions>,
    pub has_filter_servers: bool,
}

impl EncodedPlacements {
    pub fn both_forms(placements: &[Option<Arc<Placement>>]) -> [Self; 2] {
        let live =
            placements.iter().enumerate().filter_map(|(id, placement)| Some((id, placement.as_deref()?)));
        let mut by_name: Vec<_> = live.collect();
        by_name.sort_unstable_by_key(|(_, placement)| placement.group.group.name());
        let mut by_shape = by_name.clone();
        by_shape.sort_by_key(|(_, placement)| placement.queues);

        JsonForm::BOTH.map(|form| {
            let positions = vec![Positions::default(); placements.len()];
            let mut encoded =
                Self { bytes: Vec::new(), offsets: vec![0, 0], positions, has_filter_servers: false };
            for of_group in by_name.chunk_by(|left, right| Arc::ptr_eq(&left.1.group, &right.1.group)) {
                let group = &of_group[0].1.group;
                let plain = encoded.add(&group.broker_data, form);
                let acting =
                    group.acting_broker_data.as_ref().map_or(plain, |piece| encoded.add(piece, form));
                for &(id, placement) in of_group {
                    encoded.positions[id].broker_data = plain;
                    encoded.positions[id].acting_broker_data =
                        if placement.has_acting_master() { acting } else { plain };
                }
                encoded.has_filter_servers |= !group.group.filter_servers.is_empty();
            }
            for &(id, placement) in &by_shape {
                encoded.positions[id].queue_data = encoded.add(&placement.queue_data, form);
            }
            encoded
        })
    }

    fn add(&mut self, piece: &Piece, form: JsonForm) -> Position {
        self.bytes.extend_from_slice(piece.bytes(form));
        self.offsets.push(self.bytes.len());
        (self.offsets.len() - 2) as Position
    }

    /// Appends pieces as the items of a list, with one copy for each run of neighbours.
    #[inline]
    pub fn copy(&self, positions: impl Iterator<Item = Position>, out: &mut Vec<u8>) {
        let (start, mut run) = (out.len(), 0..0);
        for position in positions {
            if position != run.end {
                self.copy_run(run.start..run.end, out);
                run.start = position;
            }
            run.end = position + 1;
        }
        self.copy_run(run, out);
        // Each piece ends in a comma. Reading the last one back would wait for the copy to finish.
        if out.len() > start {
            out.pop();
        }
    }

    #[inline]
    fn copy_run(&self, run: Range<Position>, out: &mut Vec<u8>) {
        let bytes = &self.bytes[self.offsets[run.start as usize]..self.offsets[run.end as usize]];
        bytes.chunks(COPY_BYTES).for_each(|chunk| out.extend_from_slice(chunk));
    }
}
