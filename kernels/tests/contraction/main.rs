//! Every contraction kernel against the plain definition, on the first device.
//!
//! The kernels for GPUs run on any device. Those for matrix units run where the probe finds them.

mod case;
#[path = "../common/compilers.rs"]
mod compilers;
mod cooperative;
mod fixture;
mod nvptx;
mod specialized;
mod sums;
mod vendors;

use case::{PASSES, conv, depthwise, fitted, matmul};
use fixture::{Fixture, GUARD};
use kernels::ir::DType::{BF16, F16, F32, F64};
use kernels::ir::{Contraction, Conv, DType, MatMul};
use kernels::plan::{BufferId, Target};
use kernels::templates::Epilogue;
use kernels::templates::contraction::{Hardware, KernelConfig, Method};
use kernels::tune::{self, Trial};
use runtime::DeviceKind;

fn target() -> Target {
    let device = runtime::devices().first().expect("the tests need an OpenCL device");
    Target { kind: DeviceKind::Gpu, ..Target::new(device) }
}

/// The device as a GPU with its matrix units, if it has any.
fn gpu(tf32: bool) -> Hardware {
    let hardware = tune::hardware(&target());
    Hardware {
        compute_units: 16,
        local_memory: hardware.local_memory.min(48 << 10),
        matrix_instruction: None,
        tf32,
        ..hardware
    }
}

/// The device as what it is. A GPU would set gigabytes aside for the stacks of a CPU's kernels.
fn native() -> Hardware {
    Hardware::portable(&Target::new(target().device))
}

/// An epilogue that spoils an element if it gets it twice, or in a vector that is not aligned.
fn strict_epilogue(result: BufferId, dtype: DType) -> Epilogue {
    let source = "
        #define EPILOGUE_PARAMS BUFFER(result)
        #define EPILOGUE_ARGS PASS(result)
        static inline void epilogue1(EPILOGUE_PARAMS, ulong index, SUM value) {
            global SUM *place = POINTER(SUM, result) + index;
            *place = *(global int *)place == -1 && isnan(*place) ? value : 1e30f;
        }
        static inline void epilogue2(EPILOGUE_PARAMS, ulong index, SUM2 value) {
            if (index % 2) value = 1e30f;
            epilogue1(EPILOGUE_ARGS, index, value.x), epilogue1(EPILOGUE_ARGS, index + 1, value.y);
        }
        static inline void epilogue4(EPILOGUE_PARAMS, ulong index, SUM4 value) {
            if (index % 4) value = 1e30f;
            epilogue2(EPILOGUE_ARGS, index, value.lo), epilogue2(EPILOGUE_ARGS, index + 2, value.hi);
        }";
    Epilogue {
        source: source.replace("SUM", dtype.c_type()),
        arguments: vec![result.into()],
        rounds_to: None,
        sums: 0,
    }
}

/// The result of `method`, after a check that it wrote nothing around it.
fn run(fixture: &mut Fixture, method: Method) -> Vec<f64> {
    run_rounded(fixture, method, None)
}

/// The same, with an epilogue that allows the kernel to round.
fn run_rounded(fixture: &mut Fixture, method: Method, rounds_to: Option<DType>) -> Vec<f64> {
    let (mut draft, _, result) = Trial::draft(fixture.target, &fixture.contraction, F32, [true; 2]);
    let epilogue = Epilogue { rounds_to, ..strict_epilogue(result, fixture.stored) };
    fixture.work.plan(&mut draft, method, &epilogue).unwrap();
    fixture.clear();
    fixture.trial.run(&draft.build().unwrap()).unwrap();
    let (size, guard) = (fixture.sizes[2], GUARD / 8);
    let around = [fixture.result(-(guard as isize), guard), fixture.result(size as isize, guard)];
    assert!(around.concat().iter().all(|value| value.is_nan()), "{method:?} wrote out of bounds");
    fixture.result(0, size)
}

fn assert_exact(fixture: &mut Fixture, methods: impl IntoIterator<Item = Method>) {
    let expected: Vec<f64> = (0..fixture.sizes[2]).map(|index| fixture.expected(index)).collect();
    for method in methods {
        for (index, (got, want)) in run(fixture, method).into_iter().zip(&expected).enumerate() {
            assert!(
                got == *want || got.is_nan() && want.is_nan(),
                "{method:?} gives {got} for {want} at {index} of {} {:?}",
                fixture.work.operands[0].dtype,
                fixture.contraction
            );
        }
    }
}

