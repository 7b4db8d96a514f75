//! Counting and finding elements. Atomics are on integers only, so no result depends on timing.

mod compact;
mod distinct;
mod histogram;

pub use compact::Compaction;
pub use distinct::FirstEqual;
pub use histogram::Histogram;

use super::{group_size, program};
use crate::plan::{Argument, BufferId, Draft, Launch};

/// The work-groups that keep a device busy, and whose partial results are still few.
fn enough_groups(draft: &Draft) -> usize {
    8 * draft.target.info().compute_units.max(1)
}

/// Appends a launch that takes `buffers`, and then `sizes` as one struct of `ulong`.
fn launch(
    draft: &mut Draft,
    (source, name): (&str, &'static str),
    [groups, group]: [usize; 2],
    buffers: &[BufferId],
    sizes: &[usize],
) {
    let sizes: Vec<u64> = sizes.iter().map(|&size| size as u64).collect();
    let buffers = buffers.iter().copied().map(Argument::from);
    draft.launch(Launch {
        source: source.into(),
        name,
        arguments: buffers.chain([Argument::values(&sizes)]).collect(),
        groups: [groups, 1, 1],
        group_size: [group, 1, 1],
    });
}

/// Appends a launch that sets `count` words of 32 bits to `value`.
pub(super) fn fill(draft: &mut Draft, buffer: BufferId, count: usize, value: u32) {
    const RUN: usize = 4;
    let (source, group) =
        (program(&[("RUN", &RUN)], &[include_str!("fill.cl")]), group_size(draft));
    let grid = [count.div_ceil(group * RUN), group];
    launch(draft, (&source, "fill_words"), grid, &[buffer], &[count, value as usize]);
}
