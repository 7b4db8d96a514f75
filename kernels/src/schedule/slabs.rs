//! Whether work-groups can each own some rows of a loop's batch, for all of its iterations. They then
//! never wait for each other, so the loop is one launch on any device.
//!
//! A slab is one of the equal runs into which a tensor's elements are cut. A group computes its slab
//! of every root, so it may read only its own slab of anything that the loop writes.

use petgraph::unionfind::UnionFind;

use super::groups::{Groups, Kind};
use super::outline::{Iterated, Region};
use super::roots::{Method, Roots};
use crate::emit::{extent, product};
use crate::ir::{Graph, Id, Layout, Op, Window};
use crate::plan::{Policy, Target};
use crate::tune;

/// Microseconds: a launch; a phase with a barrier across groups; a group's pass over its items.
const LAUNCH: f64 = 5.5;
const PHASE: f64 = 3.0;
const PASS: f64 = 0.7;
/// The elements of such a pass.
const PASS_ELEMENTS: usize = 1024;
/// What one group loads, and multiplies, in a microsecond.
const LOADED_BYTES: f64 = 1e5;
const MULTIPLICATIONS: f64 = 1e5;

/// The number of slabs into which the loop that repeats `region` is best cut, if that is the fastest
/// way to run it.
pub(super) fn count(groups: &Groups, region: &Region, target: &Target) -> Option<usize> {
    let iterated = region.iterated.as_ref().filter(|_| target.persists())?;
    let is_generated = |method: &Method| {
        matches!(method, Method::Input | Method::Elementwise | Method::Reduce(_) | Method::Product)
    };
    groups.roots.methods.iter().flatten().all(is_generated).then_some(())?;
    let changing = changing(groups.roots, region, iterated);
    let slabs = (2..=target.info().compute_units).rev().find(|&slabs| {
        (0..changing.len()).all(|id| keeps_slabs(groups.graph, id, &changing, slabs))
    });
    let slabs = slabs.unwrap_or(1);
    let time: f64 = groups.live().map(|group| microseconds(groups, group, slabs)).sum();
    let is_within = |each: f64| time <= each * groups.live().count() as f64;
    let is_forced = target.persistent == Policy::Always && slabs > 1;
    let is_possible = is_within(LAUNCH) || target.persistent == Policy::Always;
    (is_forced || is_within(PHASE) || is_possible && !tune::has_grid_barrier(target))
        .then_some(slabs)
}

/// For each node of a loop's body, a number that is equal for those that depend on each other in any
/// iteration. Without a persistent launch, all are in one strand.
pub(super) fn strands(roots: &Roots, region: &Region, target: &Target) -> Vec<usize> {
    let Region { graph, results, .. } = region;
    let Some(iterated) = region.iterated.as_ref().filter(|_| target.persists()) else {
        return vec![0; graph.node_count()];
    };
    let changing = changing(roots, region, iterated);
    let mut strands = UnionFind::new(graph.node_count());
    for id in 0..graph.node_count() {
        let mut linked: Vec<Id> = graph.node(id).inputs.to_vec();
        if let Op::Input { slot, .. } = graph.node(id).op {
            let pairs = iterated.swapped.iter().zip(&results.outputs);
            linked.extend(pairs.filter(|it| *it.0 == slot).map(|it| *it.1));
        }
        linked
            .into_iter()
            .filter(|&other| changing[other])
            .for_each(|it| _ = strands.union(id, it));
    }
    strands.into_labeling()
}

/// The time of one slab of a kernel.
fn microseconds(groups: &Groups, group: usize, slabs: usize) -> f64 {
    let (graph, group) = (groups.graph, &groups.groups[group]);
    let passes = |elements: usize| PASS * (elements / slabs).div_ceil(PASS_ELEMENTS) as f64;
    let is_product = |&&id: &&Id| groups.roots.methods[id] == Some(Method::Product);
    match (group.kind, group.members.iter().find(is_product)) {
        (_, Some(&id)) => {
            let (node, terms) = (graph.node(id), product::matmul(graph, id).k);
            let multiplying = (node.size() / slabs * terms) as f64 / MULTIPLICATIONS;
            PASS + multiplying.max(graph.node(node.inputs[1]).bytes() as f64 / LOADED_BYTES)
        }
        (Kind::Reduce(domain), _) => PASS + passes(domain.wide_size()),
        _ => passes(extent(graph, group.members[0])),
    }
}

