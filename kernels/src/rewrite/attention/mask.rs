//! The mask of an attention, and which blocks of the scores it hides.

use super::frame::Frame;
use super::region::Region;
use crate::ir::{Binary, Blocks, DType, Id, Op, Tensor};
use crate::rewrite::axes::Axes;

/// A selected constant up to this is taken for a mask. The kernels check that it hides.
const SELECTED_CEILING: f32 = -1e3;
/// An added bias up to this is taken to hide any score: none is half as large.
const ADDED_CEILING: f32 = -1e9;

/// One step from the scores to the logits that may hide some.
#[derive(Clone, Copy)]
enum MaskOp {
    /// The score stays where the side has this value. Elsewhere the logit is the constant.
    Select(bool, f32),
    /// The side is added to the score.
    Add,
}

/// The last steps to the logits, each with its side and the node that reads that.
pub(super) struct MaskOps<'g>(Vec<(MaskOp, Tensor<'g>, Tensor<'g>)>);

pub(super) struct Mask<'g> {
    /// The [`Blocks`] as `[batch.., queries, keys]`, with axes of size 1 where they do not change.
    pub blocks: Tensor<'g>,
    /// No hidden logit is larger.
    pub ceiling: f32,
    /// Tensors in the frame's shape, and their values in a block that is not masked.
    pub plain: Vec<(Id, f32)>,
}

impl<'g> MaskOps<'g> {
    pub fn of(region: &Region<'g>) -> Self {
        let (mut steps, mut node) = (Vec::new(), region.logits);
        loop {
            let inputs = node.inputs_from(0);
            let inside: Vec<bool> = inputs.iter().map(|&input| region.contains(input)).collect();
            let constant = |at: usize| Some(inputs[at].known_value()?.to_f64() as f32);
            match (&node.node().op, &inside[..]) {
                (Op::View(_) | Op::Cast, _) => node = inputs[0],
                (Op::Select, &[false, yes, no]) if yes != no => {
                    let hidden =
                        constant(1 + usize::from(yes)).filter(|&it| it <= SELECTED_CEILING);
                    let Some(hidden) = hidden else { return Self(steps) };
                    steps.push((MaskOp::Select(yes, hidden), inputs[0], node));
                    node = inputs[1 + usize::from(no)];
                }
                // Before a bias, which may be large, nothing is sure to stay hidden.
                (Op::Binary(Binary::Add), &[first, second]) if first != second => {
                    steps.push((MaskOp::Add, inputs[usize::from(first)], node));
                    return Self(steps);
                }
                _ => return Self(steps),
            }
        }
    }

    /// Where the sides have each position. Along these axes their blocks can be shared.
    pub fn maps(&self, region: &Region) -> Vec<Axes> {
        let map = |&(_, side, reader): &(_, _, Tensor)| {
            region.maps[&reader.id()].then(&Axes::of(side)?.1)
        };
        self.0.iter().filter_map(map).collect()
    }

    pub fn mask(&self, region: &Region, frame: &Frame) -> Option<Mask<'g>> {
        let (mut found, mut ceiling, mut plain) = (None, f32::NEG_INFINITY, Vec::new());
        for &(step, side, reader) in &self.0 {
            let side = frame.view(side, &region.maps[&reader.id()]);
            let (live, masked, value, highest) = match step {
                MaskOp::Select(true, hidden) => (side, !side, 1.0, hidden),
                MaskOp::Select(false, hidden) => (!side, side, 0.0, hidden),
                // A bias for each head, such as ALiBi's, is too large to be worth a look.
                MaskOp::Add if 2 * side.layout().0.size() > side.size() => continue,
                MaskOp::Add => {
                    let ceiling = ADDED_CEILING * 0.99;
                    (!side.less_equal(ceiling), side.not_equal(0), 0.0, ceiling / 2.0)
                }
            };
            found = Some(found.map_or((live, masked), |(a, b)| (a & live, b | masked)));
            // Rounding to 16 bits may raise the constant a little.
            ceiling = ceiling.max(highest * 0.99);
            plain.push((side.id(), value));
        }
        let (live, masked) = found?;
        let bits = |it: Tensor<'g>, bit: u32| it.cast(DType::U8) * bit;
        let mut codes = bits(live, Blocks::LIVE) | bits(masked, Blocks::MASKED);
        for (axis, &stride) in codes.layout().1.strides.iter().enumerate() {
            codes = if stride == 0 { codes.slice(axis, 0..1) } else { codes };
        }
        Some(Mask { blocks: in_blocks(codes, frame.query_axis()), ceiling, plain })
    }
}

/// The bits of `codes` that are set anywhere in each block, along the axes from `first` on.
fn in_blocks(mut codes: Tensor, first: usize) -> Tensor {
    let (mut shape, mut within) = (codes.shape().to_vec(), Vec::new());
    for axis in (first..shape.len()).rev() {
        let (size, side) = (shape[axis], shape[axis].min(Blocks::SIDE));
        shape[axis] = size.div_ceil(side);
        codes = codes.pad_axis(axis, [0, shape[axis] * side - size], 0);
        codes = codes.regroup(axis..axis + 1, &[shape[axis], side]);
        within.push(2 * axis - first + 1);
    }
    codes.reduce(Binary::Or, &within).reshape(&shape)
}

impl<'g> Mask<'g> {
    /// The blocks for passes that know each query's largest logit, as `[batch.., queries]`. Where
    /// that is no higher than the hidden ones, as in a row that is all masked, these count too.
    pub fn blocks_given(&self, peak: Tensor<'g>) -> Tensor<'g> {
        let ceiling = peak.graph().argument(DType::F32, self.ceiling);
        let is_blind = !(peak - ceiling).greater(Blocks::UNDERFLOW);
        let codes = is_blind.cast(DType::U8) * Blocks::LIVE;
        self.blocks | in_blocks(codes, peak.rank() - 1).expand(peak.rank())
    }
}
