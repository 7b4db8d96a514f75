//! Chooses the roots: the nodes that are computed once, and not again by each of their users.

use rustc_hash::FxHashSet;

use super::access::{Access, Read};
use super::outline::Region;
use super::pieces;
use super::weights::Weights;
use crate::emit::{PASSED_ELEMENTS, extent, product};
use crate::ir::{Binary, Domain, Graph, Id, Node, Op, Unary};
use crate::plan::Target;
use crate::templates::transpose::Transpose;

/// A reduction over windows of up to this size is unrolled in its users.
const UNROLLED_LENGTH: usize = 16;
/// The work that is worth repeating for each element of a broadcast.
const REPEATED_WORK: usize = 3;
/// A device does about this much work in the time that it takes to store and load a byte.
pub(super) const WORK_PER_BYTE: usize = 9;
/// An expression is cut when it reads more nodes than this, or has more terms than the next.
const MOST_READS: usize = 12;
const MOST_TERMS: usize = 200;
/// An integer or bool scalar of up to this many terms is computed by each kernel that needs it.
const SCALAR_TERMS: usize = 40;

/// How a root is computed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// It is the caller's.
    Input,
    Elementwise,
    Reduce(Domain),
    /// By a template that takes an epilogue.
    Contraction,
    /// A small or thin product, whose generated kernel also computes its operands.
    Product,
    /// A Fourier transform, whose kernel computes its input, and takes an epilogue for its pairs.
    Spectrum,
    Transpose(Transpose),
    /// By another template, by an upload or by a loop.
    Alone,
}

/// What it takes to compute an element of a node from roots.
#[derive(Clone, Default)]
pub(super) struct Expression {
    pub reads: Vec<Read>,
    /// Roughly, the instructions.
    pub work: usize,
    /// The nodes in it, which decide the length of the source.
    pub terms: usize,
}

/// How a node is used.
#[derive(Clone, Copy, Default)]
struct Usage {
    users: usize,
    /// Whether a user asks for each element several times.
    repeated: bool,
    /// Whether it must be in a buffer.
    required: bool,
}

/// The roots of a graph.
pub(super) struct Roots {
    /// For each node, `Some` if it is a root.
    pub methods: Vec<Option<Method>>,
    /// For each node that is needed.
    pub expressions: Vec<Expression>,
    pub weights: Weights,
    /// See [`pieces::unfinished`].
    pub unfinished: FxHashSet<Id>,
}

/// The node that holds the elements of `id` in their order.
pub(super) fn holder(graph: &Graph, id: Id) -> Id {
    graph.tensor(id).unreshaped().id()
}

impl Roots {
    pub fn new(region: &Region, target: &Target, weights: Weights) -> Self {
        let Region { graph, results, .. } = region;
        let count = graph.node_count();
        let (methods, expressions) = (vec![None; count], vec![Expression::default(); count]);
        let mut roots =
            Self { methods, expressions, weights, unfinished: pieces::unfinished(region) };
        let mut usages = vec![Usage::default(); count];
        results
            .all()
            .chain(results.carried.iter().copied())
            .for_each(|id| usages[id].required = true);
        let needed = |usage: &Usage| usage.required || usage.users > 0;
        for id in (0..count).rev() {
            if needed(&usages[id]) {
                let kept = roots.weights.large.contains(&id).then_some(Method::Product);
                roots.methods[id] = kept.or_else(|| fixed_method(region, graph.node(id), target));
                roots.pass_on_usage(graph, id, &mut usages);
            }
        }
        for (id, usage) in usages.iter().enumerate().filter(|(_, usage)| needed(usage)) {
            roots.expressions[id] = roots.expression(graph, id);
            if roots.methods[id].is_none() && roots.is_worth_keeping(graph, id, usage) {
                roots.methods[id] = Some(Method::Elementwise);
            }
        }
        roots
    }

    /// Those of `members` that are reductions.
    pub fn reductions(&self, members: &[Id]) -> Vec<Id> {
        let reduces = |&id: &Id| matches!(self.methods[id], Some(Method::Reduce(_)));
        members.iter().copied().filter(reduces).collect()
    }

