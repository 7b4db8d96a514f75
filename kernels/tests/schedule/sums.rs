//! Products whose stores add up columns.

use kernels::ir::{DType, Tensor};
use kernels::schedule::Request;
use runtime::DeviceKind;

use crate::{check, outputs, product, sources};

/// With fewer, a large GPU would be kept busy by tiles that are lower than a block.
const MANY_ROWS: usize = 1 << 17;

/// The result, and the sums down its columns of itself and of its product with another tensor.
fn totals<'g>(inputs: &[Tensor<'g>]) -> Request<'g> {
    let result = (product(inputs[0], inputs[1]) + inputs[3]).cast(inputs[0].dtype());
    outputs(&[result, result.sum(&[0]), (result.maximum(0) * inputs[2]).sum(&[0])])
}

fn shapes([m, k, n]: [usize; 3]) -> [Vec<usize>; 5] {
    [vec![m, k], vec![k, n], vec![m, n], vec![n], vec![]]
}

fn sums_in_store(sizes: [usize; 3]) -> bool {
    let shapes = shapes(sizes);
    let sources = sources(&shapes.each_ref().map(Vec::as_slice), &totals);
    sources.iter().any(|source| source.contains("void store_sums("))
}

#[test]
fn column_sums_are_right() {
    // The last tile of the second is short of rows and of columns. The third has no whole blocks.
    for (sizes, dtype) in
        [([4096, 24, 128], DType::F32), ([4160, 24, 52], DType::F16), ([4100, 16, 72], DType::F32)]
    {
        let shapes = shapes(sizes);
        check(DeviceKind::Gpu, dtype, &shapes.each_ref().map(Vec::as_slice), &totals);
    }
}

#[test]
fn a_store_sums_whole_blocks_of_whole_vectors() {
    assert!(sums_in_store([MANY_ROWS, 64, 64]) && sums_in_store([MANY_ROWS + 64, 64, 60]));
    assert!(!sums_in_store([MANY_ROWS + 4, 64, 64]) && !sums_in_store([MANY_ROWS, 64, 62]));
}

#[test]
fn a_store_takes_the_sums_of_a_mean_and_a_variance() {
    for dtype in [DType::F32, DType::F16] {
        let sources = sources(&[&[MANY_ROWS, 64], &[64, 64], &[64]], &|inputs| {
            let result = (product(inputs[0], inputs[1]) + inputs[2]).cast(dtype).cast(DType::F32);
            let mean = result.sum(&[0]) / MANY_ROWS;
            outputs(&[mean, (result - mean).square().sum(&[0])])
        });
        assert!(sources.iter().any(|source| source.contains("#define SUMS 2")), "{dtype}");
    }
}

#[test]
fn a_sum_that_needs_another_is_taken_afterwards() {
    fn centred<'g>(inputs: &[Tensor<'g>]) -> Request<'g> {
        let result = product(inputs[0], inputs[1]);
        outputs(&[(result - result.sum(&[0]) % 5).abs().sum(&[0])])
    }
    check(DeviceKind::Gpu, DType::F32, &[&[4096, 24], &[24, 128], &[]], &centred);
}
