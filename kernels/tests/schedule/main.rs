//! Scheduled graphs on the first device, against the host interpreter.

#[path = "../common/mod.rs"]
mod common;
mod persistent;
mod siblings;
mod stores;
mod sums;

use common::{Guarded, Slots, device};
use fastrand::Rng;
use kernels::host::{Array, Program};
use kernels::ir::{Binary, DType, Graph, Loop, Residence, Tensor};
use kernels::plan::{Policy, Target};
use kernels::schedule::{Request, compile, draft};
use runtime::DeviceKind;

fn target(kind: DeviceKind) -> Target {
    Target { kind, ..Target::new(device()) }
}

/// Builds a request from the inputs. It is called for the device and for the host.
type Build<'a> = &'a dyn for<'g> Fn(&[Tensor<'g>]) -> Request<'g>;

/// Checks the outputs and the inputs after a run. The inputs are small whole numbers, so that sums
/// are exact in any order. The last one is in host memory.
fn check(kind: DeviceKind, dtype: DType, shapes: &[&[usize]], build: Build) {
    check_on(target(kind), dtype, shapes, build);
}

/// Both kinds of device, each with and without persistent launches wherever they can be.
fn varied_target(seed: u64) -> Target {
    let kind = if seed.is_multiple_of(2) { DeviceKind::Gpu } else { DeviceKind::Cpu };
    Target {
        persistent: if seed % 4 < 2 { Policy::Automatic } else { Policy::Always },
        ..target(kind)
    }
}

fn check_on(target: Target, dtype: DType, shapes: &[&[usize]], build: Build) {
    let (mut rng, on_host, on_device) = (Rng::with_seed(1), Graph::default(), Graph::default());
    let (mut slots, mut literals, mut inputs) = (Slots::default(), Vec::new(), Vec::new());
    for (slot, shape) in shapes.iter().enumerate() {
        let array = Array::new(dtype, (0..shape.iter().product()).map(|_: usize| rng.i32(-3..4)));
        literals.push(on_host.literal(&array, shape));
        if slot + 1 < shapes.len() {
            slots.inputs.push(Guarded::new(&array.to_bytes()));
            inputs.push(on_device.input(slot, dtype, shape, slot != 1));
        } else {
            slots.host_inputs.push(array.to_bytes());
            inputs.push(on_device.host_input(slot, dtype, shape));
        }
    }
    let (wanted, request) = (build(&literals), build(&inputs));
    slots
        .outputs
        .extend(request.outputs.iter().map(|it| Guarded::new(&vec![7; it.node().bytes()])));
    compile(&on_device, &request, target, |_| ()).unwrap().run(&mut slots).unwrap();

    // Equal literals are one node, so only the device's inputs tell which is updated.
    let last = inputs.iter().zip(&literals).map(|(input, &literal)| {
        let number = request.updates.iter().position(|update| update.0.id() == input.id());
        number.map_or(literal, |number| wanted.updates[number].1)
    });
    let results = slots.outputs.iter().chain(&slots.inputs);
    for (number, (got, wanted)) in
        results.zip(wanted.outputs.iter().copied().chain(last)).enumerate()
    {
        let got = Array::from_bytes(wanted.dtype(), &got.read());
        let wanted = Program::evaluate(wanted).unwrap();
        let wrong = got.numbers().zip(wanted.numbers()).position(|(got, wanted)| got != wanted);
        assert_eq!(wrong, None, "result {number} for {:?} and {shapes:?}", target.kind);
    }
}

fn outputs<'g>(outputs: &[Tensor<'g>]) -> Request<'g> {
    Request { outputs: outputs.to_vec(), ..Request::default() }
}

