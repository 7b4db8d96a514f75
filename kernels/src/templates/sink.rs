//! The epilogue of a template: what happens to each element of its result.

use crate::ir::DType;
use crate::plan::{Argument, BufferId};

/// Code that takes a template's results, by their position in the dense result.
///
/// The text defines:
/// - `SINK_PARAMS`, the kernel's last parameters, and `SINK_ARGS`, which passes them on;
/// - `sink1(SINK_ARGS, index, value)` for one element;
/// - `sink2` and `sink4` for a vector of neighbours, whose index is a multiple of its width.
///
/// The template hands over each element exactly once. A sink may read and write other tensors.
#[derive(Clone, Debug)]
pub struct Sink {
    /// The definitions, to be placed after the prelude.
    pub source: String,
    /// The arguments for `SINK_PARAMS`.
    pub arguments: Vec<Argument>,
}

impl Sink {
    /// A sink that stores values of `dtype` in an aligned `buffer`.
    pub fn plain(buffer: BufferId, dtype: DType) -> Self {
        let mut source =
            "#define SINK_PARAMS BUFFER(result)\n#define SINK_ARGS PASS(result)\n".to_owned();
        let element = dtype.c_type();
        for width in [1, 2, 4] {
            let vector = dtype.c_vector(width);
            source += &format!(
                "static inline void sink{width}(SINK_PARAMS, ulong index, {vector} value) \
                 {{\n    *(global {vector} *)(POINTER({element}, result) + index) = value;\n}}\n"
            );
        }
        Self { source, arguments: vec![buffer.into()] }
    }
}
