//! Matrix products and convolutions.
//!
//! Each can be computed by several [`Method`]s. A cost model ranks them, and the
//! [tuner](crate::tune) may time the best few. docs/kernels.md describes the kernels.

mod aligned;
mod blocked;
mod cooperative;
mod cost;
mod depthwise;
mod direct;
mod grid;
mod hardware;
pub(super) mod instructions;
mod matrix;
mod pack;
mod problem;
pub(super) mod ptx;
pub(super) mod source;
mod specialized;
mod tiled;

use serde::{Deserialize, Serialize};

use self::aligned::Aligned;
use self::blocked::Blocked;
use self::cooperative::Cooperative;
use self::cost::GroupCost;
pub use self::cost::Rates;
use self::depthwise::Depthwise;
use self::direct::Direct;
use self::grid::Grid;
pub use self::hardware::Hardware;
use self::matrix::Matrix;
use self::problem::{Problem, pointwise};
use self::specialized::Specialized;
use self::tiled::Tiled;
use super::{Epilogue, Operand};
use crate::ir::{Contraction, DType, Pass};
use crate::plan::Draft;
use crate::{Error, Result};

/// A CPU does this many multiplications sooner than it builds a better kernel.
const SMALL_FOR_A_CPU: usize = 1 << 18;

/// Longer sums go to a kernel that adds them in parts, which loses less to rounding.
const LONGEST_PLAIN_SUM: usize = 4096;

/// A kernel and its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum KernelConfig {
    Direct(Direct),
    Blocked(Blocked),
    Tiled(Tiled),
    Matrix(Matrix),
    Specialized(Specialized),
    Cooperative(Cooperative),
    Depthwise(Depthwise),
}

impl KernelConfig {
    /// Whether it is any vendor's matrix instruction that multiplies.
    pub fn uses_matrix_units(&self) -> bool {
        matches!(self, Self::Matrix(_) | Self::Specialized(_) | Self::Cooperative(_))
    }
}

/// One way to compute a contraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Method {
    /// The kernel.
    pub kernel: KernelConfig,
    /// Split-K: into how many parts each sum is cut, to make work for all of the device.
    pub splits: usize,
}

/// A kernel that works on the tiles of a [`Problem`].
trait Family {
    /// The rows and columns of a tile, and the terms that it takes at a time.
    fn tile(&self) -> [usize; 3];
    fn plan(&self, draft: &mut Draft, grid: &Grid, epilogue: &Epilogue);
}

/// Each of `kernels` with each likely number of splits, and the cycles of each.
fn with_splits<F: Family + Copy>(
    (hardware, problem): (&Hardware, &Problem),
    name: fn(F) -> KernelConfig,
    kernels: impl IntoIterator<Item = (F, GroupCost)>,
) -> Vec<(Method, f64)> {
    let mut methods = Vec::new();
    for (kernel, cost) in kernels {
        let grid = |splits| Grid::new(problem, kernel.tile(), splits);
        methods.extend(cost.splits(hardware, &grid(1)).into_iter().map(|splits| {
            (Method { kernel: name(kernel), splits }, cost.cycles(hardware, &grid(splits)))
        }));
    }
    methods
}

/// A contraction and its operands, which have one floating-point type. The sums are in the type that
/// it is computed as.
#[derive(Clone, Debug)]
pub struct Work {
    /// What is computed.
    pub contraction: Contraction,
    /// What it is computed from.
    pub operands: [Operand; 2],
}

impl Work {
    /// The simplest description of `contraction`.
    pub fn new(contraction: &Contraction, operands: [Operand; 2]) -> Self {
        let product = match contraction {
            Contraction::Conv(conv, pass) => pointwise(conv, *pass),
            Contraction::MatMul(_) => None,
        };
        Self {
            contraction: product.map_or_else(|| contraction.clone(), Contraction::MatMul),
            operands,
        }
    }

    /// Elements in the buffers of both operands, at most, and in the result.
    pub fn sizes(&self) -> [usize; 3] {
        let problem = Problem::new(&self.contraction, self.operands);
        [problem.a.extent, problem.b.extent, problem.result_size]
    }

    /// For each operand, whether neighbours in memory are terms of one sum.
    pub(crate) fn along_k(&self) -> [bool; 2] {
        let problem = Problem::new(&self.contraction, self.operands);
        [problem.a.along_k, problem.b.along_k]
    }

    /// The columns of the result, if it is one matrix that an epilogue with sums can take.
    pub fn summed_columns(&self) -> Option<usize> {
        let problem = Problem::new(&self.contraction, self.operands);
        let is_whole = problem.products == 1
            && !matches!(self.contraction, Contraction::Conv(_, Pass::FilterGradient))
            && problem.m.is_multiple_of(Epilogue::SUMMED_ROWS)
            && problem.n.is_multiple_of(4);
        (is_whole && problem.n > 4 && problem.dtype().computed_as() == DType::F32)
            .then_some(problem.n)
    }

