//! The templates that scan, sort, scatter and count on the first device, against the host interpreter.

mod common;

use std::cell::RefCell;
use std::io::Write;
use std::process::{Command, Stdio};

use common::{Guarded, Slots, device};
use kernels::emit::batch;
use kernels::host::{Array, Program, philox};
use kernels::ir::{Binary, DType, Graph, Op, Tensor};
use kernels::plan::{Buffer, Draft, Launch, Target};
use kernels::schedule::{Request, Stage, compile, draft};
use kernels::templates::{Operand, scan, scatter, sort};
use runtime::DeviceKind;

/// How a node is run.
#[derive(Clone, Copy)]
struct Setup {
    max_group_size: usize,
    in_place: bool,
    kind: DeviceKind,
    /// Whether work-groups wait for each other, if the device's caches allow it.
    looks_back: bool,
}

const PLAIN: Setup =
    Setup { max_group_size: 256, in_place: false, kind: DeviceKind::Gpu, looks_back: false };

thread_local! {
    /// The contents of the host inputs, by slot. Unlike literals, inputs are never folded.
    static INPUTS: RefCell<Vec<Vec<u8>>> = RefCell::default();
}

fn evaluate(value: Tensor) -> Array {
    let program = Program::new(value).unwrap();
    let bytes = INPUTS.with_borrow(|inputs| program.run(&|slot| &inputs[slot]).unwrap());
    Array::from_bytes(value.dtype(), &bytes)
}

fn target(Setup { max_group_size, kind, looks_back, .. }: Setup) -> Target {
    let own = Target::new(device());
    let groups_may_meet = looks_back && (own.groups_may_meet || own.is_cpu());
    Target { kind, max_group_size: own.max_group_size.min(max_group_size), groups_may_meet, ..own }
}

/// Runs the template of `result`'s node, and returns what it wrote and its number of launches.
fn run(result: Tensor, setup: Setup) -> (Array, usize) {
    let (graph, node) = (result.graph(), result.node());
    let target = target(setup);
    let (mut draft, mut slots, mut operands) = (Draft::new(target), Slots::default(), Vec::new());
    for (slot, &input) in node.inputs.iter().enumerate() {
        let array = evaluate(graph.tensor(input));
        slots.inputs.push(Guarded::new(&array.to_bytes()));
        let buffer = draft.buffer(Buffer::Input(slot));
        operands.push(Operand { buffer, dtype: array.dtype, aligned: false });
    }
    slots.inputs.push(Guarded::new(&vec![0xcd; node.bytes()]));
    let (slot, buffer) = match setup.in_place {
        true => (0, operands[0].buffer),
        false => (operands.len(), draft.buffer(Buffer::Input(operands.len()))),
    };
    let stages = match &node.op {
        Op::Scan(spec) => {
            scan::plan(&mut draft, spec, [operands[0]], buffer).map(|()| vec![]).unwrap()
        }
        Op::Sort(spec) => sort::stages(&mut draft, spec, operands[0], buffer).0,
        Op::Scatter(spec) => {
            scatter::stages(&mut draft, spec, operands.try_into().unwrap(), buffer)
        }
        other => panic!("{other:?} has no template"),
    };
    stages.into_iter().for_each(|part| {
        batch::plan(&mut draft, vec![batch::Pending { part, origin: 0, work: 0 }])
    });
    let launches = draft.launches().count();
    draft.build().unwrap().run(&mut slots).unwrap();
    (Array::from_bytes(node.dtype, &slots.inputs[slot].read()), launches)
}

fn check(result: Tensor, setup: Setup) {
    let (found, wanted) = (run(result, setup).0, evaluate(result));
    let wrong = found.numbers().zip(wanted.numbers()).enumerate().find(|(_, (a, b))| a != b);
    assert_eq!(wrong, None, "{:?} of {}", result.node().op, result.dtype());
}