/// For each node, whether it depends on a buffer that the loop writes.
fn changing(roots: &Roots, region: &Region, iterated: &Iterated) -> Vec<bool> {
    let mut changing: Vec<bool> = Vec::new();
    for (id, method) in roots.methods.iter().enumerate() {
        let node = region.graph.node(id);
        changing.push(match node.op {
            Op::Input { slot, .. } => iterated.changes(region, id, slot),
            _ => method.is_some() || node.inputs.iter().any(|&input| changing[input]),
        });
    }
    changing
}

/// Whether each slab of a node reads only that slab of what is `changing`.
fn keeps_slabs(graph: &Graph, id: Id, changing: &[bool], slabs: usize) -> bool {
    let node = graph.node(id);
    let is_fixed = |inputs: &[Id]| inputs.iter().all(|&input| !changing[input]);
    let divides = |size: usize| size.is_multiple_of(slabs);
    let source = || graph.node(node.inputs[0]);
    // A list is written in slabs of its rows, which are not slabs of the whole.
    let is_list = |input: Id| {
        let mut nodes = (0..graph.node_count()).map(|id| (id, graph.node(id)));
        nodes.any(|(id, it)| matches!(it.op, Op::Update(_)) && [id, it.inputs[0]].contains(&input))
    };
    let read = &node.inputs[usize::from(matches!(node.op, Op::Update(_)))..];
    if !changing[id] || node.inputs.is_empty() {
        return !changing[id] || matches!(node.op, Op::Input { .. }) || divides(node.size());
    }
    if !divides(extent(graph, id)) || read.iter().any(|&input| changing[input] && is_list(input)) {
        return false;
    }
    match &node.op {
        Op::Update(window) => {
            matches!(source().op, Op::Input { .. })
                && is_fixed(&node.inputs[2..])
                && never_overlaps(window, &graph.node(node.inputs[1]).shape)
        }
        Op::Reduce(_, domain) => divides(domain.outer),
        Op::Contraction(_) => {
            let it = product::matmul(graph, id);
            let strides = [it.a.row, it.a.column].map(|step| step as i64).into_iter().collect();
            let rows = Layout { strides, offset: it.a.offset as i64 };
            let is_own = || stays_in_slabs(&rows, &[it.m, it.k], source().size(), slabs);
            (it.batch.is_empty() && divides(it.m) && is_fixed(&node.inputs[1..]))
                && (is_fixed(&node.inputs) || is_own())
        }
        _ if is_fixed(&node.inputs) => true,
        Op::View(layout) => stays_in_slabs(layout, &node.shape, source().size(), slabs),
        Op::Embed { .. } => {
            let mut sizes = node.shape.iter().zip(&source().shape);
            let leading = sizes.find(|(size, _)| **size > 1);
            is_fixed(&node.inputs[..1]) || leading.is_some_and(|(a, b)| a == b && divides(*a))
        }
        Op::Take { .. } => {
            is_fixed(&node.inputs[..1]) && divides(graph.node(node.inputs[1]).size())
        }
        op => op.is_elementwise(),
    }
}

/// Whether each slab of a view lies in that slab of its source.
fn stays_in_slabs(layout: &Layout, shape: &[usize], source_size: usize, slabs: usize) -> bool {
    let mut axes = layout.merged(shape);
    let Some((size, stride)) = axes.first_mut() else { return false };
    if !size.is_multiple_of(slabs) || *size as i64 * *stride != source_size as i64 {
        return false;
    }
    *size /= slabs;
    let reaches = || axes.iter().map(|&(size, stride)| (size as i64 - 1) * stride);
    layout.offset + reaches().map(|it| it.min(0)).sum::<i64>() >= 0
        && layout.offset + reaches().map(|it| it.max(0)).sum::<i64>() < (source_size / slabs) as i64
}

/// Whether two boxes of a window are the same or apart. Otherwise two groups could write one element.
fn never_overlaps(window: &Window, shape: &[usize]) -> bool {
    let axes = window.first().merged(shape);
    let span: i64 = axes.iter().map(|&(size, stride)| (size as i64 - 1) * stride.abs()).sum();
    window.counts.len() == 1 && window.layout.strides[0].abs() > span
}