/// A random function of `x` and `y`, with the shape of `x`, which has three axes.
fn random_step<'g>(rng: &mut Rng, x: Tensor<'g>, y: Tensor<'g>) -> Tensor<'g> {
    let (axis, shape) = (rng.usize(..3), x.shape());
    let (size, cut) = (shape[axis], rng.usize(..=shape[axis]));
    let result = match rng.u8(..14) {
        0 => x + y,
        1 => x.less(y).select(y, x - 1),
        2 => x - y.max(&[axis]),
        3 => x + y.sum(&[axis, rng.usize(..3)]) % 5,
        4 => x.reverse(axis) - y,
        5 => x.slice(axis, cut..size).concat(&[y.slice(axis, 0..cut)], axis),
        6 => x.pad_axis(axis, [1, 1], 2).windows(axis, size, 3, 1, 1).min(&[axis + 1]),
        7 => x.move_axis(axis, 2).reshape(shape) + y,
        8 => x.take_along(axis, y.flatten().slice(0, 0..size).cast(DType::I32) * 2),
        9 => x * x.graph().coordinate(x.dtype(), shape, axis) % 7,
        10 => x.scatter(Some(Binary::Add), y.at(1, 0).at(1, 0).cast(DType::I32), y) % 5,
        11 => {
            let start = y.flatten().at(0, 0).cast(DType::I32);
            x.slice_from(axis, start, cut).concat(&[y.slice(axis, cut..size)], axis)
        }
        12 => {
            let mut starts = [x.graph().argument(DType::I64, 0); 3];
            starts[axis] = y.flatten().at(0, 0).cast(DType::I32);
            x.update_at(y.slice(axis, 0..cut), &starts)
        }
        _ => x.slice_by(axis, 0, size.div_ceil(2), 2).pad_axis(axis, [size / 2, 0], 1),
    };
    result.reshape(shape)
}

fn check_random_graph(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let shape = [0; 3].map(|_| rng.choice([1, 2, 3, 4, 8, 17, 20, 36]).unwrap());
    let dtype = rng.choice([DType::F32, DType::F32, DType::I64, DType::I16]).unwrap();
    check_on(varied_target(seed), dtype, &[&shape, &shape, &shape, &shape[2..]], &|inputs| {
        let mut rng = Rng::with_seed(seed);
        let mut values: Vec<Tensor> = inputs.iter().map(|it| it.broadcast_to(&shape)).collect();
        let mut pick =
            |values: &[_]| values[rng.usize(..values.len()).max(rng.usize(..values.len()))];
        let mut steps = Rng::with_seed(!seed);
        for _ in 0..10 {
            let (x, y) = (pick(&values), pick(&values));
            values.push(random_step(&mut steps, x, y));
        }
        let updates = vec![(inputs[0], pick(&values)), (inputs[1], pick(&values))];
        Request {
            outputs: vec![values[values.len() - 1], pick(&values)],
            updates,
            overwritten: None,
        }
    });
}

#[test]
fn random_graphs_agree_with_the_host() {
    (0..8).for_each(check_random_graph);
}

#[test]
#[ignore = "slow"]
fn many_random_graphs_agree_with_the_host() {
    (8..200).for_each(check_random_graph);
}

/// The state after `trips` iterations of `body`, which is given the counter and the state. On the
/// host the loop is unrolled, with no rule applied.
fn repeat<'g>(
    trips: usize,
    state: Vec<Tensor<'g>>,
    body: impl Fn(Tensor<'g>, &[Tensor<'g>]) -> Vec<Tensor<'g>>,
) -> Vec<Tensor<'g>> {
    let (graph, number) = (state[0].graph(), |n| state[0].graph().argument(DType::I64, n));
    if state[0].residence() == Residence::Known {
        return (0..trips).fold(state.clone(), |state, counter| body(number(counter), &state));
    }
    let mut this = Loop { level: 0, trips: number(trips), has_flag: false, carried: Vec::new() };
    let parameters: Vec<Tensor> = state.iter().map(|&it| this.carry(it, |same| same)).collect();
    let next = body(graph.counter(0), &parameters);
    this.carried.iter_mut().zip(next).for_each(|(carried, next)| carried.next = next);
    this.results()
}

/// A matrix product, in a form that the host can compute if it must.
fn product<'g>(a: Tensor<'g>, b: Tensor<'g>) -> Tensor<'g> {
    match a.residence().max(b.residence()) {
        Residence::Known => (a.expand(2) * b).sum(&[1]).regroup(1..2, &[]),
        _ => a.matmul(b),
    }
}