/// A tensor of pseudo-random integers from `low` up to `high`. Floats add them exactly.
fn random<'g>(graph: &'g Graph, dtype: DType, shape: &[usize], low: i64, high: i64) -> Tensor<'g> {
    let key = graph.node_count() as u64;
    let draw = |at: usize| {
        let [a, b, ..] = philox(key, at as u128).map(u64::from);
        low.wrapping_add_unsigned((a << 32 | b) % high.abs_diff(low))
    };
    INPUTS.with_borrow_mut(|inputs| {
        inputs.push(Array::new(dtype, (0..shape.iter().product()).map(draw)).to_bytes());
        graph.host_input(inputs.len() - 1, dtype, shape)
    })
}

#[test]
fn scans_of_every_layout() {
    let shapes = [
        [1, 1, 1],
        [1, 7, 1],
        [70_001, 3, 1],
        [3, 2049, 1],
        [2, 100_003, 1],
        [5, 9000, 3],
        [2, 2500, 37],
        [1, 5, 140_001],
    ];
    for (max_group_size, kind) in
        [(256, DeviceKind::Gpu), (4, DeviceKind::Gpu), (256, DeviceKind::Cpu)]
    {
        for shape in shapes {
            let graph = Graph::default();
            let x = random(&graph, DType::F32, &shape, -50, 50);
            check(x.scan(Binary::Add, 1), Setup { max_group_size, kind, ..PLAIN });
        }
    }
}

#[test]
fn a_long_scan_is_one_pass_where_groups_may_wait() {
    // With four work-items in a group, there are more spans than work-items.
    for (max_group_size, shape) in
        [(256, [1, 1_100_003]), (4, [3, 2100]), (4, [1, 2048]), (8, [1, 300_000])]
    {
        let (graph, setup) =
            (Graph::default(), Setup { max_group_size, looks_back: true, ..PLAIN });
        let sums = random(&graph, DType::F32, &shape, -5, 6).scan(Binary::Add, 1);
        check(sums, Setup { in_place: max_group_size == 4, ..setup });
        check(random(&graph, DType::I64, &shape, i64::MIN, i64::MAX).scan(Binary::Max, 1), setup);
        let inexact = (random(&graph, DType::F32, &shape, -999, 999) / 7.0).scan(Binary::Add, 1);
        let (first, launches) = run(inexact, setup);
        assert_eq!(first, run(inexact, setup).0);
        // The other launch clears the marks.
        assert!(launches == 2 || !target(setup).groups_may_meet);
    }
}

#[test]
fn scans_of_other_functions() {
    let graph = Graph::default();
    let numbers = |dtype| random(&graph, dtype, &[2, 40_000], i64::MIN, i64::MAX);
    check((numbers(DType::I64) | 1).scan(Binary::Mul, 1), PLAIN);
    check(numbers(DType::I8).scan(Binary::Add, 1), PLAIN);
    check(numbers(DType::F32).scan(Binary::Max, 1), PLAIN);
}

#[test]
fn sorts_are_stable_at_every_length() {
    let shapes =
        [[1, 1], [70_001, 2], [3, 256], [3, 257], [2, 1025], [1, 16_384], [1, 16_385], [1, 70_001]];
    for shape in shapes {
        let graph = Graph::default();
        check(random(&graph, DType::U32, &shape, -20, 20).argsort(), PLAIN);
        check(random(&graph, DType::U64, &shape, i64::MIN, i64::MAX).argsort(), PLAIN);
    }
}

/// A scatter of `count` updates, some of them out of range, into `[rows, width]`.
fn scattered(
    graph: &Graph,
    combine: Option<Binary>,
    [dtype, index_type]: [DType; 2],
    [rows, width, count]: [usize; 3],
) -> Tensor<'_> {
    let indices = random(graph, index_type, &[count], -2, rows as i64 + 2);
    let updates = random(graph, dtype, &[count, width], 1, 9);
    random(graph, dtype, &[rows, width], -999, 999).scatter(combine, indices, updates)
}

