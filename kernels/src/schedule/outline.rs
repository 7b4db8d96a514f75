//! Copies the nodes that a request needs into a graph of their own, and each loop's body into
//! another. There a loop is one node, whose inputs are the initial values and then all that the body
//! reads from outside. To the body, both kinds are inputs.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::Request;
use crate::Result;
use crate::emit::PASSED_ELEMENTS;
use crate::host::Program;
use crate::ir::{Carried, Graph, Id, Loop, Node, Op, Residence, Tensor};
use crate::plan::Target;
use crate::templates::transpose::Transpose;

/// A larger carried value is updated in place. A smaller one takes turns between two buffers, which
/// lets its kernel be fused with those that read the old value.
const LARGEST_SWAPPED_BYTES: usize = 16 << 20;

/// A request in which each result is a node of its own, with one place to go.
#[derive(Default)]
pub(super) struct Results {
    pub outputs: Vec<Id>,
    /// The input, and its new value.
    pub updates: Vec<(Id, Id)>,
    pub overwritten: Option<Id>,
    /// The results of loops, attention and routines, all of which need buffers.
    pub carried: Vec<Id>,
}

impl Results {
    /// The values that must be there at the end.
    pub fn all(&self) -> impl Iterator<Item = Id> {
        self.outputs.iter().copied().chain(self.updates.iter().map(|update| update.1))
    }
}

/// A straight line of nodes, and what is wanted of it.
#[derive(Default)]
pub(super) struct Region {
    pub graph: Graph,
    pub results: Results,
    pub loops: FxHashMap<Id, Outlined>,
    /// Whether a loop repeats it.
    pub is_body: bool,
    /// If that loop has no flag, so that one launch could run many iterations, what they pass on.
    pub iterated: Option<Iterated>,
}

/// What the iterations of a loop pass on.
pub(super) struct Iterated {
    pub level: usize,
    /// For each output of the body, the slot of the input that it becomes.
    pub swapped: Vec<usize>,
}

impl Iterated {
    /// Whether an iteration changes the input `id` of `body`, which is in `slot`.
    pub fn changes(&self, body: &Region, id: Id, slot: usize) -> bool {
        self.swapped.contains(&slot) || body.results.updates.iter().any(|update| update.0 == id)
    }
}

/// A loop with a region for its body. See [`Repeat`](crate::plan::Repeat).
pub(super) struct Outlined {
    pub level: usize,
    pub trips: Arc<Program>,
    pub has_flag: bool,
    /// The carried values that are the body's outputs.
    pub swapped: Vec<usize>,
    pub body: Region,
}

/// Whether a body computes a value from outside itself, because that costs less than to load it.
fn is_repeated(value: Tensor, target: &Target) -> bool {
    let node = value.node();
    match node.op {
        // A transposition would be a launch in each iteration.
        Op::View(ref layout) => Transpose::of(layout, &node.shape, target).is_none(),
        Op::Constant(_) | Op::Iota | Op::Counter { .. } => true,
        Op::Literal(_) | Op::HostInput { .. } => node.size() <= PASSED_ELEMENTS,
        Op::Cast if value.input(0).dtype().bytes() < node.dtype.bytes() => true,
        _ => node.size() == 1 && value.residence() != Residence::Device && node.op.is_elementwise(),
    }
}

/// The carried values that a loop changes.
fn changing<'g>(this: &Loop<'g>) -> impl Iterator<Item = (usize, Carried<'g>)> {
    this.carried.iter().copied().enumerate().filter(|(_, it)| it.next.id() != it.parameter.id())
}

/// What a region needs of a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    None,
    Value,
    /// Its value, in a buffer.
    Buffer,
}

/// Copies nodes into a region.
struct Outliner<'a, 'g> {
    source: &'g Graph,
    target: &'a Target,
    /// The loop whose body the region is.
    within: Option<&'a Loop<'g>>,
    region: Region,
    /// What the region's inputs are, by slot, if it is a body.
    slots: Vec<Tensor<'g>>,
    copies: FxHashMap<Id, Id>,
    /// The nodes that have a place to go already.
    claimed: FxHashSet<Id>,
}