/// Small whole numbers, whose sums are exact in every type and order.
fn whole_numbers(contraction: &Contraction, dtype: DType, aligned: bool) -> Fixture {
    let mut random = fastrand::Rng::with_seed(1);
    Fixture::new(target(), contraction, (dtype, aligned), || random.i8(-7..=7).into())
}

/// The methods of `hardware`, keeping the first of those that have the same `key`.
fn distinct<K: PartialEq>(
    fixture: &Fixture,
    hardware: &Hardware,
    key: fn(&Method) -> K,
) -> Vec<Method> {
    let mut methods: Vec<Method> = Vec::new();
    for (method, _) in fixture.work.methods(hardware) {
        if methods.iter().all(|other| key(other) != key(&method)) {
            methods.push(method);
        }
    }
    methods
}

/// Checks the best method of each family. Matrix units take little time, so all of theirs run.
fn check(contraction: Contraction, dtype: DType, aligned: bool) {
    let mut fixture = whole_numbers(&contraction, dtype, aligned);
    let key = |method: &Method| {
        let matrix = method.kernel.uses_matrix_units().then_some(method.kernel);
        (std::mem::discriminant(&method.kernel), matrix)
    };
    let mut methods =
        [native(), gpu(false)].map(|hardware| distinct(&fixture, &hardware, key)).concat();
    let rounded = distinct(&fixture, &gpu(true), key);
    methods.extend(rounded.into_iter().filter(|method| method.kernel.uses_matrix_units()));
    assert_exact(&mut fixture, methods);
}

fn check_passes(conv: &Conv, dtype: DType, aligned: bool) {
    for pass in PASSES {
        check(Contraction::Conv(conv.clone(), pass), dtype, aligned);
    }
}

const TRANSPOSITIONS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

#[test]
fn every_tile_multiplies() {
    for (sizes, transposed) in [([136, 72, 264], [false, false]), ([131, 37, 70], [true, true])] {
        let mut fixture =
            whole_numbers(&Contraction::MatMul(matmul(2, sizes, transposed)), F32, true);
        let methods = distinct(&fixture, &gpu(false), |method| method.kernel);
        assert_exact(&mut fixture, methods);
    }
}

#[test]
fn the_tiles_for_few_registers_multiply() {
    for (registers, transposed) in [(128, [false, false]), (64, [true, true])] {
        let product = Contraction::MatMul(matmul(2, [136, 70, 68], transposed));
        let mut fixture = whole_numbers(&product, F32, true);
        let usual = distinct(&fixture, &Hardware { registers: 256, ..gpu(false) }, |it| it.kernel);
        let mut methods = distinct(&fixture, &Hardware { registers, ..gpu(false) }, |it| it.kernel);
        methods.retain(|method| usual.iter().all(|other| other.kernel != method.kernel));
        assert!(!methods.is_empty() || target().max_group_size < 128);
        assert_exact(&mut fixture, methods);
    }
}

#[test]
fn transposed_operands() {
    for transposed in TRANSPOSITIONS {
        check(Contraction::MatMul(matmul(3, [136, 200, 72], transposed)), F32, true);
        check(Contraction::MatMul(matmul(1, [72, 328, 136], transposed)), F16, true);
    }
}

#[test]
fn sizes_that_fit_no_vector_and_unaligned_operands() {
    check(Contraction::MatMul(matmul(2, [67, 45, 131], [false, false])), F32, true);
    check(Contraction::MatMul(matmul(2, [67, 45, 131], [true, true])), BF16, true);
    check(Contraction::MatMul(matmul(1, [64, 72, 64], [false, false])), F32, false);
}

#[test]
fn float64() {
    if target().info().float64 {
        check(Contraction::MatMul(matmul(1, [72, 100, 68], [false, true])), F64, true);
        if gpu(false).matrix_units.is_some() {
            check(Contraction::MatMul(matmul(2, [131, 37, 70], [true, false])), F64, false);
            check_passes(&conv(2, 9, [3, 20], 3, 2), F64, true);
        }
        check(Contraction::Conv(depthwise(8, 32, 8, 3, 1), PASSES[2]), F64, true);
    }
}

