//! Sums down the columns of a product's result are cut into the blocks of rows that its store can add.
//!
//! Batch norm's statistics and a bias's gradient would otherwise read the whole result again.

use super::Live;
use super::moments::{Centred, is_chunked_sum};
use crate::emit::product;
use crate::ir::{Binary, Domain, Id, Op, Tensor};
use crate::templates::Epilogue;
use crate::tune;

/// More blocks are added in two stages, which for a variance is four launches.
const MOST_BLOCKS_AT_ONCE: usize = 4096;
/// With more elementwise nodes, the terms would not fit an epilogue.
const MOST_NODES: usize = 60;

pub(super) fn in_blocks<'g>(live: &Live<'_, 'g>) -> Vec<Tensor<'g>> {
    live.transform(|_, new| by_block(live, new).unwrap_or(new))
}

/// `sum` with blocks for its chunks, if it is the second stage of a sum that a store can start.
fn by_block<'g>(live: &Live<'_, 'g>, sum: Tensor<'g>) -> Option<Tensor<'g>> {
    let Op::Reduce(Binary::Add, second) = sum.node().op else { return None };
    let first = sum.input(0);
    let Op::Reduce(Binary::Add, domain @ Domain { outer, length, inner, .. }) = first.node().op
    else {
        return None;
    };
    let splits = domain.splits();
    let is_second_stage =
        splits > 1 && second == Domain { length: splits, chunk: splits, ..domain };
    let blocks = Domain { chunk: Epilogue::SUMMED_ROWS, ..domain };
    let op = Op::Reduce(Binary::Add, blocks);
    (is_second_stage && is_chunked_sum(&op) && sum.depth() == 0).then_some(())?;
    // The next rule takes the mean out of a variance's terms.
    let centred = Centred::of(first, domain).and_then(|it| Source::of(it.x));
    let Source { product, reads_more } = centred.or_else(|| Source::of(first.input(0)))?;
    let is_generated = matches!(&live.graph.node(product).op,
        Op::Contraction(it) if product::suits(live.target, it, false));
    (!is_generated && tune::summed_columns(live.target, live.graph, product, reads_more)? == inner)
        .then_some(())?;

    let length = length / blocks.chunk;
    let partial = live.graph.push(op, &[first.input(0)], sum.dtype(), &[blocks.narrow_size()]);
    if length > MOST_BLOCKS_AT_ONCE {
        return Some(partial.reshape(&[outer, length, inner]).sum(&[1]).flatten());
    }
    let op = Op::Reduce(Binary::Add, Domain { outer, length, inner, chunk: length });
    Some(live.graph.push(op, &[partial], sum.dtype(), sum.shape()))
}

/// The nodes from which `terms` is made element by element, unless it takes too many steps.
fn leaves(terms: Tensor<'_>) -> Option<Vec<Tensor<'_>>> {
    let (mut pending, mut seen, mut leaves) = (vec![terms], Vec::new(), Vec::new());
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

/// Where the terms of a sum can be computed.
struct Source {
    /// In the epilogue of this node.
    product: Id,
    /// Whether they need another tensor as large as its result.
    reads_more: bool,
}

impl Source {
    /// The gradient of a bias before batch norm has none, as its terms need the product's sums.
    fn of(terms: Tensor) -> Option<Self> {
        let (graph, leaves) = (terms.graph(), leaves(terms)?);
        let products = leaves.iter().filter(|it| matches!(it.node().op, Op::Contraction(_)));
        let product = products.map(|it| it.id()).max()?;
        let later = leaves.iter().map(|it| it.id()).filter(|&id| id > product);
        let reads_more =
            leaves.iter().filter(|it| it.layout().0.size() >= terms.size()).count() > 1;
        (!graph.reach(later, |id| id >= product).contains(&product))
            .then_some(Self { product, reads_more })
    }
}
