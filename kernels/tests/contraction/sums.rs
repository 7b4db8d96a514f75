//! Every kernel that takes an epilogue with sums.

use kernels::ir::DType::{F16, F32};
use kernels::ir::{Contraction, DType};
use kernels::plan::BufferId;
use kernels::templates::Epilogue;
use kernels::tune::Trial;

use crate::case::{PASSES, conv, matmul};
use crate::fixture::Fixture;
use crate::{distinct, gpu, run, target};

const ROWS: usize = Epilogue::SUMMED_ROWS;

/// An epilogue that stores two sums in the first rows of each block: of each value times one more than
/// its row, and of the leader.
pub fn summing_epilogue(result: BufferId, columns: usize, rounds_to: Option<DType>) -> Epilogue {
    let source = "
        #define EPILOGUE_PARAMS BUFFER(result)
        #define EPILOGUE_ARGS PASS(result)
        static inline void epilogue_sums(EPILOGUE_PARAMS, ulong block, uint row, ulong column,
                                         float4 value, float4 leader, float4 *totals) {
            totals[0] += value * (float)(row + 1), totals[1] += leader;
        }
        static inline void store_sums(EPILOGUE_PARAMS, ulong block, ulong column, const float4 *totals) {
            for (int sum = 0; sum < 2; sum++)
                vstore4(totals[sum], 0, POINTER(float, result) + (block * SUMMED_ROWS + sum) * WIDTH + column);
        }";
    let source = source.replace("WIDTH", &columns.to_string());
    Epilogue { source, arguments: vec![result.into()], rounds_to, sums: 2 }
}

fn check(contraction: Contraction, dtype: DType) {
    // Mostly zeros, so that the values are exact in 16 bits.
    let mut random = fastrand::Rng::with_seed(1);
    let mut fixture =
        Fixture::new(target(), &contraction, (dtype, true), || (random.i8(-3..=3) / 3).into());
    let methods = distinct(&fixture, &gpu(true), |it| (it.kernel, it.splits));
    let (values, columns) = (run(&mut fixture, methods[0]), fixture.work.summed_columns().unwrap());
    let expected = |at: usize| {
        let (row, column) = (at / columns % ROWS, at % columns);
        let value = |own: usize| values[(at / columns - row + own) * columns + column];
        match row {
            0 => Some((0..ROWS).map(|own| value(own) * (own + 1) as f64).sum()),
            1 => Some(value(0) * ROWS as f64),
            _ => None,
        }
    };
    let summing: Vec<_> = methods.into_iter().filter(|&it| fixture.work.can_sum(it)).collect();
    assert!(!summing.is_empty());
    for method in summing {
        let rounds = dtype.is_half() && method.kernel.uses_matrix_units();
        for rounds_to in [None, Some(dtype)].into_iter().take(1 + usize::from(rounds)) {
            let (mut draft, _, result) = Trial::draft(target(), &contraction, dtype, [true; 2]);
            fixture
                .work
                .plan(&mut draft, method, &summing_epilogue(result, columns, rounds_to))
                .unwrap();
            fixture.clear();
            fixture.trial.run(&draft.build().unwrap()).unwrap();
            let got = fixture.result(0, values.len() + 4);
            let is_wrong = |&at: &usize| {
                Some(got[at]).filter(|it| !it.is_nan())
                    != (at < values.len()).then(|| expected(at)).flatten()
            };
            assert_eq!(
                (0..got.len()).find(is_wrong),
                None,
                "{method:?} for {dtype} {contraction:?}"
            );
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_product_with_partial_tiles() {
    check(Contraction::MatMul(matmul(1, [448, 72, 328], [false; 2])), F16);
}

#[test]
#[ignore = "slow"]
fn float32_and_convolutions() {
    check(Contraction::MatMul(matmul(1, [448, 72, 328], [false, true])), F32);
    for pass in [PASSES[0], PASSES[1]] {
        check(Contraction::Conv(conv(3, 8, [64, 72], 3, 1), pass), F16);
    }
}