#[test]
fn vectors_and_long_sums() {
    for transposed in [[false, false], [true, true]] {
        check(Contraction::MatMul(matmul(1, [1, 3000, 100], transposed)), F32, true);
        check(Contraction::MatMul(matmul(1, [100, 3000, 1], transposed)), F32, true);
    }
    check(Contraction::MatMul(matmul(1, [8, 20_000, 8], [true, false])), F32, true);
}

#[test]
fn more_columns_than_a_band() {
    check(Contraction::MatMul(matmul(1, [40, 24, 17 * 256], [false, false])), F32, true);
}

#[test]
fn slices_and_broadcast_batches() {
    let mut product = MatMul { batch: vec![2, 3, 2], ..matmul(1, [40, 24, 32], [false, false]) };
    (product.a.offset, product.a.row, product.a.batch) = (8, 48, vec![4000, 0, 24]);
    (product.b.offset, product.b.row, product.b.batch) = (16, 96, vec![0, 32, 0]);
    check(Contraction::MatMul(product), F32, true);

    let mut product = matmul(3, [40, 24, 32], [false, false]);
    (product.a.offset, product.a.row, product.a.batch) = (3, 25, vec![1001]);
    (product.b.offset, product.b.batch) = (1, vec![0]);
    check(Contraction::MatMul(product), F32, true);
}

#[test]
fn convolutions() {
    check_passes(&conv(3, 11, [24, 40], 3, 1), F32, true);
    check_passes(&conv(3, 11, [64, 72], 3, 2), F16, true);
    check_passes(&conv(5, 14, [32, 72], 1, 2), F32, true);
    check_passes(&conv(3, 12, [24, 40], 1, 1), F32, true);
}

#[test]
fn three_input_channels() {
    check_passes(&conv(2, 21, [3, 32], 7, 2), F32, true);
    check(Contraction::Conv(conv(2, 21, [3, 64], 7, 2), PASSES[0]), F16, true);
}

#[test]
fn groups_in_three_dimensions() {
    let shape = Conv {
        input: [5, 9, 8],
        window: [2, 3, 2],
        strides: [2, 1, 3],
        dilations: [1, 2, 2],
        padding: [1, 2, 0],
        groups: 2,
        ..conv(4, 9, [16, 24], 3, 1)
    };
    check_passes(&fitted(shape), F32, true);
}

#[test]
fn every_stride_with_every_dilation() {
    for [stride, dilation, window] in (0..64).map(|i| [i / 16 + 1, i / 4 % 4 + 1, i % 4 + 1]) {
        let shape = fitted(Conv {
            input: [1, 14, 6],
            window: [1, window, 2],
            strides: [1, stride, 1],
            dilations: [1, dilation, 2],
            padding: [0, window - 1, 0],
            groups: 2,
            ..conv(2, 9, [2, 6], 3, 1)
        });
        for pass in PASSES {
            let mut fixture = whole_numbers(&Contraction::Conv(shape.clone(), pass), F32, true);
            let methods = distinct(&fixture, &native(), |_| ());
            assert_exact(&mut fixture, methods);
        }
    }
}

#[test]
fn depthwise_convolutions() {
    check_passes(&depthwise(6, 15, 36, 3, 1), F32, true);
    check_passes(&depthwise(24, 14, 40, 5, 2), F16, true);
    check_passes(&depthwise(2, 9, 12, 7, 1), F32, false);
    // Strips that are cut short, strides beyond the window, and padding that is no whole step.
    check_passes(&depthwise(2, 37, 6, 5, 1), BF16, true);
    let uneven = Conv { window: [1, 2, 6], padding: [0, 1, 4], ..depthwise(4, 41, 10, 3, 1) };
    check_passes(&fitted(Conv { strides: [1, 3, 2], ..uneven.clone() }), F32, true);
    check_passes(
        &fitted(Conv { window: [1, 7, 2], padding: [0, 5, 1], strides: [1, 2, 3], ..uneven }),
        F32,
        true,
    );
    let line = Conv {
        input: [1, 1, 50],
        window: [1, 1, 4],
        padding: [0, 0, 3],
        ..depthwise(3, 9, 7, 3, 1)
    };
    check_passes(&fitted(Conv { strides: [1, 1, 3], ..line }), F32, true);
}

