//! A product stores its result in the type and the order in which it is wanted.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::iter::successors;

use rustc_hash::FxHashSet;

use super::Live;
use super::axes::{Axes, permutation};
use super::followers::Follower;
use super::readers::Readers;
use crate::ir::{Id, Layout, MatMul, Op, Tensor, Window, dense_strides};

/// Shorter runs of neighbours would each write a part of a sector of memory.
const SHORTEST_RUN_BYTES: usize = 32;
/// A longer chain of elementwise nodes is not followed.
const LONGEST_CHAIN: usize = 6;

/// The gradient of an embedding that also gives the logits is the transpose of a product, which would
/// be a launch of its own. With its operands exchanged and transposed, the product gives that itself.
pub(super) fn transpose_in_product<'g>(live: &Live<'_, 'g>) -> Vec<Tensor<'g>> {
    let readers = LazyCell::new(|| Readers::new(live));
    // For another reader, the product would be computed twice.
    let is_read_once = |value: &Tensor| readers.of(value.id()).count() == 1;
    live.transform(|old, new| {
        let is_wanted = transposed(old).is_some_and(|chain| chain.iter().all(is_read_once));
        let Some(chain) = is_wanted.then(|| transposed(new)).flatten() else { return new };
        let (result, casts) = (chain[chain.len() - 1], chain.iter().rev().skip(1));
        let Some(product) = result.node().op.matmul() else { return new };
        let operands = product.operands(None, [result.input(0), result.input(1)]);
        let [a, b] = operands.map(|it| it.move_axis(it.rank() - 2, it.rank() - 1));
        casts.fold(b.multiply(a, product.precise), |value, cast| value.cast(cast.dtype()))
    })
}

/// The casts between `view` and a matrix product, and then that product, if the view transposes it.
fn transposed(view: Tensor<'_>) -> Option<Vec<Tensor<'_>>> {
    // In a loop, a kernel's groups may own rows of the batch.
    (matches!(view.node().op, Op::View(_)) && view.depth() == 0).then_some(())?;
    let is_passed = |it: &Tensor| it.node().op == Op::Cast || it.unreshaped().id() != it.id();
    let chain = || successors(Some(view.input(0)), |it| is_passed(it).then(|| it.input(0)));
    let &MatMul { ref batch, m, n, .. } = chain().last()?.node().op.matmul()?;
    let wanted = Axes::new([(batch.iter().product(), m * n), (n, 1), (m, n)], 0);
    (m.min(n) > 1 && Axes::of(view)?.1 == wanted).then(|| chain().collect())
}

/// A 16-bit `einsum` permutes its float32 sums and then rounds them, which would store them as float32
/// first. Rounding before the permutation gives the same elements.
pub(super) fn narrow_in_epilogue<'g>(live: &Live<'_, 'g>) -> Vec<Tensor<'g>> {
    live.transform(|_, new| {
        if new.node().op != Op::Cast || new.dtype().bytes() >= new.input(0).dtype().bytes() {
            return new;
        }
        let view = new.input(0).unreshaped();
        let Some(layout) = permutation_of_product(view) else { return new };
        view.input(0).cast(new.dtype()).direct_view(view.shape(), layout.clone())
    })
}

/// To merge the heads of unfused attention, or to shuffle a convolution's channels into pixels, would
/// be a launch that reads the whole result and writes it again. An update is computed in the order of
/// its value, so as one the permutation joins the product's epilogue.
pub(super) fn permute_in_epilogue<'g>(live: &Live<'_, 'g>) -> Vec<Tensor<'g>> {
    replace_stored(live, scattered)
}

/// The gradients of a gated layer's two halves follow from one product, and their
/// [merged](super::siblings) products want them side by side. As updates, they are stored so at once.
pub(super) fn join_in_epilogue<'g>(live: &Live<'_, 'g>) -> Vec<Tensor<'g>> {
    replace_stored(live, side_by_side)
}

/// Tries `rule` on each value that must be stored. Any other reader computes a view or a join as it
/// loads, at no cost.
fn replace_stored<'g>(
    live: &Live<'_, 'g>,
    rule: fn(Tensor<'g>) -> Option<Tensor<'g>>,
) -> Vec<Tensor<'g>> {
    let nodes = live.nodes.iter().map(|&id| live.graph.tensor(id));
    let templates =
        nodes.filter(|it| matches!(it.node().op, Op::Contraction(_) | Op::Attention(_)));
    let stored = templates.flat_map(|it| it.inputs_from(0)).chain(live.values.iter().copied());
    let stored: FxHashSet<Id> = stored.map(|it| it.unreshaped().id()).collect();
    // In a loop, a kernel's groups may own rows of the batch, which a permutation would mix.
    live.transform(|old, new| {
        let is_wanted = stored.contains(&old.id()) && new.depth() == 0;
        is_wanted.then(|| rule(new)).flatten().unwrap_or(new)
    })
}

