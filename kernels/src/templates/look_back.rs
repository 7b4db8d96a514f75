//! Running totals across the work-groups of one launch: the host's side of look_back.cl.

use super::counting::fill;
use crate::emit::persistent::barrier;
use crate::plan::{BufferId, Draft, Target};
use crate::tune;

/// Whether a work-group on `target` may wait for those that started before it.
pub(super) fn is_allowed(target: &Target) -> bool {
    target.persists() && tune::has_grid_barrier(target)
}

pub(super) fn definitions(target: &Target) -> String {
    barrier(target) + include_str!("look_back.cl")
}

/// The buffers `marks` and `totals` for a launch of `groups` work-groups of `group` work-items, whose
/// totals have `bytes` each.
pub(super) fn buffers(
    draft: &mut Draft,
    [groups, group]: [usize; 2],
    bytes: usize,
) -> [BufferId; 2] {
    let slots = groups + groups / group;
    let marks = draft.scratch((1 + slots) * size_of::<u32>());
    fill(draft, marks, 1 + slots, 0);
    [marks, draft.scratch(slots * bytes)]
}
