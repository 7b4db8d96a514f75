//! Which updates of one tensor can be in one kernel.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::outline::Region;
use crate::ir::{Graph, Id, Op};

/// The updates that fill some columns of an undefined matrix, only for another to fill later columns.
/// The two are sure to share a buffer, and no element is written by both.
pub(super) fn unfinished(region: &Region) -> FxHashSet<Id> {
    let graph = &region.graph;
    let updates =
        (0..graph.node_count()).filter(|&id| !region.is_body && columns(graph, id).is_some());
    let bases = updates.map(|id| graph.node(id).inputs[0]);
    let mut pieces: FxHashSet<Id> =
        bases.filter(|&id| graph.node(id).op != Op::Undefined).collect();
    if !pieces.is_empty() {
        let inputs = (0..graph.node_count()).flat_map(|id| graph.node(id).inputs.iter().copied());
        let mut is_read = FxHashSet::default();
        for id in inputs.chain(region.results.all()) {
            if pieces.contains(&id) && !is_read.insert(id) {
                pieces.remove(&id);
            }
        }
    }
    pieces
}

/// The columns that the node `id` fills, if all before it have filled only earlier ones.
fn columns(graph: &Graph, id: Id) -> Option<Range<usize>> {
    let node = graph.node(id);
    let (Op::Update(window), &[base, piece], &[_, all]) =
        (&node.op, &node.inputs[..], &node.shape[..])
    else {
        return None;
    };
    let &[_, width] = &graph.node(piece).shape[..] else { return None };
    let first = usize::try_from(window.layout.offset).ok()?;
    (window.layout.strides[..] == [all as i64, 1] && first + width <= all).then_some(())?;
    let filled = if graph.node(base).op == Op::Undefined { 0 } else { columns(graph, base)?.end };
    (filled <= first).then_some(first..first + width)
}
