//! Stream compaction: in one pass where work-groups may wait for each other, and otherwise in two.

use super::{enough_groups, launch};
use crate::Result;
use crate::ir::DType;
use crate::plan::{BufferId, Draft};
use crate::templates::{GROUP_SUMS, Operand, Routine, group_size, look_back, program};

/// The flags in a work-item's one load.
const RUN: usize = 16;
/// In one pass, a work-group takes so few tiles that they are still in the cache when it lists them.
const CACHED_TILES: usize = 4;

/// The positions of the first `wanted` trues among `length` bools, and `length` for each that lacks.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Compaction {
    pub length: usize,
    pub wanted: usize,
}

impl Routine for Compaction {
    fn results(&self) -> Vec<(DType, usize)> {
        vec![(DType::index_for(self.length), self.wanted)]
    }

    fn plan(&self, draft: &mut Draft, inputs: &[Operand], results: &[BufferId]) -> Result<()> {
        let (Self { length, wanted }, group) = (*self, group_size(draft));
        let (flags, position) = (inputs[0], DType::index_for(length).as_unsigned());
        let (target, tile) = (draft.target, group * RUN);
        let chunk = length.div_ceil(enough_groups(draft)).next_multiple_of(tile);
        let looks_back = chunk < length && look_back::is_allowed(&target);
        let (chunk, others) = match looks_back {
            true => (chunk.min(CACHED_TILES * tile), look_back::definitions(&target)),
            false => (chunk, String::new()),
        };
        let source = program(
            &[
                ("SUM", &position.c_type()),
                ("GROUP", &group),
                ("ALIGNED", &u8::from(flags.aligned)),
                ("LOOKS_BACK", &u8::from(looks_back)),
                ("ELEMENT", &"SUM"),
                ("COMBINE(a, b)", &"((a) + (b))"),
                ("IDENTITY", &0),
            ],
            &[GROUP_SUMS, &others, include_str!("compact.cl")],
        );
        let (grid, sizes) = ([length.div_ceil(chunk), group], [length, chunk, wanted]);
        let [marks, counts] = match looks_back {
            true => look_back::buffers(draft, grid, position.bytes()),
            false => [draft.scratch(grid[0] * position.bytes()); 2],
        };
        if !looks_back && grid[0] > 1 {
            launch(draft, (&source, "count_trues"), grid, &[flags.buffer, counts], &sizes);
        }
        let buffers = [flags.buffer, counts, results[0], marks];
        launch(draft, (&source, "list_trues"), grid, &buffers, &sizes);
        Ok(())
    }
}