    fn takes_buffers(&self, id: Id) -> bool {
        matches!(self.methods[id], Some(Method::Contraction | Method::Transpose(_) | Method::Alone))
    }

    fn pass_on_usage(&self, graph: &Graph, id: Id, usages: &mut [Usage]) {
        let (node, usage) = (graph.node(id), usages[id]);
        let passes = self.methods[id].is_none() && !usage.required && is_transparent(graph, node);
        for (position, &input) in node.inputs.iter().enumerate() {
            if self.takes_buffers(id) || is_base(node, position) {
                usages[holder(graph, input)].required = true;
            } else if !node.inputs[..position].contains(&input) {
                // Padding adds a few elements, where a broadcast or a window multiplies them.
                let packs = matches!(node.op, Op::Embed { .. }) && node.size() <= PASSED_ELEMENTS;
                let multiplies = match &node.op {
                    Op::Contraction(it) => product::rereads(it, graph.node(input).size()),
                    _ => extent(graph, id) >= 2 * graph.node(input).size() && !packs,
                };
                usages[input].repeated |= multiplies || passes && usage.repeated;
                usages[input].users += if passes { usage.users } else { 1 };
            }
        }
    }

    fn expression(&self, graph: &Graph, id: Id) -> Expression {
        let node = graph.node(id);
        if self.takes_buffers(id) {
            let reads = node
                .inputs
                .iter()
                .map(|&input| Read { id: holder(graph, input), access: Access::Other });
            return Expression { reads: reads.collect(), ..Expression::default() };
        }
        let mut expression = Expression { reads: Vec::new(), work: work(&node.op), terms: 1 };
        for (position, &input) in node.inputs.iter().enumerate() {
            if is_base(node, position) {
                expression.reads.push(Read { id: holder(graph, input), access: Access::Base });
                continue;
            }
            let (access, times) = match &node.op {
                Op::View(layout) => {
                    (Access::of_view(layout, &node.shape, graph.node(input).size()), 1)
                }
                Op::Reduce(_, domain) if self.methods[id].is_none() => {
                    (Access::Other, domain.length)
                }
                Op::Embed { .. } | Op::Take { width: 1 } | Op::Update(_) if position == 1 => {
                    (Access::Same, 1)
                }
                Op::Embed { .. } | Op::Take { .. } | Op::RandomBits => (Access::Other, 1),
                Op::Slice(_) | Op::Update(_) | Op::Contraction(_) | Op::Spectrum(_) => {
                    (Access::Other, 1)
                }
                _ => (Access::Same, 1),
            };
            if self.methods[input].is_some() {
                expression.reads.push(Read { id: input, access });
                expression.work += times - 1;
            } else if !node.inputs[..position].contains(&input) || access != Access::Same {
                let Expression { reads, work, terms } = &self.expressions[input];
                expression.reads.extend(
                    reads.iter().map(|&read| Read { access: access.then(read.access), ..read }),
                );
                expression.work += (work + 1) * times - 1;
                expression.terms += terms * times;
            }
        }
        expression.reads.sort_unstable();
        expression.reads.dedup();
        expression
    }