/// `whole` as updates, if it joins the columns of matrices that all follow one product.
fn side_by_side(whole: Tensor) -> Option<Tensor> {
    let (&[rows, columns], mut rest, mut pieces) =
        (whole.shape().first_chunk()?, whole, Vec::new());
    while let Op::Embed { start } = &rest.node().op {
        let (piece, &[0, first]) = (rest.input(0), &start[..]) else { return None };
        let width = piece.shape()[1];
        // The last piece is the outermost.
        (piece.shape()[0] == rows && first + (pieces.len() + 1) * width == columns).then_some(())?;
        let product = whole.graph().tensor(Follower::of(piece)?.product);
        pieces.push((piece, first, product.id()));
        (product.size() == piece.size() && product.id() == pieces[0].2).then_some(())?;
        rest = rest.input(1);
    }
    let &(piece, 0, _) = pieces.last()? else { return None };
    (piece.shape()[1] * whole.dtype().bytes() >= SHORTEST_RUN_BYTES).then_some(())?;
    let empty = whole.graph().undefined(whole.dtype(), whole.shape());
    Some(pieces.into_iter().rfold(empty, |joined, (piece, first, _)| {
        let layout =
            Layout { strides: [columns as i64, 1].into_iter().collect(), offset: first as i64 };
        joined.write_window(Window { counts: Vec::new(), layout }, piece, &[])
    }))
}

/// `view` as an update, if it permutes long runs of what follows a product.
fn scattered(view: Tensor) -> Option<Tensor> {
    let axes = permutation_of_product(view)?.merged(view.shape());
    let [_, .., (run, 1)] = axes[..] else { return None };
    (run * view.dtype().bytes() >= SHORTEST_RUN_BYTES).then_some(())?;
    let steps = dense_strides(&axes.iter().map(|axis| axis.0).collect::<Vec<_>>());
    let mut axes: Vec<_> = axes.into_iter().zip(steps).collect();
    axes.sort_unstable_by_key(|&((_, stride), _)| Reverse(stride));
    let (shape, strides): (Vec<_>, _) =
        axes.into_iter().map(|((size, _), step)| (size, step)).unzip();
    let window = Window { counts: Vec::new(), layout: Layout { strides, offset: 0 } };
    let empty = view.graph().undefined(view.dtype(), view.shape());
    Some(empty.write_window(window, view.input(0).reshape(&shape), &[]))
}

/// The layout of `view`, if it has each element of what follows a product once.
fn permutation_of_product(view: Tensor<'_>) -> Option<&Layout> {
    let Op::View(layout) = &view.node().op else { return None };
    follows_product(permutation(view)?.0, LONGEST_CHAIN).then_some(layout)
}

/// Whether `value` is made from a product of its own size, element by element.
fn follows_product(value: Tensor, steps: usize) -> bool {
    let value = value.unreshaped();
    match &value.node().op {
        Op::Contraction(_) => true,
        op if op.is_elementwise() && steps > 0 => {
            value.inputs_from(0).into_iter().any(|input| follows_product(input, steps - 1))
        }
        _ => false,
    }
}