#[test]
fn scatters_with_short_and_long_runs() {
    let sizes =
        [[1, 1, 2], [9, 5, 128], [9, 5, 129], [5000, 33, 3000], [1, 2, 70_001], [40, 4, 9000]];
    for (case, sizes) in sizes.into_iter().enumerate() {
        for combine in [Some(Binary::Add), None] {
            let graph = Graph::default();
            let result = scattered(&graph, combine, [DType::F32, DType::I32], sizes);
            check(result, Setup { in_place: case % 2 == 0, ..PLAIN });
        }
    }
}

#[test]
fn scatters_of_other_functions() {
    let cases = [(Binary::Sub, DType::I16), (Binary::Min, DType::I64), (Binary::Div, DType::I32)];
    for (combine, dtype) in cases {
        let graph = Graph::default();
        check(scattered(&graph, Some(combine), [dtype, DType::I64], [300, 3, 900]), PLAIN);
    }
}

#[test]
fn an_embedding_gradient_takes_few_launches_and_repeats_its_bits() {
    let graph = Graph::default();
    let indices = random(&graph, DType::I32, &[8192], 0, 30);
    let updates = random(&graph, DType::F32, &[8192, 8], -999, 999) / 7.0;
    let sums = graph.full(DType::F32, &[30, 8], 0).scatter(Some(Binary::Add), indices, updates);
    let (first, launches) = run(sums, PLAIN);
    assert_eq!(launches, 4);
    assert_eq!(first, run(sums, Setup { max_group_size: 32, ..PLAIN }).0);
}

/// Checks what `build` makes of `x` on the device against what it makes of it on the host, where it
/// uses no routine. Returns the launches.
fn check_routine(
    x: Tensor,
    setup: Setup,
    build: impl for<'g> Fn(Tensor<'g>) -> Vec<Tensor<'g>>,
) -> Vec<Launch> {
    let (graph, mut slots, launches) = (Graph::default(), Slots::default(), RefCell::default());
    let outputs = build(graph.input(0, x.dtype(), x.shape(), setup.max_group_size == 256));
    slots.inputs.push(Guarded::new(&evaluate(x).to_bytes()));
    slots.outputs.extend(outputs.iter().map(|it| Guarded::new(&vec![0xcd; it.node().bytes()])));
    let record = |stage: Stage| {
        if let Stage::Draft(draft) = stage {
            launches.replace(draft.launches().map(|(launch, _)| launch.clone()).collect());
        }
    };
    let outputs = outputs.into_iter().map(Tensor::unreshaped).collect();
    let plan = compile(&graph, &Request { outputs, ..Request::default() }, target(setup), record);
    plan.unwrap().run(&mut slots).unwrap();
    for (number, (found, wanted)) in slots.outputs.iter().zip(build(x)).enumerate() {
        let (found, wanted) = (Array::from_bytes(wanted.dtype(), &found.read()), evaluate(wanted));
        let wrong = found.numbers().zip(wanted.numbers()).enumerate().find(|(_, (a, b))| a != b);
        assert_eq!(wrong, None, "result {number} for {} {:?}", x.dtype(), x.shape());
    }
    launches.take()
}

fn count(launches: &[Launch], name: &str) -> usize {
    launches.iter().filter(|launch| launch.name == name).count()
}

/// Checks the `kept` smallest of keys with many ties, the largest among them, and of keys with none.
fn check_smallest(dtype: DType, [rows, length, kept]: [usize; 3], setup: Setup) -> Vec<Launch> {
    let graph = Graph::default();
    let check = |low, high| {
        let keys = random(&graph, dtype, &[rows, length], low, high);
        check_routine(keys, setup, |keys| keys.smallest(kept).into())
    };
    check(-3, 1);
    check(i64::MIN, i64::MAX)
}

#[test]
fn a_radix_sort_takes_rows_in_one_launch_and_long_ones_digit_by_digit() {
    assert_eq!(check_smallest(DType::U32, [45, 3000, 3000], PLAIN).len(), 1);
    assert_eq!(count(&check_smallest(DType::U32, [2, 70_001, 69_000], PLAIN), "distribute"), 4);
}

