//! Building matrix products and convolutions.

use super::{
    Contraction, Conv, DType, Layout, MatMul, MatrixLayout, Op, Pass, PerAxis, Residence, Tensor,
    broadcast_shapes,
};

impl MatMul {
    /// With no more rows or columns than this, a generated kernel reads the larger operand once.
    pub(crate) const THIN_SIDE: usize = 4;
    /// Longer sums need more work-items than the group of a generated kernel has.
    pub(crate) const LONGEST_GENERATED_SUM: usize = 16384;
}

/// The operands in the narrowest type that holds both exactly.
fn narrowest<'g>(a: Tensor<'g>, b: Tensor<'g>) -> [Tensor<'g>; 2] {
    match [a, b].map(|operand| operand.before_widening().unwrap_or(operand)) {
        [a, b] if a.dtype() == b.dtype() => [a, b],
        _ => [a.computed(), b.computed()],
    }
}

/// `x`, as a view of a cast if it is a cast of a view. A product must see that int8 weights are
/// transposed, or its neighbouring work-items would read far apart.
fn cast_before_view(x: Tensor) -> Tensor {
    let (cast, layout) = x.layout();
    if cast.node().op != Op::Cast {
        return x;
    }
    let (source, inner) = cast.input(0).layout();
    source.cast(x.dtype()).view(cast.shape(), inner).direct_view(x.shape(), layout)
}

/// What a kernel reads for `matrices` broadcast to `shape`: the source of a view, if its rows or its
/// columns are dense, and otherwise the view itself.
fn readable<'g>(matrices: Tensor<'g>, shape: &[usize]) -> (Tensor<'g>, Layout) {
    let (source, layout) = matrices.stretched(shape);
    let sides = shape.iter().zip(&layout.strides).skip(shape.len() - 2);
    let steps: Vec<i64> = sides.filter(|(size, _)| **size > 1).map(|(_, &step)| step).collect();
    let dense = (steps.len() < 2 || steps.contains(&1)) && !steps.contains(&0);
    if dense && layout.strides.iter().all(|&stride| stride >= 0) {
        return (source, layout);
    }
    let mut strides = PerAxis::from_elem(0, shape.len() - matrices.rank());
    strides.extend(Layout::dense(matrices.shape()).strides);
    (matrices, Layout { strides, offset: 0 })
}

fn matrix_layout(layout: &Layout, rows: usize, columns: usize) -> MatrixLayout {
    let stride = |from_end: usize| layout.strides[layout.strides.len() - from_end] as usize;
    let (row, column) = match (rows, columns) {
        (1, 1) => (1, 1),
        (1, _) if stride(1) == 1 => (columns, 1),
        (1, _) => (1, stride(1)),
        (_, 1) => (stride(2), 1),
        _ => (stride(2), stride(1)),
    };
    MatrixLayout { offset: layout.offset as usize, batch: Vec::new(), row, column }
}

/// Describes the product of operands with these layouts, with as few batch axes as they allow.
fn describe(batch: &[usize], [m, n, k]: [usize; 3], a: &Layout, b: &Layout) -> MatMul {
    let layouts = (matrix_layout(a, m, k), matrix_layout(b, k, n));
    let mut product =
        MatMul { batch: Vec::new(), m, n, k, a: layouts.0, b: layouts.1, precise: false };
    for (axis, &size) in batch.iter().enumerate().filter(|(_, size)| **size > 1) {
        let steps = [a, b].map(|layout| layout.strides[axis] as usize);
        let merged = if product.a.batch.last() == Some(&(steps[0] * size))
            && product.b.batch.last() == Some(&(steps[1] * size))
        {
            product.pop_batch_axis()
        } else {
            1
        };
        product.batch.push(merged * size);
        product.a.batch.push(steps[0]);
        product.b.batch.push(steps[1]);
    }
    // Matrices that follow each other and share the second operand are one taller matrix.
    if product.b.batch.last() == Some(&0) && product.a.batch.last() == Some(&(m * product.a.row)) {
        product.m *= product.pop_batch_axis();
    }
    product
}

impl MatMul {
    /// The matrices that the product reads from these buffers. With `rows`, each buffer has that
    /// many buffers one after another, for as many products.
    pub(crate) fn operands<'g>(
        &self,
        rows: Option<usize>,
        [a, b]: [Tensor<'g>; 2],
    ) -> [Tensor<'g>; 2] {
        [(a, &self.a, [self.m, self.k]), (b, &self.b, [self.k, self.n])].map(|(all, own, sides)| {
            let shape = [rows.as_slice(), &self.batch, &sides].concat();
            let leading = rows.map(|rows| all.size() / rows);
            let steps = leading.iter().chain(&own.batch).chain([&own.row, &own.column]);
            let strides = steps.map(|&step| step as i64).collect();
            all.direct_view(&shape, Layout { strides, offset: own.offset as i64 })
        })
    }

