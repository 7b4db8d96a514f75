//! Large tiles on matrix units: the host's side of matrix.cl and stages.cl.

use serde::{Deserialize, Serialize};

use self::Mode::{Double, Half, Split, Tf32};
use super::cost::GroupCost;
use super::grid::{Grid, launch};
use super::pack::Packing;
use super::problem::{Problem, Side, VECTOR_BYTES};
use super::{Family, Hardware, ptx};
use crate::ir::DType;
use crate::plan::{Argument, Draft};
use crate::templates::Epilogue;

/// The bytes of each row and column that a k-tile takes.
const K_TILE_BYTES: usize = 128;

/// In a shorter sum, the last bit that splitting loses would be most of the error.
const SHORTEST_SPLIT_SUM: usize = 8;

/// What the units multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Mode {
    Half,
    Tf32,
    /// The high and low TF32 parts of float32 numbers.
    Split,
    Double,
}

/// The parameters of matrix.cl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matrix {
    mode: Mode,
    warpgroups: bool,
    tile: [usize; 2],
    warps: [usize; 2],
    stages: usize,
}

/// A shape of tile, and what was measured of it.
struct Shape {
    tile: [usize; 2],
    warps: [usize; 2],
    stages: usize,
    /// Work-groups that a compute unit runs at once.
    resident: usize,
    /// The cycles of a k-tile, if the unit is kept busy.
    k_tile: f64,
    modes: &'static [Mode],
}

const fn shape(
    tile: [usize; 2],
    warps: [usize; 2],
    stages: usize,
    resident: usize,
    k_tile: f64,
    modes: &'static [Mode],
) -> Shape {
    Shape { tile, warps, stages, resident, k_tile, modes }
}

const BY_WARPGROUPS: &[Shape] = &[
    shape([128, 256], [8, 1], 4, 1, 1180.0, &[Half, Tf32]),
    shape([128, 128], [8, 1], 3, 2, 705.0, &[Half]),
    shape([128, 128], [4, 1], 3, 2, 705.0, &[Tf32]),
    shape([128, 64], [4, 1], 3, 3, 465.0, &[Half, Tf32]),
    shape([64, 64], [4, 1], 3, 4, 260.0, &[Half, Tf32]),
    shape([128, 128], [8, 1], 3, 1, 1720.0, &[Split]),
    shape([64, 64], [4, 1], 3, 3, 440.0, &[Split]),
];

const BY_WARPS: &[Shape] = &[
    shape([128, 128], [2, 2], 3, 2, 1190.0, &[Half, Tf32]),
    shape([128, 64], [2, 2], 3, 3, 705.0, &[Half, Tf32]),
    shape([64, 64], [2, 2], 3, 4, 385.0, &[Half, Tf32]),
    shape([128, 32], [4, 1], 2, 4, 505.0, &[Half, Tf32]),
    shape([32, 32], [2, 2], 4, 6, 125.0, &[Half, Tf32]),
    shape([128, 64], [2, 2], 3, 2, 1710.0, &[Split]),
    shape([64, 64], [2, 2], 3, 3, 880.0, &[Split]),
    shape([128, 32], [4, 1], 2, 3, 945.0, &[Split]),
    shape([32, 32], [2, 2], 4, 6, 280.0, &[Split]),
    shape([128, 64], [2, 2], 3, 2, 1150.0, &[Double]),
    shape([64, 64], [2, 2], 3, 3, 640.0, &[Double]),
    shape([32, 32], [2, 2], 4, 6, 220.0, &[Double]),
];

impl Matrix {
    /// The kernels that can work on `problem`, whose A can be read as whole vectors.
    pub(super) fn options(hardware: &Hardware, problem: &Problem) -> Vec<(Self, GroupCost)> {
        let Some(units) = hardware.matrix_units else { return Vec::new() };
        let mode = match problem.dtype() {
            DType::F16 | DType::BF16 => Half,
            DType::F32 if hardware.tf32 => Tf32,
            // On many other cards, three TF32 products take longer than one of float32.
            DType::F32 if units.warpgroups && problem.k >= SHORTEST_SPLIT_SUM => Split,
            // Most other cards have no faster units for it.
            DType::F64 if units.warpgroups => Double,
            _ => return Vec::new(),
        };
        let by_warpgroups = BY_WARPGROUPS.iter().filter(|_| units.warpgroups);
        let shapes = (by_warpgroups.map(|shape| (shape, true)))
            .chain(BY_WARPS.iter().map(|shape| (shape, false)));
        (shapes.filter(|(shape, _)| shape.modes.contains(&mode)))
            .map(|(shape @ &Shape { tile, warps, stages, .. }, warpgroups)| {
                let kernel = Self { mode, warpgroups, tile, warps, stages };
                (kernel, kernel.cost(hardware, problem, shape))
            })
            .filter(|(kernel, _)| {
                kernel.local_memory() <= units.local_memory
                    && kernel.items() <= hardware.max_group_size
                    && kernel.can_read(problem)
            })
            .collect()
    }

