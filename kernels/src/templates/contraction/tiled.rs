//! Large tiles for any GPU: the host's side of tiled.cl.

use serde::{Deserialize, Serialize};

use super::cost::GroupCost;
use super::grid::{Grid, four_or_one, launch};
use super::problem::Problem;
use super::{Family, Hardware};
use crate::plan::Draft;
use crate::templates::Epilogue;

/// The parameters of tiled.cl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiled {
    tile: [usize; 3],
    item: [usize; 2],
}

/// A work-item takes about four registers for each one that holds a sum: the others hold two
/// k-tiles' operands, and addresses.
const REGISTERS_PER_SUM: usize = 4;

/// The sums of the smallest shapes, for float32.
const FEWEST_SUM_REGISTERS: usize = 16;

const SHAPES: &[Tiled] = &[
    Tiled { tile: [128, 128, 16], item: [8, 8] },
    Tiled { tile: [128, 64, 16], item: [8, 8] },
    Tiled { tile: [64, 128, 16], item: [8, 8] },
    Tiled { tile: [64, 64, 16], item: [8, 8] },
    Tiled { tile: [128, 32, 16], item: [8, 4] },
    Tiled { tile: [32, 128, 16], item: [4, 8] },
    Tiled { tile: [32, 32, 16], item: [4, 4] },
];

/// Large tiles again, for GPUs whose work-items have fewer registers.
const THIN_SHAPES: &[Tiled] = &[
    Tiled { tile: [128, 64, 16], item: [8, 4] },
    Tiled { tile: [64, 64, 16], item: [4, 4] },
    Tiled { tile: [64, 32, 16], item: [4, 4] },
];

impl Tiled {
    pub(super) fn options(hardware: &Hardware, problem: &Problem) -> Vec<(Self, GroupCost)> {
        let bytes = problem.dtype().computed_as().bytes();
        // To gather single elements takes a position for each, which leaves room for few sums.
        let gathers_elements = problem.gathered_run().is_some() && problem.a.width < 4;
        let sum_registers = match hardware.has_few_registers() && gathers_elements {
            true => FEWEST_SUM_REGISTERS,
            false => hardware.registers / REGISTERS_PER_SUM,
        };
        let fits = |shape: &&Self| {
            let [rows, columns, terms] = shape.tile;
            shape.items() <= hardware.max_group_size
                && 2 * terms * (rows + columns + 8) * bytes <= hardware.local_memory
                && shape.item[0] * shape.item[1] * bytes <= 4 * sum_registers
        };
        let thin = THIN_SHAPES.iter().filter(|_| hardware.has_few_registers());
        SHAPES.iter().chain(thin).filter(fits).map(|&shape| (shape, shape.cost(problem))).collect()
    }

    fn cost(&self, problem: &Problem) -> GroupCost {
        let ([rows, columns, terms], [item_m, item_n]) = (self.tile, self.item);
        let fetch =
            |outer: usize, width| (outer * terms) as f64 * if width >= 4 { 0.05 } else { 0.15 };
        let instructions = (self.items() * terms * (item_m * item_n + item_m + item_n)) as f64;
        let k_tile =
            instructions / 150.0 + fetch(rows, problem.a.width) + fetch(columns, problem.b.width);
        let (area, registers) = ((rows * columns) as f64, 2 * item_m * item_n + 40);
        GroupCost {
            tiles: 1,
            resident: 65536 / (registers * self.items()),
            terms,
            before: 0.0,
            busy: [k_tile, 60.0 + 0.04 * area],
            alone: [(k_tile * 80.0 / self.items() as f64).max(600.0), 1500.0 + 0.13 * area],
        }
    }

    /// Whether a block fits where the k-tiles were, and each run of a work-item's rows is in one block.
    pub(super) fn can_stage_blocks(&self) -> bool {
        let [rows, columns, terms] = self.tile;
        Epilogue::SUMMED_ROWS * columns <= 2 * terms * (rows + columns)
            && Epilogue::SUMMED_ROWS.is_multiple_of(4 * rows / self.item[0])
    }

    fn items(&self) -> usize {
        self.tile[0] * self.tile[1] / (self.item[0] * self.item[1])
    }
}

impl Family for Tiled {
    fn tile(&self) -> [usize; 3] {
        self.tile
    }

    fn plan(&self, draft: &mut Draft, grid: &Grid, epilogue: &Epilogue) {
        let widths = [grid.problem.a, grid.problem.b].map(|side| four_or_one(side.width));
        grid.plan(draft, epilogue, |epilogue| {
            let source = (grid.source(self.items(), widths, epilogue))
                .define("ITEM_M", self.item[0])
                .define("ITEM_N", self.item[1])
                .part(include_str!("cl/share.cl"))
                .part(include_str!("cl/sums.cl"))
                .part(include_str!("cl/tiled.cl"));
            let size = [grid.tiles(), self.items()];
            launch("contract_tiled", &source, grid.arguments(&source), epilogue, size)
        });
    }
}