    /// Whether `method` takes an epilogue with sums, if the result [suits](Self::summed_columns) one.
    pub fn can_sum(&self, method: Method) -> bool {
        let has_blocks = |tile: [usize; 3]| tile[0].is_multiple_of(Epilogue::SUMMED_ROWS);
        method.splits == 1
            && match method.kernel {
                KernelConfig::Tiled(it) => has_blocks(it.tile()) && it.can_stage_blocks(),
                KernelConfig::Matrix(it) => has_blocks(it.tile()),
                // A convolution's tile is a box of pixels, and no run of rows.
                KernelConfig::Specialized(_) => matches!(self.contraction, Contraction::MatMul(_)),
                _ => false,
            }
    }

    /// The methods that `hardware` can run, each with an estimate of its clock cycles, from the
    /// fastest down. There is at least one.
    pub fn methods(&self, hardware: &Hardware) -> Vec<(Method, f64)> {
        let is_precise = matches!(&self.contraction, Contraction::MatMul(it) if it.precise);
        let hardware = &Hardware { tf32: hardware.tf32 && !is_precise, ..*hardware };
        let problem = Problem::new(&self.contraction, self.operands);
        let on = (hardware, &problem);
        let is_small = problem.products * problem.m * problem.n * problem.k <= SMALL_FOR_A_CPU
            && problem.k <= LONGEST_PLAIN_SUM;
        let mut methods = if is_small && !hardware.gpu {
            with_splits(on, KernelConfig::Direct, [Direct::simplest(hardware).with_cost(&problem)])
        } else if let Some(methods) = Depthwise::methods(hardware, self) {
            methods
        } else if hardware.gpu {
            let direct = with_splits(on, KernelConfig::Direct, Direct::options(hardware, &problem));
            let tiled = with_splits(on, KernelConfig::Tiled, Tiled::options(hardware, &problem));
            [direct, tiled, self.matrix_methods(hardware)].concat()
        } else {
            with_splits(on, KernelConfig::Blocked, [Blocked.with_cost(&problem)])
        };
        methods.sort_by(|a, b| a.1.total_cmp(&b.1));
        methods
    }

    fn matrix_methods(&self, hardware: &Hardware) -> Vec<(Method, f64)> {
        let Some(aligned) = Aligned::new(&self.contraction, self.operands) else {
            return Vec::new();
        };
        let (on, copying) = ((hardware, &aligned.problem), aligned.cycles(hardware));
        let mut kernels = Matrix::options(hardware, &aligned.problem);
        for (kernel, cost) in &mut kernels {
            cost.share_local_memory(hardware, kernel.demand().1);
        }
        let mut methods = [
            with_splits(on, KernelConfig::Matrix, kernels),
            Specialized::methods(hardware, on.1),
            with_splits(on, KernelConfig::Cooperative, Cooperative::options(hardware, on.1)),
        ]
        .concat();
        methods.iter_mut().for_each(|(_, cycles)| *cycles += copying);
        methods
    }

    /// Appends the launches of one of the [`methods`](Self::methods).
    pub fn plan(&self, draft: &mut Draft, method: Method, epilogue: &Epilogue) -> Result<()> {
        let Problem { products, m, n, k, .. } = Problem::new(&self.contraction, self.operands);
        draft.in_parts(products * m * n * k, |draft| self.launches(draft, method, epilogue))
    }

    fn launches(&self, draft: &mut Draft, method: Method, epilogue: &Epilogue) -> Result<()> {
        let unfit = || Error::Internal(format!("{method:?} cannot compute {:?}", self.contraction));
        let mut problem = Problem::new(&self.contraction, self.operands);
        if method.kernel.uses_matrix_units() {
            problem = Aligned::new(&self.contraction, self.operands).ok_or_else(unfit)?.plan(draft);
        }
        let kernel: &dyn Family = match &method.kernel {
            KernelConfig::Direct(kernel) => kernel,
            KernelConfig::Blocked(kernel) => kernel,
            KernelConfig::Tiled(kernel) => kernel,
            KernelConfig::Matrix(kernel) => kernel,
            KernelConfig::Specialized(kernel) => kernel,
            KernelConfig::Cooperative(kernel) => kernel,
            KernelConfig::Depthwise(kernel) => {
                let Contraction::Conv(conv, pass) = &self.contraction else { return Err(unfit()) };
                kernel.plan(draft, (conv, *pass), self.operands, method.splits, epilogue);
                return Ok(());
            }
        };
        kernel.plan(draft, &Grid::new(&problem, kernel.tile(), method.splits), epilogue);
        Ok(())
    }
}