    /// An operand that lies across k is staged in whole lines.
    fn can_read(&self, problem: &Problem) -> bool {
        let bytes = problem.dtype().bytes();
        let whole = |side: &Side, outer: usize| {
            side.width * bytes >= VECTOR_BYTES
                && (side.along_k || (outer * bytes).is_multiple_of(K_TILE_BYTES))
        };
        whole(&problem.a, self.tile[0])
            && (self.packing().is_some() || whole(&problem.b, self.tile[1]))
    }

    fn cost(&self, hardware: &Hardware, problem: &Problem, shape: &Shape) -> GroupCost {
        let area = (self.tile[0] * self.tile[1]) as f64;
        let gathering = if problem.gathered_run().is_some() { 1.13 } else { 1.0 };
        let turning = if self.mode == Half || problem.a.along_k { 1.0 } else { 1.08 };
        GroupCost {
            tiles: 1,
            resident: shape.resident,
            terms: self.tile()[2],
            before: self.packing().map_or(0.0, |it| it.cycles(hardware, problem)),
            busy: [shape.k_tile * gathering * turning, 0.09 * area],
            alone: [500.0, 1800.0 + 0.16 * area],
        }
    }

    /// Ranks shapes by what they ask of the hardware.
    pub(crate) fn demand(&self) -> (bool, usize) {
        (self.warpgroups, self.local_memory())
    }

    fn items(&self) -> usize {
        32 * self.warps[0] * self.warps[1]
    }

    fn packing(&self) -> Option<Packing> {
        let packing = Packing { tile_columns: self.tile[1], is_split: self.mode == Split };
        (self.warpgroups && self.mode != Half).then_some(packing)
    }

    fn b_planes(&self) -> usize {
        if self.packing().is_some_and(|it| it.is_split) { 2 } else { 1 }
    }

    fn stage_bytes(&self) -> usize {
        (self.tile[0] + self.b_planes() * self.tile[1]) * K_TILE_BYTES
    }

    fn local_memory(&self) -> usize {
        let sum_bytes = if self.mode == Double { 8 } else { 4 };
        (self.stages * self.stage_bytes()).max(self.tile[0] * (self.tile[1] + 8) * sum_bytes)
    }
}

impl Family for Matrix {
    fn tile(&self) -> [usize; 3] {
        let terms = match self.mode {
            Half => 64,
            Tf32 | Split => 32,
            Double => 16,
        };
        [self.tile[0], self.tile[1], terms]
    }

    fn plan(&self, draft: &mut Draft, grid: &Grid, epilogue: &Epilogue) {
        let mut problem = grid.problem.clone();
        problem.b.extent = problem.b.extent.max(self.packing().map_or(0, |it| it.size(&problem)));
        let grid = Grid::new(&problem, grid.tile, grid.splits);
        let packed =
            self.packing().map_or(Argument::NoBuffer, |it| it.plan(draft, &problem).into());
        let bytes = problem.dtype().bytes();
        grid.plan(draft, epilogue, |epilogue| {
            let source = (grid.source(self.items(), [VECTOR_BYTES / bytes; 2], epilogue))
                .define("WARPS_M", self.warps[0])
                .define("WARPS_N", self.warps[1])
                .define("STAGES", self.stages)
                .flag("PACKED", self.packing().is_some())
                .flag(
                    "A_CACHED",
                    problem.gathered_run().is_some_and(|run| run * bytes < K_TILE_BYTES),
                )
                .part(include_str!("cl/share.cl"));
            let source = (ptx::instructions(
                ptx::tf32(source, self.mode == Split),
                problem.dtype(),
                self.warpgroups.then_some(self.tile[1]),
            ))
            .part(include_str!("cl/stages.cl"))
            .part(match self.warpgroups {
                true => include_str!("cl/by_warpgroups.cl"),
                false => include_str!("cl/by_warps.cl"),
            })
            .part(include_str!("cl/sums.cl"))
            .part(include_str!("cl/matrix.cl"));
            let mut arguments = grid.arguments(&source);
            arguments.push(packed);
            launch("contract_matrix", &source, arguments, epilogue, [grid.tiles(), self.items()])
        });
    }
}
