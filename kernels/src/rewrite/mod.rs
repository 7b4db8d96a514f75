//! The rewrite stage: named rules from IR to IR, which run between lowering and scheduling.

mod attention;
mod axes;
mod batching;
mod column_sums;
mod followers;
mod loops;
mod moments;
mod readers;
mod siblings;
mod stores;
mod twins;
mod updates;
mod views;

use std::sync::LazyLock;

use runtime::settings;

use crate::ir::{Graph, Id, Op, Tensor, Unary};
use crate::plan::Target;
use crate::{Error, Result};

/// Whether the IR is verified after each rule.
static CHECKS: LazyLock<bool> =
    LazyLock::new(|| settings::switch("TF_OPENCL_CHECK").unwrap_or(cfg!(debug_assertions)));

/// What a rule is given: the wanted values, and every node that they depend on, in order.
struct Live<'a, 'g> {
    graph: &'g Graph,
    values: &'a [Tensor<'g>],
    nodes: &'a [Id],
    target: &'a Target,
    /// Is told the origin of a node that a rule has left as it was, and why.
    refuse: &'a dyn Fn(usize, &str),
}

impl<'g> Live<'_, 'g> {
    /// See [`Graph::transform`].
    fn transform(&self, rule: impl FnMut(Tensor<'g>, Tensor<'g>) -> Tensor<'g>) -> Vec<Tensor<'g>> {
        self.graph.transform(self.values, self.nodes, rule)
    }
}

struct Rule {
    name: &'static str,
    /// The rule is tried only on a graph that has such a node.
    needs: fn(&Op) -> bool,
    /// Returns the wanted values, computed in a better way.
    apply: for<'g> fn(&Live<'_, 'g>) -> Vec<Tensor<'g>>,
    /// Whether the rule can make more work for itself.
    repeats: bool,
}

const fn rule(
    name: &'static str,
    needs: fn(&Op) -> bool,
    apply: for<'g> fn(&Live<'_, 'g>) -> Vec<Tensor<'g>>,
) -> Rule {
    Rule { name, needs, apply, repeats: false }
}

const UPDATE: fn(&Op) -> bool = |op| matches!(op, Op::Update(_));
const PRODUCT: fn(&Op) -> bool = |op| matches!(op, Op::Contraction(_));
const LOOP: fn(&Op) -> bool = |op| matches!(op, Op::Loop { .. });

const DROP_UNUSED_STATE: Rule =
    Rule { repeats: true, ..rule("drop_unused_state", LOOP, loops::drop_unused_state) };

const RULES: [Rule; 20] = [
    rule("guard_in_place", UPDATE, updates::guard_in_place),
    rule("add_in_place", UPDATE, updates::add_in_place),
    rule("restack_in_place", UPDATE, updates::restack_in_place),
    rule("read_initial_rows", LOOP, loops::read_initial_rows),
    DROP_UNUSED_STATE,
    rule("batch_before_loop", LOOP, batching::before_loop),
    rule("batch_after_loop", LOOP, batching::after_loop),
    DROP_UNUSED_STATE,
    rule("skip_initial_rows", LOOP, loops::skip_initial_rows),
    rule("merge_siblings", PRODUCT, siblings::merge),
    rule("fuse_attention", |op| *op == Op::Unary(Unary::Exp), attention::fuse),
    Rule { repeats: true, ..rule("join_twin_loops", LOOP, twins::join) },
    rule("sum_in_blocks", PRODUCT, column_sums::in_blocks),
    rule("moments_in_one_pass", moments::is_chunked_sum, moments::in_one_pass),
    rule("view_before_widening", |op| matches!(op, Op::Attention(_)), views::before_widening),
    rule("transpose_in_product", PRODUCT, stores::transpose_in_product),
    rule("narrow_in_epilogue", PRODUCT, stores::narrow_in_epilogue),
    rule("stage_overlapping_updates", UPDATE, updates::stage_overlapping),
    rule("permute_in_epilogue", PRODUCT, stores::permute_in_epilogue),
    rule("join_in_epilogue", PRODUCT, stores::join_in_epilogue),
];

/// `values` after every rule. `inspect` is shown them at first, and after each rule that applies.
/// `refuse` is told the origin of each attention that is not fused, and why.
pub(crate) fn rewrite<'g>(
    graph: &'g Graph,
    mut values: Vec<Tensor<'g>>,
    target: &Target,
    inspect: impl Fn(&str, &[Id]),
    refuse: &dyn Fn(usize, &str),
) -> Result<Vec<Tensor<'g>>> {
    let ids = |values: &[Tensor]| values.iter().map(|value| value.id()).collect::<Vec<_>>();
    let finish = |stage: &str, results: &[Id]| {
        inspect(stage, results);
        let verdict =
            graph.check().and_then(|()| if *CHECKS { graph.verify(results) } else { Ok(()) });
        verdict.map_err(|error| Error::Internal(format!("after {stage}: {error}")))
    };
    finish("lower", &ids(&values))?;
    if !graph.may_be_rewritten() {
        return Ok(values);
    }
    let mut nodes = graph.reach(ids(&values), |_| true);
    for rule in &RULES {
        while nodes.iter().any(|&id| (rule.needs)(&graph.node(id).op)) {
            let new = (rule.apply)(&Live { graph, values: &values, nodes: &nodes, target, refuse });
            if ids(&new) == ids(&values) {
                break;
            }
            finish(rule.name, &ids(&new))?;
            (nodes, values) = (graph.reach(ids(&new), |_| true), new);
            if !rule.repeats {
                break;
            }
        }
    }
    Ok(values)
}
