//! The IR's primitives.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Attention, Contraction, DType, Layout, MatMul, PerAxis, Window};
use crate::templates::SharedRoutine;
use crate::templates::fourier::Fourier;

/// A node's position in its graph.
pub type Id = usize;

/// One value of a graph, and how it is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// What is computed.
    pub op: Op,
    /// What it is computed from.
    pub inputs: SmallVec<[Id; 3]>,
    /// The type of the elements.
    pub dtype: DType,
    /// The size along each axis.
    pub shape: PerAxis<usize>,
}

impl Node {
    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bytes that the value takes when it is stored.
    pub fn bytes(&self) -> usize {
        self.size() * self.dtype.bytes()
    }
}

/// A primitive. Elements known to the host are held as in [`crate::host::Array`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// A tensor in device memory.
    Input {
        slot: usize,
        aligned: bool,
    },
    /// A tensor in host memory. Unless it is `readable`, only the device computes with it.
    HostInput {
        slot: usize,
        readable: bool,
    },
    /// Elements that are all replaced before any is read.
    Undefined,
    /// A scalar that is written into the source of kernels.
    Constant(u64),
    /// Elements that are passed to kernels, so that their source does not depend on them.
    Literal(Arc<[u64]>),
    /// Each element is its own index.
    Iota,
    /// The output of Philox 4×32-10, from the uint64 scalars key, low counter and high counter.
    RandomBits,
    Unary(Unary),
    Binary(Binary),
    /// The second input where the first is true, otherwise the third.
    Select,
    Cast,
    /// The same bits as another type of the same size.
    Bitcast,
    /// The same value, stored in a buffer of its own.
    Copy,
    /// The input's elements at the positions that the layout gives.
    View(Layout),
    /// The second input, with the box that starts at `start` replaced by the first input.
    Embed {
        start: Vec<usize>,
    },
    /// The first input's rows of `width` elements that the second names, clamped to its range.
    Take {
        width: usize,
    },
    /// The box of the first input that the other inputs pick, each clamped to its range.
    Slice(Window),
    /// The first input, with the second in place of the box that the others pick, if all are in
    /// range. It is done in the first input's buffer where nothing needs the old elements.
    Update(Window),
    /// The elements combined along the middle axis of the domain.
    Reduce(Binary, Domain),
    Contraction(Box<Contraction>),
    /// Only its results have elements.
    Attention(Arc<Attention>),
    /// Only its results have elements.
    Routine(SharedRoutine),
    /// The pairs that are the forward transform of real rows.
    Spectrum(Fourier),
    Scan(Scan),
    Sort(Sort),
    Scatter(Scatter),
    /// See [`Graph::counter`](super::Graph::counter).
    Counter {
        level: usize,
    },
    /// A value that the loop at this level carries, at the start of an iteration.
    Parameter {
        level: usize,
        number: usize,
    },
    /// A [`Loop`](super::Loop). The inputs are the trip count, and the parameter, the initial value
    /// and the next value of each that is carried. Only its results have elements.
    Loop {
        level: usize,
        has_flag: bool,
    },
    /// One of the results of the input, which has several.
    Result {
        number: usize,
    },
}

impl Op {
    /// The matrix product that this is, if it is one.
    pub fn matmul(&self) -> Option<&MatMul> {
        let Self::Contraction(contraction) = self else { return None };
        let Contraction::MatMul(product) = &**contraction else { return None };
        Some(product)
    }

    /// Whether each element follows from the inputs' elements at the same index.
    pub fn is_elementwise(&self) -> bool {
        use Op::{Binary, Bitcast, Cast, Copy, Select, Unary};
        matches!(self, Unary(_) | Binary(_) | Select | Cast | Bitcast | Copy)
    }

    /// The type and the size of each result, if a template gives several.
    pub fn results(&self) -> Option<Vec<(DType, usize)>> {
        match self {
            Self::Attention(attention) => Some(attention.results()),
            Self::Routine(routine) => Some(routine.results()),
            _ => None,
        }
    }

    /// Where the host has the elements, if they come from there. Loops' counters take the last slots.
    pub fn host_slot(&self) -> Option<usize> {
        match *self {
            Self::HostInput { slot, .. } => Some(slot),
            Self::Counter { level } => Some(usize::MAX - level),
            _ => None,
        }
    }
}

/// A function of one element. `Neg` and `Abs` take any number, `Not` and `PopCount` integers (and
/// `Not` bool), and the others floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Unary {
    Neg,
    Abs,
    Not,
    PopCount,
    Floor,
    Ceil,
    /// To the nearest integer, ties to even.
    Rint,
    Trunc,
    Sqrt,
    Rsqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Sigmoid,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
    Lgamma,
}

/// A function of two elements of one type. Integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round toward zero. Dividing one by 0 fails on the host, and gives 0 on a device.
    Div,
    /// The remainder with the sign of the first operand.
    Rem,
    /// A negative integer exponent fails on the host, and counts as 0 on a device.
    Pow,
    Atan2,
    /// `log(exp(a) + exp(b))`.
    LogAddExp,
    /// NaN if either is NaN, and the first on a tie.
    Min,
    /// NaN if either is NaN, and the first on a tie.
    Max,
    And,
    Or,
    Xor,
    /// The count is taken modulo the width of the type.
    Shl,
    /// The count is taken modulo the width of the type.
    Shr,
    Equal,
    NotEqual,
    Less,
    LessEqual,
}

impl Binary {
    /// Whether the result is a bool, whatever the operands are.
    pub fn compares(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual | Self::Less | Self::LessEqual)
    }
}

/// A reduction of `[outer, length, inner]` to `[outer, splits, inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Domain {
    pub outer: usize,
    pub length: usize,
    pub inner: usize,
    /// How many elements make one result. Only the last split may have fewer.
    pub chunk: usize,
}

impl Domain {
    /// The pieces into which the middle axis is cut.
    pub fn splits(&self) -> usize {
        self.length.div_ceil(self.chunk)
    }

    /// The number of elements that are read.
    pub fn wide_size(&self) -> usize {
        self.outer * self.length * self.inner
    }

    /// The number of results.
    pub fn narrow_size(&self) -> usize {
        self.outer * self.splits() * self.inner
    }
}

/// The running results of `op` along the middle axis of `[outer, length, inner]`, each with its own
/// element included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Scan {
    pub op: Binary,
    pub outer: usize,
    pub length: usize,
    pub inner: usize,
}

/// For each row of uint32 or uint64 keys, the positions that put it in ascending order. Equal keys
/// keep their order. The positions have the type [`DType::index_for`] the length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Sort {
    pub rows: usize,
    pub length: usize,
}

/// A base `[rows, width]`, into which `count` int32 or int64 indices put updates `[count, width]`.
/// An index out of range is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Scatter {
    /// Combines an element with an update. With `None`, the last update replaces the element.
    pub combine: Option<Binary>,
    pub rows: usize,
    pub width: usize,
    pub count: usize,
}