/// Taps this far apart need 64-bit offsets, though all but the middle one land in the padding.
#[test]
fn wide_offsets() {
    const FAR: usize = 1 << 24;
    let shape =
        Conv { dilations: [1, FAR, 1], padding: [0, FAR, 1], ..conv(2, 12, [16, 16], 3, 1) };
    check_passes(&shape, F32, true);
}

#[test]
#[ignore = "needs 13 GB of device memory"]
fn more_elements_than_32_bits_count() {
    let contraction = Contraction::MatMul(matmul(1, [(1 << 25) + 100, 64, 64], [false, false]));
    let mut fixture = whole_numbers(&contraction, F16, true);
    let hardware = tune::hardware(&target());
    for method in distinct(&fixture, &hardware, |method| std::mem::discriminant(&method.kernel)) {
        fixture.clear();
        fixture.trial.run(&Trial::build(target(), &fixture.work, method).unwrap()).unwrap();
        let first = fixture.sizes[2] - 10_000;
        let expected: Vec<f64> =
            (first..first + 10_000).map(|index| fixture.expected(index)).collect();
        assert!(fixture.result(first as isize, 10_000) == expected, "{method:?}");
    }
}

#[test]
fn infinities_and_nan_come_out_as_in_a_plain_sum() {
    let mut random = fastrand::Rng::with_seed(2);
    let draw = || match random.u32(..600) {
        0 => f64::INFINITY,
        1 => f64::NEG_INFINITY,
        2 => f64::NAN,
        _ => random.i8(-7..=7).into(),
    };
    let contraction = Contraction::MatMul(matmul(2, [136, 72, 264], [false, false]));
    let mut fixture = Fixture::new(target(), &contraction, (F32, true), draw);
    for hardware in [native(), gpu(false), gpu(true)] {
        let methods = distinct(&fixture, &hardware, |method| method.kernel);
        assert_exact(&mut fixture, methods);
    }
}

/// With TF32 off, no method may be more than twice as far from float64 as one plain float32 sum.
#[test]
fn float32_keeps_its_accuracy() {
    for (k, lowest) in [4, 8, 32, 64, 256, 4096].into_iter().flat_map(|k| [(k, -1.0), (k, 0.0)]) {
        let mut random = fastrand::Rng::with_seed(3);
        let contraction = Contraction::MatMul(matmul(1, [32, k, 64], [false, false]));
        let draw = || lowest + random.f64() * (1.0 - lowest);
        let mut fixture = Fixture::new(target(), &contraction, (F32, true), draw);
        let expected: Vec<f64> =
            (0..fixture.sizes[2]).map(|index| fixture.expected(index)).collect();
        let methods = distinct(&fixture, &gpu(false), |method| method.kernel);
        let mut error = |method: Method| {
            let got = run(&mut fixture, Method { splits: 1, ..method });
            got.iter().zip(&expected).map(|(got, want)| (got - want).powi(2)).sum::<f64>().sqrt()
        };
        let plain = error(
            *methods.iter().find(|method| matches!(method.kernel, KernelConfig::Tiled(_))).unwrap(),
        );
        let ratios: Vec<_> =
            methods.into_iter().map(|method| (error(method) / plain, method)).collect();
        let worst = ratios.iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert!(worst.0 <= 2.0, "{worst:?} for {k} terms from {lowest} to 1");
    }
}

#[test]
fn the_tuner_finds_the_faster_method() {
    let fixture = whole_numbers(&Contraction::MatMul(matmul(1, [768; 3], [false; 2])), F32, true);
    let best = fixture.work.methods(&tune::hardware(&Target::new(target().device)))[0].0;
    let smallest = Hardware { max_group_size: 1, ..gpu(false) };
    let slow = fixture.work.methods(&smallest)[0].0;
    assert_eq!(tune::fastest(&target(), &fixture.work, &[slow, best]).unwrap(), best);
}
