//! Sums down the columns of a product's result are cut into the blocks of rows that its store can add.
//!
//! Batch norm's statistics and a bias's gradient would otherwise read the whole result again.

use super::Live;
use super::followers::Follower;
use super::moments::{Centred, is_chunked_sum};
use crate::emit::product;
use crate::ir::{Binary, Domain, Op, Tensor};
use crate::templates::Epilogue;
use crate::tune;

/// More blocks are added in two stages, which for a variance is four launches.
const MOST_BLOCKS_AT_ONCE: usize = 4096;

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
    let centred = Centred::of(first, domain).and_then(|it| Follower::of(it.x));
    let Follower { product, reads_more } = centred.or_else(|| Follower::of(first.input(0)))?;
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
