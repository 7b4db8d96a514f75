//! From a graph to a plan: what is stored, what shares a kernel, and in which order it runs.
//!
//! 1. `outline` copies the wanted nodes into a graph of their own, and each loop's body likewise.
//! 2. `roots` picks the nodes that are computed once. Any other is computed wherever it is used.
//! 3. `groups` merges roots into kernels. A root that only its own group reads is never stored.
//!    `sums` says which reductions can join a product, and `pieces` which updates each other.
//! 4. `assign` decides which roots take over the buffers of others.
//! 5. `order` puts the groups in an order that keeps little memory in use.
//! 6. `launches` writes the kernels, and `written` repeats those that differ only in their buffers.
//! 7. `sequence` gives runs of small kernels one launch, and `slabs` shares a loop's rows among groups.
//!    `weights` finds what such a launch may keep in local memory.

mod access;
mod assign;
mod groups;
mod launches;
mod order;
mod outline;
mod pieces;
mod roots;
mod sequence;
mod slabs;
mod sums;
mod weights;
mod written;

use self::assign::Assignment;
use self::outline::Region;
use self::weights::Weights;
use crate::ir::{Graph, Id, Tensor};
use crate::plan::{Draft, Plan, Target};
use crate::rewrite::rewrite;
use crate::{Error, Result};

/// What a plan must leave behind. No tensor in it is empty.
#[derive(Clone, Default)]
pub struct Request<'g> {
    /// The value of each of the plan's outputs.
    pub outputs: Vec<Tensor<'g>>,
    /// Inputs, and the values that replace their contents. Nothing else may overlap such an input.
    pub updates: Vec<(Tensor<'g>, Tensor<'g>)>,
    /// An input that may be in the same memory as the one output, which is elementwise in it.
    pub overwritten: Option<Tensor<'g>>,
}

/// What the compiler has made so far.
pub enum Stage<'a> {
    /// The IR after the stage or the rule of this name, and the wanted nodes.
    Graph(&'a str, &'a Graph, &'a [Id]),
    /// The steps of the plan, or of one of its loops.
    Draft(&'a Draft),
    /// Why the work with this origin is slower than it could be.
    Refusal(usize, &'a str),
}

/// Shown each [`Stage`].
type Inspect<'a> = &'a dyn Fn(Stage);

fn region(graph: &Graph, request: &Request, target: &Target, inspect: Inspect) -> Result<Region> {
    graph.check()?;
    let new_values = request.updates.iter().map(|update| update.1);
    let values = request.outputs.iter().copied().chain(new_values).collect();
    let show = |name: &str, ids: &[Id]| inspect(Stage::Graph(name, graph, ids));
    let refuse = |origin, reason: &str| inspect(Stage::Refusal(origin, reason));
    let mut outputs = rewrite(graph, values, target, show, &refuse)?;
    let new_values = outputs.split_off(request.outputs.len());
    let updates = request.updates.iter().map(|update| update.0).zip(new_values).collect();
    Region::new(graph, &Request { outputs, updates, overwritten: request.overwritten }, target)
}

fn draft_region(region: &Region, target: Target, inspect: Inspect) -> Result<Draft> {
    let weights = Weights::of(region, &target);
    let is_for_one_launch = !weights.is_empty();
    match draft_with(region, target, weights, inspect)? {
        // Apart, each launch reads its weights again, for which other kernels are faster.
        draft if is_for_one_launch && draft.iterations == 1 => {
            draft_with(region, target, Weights::default(), inspect)
        }
        draft => Ok(draft),
    }
}

fn draft_with(
    region: &Region,
    target: Target,
    weights: Weights,
    inspect: Inspect,
) -> Result<Draft> {
    let Region { graph, results, .. } = region;
    let roots = roots::Roots::new(region, &target, weights);
    let strands = slabs::strands(&roots, region, &target);
    let mut groups = groups::Groups::new(graph, &roots, results, &strands, &target);
    if region.is_body {
        groups.merge_unrelated();
    }
    let assignment = Assignment::new(&mut groups, results);
    let order = order::order(&groups, &results.outputs, &assignment);
    let compile = |body: &Region| compile_region(body, target, inspect);
    launches::write(&groups, region, &assignment, &order, target, &compile)
}

/// The steps that meet `request`.
pub fn draft(graph: &Graph, request: &Request, target: Target) -> Result<Draft> {
    draft_region(&region(graph, request, &target, &|_| ())?, target, &|_| ())
}

/// Rewrites and schedules `request`, and builds its programs. `inspect` is shown each stage.
pub fn compile(
    graph: &Graph,
    request: &Request,
    target: Target,
    inspect: impl Fn(Stage),
) -> Result<Plan> {
    runtime::count_plan();
    compile_region(&region(graph, request, &target, &inspect)?, target, &inspect)
}

fn compile_region(region: &Region, mut target: Target, inspect: Inspect) -> Result<Plan> {
    loop {
        let draft = draft_region(region, target, inspect)?;
        inspect(Stage::Draft(&draft));
        let plan = draft.build()?;
        match plan.exceeded_group_limit() {
            None => return Ok(plan),
            Some(limit) if (1..target.max_group_size).contains(&limit) => {
                target.max_group_size = 1 << limit.ilog2();
            }
            Some(limit) => return Err(Error::Internal(format!("a group is larger than {limit}"))),
        }
    }
}
