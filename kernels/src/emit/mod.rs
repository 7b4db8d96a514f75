//! Writing the OpenCL C of fused kernels.
//!
//! An element is computed by asking a node for its value at a flat index. Views change the index,
//! stored nodes are loaded, and all else is arithmetic. Indices are simplified with the sizes at
//! hand, but every size reaches the kernel as an argument, so that the text serves other sizes too.

pub mod batch;
mod code;
mod element;
pub(crate) mod epilogue;
pub mod expression;
mod form;
mod index;
pub(crate) mod kept;
pub(crate) mod map;
pub(crate) mod persistent;
pub(crate) mod product;
pub(crate) mod reduce;
pub(crate) mod score;
pub(crate) mod spectrum;
mod spread;
pub(crate) mod team;

use rustc_hash::FxHashMap;

pub(crate) use self::form::Form;
use crate::ir::{Graph, Id, Op};
use crate::plan::BufferId;
use crate::templates::Operand;

/// Up to this many elements from the host are arguments of a kernel. More are uploaded.
pub(crate) const PASSED_ELEMENTS: usize = 8;

/// The work-items in a group, unless the device allows fewer.
const GROUP_SIZE: usize = 256;

/// Keeps each op's own rounding, however it is fused.
const NO_CONTRACTION: &str = "#pragma OPENCL FP_CONTRACT OFF\n";

/// The nodes that one kernel computes.
#[derive(Clone, Copy)]
pub(crate) struct Fusion<'a> {
    pub graph: &'a Graph,
    /// The nodes, in order. Those that have a buffer are stored.
    pub members: &'a [Id],
    /// The buffers of the graph's nodes. Other nodes are computed wherever they are used.
    pub stored: &'a FxHashMap<Id, Operand>,
    /// The input whose memory an output may have taken over.
    pub overwritten: Option<BufferId>,
    /// The bytes of an element, in the widest of the large tensors that are loaded or stored.
    pub widest_element: usize,
}

/// The number of elements that a kernel computes for a node: all, or those that it replaces.
pub(crate) fn extent(graph: &Graph, id: Id) -> usize {
    let node = graph.node(id);
    if let Op::Update(_) = node.op { graph.node(node.inputs[1]).size() } else { node.size() }
}

impl Fusion<'_> {
    /// How many neighbours along an axis of this size one work-item takes.
    fn lanes(&self, size: usize) -> usize {
        match self.widest_element <= 2 {
            true if size.is_multiple_of(8) => 8,
            _ if size.is_multiple_of(4) => 4,
            _ => 1,
        }
    }
}
