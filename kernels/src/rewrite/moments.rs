//! The mean and the variance of a long axis in one pass over memory.
//!
//! Batch and group normalization sum `x`, and then `x - mean` and its square. A long sum is cut into
//! chunks. Each chunk can instead sum `x - k` and its square, before the mean is known. `k` is the
//! median of three of its elements, so little cancels when the mean is put in its place. With a `k` of
//! 0, the variance of 1000 ± 0.1 would be noise; with one element as `k`, an outlier there would cost
//! three digits. A block that a product's store adds up is too short for that, and has its first element
//! as `k`.

use rustc_hash::FxHashSet;

use super::Live;
use crate::ir::{Binary, DType, Domain, Id, Op, Tensor, Unary};
use crate::templates::Epilogue;

/// Whether `op` is the first stage of a sum that is cut into equal chunks.
pub(super) fn is_chunked_sum(op: &Op) -> bool {
    matches!(op, Op::Reduce(Binary::Add, it) if it.splits() > 1 && it.length.is_multiple_of(it.chunk))
}

/// A chunked sum of `x - centre`, or of its square.
pub(super) struct Centred<'g> {
    /// `[outer, length, inner]` and `[outer, 1, inner]`.
    pub x: Tensor<'g>,
    centre: Tensor<'g>,
    is_squared: bool,
}

impl<'g> Centred<'g> {
    pub fn of(sum: Tensor<'g>, Domain { outer, length, inner, .. }: Domain) -> Option<Self> {
        let wide = sum.input(0);
        let (term, layout) = wide.layout();
        let is_squared = term.node().op == Op::Binary(Binary::Mul)
            && term.node().inputs[0] == term.node().inputs[1];
        let difference = if is_squared { term.input(0).unreshaped() } else { term };
        (difference.node().op == Op::Binary(Binary::Sub) && sum.dtype().is_float()).then_some(())?;
        let [x, centre] = [0, 1].map(|at| {
            difference
                .input(at)
                .direct_view(wide.shape(), layout.clone())
                .reshape(&[outer, length, inner])
        });
        let is_broadcast = centre.layout().1.strides[1] == 0;
        is_broadcast.then(|| Self { x, centre: centre.slice(1, 0..1), is_squared })
    }
}

fn chunked(node: Tensor) -> Option<Domain> {
    match node.node().op {
        ref op @ Op::Reduce(_, domain) if is_chunked_sum(op) => Some(domain),
        _ => None,
    }
}

/// What identifies the elements that a sum reads.
fn data(x: Tensor, domain: Domain) -> (Id, Domain) {
    (x.unreshaped().layout().0.id(), domain)
}

/// The sums of `chunks`, which is `[outer, splits, chunk, inner]`, with no third axis.
fn sums(chunks: Tensor) -> Tensor {
    let &[outer, splits, length, inner] = chunks.shape() else { unreachable!() };
    let domain = Domain { outer: outer * splits, length, inner, chunk: length };
    let (op, size) = (Op::Reduce(Binary::Add, domain), [domain.narrow_size()]);
    let sums = chunks.graph().push(op, &[chunks.unreshaped()], chunks.dtype(), &size);
    sums.reshape(&[outer, splits, inner])
}

/// `chunks` less a `k` for each, and that `k`.
fn shift(chunks: Tensor<'_>) -> (Tensor<'_>, Tensor<'_>) {
    let length = chunks.shape()[2];
    let [a, b, c] = [0, length / 2, length - 1].map(|at| chunks.at(2, at));
    if length != Epilogue::SUMMED_ROWS {
        let median = a.minimum(b).maximum(a.maximum(b).minimum(c));
        return (chunks - median.expand(2), median);
    }
    let leaders = a.expand(2).broadcast_to(chunks.shape());
    (chunks - moderate(leaders), moderate(a))
}

/// `k`, or 0 where it is so large that a block's shifted sum could be infinite and its mean NaN.
/// It is computed for each element of a broadcast, as an epilogue cannot wait for a smaller tensor.
fn moderate(k: Tensor<'_>) -> Tensor<'_> {
    let push = |op, inputs: &[_], dtype| k.graph().push(op, inputs, dtype, k.shape());
    let size = push(Op::Unary(Unary::Abs), &[k], k.dtype());
    let is_moderate = push(Op::Binary(Binary::Less), &[size, k.full_like(1e30)], DType::Bool);
    push(Op::Select, &[is_moderate, k, k.full_like(0)], k.dtype())
}

pub(super) fn in_one_pass<'g>(live: &Live<'_, 'g>) -> Vec<Tensor<'g>> {
    let all = live.nodes.iter().map(|&id| live.graph.tensor(id));
    let all: Vec<_> = all.filter_map(|sum| Some((sum, chunked(sum)?))).collect();
    let summed: FxHashSet<_> =
        all.iter().map(|&(sum, domain)| data(sum.input(0), domain)).collect();
    let squares = all.iter().filter_map(|&(sum, domain)| {
        Centred::of(sum, domain).filter(|it| it.is_squared).map(|it| data(it.x, domain))
    });
    let wanted: FxHashSet<_> = squares.filter(|it| summed.contains(it)).collect();
    live.transform(|old, new| {
        let Some(domain) = chunked(old).filter(|_| chunked(new).is_some()) else { return new };
        let shape = [domain.outer, domain.splits(), domain.chunk, domain.inner];
        let count = live.graph.argument(new.dtype(), domain.chunk);
        if wanted.contains(&data(old.input(0), domain)) {
            let chunks = new.input(0).reshape(&shape);
            if domain.chunk != Epilogue::SUMMED_ROWS {
                return sums(chunks);
            }
            // Blocks are many, so a third sum for each is worth saving.
            let (shifted, k) = shift(chunks);
            return sums(shifted) + k * count;
        }
        let is_wanted =
            Centred::of(old, domain).is_some_and(|it| wanted.contains(&data(it.x, domain)));
        let Some(centred) = Centred::of(new, domain).filter(|_| is_wanted) else { return new };
        let (shifted, k) = shift(centred.x.reshape(&shape));
        let (first, step) = (sums(shifted), centred.centre - k);
        let around_centre = first - step * count;
        match centred.is_squared {
            true => (sums(shifted.square()) - step * (first + around_centre)).maximum(0),
            false => around_centre,
        }
    })
}