/// A loop over two lists of square matrices, which also carries a state and a sum.
fn check_random_loop(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (trips, side) = (rng.usize(2..6), rng.choice([2, 3, 8]).unwrap());
    let (list, matrix) = ([trips, side, side], [side, side]);
    check_on(varied_target(seed), DType::F32, &[&list, &list, &matrix, &[side]], &|inputs| {
        let zeros = inputs[0].full_like(0);
        let state = vec![
            inputs[0],
            if seed.is_multiple_of(3) { inputs[1] } else { zeros },
            inputs[2],
            inputs[2] * 2,
        ];
        let last = repeat(trips, state, |counter, state| {
            let rng = &mut Rng::with_seed(seed);
            let indices = [counter, counter, (trips - 1) - counter, counter * 2 % trips];
            let index = |rng: &mut Rng| rng.choice(indices).unwrap();
            let mut values = vec![state[2], inputs[2], inputs[1].row(index(rng))];
            let pick = |rng: &mut Rng, values: &[_]| {
                values[rng.usize(..values.len()).max(rng.usize(..values.len()))]
            };
            let mut lists = [state[0], state[1]];
            for _ in 0..8 {
                let (x, y, which) = (pick(rng, &values), pick(rng, &values), rng.usize(..2));
                match rng.u8(..9) {
                    0 | 1 => values.push(product(x, y) % 5),
                    2 => values.push(product(x.permute(&[1, 0]), y) % 5),
                    3 => values.push((x - y.sum(&[which]) + inputs[3]) % 7),
                    4 => values.push(lists[which].row(index(rng)) + x),
                    5 => lists[which] = lists[which] + zeros.with_row(index(rng), x),
                    6 => {
                        let changed = lists[which].with_row(index(rng), x);
                        lists[which] = y.flatten().at(0, 0).less(0).select(changed, lists[which]);
                    }
                    _ => lists[which] = lists[which].with_row(index(rng), product(x, inputs[2])),
                }
            }
            let term = product(pick(rng, &values).permute(&[1, 0]), pick(rng, &values) % 3);
            vec![lists[0], lists[1], pick(rng, &values) % 9, state[3] + term]
        });
        let wanted = if seed.is_multiple_of(5) { &last[3..] } else { &last[1..] };
        Request { updates: vec![(inputs[0], last[0])], ..outputs(wanted) }
    });
}

#[test]
fn random_loops_agree_with_the_host() {
    // The last has products of transposed matrices in a persistent launch, whose code is long.
    [0, 1, 2, 3, 83].into_iter().for_each(check_random_loop);
}

#[test]
#[ignore = "slow"]
fn many_random_loops_agree_with_the_host() {
    (4..200).for_each(check_random_loop);
}

#[test]
fn reductions_of_every_form_are_right() {
    let shapes: [[usize; 3]; 8] = [
        [1, 70_001, 1],
        [1, 140_000, 1],
        [300, 47, 1],
        [3, 1000, 1],
        [1, 9000, 12],
        [2, 700, 67],
        [1, 18, 2052],
        [1, 2, 3],
    ];
    for (kind, shape) in
        [DeviceKind::Gpu, DeviceKind::Cpu].into_iter().flat_map(|kind| shapes.map(|it| (kind, it)))
    {
        check(kind, DType::F32, &[&shape, &[]], &|inputs| {
            let centred = inputs[0] - (inputs[0] * inputs[1]).max(&[1]);
            outputs(&[centred.square().sum(&[1]), inputs[0].sum(&[1]), centred])
        });
    }
}

#[test]
fn tiled_transposes_are_right() {
    for (shape, order) in [([3, 300, 333], [0, 2, 1]), ([40, 90, 80], [2, 1, 0])] {
        check(DeviceKind::Gpu, DType::F16, &[&shape, &[]], &|inputs| {
            outputs(&[inputs[0].reverse(0).slice(1, 1..shape[1]).permute(&order)])
        });
    }
    // Narrow elements move in words only where every line starts at one.
    for (dtype, start) in [(DType::U8, 4), (DType::U8, 2), (DType::F16, 2), (DType::F16, 1)] {
        check(DeviceKind::Gpu, dtype, &[&[548, 532], &[]], &|inputs| {
            outputs(&[inputs[0].slice(1, start..start + 524).permute(&[1, 0])])
        });
    }
}

/// A momentum step on each pair of inputs.
fn momentum<'g>(inputs: &[Tensor<'g>]) -> Request<'g> {
    let updates = inputs.chunks_exact(2).flat_map(|pair| {
        let velocity = pair[1] * 2 - pair[0] * inputs[inputs.len() - 1];
        [(pair[1], velocity), (pair[0], pair[0] + velocity)]
    });
    Request { updates: updates.collect(), ..Request::default() }
}

#[test]
fn small_updates_that_share_a_launch_are_right() {
    let sizes: Vec<[usize; 1]> = (2..44).map(|at| [4 * (at / 2) * (at / 2)]).chain([[1]]).collect();
    let shapes: Vec<&[usize]> = sizes.iter().map(|size| &size[..]).collect();
    check(DeviceKind::Gpu, DType::F32, &shapes, &momentum);
}

