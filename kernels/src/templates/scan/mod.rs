//! Running sums, products and the like.

use super::{Operand, group_size, look_back, program};
use crate::emit::expression::{FUNCTIONS, binary, constant};
use crate::ir::Scan;
use crate::plan::{Argument, BufferId, Draft, Launch};
use crate::{Result, host};

/// The neighbours that one work-item scans at a time.
const RUN: usize = 8;
/// Lines are shared and split until there are about this many work-items.
const ENOUGH_ITEMS: usize = 1 << 17;
/// Neighbouring work-items take up to this many neighbouring lines, so that loads coalesce.
const COLUMNS: usize = 16;
/// A line is split only if a work-group would otherwise take more steps along it than this.
const FEW_STEPS: usize = 16;
/// In one launch, a work-group takes so few steps that its chunk is still in the cache when it is scanned.
const CACHED_STEPS: usize = 8;

/// Appends the launches that scan the operand into `result`.
pub fn plan(draft: &mut Draft, spec: &Scan, [input]: [Operand; 1], result: BufferId) -> Result<()> {
    append(draft, spec, input, result);
    Ok(())
}

pub(super) fn append(draft: &mut Draft, spec: &Scan, input: Operand, result: BufferId) {
    let (Scan { op, outer, length, inner }, dtype) = (*spec, input.dtype);
    let staged = inner == 1 && !draft.target.is_cpu();
    let room = draft.target.info().local_memory / ((RUN + 4) * dtype.bytes());
    let group = group_size(draft).min(1 << room.ilog2());
    let (lines, columns) = (outer * inner, inner.next_power_of_two().min(COLUMNS).min(group));
    let wanted_lanes = if inner < COLUMNS { group } else { ENOUGH_ITEMS.div_ceil(lines) };
    let lanes = wanted_lanes.min(length.div_ceil(RUN)).next_power_of_two().min(group / columns);
    let steps = length.div_ceil(lanes * RUN);
    let wanted_splits = if steps > FEW_STEPS { ENOUGH_ITEMS.div_ceil(lines * lanes) } else { 1 };
    let target = draft.target;
    let looks_back = wanted_splits > 1 && inner == 1 && look_back::is_allowed(&target);
    let steps = steps.div_ceil(wanted_splits).max(steps.min(2));
    let chunk = if looks_back { steps.min(CACHED_STEPS) } else { steps } * lanes * RUN;
    let splits = length.div_ceil(chunk);
    let groups = lines.div_ceil(group / lanes) * splits;
    let source = program(
        &[
            ("ELEMENT", &dtype.c_type()),
            ("COMBINE(a, b)", &binary(op, dtype, "a", "b")),
            ("IDENTITY", &constant(dtype, host::identity(op, dtype))),
            ("GROUP", &group),
            ("RUN", &RUN),
            ("LOOKS_BACK", &u8::from(looks_back)),
            ("STAGED", &u8::from(staged)),
        ],
        &[
            FUNCTIONS,
            &if looks_back { look_back::definitions(&target) } else { String::new() },
            include_str!("scan.cl"),
        ],
    );

    let sizes = [lines, length, inner, chunk, splits, lanes, columns].map(|size| size as u64);
    let launch = |marks: Argument, carries: Argument, result: BufferId, only_totals: bool| Launch {
        source: source.as_str().into(),
        name: "scan",
        arguments: vec![
            input.buffer.into(),
            marks,
            carries,
            result.into(),
            Argument::values(&sizes),
            Argument::value(u32::from(only_totals)),
        ],
        groups: [groups, 1, 1],
        group_size: [group, 1, 1],
    };
    let [mut marks, mut carries] = [Argument::NoBuffer, Argument::NoBuffer];
    if looks_back {
        [marks, carries] =
            look_back::buffers(draft, [groups, group], dtype.bytes()).map(Argument::from);
    } else if splits > 1 {
        let [totals, scanned] = [(); 2].map(|()| draft.scratch(lines * splits * dtype.bytes()));
        draft.launch(launch(Argument::NoBuffer, Argument::NoBuffer, totals, true));
        let operand = Operand { buffer: totals, ..input };
        append(draft, &Scan { length: splits, ..*spec }, operand, scanned);
        carries = scanned.into();
    }
    draft.launch(launch(marks, carries, result, false));
}
