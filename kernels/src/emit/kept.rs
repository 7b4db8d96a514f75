//! The local memory in which a persistent launch keeps a loop's weights: the host's side of kept.cl.

use super::batch::Part;
use crate::plan::Target;
use crate::tune;

pub(super) const DEFINITIONS: &str = include_str!("kept.cl");
/// A part's room starts at a multiple of this, which suits any vector that it holds.
pub(super) const UNIT_BYTES: usize = 32;
/// What a launch usually needs for its table, its pointers and the parts' scratch.
const OTHER_BYTES: usize = 14 << 10;
/// Programs are built for multiples of this.
const STEP_BYTES: usize = 16 << 10;

/// The bytes of local memory that a work-group can have.
pub(super) fn local_memory(target: &Target) -> usize {
    let units = tune::hardware(target).matrix_units;
    units.map_or(target.info().local_memory, |units| units.local_memory)
}

/// The bytes of them that are for weights.
pub(crate) fn room(target: &Target) -> usize {
    local_memory(target).saturating_sub(OTHER_BYTES)
}

/// Where each task keeps its weights, if they fit in `room`, and the bytes for all of them. Tasks with
/// different `owners` run in different work-groups.
pub(super) fn places(
    parts: &[&Part],
    owners: &[usize],
    room: usize,
) -> (Vec<Option<usize>>, usize) {
    let (mut ends, room) = (vec![0; parts.len()], room / UNIT_BYTES * UNIT_BYTES);
    let place = |(part, &owner): (&&Part, &usize)| {
        let (start, bytes) = (ends[owner], part.kept.next_multiple_of(UNIT_BYTES));
        let fits = bytes > 0 && start + bytes <= room;
        fits.then(|| std::mem::replace(&mut ends[owner], start + bytes))
    };
    let places = parts.iter().zip(owners).map(place).collect();
    (places, ends.into_iter().max().unwrap_or(0).next_multiple_of(STEP_BYTES).min(room))
}
