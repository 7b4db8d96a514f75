//! Persistent launches, and the generated products in them.

use std::cell::RefCell;

use kernels::ir::{Binary, DType, Graph, Tensor};
use kernels::plan::{Launch, Policy, Target};
use kernels::schedule::{Request, Stage, compile};
use runtime::DeviceKind;

use crate::{Build, check_on, outputs, product, repeat, target};

/// Forced launches in a CPU's shape, which every driver can run; the same with a barrier across
/// groups, where caches allow it; and a GPU's own choice.
fn targets() -> [Target; 3] {
    let gpu = target(DeviceKind::Gpu);
    let forced = Target { kind: DeviceKind::Cpu, persistent: Policy::Always, ..gpu };
    let can_meet = gpu.groups_may_meet || gpu.info().kind == DeviceKind::Cpu;
    [
        Target { groups_may_meet: false, ..forced },
        Target { groups_may_meet: can_meet, ..forced },
        gpu,
    ]
}

/// The names and the groups of the launches in a loop's body.
fn body(target: Target, shapes: &[&[usize]], build: Build) -> Vec<(&'static str, usize)> {
    body_launches(target, shapes, build).iter().map(|it| (it.name, it.groups[0])).collect()
}

fn body_launches(target: Target, shapes: &[&[usize]], build: Build) -> Vec<Launch> {
    let (graph, drafts) = (Graph::default(), RefCell::new(Vec::new()));
    let inputs =
        shapes.iter().enumerate().map(|(slot, it)| graph.input(slot, DType::F32, it, true));
    let request = build(&inputs.collect::<Vec<_>>());
    let inspect = |stage: Stage| {
        if let Stage::Draft(draft) = stage {
            drafts.borrow_mut().push(draft.launches().map(|(launch, _)| launch.clone()).collect());
        }
    };
    compile(&graph, &request, target, inspect).unwrap();
    drafts.take().remove(0)
}

/// A gated cell over a list, whose states go to another. With `mixes`, it reads other rows.
fn recurrence<'g>(inputs: &[Tensor<'g>], mixes: bool) -> Request<'g> {
    let (list, weights) = (inputs[0], inputs[2]);
    let (trips, units) = (list.shape()[0], list.shape()[2]);
    let state = vec![list * 2, list.at(0, 0)];
    outputs(&repeat(trips, state, |counter, state| {
        let before = if mixes { state[1].reverse(0) } else { state[1] };
        let gates = product(before, weights) % 5;
        let [keep, new] = [0, units].map(|start| gates.slice(1, start..start + units));
        let next = (keep * state[1] + new - list.row(counter)) % 7;
        let next = next - next.max(&[1]);
        vec![state[0].with_row(counter, next), next]
    }))
}

fn check_recurrence([trips, batch, units]: [usize; 3]) {
    let shapes: [&[usize]; 4] = [&[trips, batch, units], &[], &[units, 2 * units], &[]];
    for target in targets() {
        for mixes in [false, true] {
            check_on(target, DType::F32, &shapes, &|inputs| recurrence(inputs, mixes));
        }
    }
}

#[test]
fn a_recurrence_is_right_in_one_launch() {
    // An odd number of iterations leaves the state in the second buffer.
    check_recurrence([3, 64, 48]);
}

#[test]
#[ignore = "slow"]
fn recurrences_of_other_sizes_are_right() {
    // The last takes two launches.
    [[5, 6, 8], [4, 3, 20], [515, 2, 4]].into_iter().for_each(check_recurrence);
}

#[test]
fn weights_stay_in_local_memory_unless_the_loop_changes_them() {
    fn layer<'g>(it: &[Tensor<'g>], learns: bool) -> Request<'g> {
        outputs(
            &repeat(9, vec![it[0], it[2]], |_, state| {
                let weights = if learns { state[1] } else { it[2] };
                let next = product(state[0].reverse(0), weights) % 5;
                vec![next, if learns { (weights + next.at(0, 0)) % 3 } else { state[1] }]
            })[..1],
        )
    }
    let shapes: [&[usize]; 4] = [&[16, 64], &[], &[64, 64], &[]];
    for (target, learns) in targets().into_iter().flat_map(|it| [(it, false), (it, true)]) {
        check_on(target, DType::F32, &shapes, &|it| layer(it, learns));
    }
    let keeps = |learns| {
        let launches = body_launches(targets()[1], &shapes, &|it| layer(it, learns));
        !launches[0].source.contains("#define KEPT_UNITS 0\n")
    };
    assert_eq!([keeps(false), keeps(true)], [targets()[1].groups_may_meet, false]);
}

