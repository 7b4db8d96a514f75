//! The kernels for NVIDIA's tensor cores, which no other driver builds, checked by clang.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use kernels::ir::{Contraction, DType, MatMul};
use kernels::plan::MatrixUnits;
use kernels::templates::Epilogue;
use kernels::templates::contraction::{Hardware, Rates};
use kernels::tune::Trial;

use crate::case::{PASSES, conv, matmul};
use crate::sums::summing_epilogue;

const HOPPER: Hardware = Hardware {
    gpu: true,
    compute_units: 132,
    max_group_size: 1024,
    local_memory: 48 << 10,
    unit_local_memory: None,
    registers: 256,
    matrix_instruction: None,
    matrix_units: Some(MatrixUnits::LEVELS[0]),
    tf32: false,
    rates: Rates::FITTED,
};

fn is_well_formed(source: &str) -> bool {
    let mut clang = Command::new("clang")
        .args("-x cl -cl-std=CL1.2 -target nvptx64-nvidia-nvcl -fsyntax-only -w".split(' '))
        .args(["-include", "opencl-c.h", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .expect("this test needs clang");
    clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    clang.wait().unwrap().success()
}

#[test]
fn tensor_core_kernels_are_well_formed() {
    let contractions = [
        Contraction::MatMul(matmul(1, [512; 3], [false; 2])),
        Contraction::Conv(conv(8, 32, [3, 64], 3, 2), PASSES[0]),
        Contraction::Conv(conv(8, 32, [64, 64], 3, 2), PASSES[1]),
    ];
    let (mut sources, mut names) = (BTreeSet::new(), BTreeSet::new());
    for (dtype, tf32) in
        [(DType::F16, false), (DType::F32, true), (DType::F32, false), (DType::F64, false)]
    {
        for contraction in &contractions {
            let (mut draft, work, result) =
                Trial::draft(crate::target(), contraction, dtype, [true; 2]);
            for (method, _) in work.methods(&Hardware { tf32, ..HOPPER }) {
                if method.kernel.uses_matrix_units() && method.splits == 1 {
                    work.plan(&mut draft, method, &Epilogue::plain(result, dtype.computed_as()))
                        .unwrap();
                    let columns = work.summed_columns().filter(|_| work.can_sum(method));
                    if let Some(columns) = columns.filter(|_| dtype == DType::F16) {
                        let epilogue = summing_epilogue(result, columns, Some(dtype));
                        work.plan(&mut draft, method, &epilogue).unwrap();
                    }
                }
            }
            for (launch, _) in draft.launches().filter(|it| sources.insert(it.0.source.clone())) {
                assert!(is_well_formed(&launch.source), "{} for {contraction:?}", launch.name);
                names.insert(launch.name);
            }
        }
    }
    assert_eq!(
        Vec::from_iter(names),
        ["contract_matrix", "contract_specialized", "pack_tf32", "pad_lines"]
    );
}

#[test]
fn a_precise_product_is_never_rounded_to_tf32() {
    let methods = |precise, tf32| {
        let product = Contraction::MatMul(MatMul { precise, ..matmul(1, [512; 3], [false; 2]) });
        let (_, work, _) = Trial::draft(crate::target(), &product, DType::F32, [true; 2]);
        work.methods(&Hardware { tf32, ..HOPPER })
    };
    assert!(methods(true, true) == methods(false, false));
    assert!(methods(false, true) != methods(false, false));
}
