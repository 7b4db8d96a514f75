//! The epilogue of a template: what happens to each element of its result.

use crate::ir::DType;
use crate::plan::{Argument, BufferId};

/// Code that takes a template's results, by their position in the dense result.
///
/// The text defines:
/// - `EPILOGUE_PARAMS`, the kernel's last parameters, and `EPILOGUE_ARGS`, which passes them on;
/// - `epilogue1(EPILOGUE_ARGS, index, value)` for one element;
/// - `epilogue2` and `epilogue4` for a vector of neighbours, whose index is a multiple of its width.
///
/// One that has [`sums`](Self::sums) takes the result as a matrix, in blocks of
/// [`SUMMED_ROWS`](Self::SUMMED_ROWS) rows. In place of those three functions it defines:
/// - `epilogue_sums(EPILOGUE_ARGS, block, row, column, value, leader, totals)` for four neighbours, which
///   also adds to each of `totals`. `leader` has the same columns of the block's first row;
/// - `store_sums(EPILOGUE_ARGS, block, column, totals)` for the totals over all rows of a block.
///
/// The template hands over each element exactly once. An epilogue may read and write other tensors.
#[derive(Clone, Debug)]
pub struct Epilogue {
    /// The definitions, to be placed after the prelude.
    pub source: String,
    /// The arguments for `EPILOGUE_PARAMS`.
    pub arguments: Vec<Argument>,
    /// The 16-bit type to which it rounds each value before any other use. A template may do so too.
    pub rounds_to: Option<DType>,
    /// How many sums it takes down each column of each block.
    pub sums: usize,
}

impl Epilogue {
    /// The rows of a block.
    pub const SUMMED_ROWS: usize = 64;
    /// Each sum takes four registers of a work-item, and a row of local memory for each of its team.
    pub const MOST_SUMS: usize = 4;

    /// An epilogue that stores values of `dtype` in an aligned `buffer`.
    pub fn plain(buffer: BufferId, dtype: DType) -> Self {
        let mut source =
            "#define EPILOGUE_PARAMS BUFFER(result)\n#define EPILOGUE_ARGS PASS(result)\n"
                .to_owned();
        let element = dtype.c_type();
        for width in [1, 2, 4] {
            let vector = dtype.c_vector(width);
            source += &format!(
                "static inline void epilogue{width}(EPILOGUE_PARAMS, ulong index, {vector} value) \
                 {{\n    *(global {vector} *)(POINTER({element}, result) + index) = value;\n}}\n"
            );
        }
        Self { source, arguments: vec![buffer.into()], rounds_to: None, sums: 0 }
    }
}