    fn is_worth_keeping(&self, graph: &Graph, id: Id, usage: &Usage) -> bool {
        let (node, Expression { reads, work, terms }) = (graph.node(id), &self.expressions[id]);
        if usage.required {
            return true;
        }
        // These may stand for far more elements than are ever computed.
        if matches!(node.op, Op::RandomBits | Op::View(_) | Op::Slice(_)) || node.inputs.is_empty()
        {
            return false;
        }
        // A launch takes longer than any work-item needs for an offset or a count.
        if node.size() == 1
            && !node.dtype.is_float()
            && reads.len() <= 1
            && *terms <= SCALAR_TERMS
            && reads.iter().all(|read| self.methods[read.id] == Some(Method::Input))
        {
            return false;
        }
        if reads.len() > MOST_READS || *terms > MOST_TERMS {
            return true;
        }
        if is_transparent(graph, node) {
            return false;
        }
        let same = || {
            reads.iter().filter(|read| read.access == Access::Same).map(|it| &self.methods[it.id])
        };
        let follows_reduction = same().any(|method| matches!(method, Some(Method::Reduce(_))));
        let contractions =
            same().filter(|it| matches!(it, Some(Method::Contraction | Method::Product))).count();
        let whole = reads.iter().filter(|read| !matches!(read.access, Access::Leader { .. }));
        let large = whole.map(|read| graph.node(read.id));
        let loaded: usize =
            large.filter(|read| read.size() >= node.size()).map(|read| read.dtype.bytes()).sum();
        let bytes = node.dtype.bytes();
        // What follows a reduction or a contraction is computed in its kernel, at no cost.
        let repeated =
            usage.repeated && (*work > REPEATED_WORK || loaded > bytes || follows_reduction);
        let shared = usage.users > 1 && (loaded > bytes || *work > WORK_PER_BYTE * bytes);
        let narrows = contractions > 1 || contractions == 1 && node.dtype.is_half();
        repeated || shared || narrows
    }
}

/// Whether the input at `position` is the tensor that an update changes.
fn is_base(node: &Node, position: usize) -> bool {
    position == 0 && matches!(node.op, Op::Update(_))
}

/// The method of a node that is a root however it is used.
fn fixed_method(region: &Region, node: &Node, target: &Target) -> Option<Method> {
    let graph = &region.graph;
    match &node.op {
        Op::Input { .. } => Some(Method::Input),
        Op::HostInput { .. } | Op::Literal(_) if node.size() > PASSED_ELEMENTS => {
            Some(Method::Alone)
        }
        Op::Undefined | Op::Loop { .. } | Op::Result { .. } => Some(Method::Alone),
        Op::Copy | Op::Update(_) => Some(Method::Elementwise),
        Op::Contraction(_) if !node.dtype.is_float() => Some(Method::Product),
        Op::Contraction(it) if product::suits(target, it, region.is_body) => Some(Method::Product),
        Op::Contraction(_) => Some(Method::Contraction),
        Op::Spectrum(_) => Some(Method::Spectrum),
        Op::Attention(_) | Op::Routine(_) => Some(Method::Alone),
        Op::Scan(_) | Op::Sort(_) | Op::Scatter(_) => Some(Method::Alone),
        Op::View(layout) => Transpose::of(layout, &node.shape, target).map(Method::Transpose),
        Op::Reduce(_, domain) => {
            // Leading and last axes change with the batch and the sequence; windows do not.
            let windows = domain.inner > 1 || matches!(graph.node(node.inputs[0]).op, Op::View(_));
            let unrolled = domain.length <= UNROLLED_LENGTH && domain.outer > 1 && windows;
            (!unrolled).then_some(Method::Reduce(*domain))
        }
        _ => None,
    }
}

/// Whether it is always better to keep a node's input than the node: a view, padding or widening.
fn is_transparent(graph: &Graph, node: &Node) -> bool {
    let input = |number: usize| graph.tensor(node.inputs[number]);
    match node.op {
        Op::View(_) | Op::Slice(_) => true,
        Op::Embed { .. } => input(1).layout().0.size() == 1,
        Op::Cast => input(0).dtype().bytes() < node.dtype.bytes(),
        _ => false,
    }
}

fn work(op: &Op) -> usize {
    use Unary::{Abs, Ceil, Floor, Neg, Not, PopCount, Rint, Trunc};
    match op {
        Op::Unary(Neg | Abs | Not | PopCount | Floor | Ceil | Rint | Trunc) => 1,
        Op::Unary(Unary::Sqrt | Unary::Rsqrt | Unary::Exp) | Op::Binary(Binary::Div) => 8,
        Op::Binary(Binary::Pow | Binary::Rem | Binary::Atan2 | Binary::LogAddExp) => 40,
        Op::Unary(_) | Op::RandomBits => 20,
        Op::Embed { .. } | Op::Take { .. } => 4,
        Op::Binary(_) | Op::Select | Op::Cast | Op::Reduce(..) => 1,
        _ => 0,
    }
}