impl Region {
    /// The region for a request.
    pub fn new(graph: &Graph, request: &Request, target: &Target) -> Result<Self> {
        Ok(Outliner::new(graph, target, None).run(request)?.0)
    }
}

impl<'a, 'g> Outliner<'a, 'g> {
    fn new(source: &'g Graph, target: &'a Target, within: Option<&'a Loop<'g>>) -> Self {
        let slots = within.into_iter().flat_map(changing).map(|it| it.1.parameter).collect();
        let region = Region { is_body: within.is_some(), ..Region::default() };
        let (copies, claimed) = Default::default();
        Self { source, target, within, region, slots, copies, claimed }
    }

    /// Returns the region, and what its inputs are.
    fn run(mut self, request: &Request<'g>) -> Result<(Region, Vec<Tensor<'g>>)> {
        let changed = request.updates.iter().filter(|(old, new)| old.id() != new.unreshaped().id());
        let updates: Vec<_> = changed.copied().collect();
        let wanted =
            updates.iter().flat_map(|&(old, new)| [old, new]).chain(request.outputs.clone());
        self.copy(wanted)?;
        for (old, new) in updates {
            // Only these kernels read each element of a variable before they overwrite it.
            let new = self.claim(new, |op| {
                matches!(op, Op::Scatter(_) | Op::Update(_) | Op::Result { .. })
                    || op.is_elementwise()
            });
            self.region.results.updates.push((self.copies[&old.id()], new));
        }
        for &output in &request.outputs {
            let output = self.claim(output, |op| !matches!(op, Op::Input { .. }));
            self.region.results.outputs.push(output);
        }
        let overwritten = request.overwritten.and_then(|it| self.copies.get(&it.id()));
        self.region.results.overwritten = overwritten.copied();
        Ok((self.region, self.slots))
    }

    /// The copy of `value` if it can write to a place and has none yet, or else a copy of that.
    fn claim(&mut self, value: Tensor, can_write: fn(&Op) -> bool) -> Id {
        let graph = &self.region.graph;
        let value = graph.tensor(self.copies[&value.id()]).unreshaped();
        graph.set_origin(graph.origin(value.id()));
        let own = can_write(&value.node().op) && self.claimed.insert(value.id());
        if own { value.id() } else { value.copy().id() }
    }

    fn copy(&mut self, wanted: impl Iterator<Item = Tensor<'g>>) -> Result<()> {
        let (mut needs, mut found) = (vec![Need::None; self.source.node_count()], Vec::new());
        wanted.for_each(|value| needs[value.id()] = Need::Value);
        for id in (0..needs.len()).rev() {
            if needs[id] == Need::None {
                continue;
            }
            let (value, in_buffer) = (self.source.tensor(id), needs[id] == Need::Buffer);
            let reshapes = self.within.is_some() && value.unreshaped().id() != id;
            let outside = self.within.is_some_and(|it| match value.node().op {
                Op::Parameter { .. } => true,
                Op::Loop { .. } => false,
                _ => {
                    !value.varies_in(it.level)
                        && !reshapes
                        && (in_buffer || !is_repeated(value, self.target))
                }
            });
            let inner = Loop::of(value).map(|it| self.outline(&it)).transpose()?;
            let inputs = match &inner {
                Some((_, inputs)) => inputs,
                None if outside => &[][..],
                None => &value.node().inputs,
            };
            let takes_buffers = inner.is_some()
                || reshapes && in_buffer
                // The kernel for integers widens its operands, so bytes stay bytes.
                || matches!(value.node().op, Op::Contraction(_)) && value.dtype().is_float()
                || matches!(
                    value.node().op,
                    Op::Attention(_)
                        | Op::Routine(_)
                        | Op::Scan(_)
                        | Op::Sort(_)
                        | Op::Scatter(_)
                );
            let need = if takes_buffers { Need::Buffer } else { Need::Value };
            inputs.iter().for_each(|&input| needs[input] = needs[input].max(need));
            found.push((value, outside, inner.map(Box::new)));
        }
        let mut results = FxHashMap::default();
        self.copies.reserve(found.len());
        for (value, outside, inner) in found.into_iter().rev() {
            let Node { op, inputs, dtype, shape } = value.node();
            let append = |this: &Self, op, inputs: &[Id]| {
                let inputs = inputs.iter().map(|input| this.copies[input]).collect();
                let node = Node { op, inputs, dtype: *dtype, shape: shape.clone() };
                this.region.graph.append(node, this.source.origin(value.id()))
            };
            let copy = match (op, inner) {
                _ if outside => {
                    let input = self.input(value);
                    append(self, input, &[])
                }
                (&Op::Result { number }, _) => results[&(inputs[0], number)],
                (_, Some(inner)) => {
                    let copy = append(self, op.clone(), &inner.1);
                    self.region.loops.insert(copy, inner.0);
                    copy
                }
                _ => append(self, op.clone(), inputs),
            };
            results.extend(self.add_results(value, copy));
            self.copies.insert(value.id(), copy);
        }
        Ok(())
    }