    fn pop_batch_axis(&mut self) -> usize {
        self.a.batch.pop();
        self.b.batch.pop();
        self.batch.pop().unwrap_or(1)
    }
}

impl Tensor<'_> {
    /// The matrix products over the last two axes; the others are broadcast. Transposed and sliced
    /// operands are read where they are.
    pub fn matmul(self, other: Self) -> Self {
        self.multiply(other, false)
    }

    /// As [`Self::matmul`], but never in TF32: for an op that users do not know to be a product.
    pub fn precise_matmul(self, other: Self) -> Self {
        self.multiply(other, true)
    }

    pub(crate) fn multiply(self, other: Self, precise: bool) -> Self {
        let mismatch = || {
            let shapes = (self.shape(), other.shape());
            self.fail(format!("Matrix size-incompatible: {:?} and {:?}", shapes.0, shapes.1))
        };
        let ([batch_a @ .., m, k], [batch_b @ .., rows, n]) = (self.shape(), other.shape()) else {
            return mismatch();
        };
        let Some(batch) = broadcast_shapes(batch_a, batch_b).filter(|_| k == rows) else {
            return mismatch();
        };
        let batched = |rows: usize, columns: usize| [&batch[..], &[rows, columns]].concat();
        let (shape, dtype) = (batched(*m, *n), self.dtype().computed_as());
        let empty = self.size() == 0 || other.size() == 0;
        // Only a generated kernel multiplies integers, and the host has no products.
        let has_kernel = dtype.is_float()
            || dtype == DType::I32
                && *m.min(n) <= MatMul::THIN_SIDE
                && *k <= MatMul::LONGEST_GENERATED_SUM
                && self.residence().max(other.residence()) == Residence::Device;
        if empty || *k == 1 || !has_kernel || other.dtype().computed_as() != dtype {
            let terms = self.expand(self.rank()) * other.expand(other.rank() - 2);
            return terms.sum(&[batch.len() + 1]).reshape(&shape);
        }
        let [a, b] = match dtype.is_float() {
            true => narrowest(self, other),
            false => [self, other].map(cast_before_view),
        };
        let (a, b) = (readable(a, &batched(*m, *k)), readable(b, &batched(*k, *n)));
        let product = describe(&batch, [*m, *n, *k], &a.1, &b.1);
        let product = Contraction::MatMul(MatMul { precise, ..product });
        self.graph.push(Op::Contraction(product.into()), &[a.0, b.0], dtype, &shape)
    }

    /// The sum of a batch of `count` matrix products as one longer product, if this is such a batch
    /// and its operands allow that. It is the gradient of a matrix that a batch shares.
    pub(super) fn sum_of_products(self, count: usize) -> Option<Self> {
        let mut batch = self.unreshaped();
        while batch.node().op == Op::Cast && batch.dtype().is_float() {
            batch = batch.input(0).unreshaped();
        }
        let Op::Contraction(contraction) = &batch.node().op else { return None };
        let Contraction::MatMul(mut product) = (**contraction).clone() else { return None };
        let continues = product.batch == [count]
            && product.a.batch == [product.k * product.a.column]
            && product.b.batch == [product.k * product.b.row];
        (continues && batch.dtype() == self.dtype()).then(|| {
            product.k *= product.pop_batch_axis();
            let (shape, operands) = ([product.m, product.n], [batch.input(0), batch.input(1)]);
            let op = Op::Contraction(Contraction::MatMul(product).into());
            self.graph.push(op, &operands, self.dtype(), &shape)
        })
    }

    /// One pass of a convolution, of this operand and `other`. They and the result have the
    /// elements of [`Conv::shapes`].
    pub fn convolve(self, other: Self, conv: &Conv, pass: Pass) -> Self {
        let [first, second, result] = conv.shapes(pass);
        let [a, b] = narrowest(self.reshape(&first), other.reshape(&second));
        let dtype = a.dtype().computed_as();
        if a.size() == 0 || b.size() == 0 {
            return self.graph.full(dtype, &result, 0);
        }
        if !dtype.is_float() || a.dtype() != b.dtype() {
            return self.fail(format!("cannot convolve {} and {}", a.dtype(), b.dtype()));
        }
        let op = Op::Contraction(Contraction::Conv(conv.clone(), pass).into());
        self.graph.push(op, &[a.unreshaped(), b.unreshaped()], dtype, &result)
    }
}
