//! The axes of an attention as its kernels see them, and its operands in a form that they can read.

use super::Refusal;
use super::region::{Operand, Region};
use crate::ir::{Attention, DType, Layout, Op, PerAxis, Tensor};
use crate::rewrite::axes::{Axes, common_shape};

/// The vectors of one tile must be within reach of a 32-bit offset.
const LONGEST_STEP: i64 = 1 << 21;

/// The scores as `[batch.., queries, keys]`.
pub(super) struct Frame {
    pub shape: Vec<usize>,
    /// The same axes in the order of the region's positions.
    sizes: Vec<usize>,
    /// Which of those is the queries.
    query_axis: usize,
}

impl<'g> Operand<'g> {
    /// Reads the source of a view where that can be done, as for keys that a group of queries share.
    pub fn look_through_views(&mut self, keys: usize) {
        let through = |this: &Self| {
            let (source, axes) =
                Axes::of(this.source).filter(|it| it.0.id() != this.source.id())?;
            let all = this.start.with_last(this.width, this.step).then(&axes)?;
            let (start, step) = all.without_last(this.width)?;
            start.without_last(keys)?;
            (step == 1).then_some(Self { source, start, step, ..*this })
        };
        while let Some(direct) = through(self) {
            *self = direct;
        }
    }
}

impl Frame {
    /// The frame in which the region, and `others` if possible, have strides.
    pub fn new(region: &Region, others: &[Axes]) -> Result<Self, Refusal> {
        const UNUSUAL: Refusal = "the attention has unusual axes";
        let (size, keys) = (region.exp.size(), region.keys);
        let rows = Axes::new([(size / keys, 1), (keys, 0)], 0);
        let scores = region.scores.iter().flat_map(|it| [&it.query, &it.key]);
        let sums = region.consumers.iter().flat_map(|it| [&it.values, &it.result]);
        let maps =
            scores.chain(sums).map(|it| &it.start).chain(region.maps.values()).chain([&rows]);
        let with = |others| {
            let sizes = common_shape(size, maps.clone().chain(others))?;
            (sizes.last() == Some(&keys) && sizes.len() <= Attention::BATCH_AXES + 2)
                .then_some(sizes)
        };
        let mut sizes = with(others).or_else(|| with(&[])).ok_or(UNUSUAL)?;

        // Along the queries nothing of the keys changes, and a sum is over them or over the keys.
        let last = sizes.len() - 1;
        let varies = |it: &Operand, axis: usize| it.start.strides(&sizes)[axis] != 0;
        let can_be_queries = |&axis: &usize| {
            region.scores.iter().all(|it| !varies(&it.key, axis))
                && region.consumers.iter().all(|it| match varies(&it.result, last) {
                    true => !varies(&it.result, axis),
                    false => varies(&it.result, axis) && !varies(&it.values, axis),
                })
        };
        if region.consumers.iter().any(|it| varies(&it.result, last) && varies(&it.values, last)) {
            return Err(UNUSUAL);
        }
        let query_axis = (0..last).filter(can_be_queries).max_by_key(|&axis| sizes[axis]);
        let query_axis = query_axis.unwrap_or_else(|| {
            sizes.insert(last, 1);
            last
        });
        let mut frame = Self { shape: Vec::new(), sizes, query_axis };
        frame.shape = frame.order().map(|axis| frame.sizes[axis]).collect();
        if frame.batch().len() > Attention::BATCH_AXES { Err(UNUSUAL) } else { Ok(frame) }
    }

    /// For each axis of the frame, its place among the region's.
    fn order(&self) -> impl Iterator<Item = usize> + use<> {
        let (queries, keys) = (self.query_axis, self.sizes.len() - 1);
        (0..keys).filter(move |&axis| axis != queries).chain([queries, keys])
    }

    pub fn batch(&self) -> &[usize] {
        &self.shape[..self.query_axis()]
    }

    pub fn query_axis(&self) -> usize {
        self.shape.len() - 2
    }

    pub fn key_axis(&self) -> usize {
        self.shape.len() - 1
    }

    pub fn strides(&self, map: &Axes) -> PerAxis<usize> {
        let strides = map.strides(&self.sizes);
        self.order().map(|axis| strides[axis]).collect()
    }

    /// `side`, which has the positions where `map` says, in the frame's shape.
    pub fn view<'g>(&self, side: Tensor<'g>, map: &Axes) -> Tensor<'g> {
        let strides = self.strides(map).iter().map(|&stride| stride as i64).collect();
        side.direct_view(&self.shape, Layout { strides, offset: 0 })
    }

    /// A value for each query, in the region's order, as `[batch.., queries]`.
    pub fn by_queries<'g>(&self, value: Tensor<'g>) -> Tensor<'g> {
        let value = value.reshape(&self.sizes[..self.key_axis()]);
        value.move_axis(self.query_axis, self.query_axis())
    }

    /// The reverse of [`Self::by_queries`].
    pub fn in_region_order<'g>(&self, value: Tensor<'g>) -> Tensor<'g> {
        value.reshape(&self.shape[..self.key_axis()]).move_axis(self.query_axis(), self.query_axis)
    }

    /// The vectors of `operand` as a tensor: the frame's axes, of size 1 where they change nothing,
    /// and then the width.
    pub fn vectors<'g>(&self, operand: &Operand<'g>) -> Tensor<'g> {
        let strides = self.strides(&operand.start);
        let sizes =
            self.shape.iter().zip(&strides).map(|(&size, &it)| if it == 0 { 1 } else { size });
        let shape: Vec<usize> = sizes.chain([operand.width]).collect();
        let strides = strides.iter().chain([&operand.step]).map(|&it| it as i64).collect();
        operand.source.view(&shape, Layout { strides, offset: operand.start.offset as i64 })
    }

    /// [`Self::vectors`] in `dtype`, as a view that a kernel can read. Zeros make up the width.
    pub fn readable<'g>(&self, operand: &Operand<'g>, dtype: DType) -> Tensor<'g> {
        let operand = Operand { source: operand.source.cast(dtype), ..operand.clone() };
        let (vectors, piece) = (self.vectors(&operand), Attention::PIECE_BYTES / dtype.bytes());
        let (source, Layout { strides, offset }) = vectors.layout();
        let width = operand.width.next_multiple_of(piece);
        let mut starts = strides[..self.shape.len()].iter().chain([&offset]);
        if (width, strides[self.shape.len()]) == (operand.width, 1)
            && starts.all(|&it| it >= 0 && it % piece as i64 == 0)
            && strides[self.query_axis()..].iter().all(|&step| step <= LONGEST_STEP)
            && !matches!(source.unreshaped().node().op, Op::Input { aligned: false, .. })
        {
            return vectors;
        }
        vectors.pad_axis(self.shape.len(), [0, width - operand.width], 0).copy()
    }
}
