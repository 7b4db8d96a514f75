//! Finds the product in whose epilogue a value can be computed.

use crate::ir::{Id, Op, Tensor};

/// With more elementwise nodes, a value would not fit an epilogue.
const MOST_NODES: usize = 120;

/// A value that is made from a product's result, element by element.
pub(super) struct Follower {
    pub product: Id,
    /// Whether it needs another tensor as large as that result.
    pub reads_more: bool,
}

impl Follower {
    /// The gradient of a bias before batch norm is none, as it needs sums of the product's result.
    pub fn of(value: Tensor) -> Option<Self> {
        let (graph, leaves) = (value.graph(), leaves(value)?);
        let products = leaves.iter().filter(|it| matches!(it.node().op, Op::Contraction(_)));
        let product = products.map(|it| it.id()).max()?;
        let later = leaves.iter().map(|it| it.id()).filter(|&id| id > product);
        let reads_more =
            leaves.iter().filter(|it| it.layout().0.size() >= value.size()).count() > 1;
        (!graph.reach(later, |id| id >= product).contains(&product))
            .then_some(Self { product, reads_more })
    }
}

/// The nodes from which `whole` is made element by element, unless it takes too many steps.
fn leaves(whole: Tensor<'_>) -> Option<Vec<Tensor<'_>>> {
    let (mut pending, mut seen, mut leaves) = (vec![whole], Vec::new(), Vec::new());
    while let Some(value) = pending.pop().map(Tensor::unreshaped) {
        if seen.contains(&value.id()) {
            continue;
        }
        seen.push(value.id());
        (seen.len() <= MOST_NODES).then_some(())?;
        match value.node().op.is_elementwise() {
            true => pending.extend(value.inputs_from(0)),
            false => leaves.push(value),
        }
    }
    Some(leaves)
}
