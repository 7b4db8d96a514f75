//! Products whose epilogues permute.

use kernels::ir::{DType, Tensor};
use kernels::schedule::Request;
use runtime::DeviceKind;

use crate::{check, outputs, product, sources};

/// Rows as `[2, 3, rest]` and columns as `[2, rest]`, with their axes in this order.
fn permuted<'g>(inputs: &[Tensor<'g>], order: &[usize]) -> Tensor<'g> {
    let result = product(inputs[0], inputs[1]) + inputs[2];
    let [rows, columns] = result.shape()[..] else { panic!() };
    result.reshape(&[2, 3, rows / 6, 2, columns / 2]).permute(order).cast(inputs[0].dtype())
}

/// The result in one order for a further product, and in two others for the caller.
fn readers<'g>(inputs: &[Tensor<'g>]) -> Request<'g> {
    let merged =
        permuted(inputs, &[0, 2, 3, 1, 4]).reshape(&[inputs[0].shape()[0], inputs[2].size()]);
    let projected = product(merged, inputs[1].move_axis(0, 1));
    outputs(&[projected, permuted(inputs, &[3, 1, 0, 2, 4]), permuted(inputs, &[4, 0, 1, 2, 3])])
}

#[test]
fn a_permuted_result_is_right() {
    // Runs of whole vectors, runs that fit no vector, and a product that is generated.
    let cases =
        [([204, 64, 64], DType::F16), ([204, 64, 38], DType::F32), ([12, 4, 16], DType::F32)];
    for ([m, k, n], dtype) in cases {
        check(DeviceKind::Gpu, dtype, &[&[m, k], &[k, n], &[n], &[]], &readers);
    }
}

#[test]
fn a_product_gives_its_own_transpose_unless_both_are_wanted() {
    fn turned<'g>(inputs: &[Tensor<'g>], count: usize) -> Request<'g> {
        let result = product(inputs[0].move_axis(0, 1), inputs[1]).cast(DType::F16);
        outputs(&[result.move_axis(0, 1), result][..count])
    }
    let shapes: [&[usize]; 3] = [&[40, 520], &[40, 604], &[]];
    for count in [1, 2] {
        check(DeviceKind::Gpu, DType::F32, &shapes, &|it| turned(it, count));
        let sources = sources(&shapes, &|it| turned(it, count));
        assert_eq!(sources.iter().filter(|it| it.contains(" transpose(")).count(), count - 1);
    }
}

/// Two functions of a product, side by side. With `shows_half`, the first is wanted alone too.
fn halves<'g>(inputs: &[Tensor<'g>], shows_half: bool) -> Request<'g> {
    let result = product(inputs[0], inputs[1]);
    let [left, right] = [result * inputs[2], result.abs() - 1].map(|it| it.cast(inputs[0].dtype()));
    outputs(&[left.concat(&[right], 1), left][..1 + usize::from(shows_half)])
}

#[test]
fn an_epilogue_stores_its_results_side_by_side() {
    // The second has no whole vectors, and the third is generated.
    let cases =
        [([520, 128, 64], DType::F16), ([520, 256, 38], DType::F32), ([6, 8, 16], DType::F32)];
    for (([m, k, n], dtype), shows_half) in cases.into_iter().zip([false, true, false]) {
        let shapes: [&[usize]; 4] = [&[m, k], &[k, n], &[m, n], &[]];
        check(DeviceKind::Gpu, dtype, &shapes, &|it| halves(it, shows_half));
        let alone = sources(&shapes, &|it| outputs(&[product(it[0], it[1])]));
        assert_eq!(sources(&shapes, &|it| halves(it, shows_half)).len(), alone.len());
    }
}

#[test]
fn a_permutation_takes_no_launch_unless_it_parts_neighbours() {
    let shapes: [&[usize]; 3] = [&[204, 64], &[64, 64], &[64]];
    let launches = |order| sources(&shapes, &move |it| outputs(&[permuted(it, order)])).len();
    let plain = launches(&[0, 1, 2, 3, 4]);
    assert_eq!(launches(&[0, 2, 3, 1, 4]), plain);
    assert_eq!(launches(&[4, 0, 1, 2, 3]), plain + 1);
    let rounded =
        sources(&shapes, &|it| outputs(&[permuted(it, &[1, 0, 2, 3, 4]).cast(DType::F16)]));
    assert_eq!(rounded.len(), plain);
}