    /// The input that stands for a parameter, or for a value from outside.
    fn input(&mut self, value: Tensor<'g>) -> Op {
        let slot = self.slots.iter().position(|other| other.id() == value.id());
        let slot = slot.unwrap_or_else(|| {
            self.slots.push(value);
            self.slots.len() - 1
        });
        // No loop carries an input that is not aligned, or takes over its buffer.
        let aligned = !matches!(value.node().op, Op::Input { aligned: false, .. });
        Op::Input { slot, aligned }
    }

    /// Adds a node for each result of `this`, if it has several. Its own node is `copy`.
    fn add_results(&mut self, this: Tensor<'g>, copy: Id) -> Vec<((Id, usize), Id)> {
        let results: Vec<_> = match (this.node().op.results(), Loop::of(this)) {
            (Some(results), _) => {
                let results = results.into_iter().enumerate();
                results.map(|(old, (dtype, size))| (old, dtype, smallvec![size])).collect()
            }
            (_, Some(it)) => changing(&it)
                .map(|(old, it)| (old, it.parameter.dtype(), it.parameter.shape().into()))
                .collect(),
            _ => Vec::new(),
        };
        let results = results.into_iter().enumerate().map(|(number, (old, dtype, shape))| {
            let node = Node { op: Op::Result { number }, inputs: smallvec![copy], dtype, shape };
            let result = self.region.graph.append(node, self.source.origin(this.id()));
            self.region.results.carried.push(result);
            ((this.id(), old), result)
        });
        results.collect()
    }

    /// Outlines a loop, and returns it with its inputs.
    fn outline(&self, this: &Loop<'g>) -> Result<(Outlined, Vec<Id>)> {
        let (mut request, mut swapped) = (Request::default(), Vec::new());
        for (slot, (_, Carried { parameter, next, .. })) in changing(this).enumerate() {
            let partial = matches!(
                next.unreshaped().node().op,
                Op::Update(_) | Op::Scatter(_) | Op::Result { .. }
            );
            let is_flag = this.has_flag && slot == 0;
            if !is_flag && (partial || next.node().bytes() > LARGEST_SWAPPED_BYTES) {
                request.updates.push((parameter, next));
            } else {
                request.outputs.push(next);
                swapped.push(slot);
            }
        }
        let (mut body, slots) =
            Outliner::new(self.source, self.target, Some(this)).run(&request)?;
        body.iterated =
            (!this.has_flag).then(|| Iterated { level: this.level, swapped: swapped.clone() });
        let initial = changing(this).map(|it| it.1.initial);
        let read = slots.into_iter().skip(changing(this).count()).map(|it| unpinned(this, it));
        let (level, has_flag, trips) =
            (this.level, this.has_flag, Program::new(this.trips)?.into());
        let inputs = initial.chain(read).map(Tensor::id).collect();
        Ok((Outlined { level, trips, has_flag, swapped, body }, inputs))
    }
}

/// The value from outside that `value` stands for, if it is a parameter that never changes.
fn unpinned<'g>(this: &Loop<'g>, value: Tensor<'g>) -> Tensor<'g> {
    let pins = |it: &&Carried| it.parameter.id() == value.id() && it.next.id() == value.id();
    this.carried.iter().find(pins).map_or(value, |it| it.initial.unreshaped())
}