#[test]
fn groups_own_rows_only_if_no_row_reads_another() {
    let (shapes, forced): ([&[usize]; 3], _) = ([&[5, 2, 8], &[], &[8, 16]], targets()[0]);
    let slabs = forced.info().compute_units.min(2);
    assert_eq!(body(forced, &shapes, &|it| recurrence(it, false)), [("persistent", slabs)]);
    assert_eq!(body(forced, &shapes, &|it| recurrence(it, true)), [("persistent", 1)]);
    let (meeting, large): (_, [&[usize]; 3]) = (targets()[1], [&[5, 64, 48], &[], &[48, 96]]);
    let [(name, groups)] = body(meeting, &large, &|it| recurrence(it, true))[..] else { panic!() };
    assert_eq!((name, groups > 1), ("persistent", meeting.groups_may_meet && slabs > 1));
    let off = Target { persistent: Policy::Never, ..target(DeviceKind::Gpu) };
    assert!(body(off, &shapes, &|it| recurrence(it, false)).iter().all(|it| it.0 != "persistent"));
}

#[test]
fn twin_loops_run_side_by_side_unless_one_needs_the_other() {
    fn twins<'g>(it: &[Tensor<'g>], is_stacked: bool) -> Request<'g> {
        let first = recurrence(it, false).outputs;
        let list = if is_stacked { first[0] } else { it[0].reverse(0) + 1 };
        outputs(&[first, recurrence(&[list, it[1], it[2] - 1], false).outputs].concat())
    }
    let (shapes, forced): ([&[usize]; 4], _) = ([&[5, 2, 8], &[], &[8, 16], &[]], targets()[0]);
    let slabs = forced.info().compute_units.min(2);
    for (is_stacked, groups) in [(false, 2 * slabs), (true, slabs)] {
        assert_eq!(body(forced, &shapes, &|it| twins(it, is_stacked)), [("persistent", groups)]);
        for target in targets() {
            check_on(target, DType::F32, &shapes, &|it| twins(it, is_stacked));
        }
    }
}

#[test]
fn a_long_chain_of_layers_is_right() {
    // It has more buffers than one launch takes on most devices, and two branches in each phase.
    for target in targets() {
        check_on(target, DType::F32, &[&[2, 256], &[256], &[256, 256], &[256, 256], &[]], &|it| {
            let layer = |x, _| {
                let [left, right] = [it[2], it[3].permute(&[1, 0])].map(|it| product(x, it) % 3);
                (left.reverse(1) * right + it[1] + it[4]) % 5
            };
            outputs(&[(0..30).fold(it[0], layer)])
        });
    }
}

#[test]
fn thin_products_of_every_form_are_right() {
    let sizes = [[1, 700, 36], [3, 64, 13], [50, 33, 1], [12, 8, 24], [2, 4104, 16], [5, 2, 5]];
    for ([m, k, n], dtype) in sizes.into_iter().zip([DType::F32, DType::F16].into_iter().cycle()) {
        let shapes: [&[usize]; 5] = [&[m, k], &[k, m], &[k, n], &[n, k], &[n]];
        check_on(target(DeviceKind::Gpu), dtype, &shapes, &|it| {
            let [a, b] = [it[1], it[3]].map(|matrix| matrix.permute(&[1, 0]));
            outputs(&[product(it[0], it[2].abs().cast(dtype)) + it[4], product(a, b)])
        });
    }
}

#[test]
fn thin_products_of_bytes_are_exact() {
    for [m, k, n] in [[1, 64, 48], [3, 21, 40], [40, 16, 2]] {
        for target in targets() {
            check_on(target, DType::I8, &[&[m, k], &[k, n], &[n, k], &[]], &|inputs| {
                let [a, b, turned] = [inputs[0], inputs[1], inputs[2].move_axis(0, 1)]
                    .map(|bytes| (bytes * 42).cast(DType::I32));
                outputs(&[product(a, b), product(a, turned)])
            });
        }
    }
}

#[test]
fn a_loop_reads_quantized_weights_as_bytes() {
    let (graph, names) = (Graph::default(), RefCell::new(Vec::new()));
    let weights = graph.input(1, DType::I8, &[64, 64], true).cast(DType::I32);
    let state = vec![graph.input(0, DType::I32, &[1, 64], true)];
    let results = repeat(100, state, |_, state| vec![state[0].matmul(weights) % 7]);
    let inspect = |stage: Stage| {
        if let Stage::Draft(draft) = stage {
            *names.borrow_mut() = draft.launches().map(|(launch, _)| launch.name).collect();
        }
    };
    compile(&graph, &outputs(&results), target(DeviceKind::Cpu), inspect).unwrap();
    assert!(names.take().is_empty(), "a kernel before the loop widens them");
}

#[test]
fn a_scatter_starts_after_the_small_kernels_that_make_its_inputs() {
    // The long one sorts by radix.
    for (count, target) in [9, 140_000].into_iter().flat_map(|it| targets().map(|on| (it, on))) {
        check_on(target, DType::F32, &[&[4, 2], &[count], &[count, 2], &[]], &|inputs| {
            let (base, rows) = (inputs[0] + 1, (inputs[1] + 1).cast(DType::I32));
            let sums = [1, 2].map(|by| base.scatter(Some(Binary::Add), rows, inputs[2] * by));
            outputs(&sums)
        });
    }
}
