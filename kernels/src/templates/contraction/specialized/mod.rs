//! Persistent, warp-specialised products on Hopper: the host's side of specialized.cl.

mod boxes;

use runtime::ptx_edit;
use serde::{Deserialize, Serialize};

use self::boxes::{Boxes, Map};
use super::cost::GroupCost;
use super::grid::{Grid, launch};
use super::pack::Packing;
use super::problem::{Problem, VECTOR_BYTES};
use super::{Family, Hardware, KernelConfig, Method, ptx, with_splits};
use crate::ir::DType;
use crate::plan::Draft;
use crate::templates::Epilogue;

/// Five warpgroups.
const ITEMS: usize = 640;
/// The rows of a tile.
const ROWS: usize = 128;
/// With fewer columns, most of the narrowest tile would be wasted.
const FEWEST_COLUMNS: usize = 32;
/// The bytes of each row and column that a k-tile takes.
const K_TILE_BYTES: usize = 128;
/// The tensor maps of a work-group.
const MAP_BYTES: usize = 256;
/// The registers that a work-item starts with, and that one of the loading warpgroup keeps.
const REGISTERS: usize = 96;
const LOADER_REGISTERS: usize = 32;
/// The assembler wants an instruction to fit the registers that a work-item starts with.
const WIDEST_INSTRUCTION: usize = 128;

/// The columns of a tile, its stages, and the cycles of a k-tile.
const SHAPES: [(usize, usize, f64); 4] =
    [(256, 3, 1140.0), (192, 4, 855.0), (128, 5, 575.0), (64, 8, 430.0)];

/// The parameters of specialized.cl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Specialized {
    columns: usize,
    terms: usize,
    stages: usize,
}

/// The code of a type in a tensor map. A copy rounds float32 to TF32, unless it `is_rounded`.
fn map_type(dtype: DType, is_rounded: bool) -> usize {
    match dtype {
        DType::F16 => 6,
        DType::BF16 => 10,
        _ if is_rounded => 7,
        _ => 11,
    }
}

impl Specialized {
    /// The methods for `problem`, whose A can be read as whole vectors, with their cycles.
    pub(super) fn methods(hardware: &Hardware, problem: &Problem) -> Vec<(Method, f64)> {
        let dtype = problem.dtype();
        // Warpgroups read TF32 only along k.
        let has_type = dtype.is_half() || dtype == DType::F32 && hardware.tf32 && problem.a.along_k;
        let fits = hardware.matrix_units.is_some_and(|units| units.tensor_maps)
            && ITEMS <= hardware.max_group_size
            && has_type
            && problem.m >= ROWS
            && problem.n >= FEWEST_COLUMNS;
        let terms = K_TILE_BYTES / dtype.bytes();
        let methods = |(columns, stages, k_tile): (usize, usize, f64)| {
            let boxes =
                Boxes::new(problem, columns).filter(|it| it.reads_b() || !dtype.is_half())?;
            let (kernel, area) = (Self { columns, terms, stages }, (ROWS * columns) as f64);
            let packing = kernel.packing(&boxes).map_or(0.0, |it| it.cycles(hardware, problem));
            let cost = GroupCost {
                tiles: 1,
                resident: 1,
                terms,
                before: packing + 3000.0 + 0.12 * area,
                busy: [k_tile, 0.03 * area],
                alone: [0.0; 2],
            };
            Some(with_splits(
                (hardware, &boxes.problem),
                KernelConfig::Specialized,
                [(kernel, cost)],
            ))
        };
        SHAPES.into_iter().filter(|_| fits).filter_map(methods).flatten().collect()
    }

    fn packing(&self, boxes: &Boxes) -> Option<Packing> {
        (!boxes.reads_b()).then_some(Packing { tile_columns: self.columns, is_split: false })
    }
}

impl Family for Specialized {
    fn tile(&self) -> [usize; 3] {
        [ROWS, self.columns, self.terms]
    }

    fn plan(&self, draft: &mut Draft, grid: &Grid, epilogue: &Epilogue) {
        let (Self { columns, terms, stages }, dtype) = (*self, grid.problem.dtype());
        let mut boxes =
            Boxes::new(grid.problem, columns).expect("the method is one for this problem");
        let (packing, fields) =
            (self.packing(&boxes), boxes.fields(grid.problem.n.next_multiple_of(columns)));
        if let Some(packing) = packing {
            boxes.problem.b.operand.buffer = packing.plan(draft, grid.problem);
            boxes.maps[1] =
                Map::of_lines([terms, packing.size(grid.problem) / terms], [terms, columns]);
        }
        let grid = Grid::new(&boxes.problem, grid.tile, grid.splits);
        let groups = grid.tiles().min(draft.target.info().compute_units);
        let maps = draft.scratch(groups * MAP_BYTES);
        let multiplier = columns / 2 + 32;
        let finisher = ((5 * REGISTERS - LOADER_REGISTERS) / 2 - multiplier) / 8 * 8;
        let first_columns = columns.min(WIDEST_INSTRUCTION);
        let [rest_accumulators, _, rest_from_memory] = ptx::wgmma(dtype, columns - first_columns);
        grid.plan(draft, epilogue, |epilogue| {
            let source = (grid.source(ITEMS, [VECTOR_BYTES / dtype.bytes(); 2], epilogue))
                .define("STAGES", stages)
                .flag("PACKED", packing.is_some())
                .define("A_TYPE", map_type(dtype, false))
                .define("B_TYPE", map_type(dtype, packing.is_some()))
                .flag("ROUNDS", epilogue.rounds_to == Some(dtype))
                .define("FIRST_REGISTERS", REGISTERS)
                .define("LOADER_REGISTERS", LOADER_REGISTERS)
                .define("MULTIPLIER_REGISTERS", multiplier)
                .define("EPILOGUE_REGISTERS", finisher)
                .define("REST_ACCUMULATORS(acc)", &rest_accumulators)
                .define("REST_FROM_MEMORY", &rest_from_memory);
            let source = (ptx::instructions(source, dtype, Some(first_columns)))
                // Registers can change hands only if the kernel has a fixed number of them.
                .part(&ptx_edit(".reqntid", ".minnctapersm 1 .reqntid"))
                // Some older assemblers take the steps of a map in other units. This refuses them.
                .part(&ptx_edit(".version 9.", ".version 9."))
                .part(include_str!("tensor_maps.cl"))
                .part(include_str!("boxes.cl"))
                .part(include_str!("handover.cl"))
                .part(include_str!("specialized.cl"));
            let mut arguments = grid.arguments(&source);
            arguments.extend(boxes.maps.iter().map(Map::argument));
            arguments.extend([source.fields(&fields), maps.into()]);
            launch("contract_specialized", &source, arguments, epilogue, [groups, ITEMS])
        });
    }
}