#[test]
fn selection_shortens_rows_until_one_group_can_sort_them() {
    let launches = check_smallest(DType::U32, [2, 3840 * 9 + 17, 700], PLAIN);
    assert!(count(&launches, "select_smallest") > 1);
    assert_eq!(count(&launches, "sort_rows"), 1);
}

#[test]
#[ignore = "slow"]
fn sorting_and_selection_in_every_shape() {
    let sizes = [
        [1100, 129, 129],
        [300, 513, 2],
        [33, 4096, 4096],
        [33, 4097, 4097],
        [1, 1_000_003, 1_000_003],
        [1, 1_000_003, 50],
        [3, 7680, 1],
        [3, 50_257, 1280],
        [3, 50_257, 1281],
    ];
    for (dtype, max_group_size) in [(DType::U32, 256), (DType::U64, 256), (DType::U32, 16)] {
        for sizes in sizes {
            check_smallest(dtype, sizes, Setup { max_group_size, ..PLAIN });
        }
    }
}

#[test]
fn the_radix_sort_with_votes_compiles_to_ptx() {
    let graph = Graph::default();
    let outputs = vec![graph.input(0, DType::U32, &[1 << 20], true).argsort()];
    let draft = draft(&graph, &Request { outputs, ..Request::default() }, target(PLAIN)).unwrap();
    let source = draft.launches().next().unwrap().0.source.replace("PTX 0", "PTX 1");
    let mut clang = Command::new("clang")
        .args("-x cl -cl-std=CL1.2 -target nvptx64-nvidia-nvcl -S -O0 -o -".split(' '))
        .args(["-include", "opencl-c.h", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("this test needs clang");
    clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let ptx = String::from_utf8(clang.wait_with_output().unwrap().stdout).unwrap();
    assert!(ptx.contains("vote.sync.ballot") && ptx.contains("bar.warp.sync"));
}

#[test]
fn a_large_scatter_sorts_only_the_digits_that_its_rows_have() {
    let graph = Graph::default();
    for (rows, digits) in [(255, 1), (256, 2), (100_000, 3)] {
        let sums =
            scattered(&graph, Some(Binary::Add), [DType::F32, DType::I64], [rows, 2, 140_001]);
        check(sums, PLAIN);
        assert_eq!(run(sums, PLAIN).1, 3 * digits + 2);
    }
}

#[test]
fn histograms_in_local_and_in_global_memory() {
    let graph = Graph::default();
    for (bins, values) in [(1, 1), (7, 70_001), (2048, 9000), (3000, 40_000), (9000, 20_000)] {
        let values = random(&graph, DType::I64, &[values], -2, bins as i64 + 2);
        assert_eq!(count(&check_routine(values, PLAIN, |x| vec![x.tally(bins)]), "histogram"), 1);
    }
}

#[test]
fn compaction_lists_too_few_and_too_many_trues() {
    let graph = Graph::default();
    for (max_group_size, looks_back) in [(256, false), (8, false), (256, true), (8, true)] {
        let setup = Setup { max_group_size, looks_back, ..PLAIN };
        for [length, wanted] in [[1, 1], [4096, 9], [4097, 4097], [150_001, 76_000]] {
            let flags = random(&graph, DType::Bool, &[length], 0, 2);
            let launches = check_routine(flags, setup, |x| vec![x.true_positions(wanted)]);
            assert_eq!(count(&launches, "list_trues"), 1);
            assert!(count(&launches, "count_trues") == 0 || !target(setup).groups_may_meet);
        }
    }
}

#[test]
fn a_hash_table_finds_the_first_of_equal_elements() {
    let graph = Graph::default();
    for (length, values) in [(1, 1), (300, 1), (4096, 1 << 30), (50_001, 9000)] {
        let keys = random(&graph, DType::I64, &[length], 0, values) * (1_i64 << 31);
        assert_eq!(count(&check_routine(keys, PLAIN, |x| vec![x.first_equal()]), "insert_keys"), 1);
    }
}
