//! A product stores its result in the type and the order in which it is wanted.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::Live;
use super::axes::permutation;
use crate::ir::{Id, Layout, Op, Tensor, Window, dense_strides};

/// Shorter runs of neighbours would each write a part of a sector of memory.
const SHORTEST_RUN_BYTES: usize = 32;
/// A longer chain of elementwise nodes is not followed.
const LONGEST_CHAIN: usize = 6;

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
    // Any other reader takes a view as strides, at no cost.
    let nodes = live.nodes.iter().map(|&id| live.graph.tensor(id));
    let templates =
        nodes.filter(|it| matches!(it.node().op, Op::Contraction(_) | Op::Attention(_)));
    let stored = templates.flat_map(|it| it.inputs_from(0)).chain(live.values.iter().copied());
    let stored: FxHashSet<Id> = stored.map(|it| it.unreshaped().id()).collect();
    // In a loop, a kernel's groups may own rows of the batch, which a permutation would mix.
    live.transform(|old, new| {
        let is_wanted = stored.contains(&old.id()) && new.depth() == 0;
        is_wanted.then(|| scattered(new)).flatten().unwrap_or(new)
    })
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
