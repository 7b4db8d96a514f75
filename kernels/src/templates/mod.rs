//! Hand-written kernels. Each template appends its launches to a [`Draft`](crate::plan::Draft), or
//! returns them as stages, which independent ops can share.

pub(crate) mod attention;
pub mod contraction;
pub mod counting;
pub mod ctc;
mod epilogue;
pub mod fourier;
pub mod linalg;
mod look_back;
pub mod rejection;
mod routine;
pub mod scan;
pub mod scatter;
pub mod sort;
pub mod transpose;

use std::fmt::{Display, Write};

pub use epilogue::Epilogue;
pub use routine::{Routine, SharedRoutine};

use crate::ir::DType;
use crate::plan::{BufferId, Draft};

/// The macros and functions that every program starts with.
pub const PRELUDE: &str = include_str!("prelude.cl");

/// Sums of integers over a work-group.
const GROUP_SUMS: &str = include_str!("group.cl");

/// A tensor that a template reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Where it is.
    pub buffer: BufferId,
    /// The type of its elements.
    pub dtype: DType,
    /// Whether its first byte is at a multiple of [`ALIGNMENT`].
    pub aligned: bool,
}

/// The alignment, in bytes, that allows every vector load and store in use.
pub const ALIGNMENT: usize = 32;

/// A program's text: the prelude, a `#define` for each of `defines`, and then `parts`.
pub fn program(defines: &[(&str, &dyn Display)], parts: &[&str]) -> String {
    after(PRELUDE, defines, parts)
}

/// `start`, a `#define` for each of `defines`, and then `parts`.
fn after(start: &str, defines: &[(&str, &dyn Display)], parts: &[&str]) -> String {
    const USUAL_DEFINE: usize = 32;
    let length: usize = parts.iter().map(|part| part.len() + 1).sum();
    let mut source = String::with_capacity(start.len() + 1 + USUAL_DEFINE * defines.len() + length);
    source.extend([start, "\n"]);
    for (name, value) in defines {
        let _ = writeln!(source, "#define {name} {value}");
    }
    source.extend(parts.iter().flat_map(|part| ["\n", part]));
    source
}

/// The size of a work-group for kernels that have no reason to prefer another.
fn group_size(draft: &Draft) -> usize {
    draft.target.max_group_size.min(256)
}

/// The constants with which the prelude's `divide` divides by a number.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Divisor {
    pub multiplier: u32,
    pub shift: u32,
}

impl Divisor {
    /// The constants for a `divisor` from 1 to 2³¹.
    pub fn new(divisor: u32) -> Self {
        let divisor = u64::from(divisor);
        let shift = divisor.next_power_of_two().ilog2();
        let multiplier = (((1 << shift) - divisor) << 32) / divisor + 1;
        Self { multiplier: multiplier as u32, shift }
    }
}

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn divisor_constants_divide_exactly() {
        const LARGEST: u32 = i32::MAX as u32;
        for divisor in (1..200).chain([12_544, 65_535, 65_537, LARGEST - 1, LARGEST]) {
            let Divisor { multiplier, shift } = Divisor::new(divisor);
            let last_multiple = LARGEST / divisor * divisor;
            for number in [0, 1, divisor - 1, divisor, last_multiple - 1, last_multiple, LARGEST] {
                let high = ((u64::from(number) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((high + number) >> shift, number / divisor, "{number} / {divisor}");
            }
        }
    }
}