#[test]
fn small_reductions_share_launches_and_are_right() {
    fn totals<'g>(inputs: &[Tensor<'g>]) -> Request<'g> {
        outputs(&inputs.iter().map(|input| input.sum(&[0])).collect::<Vec<_>>())
    }
    let sizes: Vec<[usize; 2]> = (1..24).map(|at| [30 * at, 40 + at % 3 * 40]).collect();
    let shapes: Vec<&[usize]> = sizes.iter().map(|size| &size[..]).collect();
    check(DeviceKind::Gpu, DType::F32, &shapes, &totals);
    assert!(sources(&shapes, &totals).len() < shapes.len() / 2);
}

#[test]
fn variables_can_swap_their_values() {
    check(DeviceKind::Cpu, DType::F32, &[&[6], &[6], &[]], &|inputs| Request {
        outputs: vec![inputs[0]],
        updates: vec![(inputs[0], inputs[1].reverse(0) + inputs[2]), (inputs[1], inputs[0])],
        overwritten: None,
    });
}

#[test]
fn groups_share_a_kernel_only_if_they_differ_in_nothing_but_their_buffers() {
    // The second input is not aligned. The scans are long enough to need buffers of their own.
    const SHAPE: &[usize] = &[2, 40_000];
    for kind in [DeviceKind::Gpu, DeviceKind::Cpu] {
        check(kind, DType::F32, &[SHAPE, SHAPE, SHAPE, SHAPE, &[]], &|it| {
            let pairs = [(0, 2), (2, 0), (2, 3), (3, 3), (1, 2), (2, 1)];
            let results =
                pairs.into_iter().zip([2_usize, 2, 2, 2, 3, 2]).flat_map(|((a, b), by)| {
                    let sums = (it[a] * by - it[b]).scan(Binary::Add, 1);
                    [sums - sums.max(&[1]), it[a].minimum(it[b]).scan(Binary::Max, 1) + it[4]]
                });
            outputs(&results.collect::<Vec<_>>())
        });
    }
}

/// The source of each launch for float32 inputs of these shapes.
fn sources(shapes: &[&[usize]], build: Build) -> Vec<String> {
    let graph = Graph::default();
    let inputs =
        shapes.iter().enumerate().map(|(slot, it)| graph.input(slot, DType::F32, it, true));
    let request = build(&inputs.collect::<Vec<_>>());
    let draft = draft(&graph, &request, target(DeviceKind::Gpu)).unwrap();
    draft.launches().map(|(launch, _)| launch.source.to_string()).collect()
}

fn softmax<'g>(inputs: &[Tensor<'g>]) -> Request<'g> {
    let powers = (inputs[0] - inputs[0].max(&[1])).exp();
    outputs(&[powers / powers.sum(&[1])])
}

#[test]
fn softmax_is_one_kernel_whatever_the_sizes() {
    let first = sources(&[&[7, 40]], &softmax);
    assert_eq!(first.len(), 1);
    assert_eq!(first, sources(&[&[3001, 1000]], &softmax));
}

#[test]
fn an_activation_is_the_epilogue_of_a_product() {
    let shapes: [&[usize]; 3] = [&[64, 32], &[32, 48], &[48]];
    let plain = sources(&shapes, &|it| outputs(&[it[0].matmul(it[1])]));
    let fused = sources(&shapes, &|it| outputs(&[(it[0].matmul(it[1]) + it[2]).maximum(0)]));
    assert_eq!(fused.len(), plain.len());
}

#[test]
fn many_small_updates_take_few_launches() {
    let shapes: Vec<&[usize]> = [&[64][..]; 64].into_iter().chain([&[][..]]).collect();
    assert!(sources(&shapes, &momentum).len() <= 8);
}

#[test]
fn independent_scatters_share_their_launches() {
    fn tables<'g>(inputs: &[Tensor<'g>]) -> Request<'g> {
        let add = |it: &[Tensor<'g>]| {
            (it[0], it[0].scatter(Some(Binary::Add), it[1].cast(DType::I32), it[2]))
        };
        Request { updates: inputs.chunks(3).map(add).collect(), ..Request::default() }
    }
    let one: [&[usize]; 3] = [&[50, 4], &[600], &[600, 4]];
    let mut four = one.repeat(4);
    assert_eq!(sources(&four, &tables).len(), sources(&one, &tables).len());
    four.push(&[]);
    check(DeviceKind::Gpu, DType::F32, &four, &|inputs| tables(&inputs[..12]));
}

#[test]
fn indices_are_wide_only_where_they_must_be() {
    let wide = |rows| sources(&[&[rows, 1 << 15]], &softmax)[0].contains("typedef ulong Index");
    assert!(!wide(1 << 15) && wide(1 << 16));
}
