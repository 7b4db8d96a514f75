//! Writes each group's steps.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::access::Read;
use super::assign::{Assignment, overwritten};
use super::groups::{Groups, Kind};
use super::outline::Region;
use super::roots::{Method, WORK_PER_BYTE, holder};
use super::sequence::Sequence;
use super::slabs;
use super::written::Written;
use crate::emit::batch::{self, Part};
use crate::emit::{Fusion, epilogue, map, product, reduce, score, spectrum};
use crate::host::Array;
use crate::ir::{Domain, Id, Op};
use crate::plan::{Draft, HostBytes, Patch, Plan, Repeat, Step, Target};
use crate::templates::{Epilogue, Operand, attention, contraction, scan, scatter, sort, transpose};
use crate::{Error, Result, tune};

struct Launches<'a> {
    groups: &'a Groups<'a>,
    stored: FxHashMap<Id, Operand>,
    region: &'a Region,
    compile: &'a dyn Fn(&Region) -> Result<Plan>,
}

/// The draft that runs the groups in `order`. `compile` makes the plans of loops' bodies.
pub(super) fn write(
    groups: &Groups,
    region: &Region,
    assignment: &Assignment,
    order: &[Vec<usize>],
    target: Target,
    compile: &dyn Fn(&Region) -> Result<Plan>,
) -> Result<Draft> {
    let (mut draft, results) = (Draft::new(target), &region.results);
    let stored = assignment.declare(&mut draft, groups, results);
    let launches = Launches { groups, stored, region, compile };
    let overwritten = results.overwritten.and_then(|id| Some(launches.stored.get(&id)?.buffer));
    let mut written = Written::default();
    let slabs = slabs::count(groups, region, &target);
    let mut sequence = Sequence::new(draft, region, slabs);
    for independent in order {
        // The parts of each stage, which do not depend on each other.
        let mut stages: Vec<Vec<_>> = Vec::new();
        for &number in independent {
            let group = &groups.groups[number];
            let fusion = Fusion {
                graph: groups.graph,
                members: &group.members,
                stored: &launches.stored,
                overwritten,
                widest_element: launches.widest_element(number),
            };
            let main = launches.main_member(&group.members);
            let origin = groups.graph.origin(main);
            launches.copy_bases(&mut sequence, &group.members);
            let (parts, elements) = match group.kind {
                Kind::Map(size) => {
                    let emit = || map::part(&target, fusion, size);
                    (vec![written.part(fusion, group.kind, emit)], size)
                }
                Kind::Reduce(domain) => {
                    let emit = || {
                        reduce::part(&target, fusion, &domain, &launches.phases(fusion, &domain))
                    };
                    (vec![written.part(fusion, group.kind, emit)], domain.wide_size())
                }
                Kind::Staged => {
                    let draft = sequence.interrupt();
                    draft.origin = origin;
                    (launches.stages(draft, main), 0)
                }
                Kind::Epilogue(_) if groups.roots.methods[main] == Some(Method::Product) => {
                    let placement = groups.roots.weights.placement(main, slabs);
                    let emit = || product::part(&target, fusion, main, placement);
                    let work = product::work(groups.graph, main);
                    // A form does not tell weights from an operand that changes.
                    let part = match placement.room {
                        0 => written.part(fusion, group.kind, emit),
                        _ => emit(),
                    };
                    stages.resize_with(stages.len().max(1), Vec::new);
                    stages[0].push(batch::Pending { part, origin, work });
                    continue;
                }
                Kind::Alone if groups.graph.node(main).op == Op::Undefined => continue,
                Kind::Epilogue(_) | Kind::Alone => {
                    let draft = sequence.interrupt();
                    draft.origin = origin;
                    let write = |draft: &mut Draft| launches.write_template(draft, fusion);
                    match launches.template_operands(&group.members) {
                        Some(operands) => written.template(draft, fusion, &operands, write)?,
                        None => write(draft)?,
                    }
                    continue;
                }
            };
            stages.resize_with(stages.len().max(parts.len()), Vec::new);
            for (stage, part) in stages.iter_mut().zip(parts) {
                let work = launches.work(fusion, elements);
                stage.push(batch::Pending { part, origin, work });
            }
        }
        stages.into_iter().for_each(|parts| sequence.add(parts));
    }
    for (variable, value) in results.updates.iter().copied() {
        launches.copy(&mut sequence, variable, value);
    }
    Ok(sequence.finish())
}

impl Launches<'_> {
    /// Copies one root's buffer into another's, unless they are the same.
    fn copy(&self, sequence: &mut Sequence, to: Id, from: Id) {
        let (graph, later) = (self.groups.graph, to.max(from));
        let node = graph.node(from);
        let [to, from] = [to, from].map(|id| self.stored[&id].buffer);
        if to != from && node.op != Op::Undefined {
            sequence.copy([to, from], node, graph.origin(later));
        }
    }

    /// Fills the buffers of the members that change a tensor, but not in that tensor's own buffer.
    fn copy_bases(&self, sequence: &mut Sequence, members: &[Id]) {
        let graph = self.groups.graph;
        for &member in members.iter().filter(|&&id| !matches!(graph.node(id).op, Op::Scatter(_))) {
            overwritten(graph, member)
                .into_iter()
                .for_each(|base| self.copy(sequence, member, base));
        }
    }

    /// Appends the loop that is the first of `members`. The others are its results.
    fn write_loop(&self, draft: &mut Draft, members: &[Id]) -> Result<()> {
        let (graph, outlined) = (self.groups.graph, &self.region.loops[&members[0]]);
        let captured = graph.node(members[0]).inputs[members.len() - 1..].iter();
        let slots = members[1..].iter().copied().chain(captured.map(|&id| holder(graph, id)));
        let spare = |&slot: &usize| {
            let bytes = graph.node(members[1 + slot]).bytes();
            (slot, draft.scratch(bytes), bytes)
        };
        let repeat = Repeat {
            level: outlined.level,
            trips: outlined.trips.clone(),
            has_flag: outlined.has_flag,
            swapped: outlined.swapped.iter().map(spare).collect(),
            inputs: slots.map(|id| self.stored[&id].buffer).collect(),
            body: (self.compile)(&outlined.body)?,
        };
        draft.push(Step::Repeat(Arc::new(repeat)));
        Ok(())
    }

    /// The member that a group is known by: one that is not elementwise, or else the last of those
    /// that do the most work. A constant that merely shares the kernel does the least.
    fn main_member(&self, members: &[Id]) -> Id {
        let special = |&&id: &&Id| self.groups.roots.methods[id] != Some(Method::Elementwise);
        let weight = |&&id: &&Id| {
            let expression = &self.groups.roots.expressions[id];
            (!expression.reads.is_empty(), expression.work)
        };
        let heaviest = || members.iter().max_by_key(weight);
        *members.iter().find(special).or_else(heaviest).unwrap_or(&members[0])
    }

    fn widest_element(&self, group: usize) -> usize {
        let members = self.groups.groups[group].members.iter().copied();
        let stored =
            members.filter(|id| self.stored.contains_key(id)).chain(self.groups.inputs(group));
        let nodes: Vec<_> = stored.map(|id| self.groups.graph.node(id)).collect();
        let largest = nodes.iter().map(|node| node.size()).max().unwrap_or(0);
        let large = nodes.iter().filter(|node| node.size() == largest);
        large.map(|node| node.dtype.bytes()).max().unwrap_or(0)
    }

    /// Roughly, the instructions for this many elements, with loads and stores counted by their time.
    fn work(&self, fusion: Fusion, elements: usize) -> usize {
        let each = fusion.members.iter().map(|&member| {
            let expression = &self.groups.roots.expressions[member];
            expression.work + WORK_PER_BYTE * fusion.widest_element * (expression.reads.len() + 1)
        });
        elements.saturating_mul(each.sum())
    }

    /// For each member, the number of passes over the domain that must end before it can start.
    fn phases(&self, fusion: Fusion, domain: &Domain) -> Vec<usize> {
        let mut phases: Vec<usize> = Vec::new();
        for &member in fusion.members {
            let ends = self.groups.reads(member).iter().filter_map(|Read { id: read, .. }| {
                let reduces =
                    matches!(fusion.graph.node(*read).op, Op::Reduce(_, own) if own == *domain);
                Some(phases[fusion.members.binary_search(read).ok()?] + usize::from(reduces))
            });
            phases.push(ends.max().unwrap_or(0));
        }
        phases
    }

    /// The nodes whose buffers a group's template takes, unless the group is a loop or an upload.
    fn template_operands(&self, members: &[Id]) -> Option<Vec<Id>> {
        let graph = self.groups.graph;
        let node = graph.node(self.main_member(members));
        let has_template = !node.inputs.is_empty() && !matches!(node.op, Op::Loop { .. });
        has_template.then(|| node.inputs.iter().map(|&input| holder(graph, input)).collect())
    }

    fn operands<const N: usize>(&self, id: Id) -> [Operand; N] {
        let graph = self.groups.graph;
        std::array::from_fn(|number| self.stored[&holder(graph, graph.node(id).inputs[number])])
    }

    /// The parts that compute a sort or a scatter, one after another.
    fn stages(&self, draft: &mut Draft, id: Id) -> Vec<Part> {
        let result = self.stored[&id].buffer;
        match &self.groups.graph.node(id).op {
            Op::Sort(spec) => sort::stages(draft, spec, self.operands::<1>(id)[0], result).0,
            Op::Scatter(spec) => scatter::stages(draft, spec, self.operands(id), result),
            op => unreachable!("{op:?} has no stages"),
        }
    }

    fn write_template(&self, draft: &mut Draft, fusion: Fusion) -> Result<()> {
        let id = self.main_member(fusion.members);
        let (node, result) = (fusion.graph.node(id), || self.stored[&id].buffer);
        let inputs = || -> Vec<Operand> {
            node.inputs.iter().map(|&input| self.stored[&holder(fusion.graph, input)]).collect()
        };
        let results =
            || -> Vec<_> { fusion.members[1..].iter().map(|id| self.stored[id].buffer).collect() };
        let upload = |draft: &mut Draft, fixed, patches| {
            draft.push(Step::Upload { to: result(), bytes: HostBytes { fixed, patches } });
            Ok(())
        };
        match (&node.op, &self.groups.roots.methods[id]) {
            (Op::Contraction(spec), _) => {
                let epilogue = match fusion.members {
                    [_] => Epilogue::plain(result(), node.dtype),
                    _ => epilogue::epilogue(
                        draft,
                        fusion,
                        id,
                        &self.groups.roots.reductions(fusion.members),
                    ),
                };
                let work = contraction::Work::new(spec, self.operands(id));
                work.plan(draft, tune::choose_for(&draft.target, &work, &epilogue)?, &epilogue)
            }
            (Op::Spectrum(spec), _) => {
                let ends = spectrum::ends(draft, fusion, id);
                spec.plan_between(draft, &ends)
            }
            (Op::Routine(routine), _) => routine.plan(draft, &inputs(), &results()),
            (Op::Attention(spec), _) => {
                let (inputs, results) = (inputs(), results());
                let function = score::function(draft, spec, &inputs);
                let work = attention::Work { spec, inputs: &inputs, results: &results, function };
                work.plan(draft, &tune::attention_hardware(&draft.target, &work));
                Ok(())
            }
            (Op::Loop { .. }, _) => self.write_loop(draft, fusion.members),
            (Op::Scan(spec), _) => scan::plan(draft, spec, self.operands(id), result()),
            (_, Some(Method::Transpose(spec))) => {
                transpose::plan(draft, spec, self.operands(id), result());
                Ok(())
            }
            (Op::Literal(elements), _) => upload(
                draft,
                Array { dtype: node.dtype, elements: elements.clone() }.to_bytes(),
                vec![],
            ),
            (&Op::HostInput { slot, .. }, _) => {
                upload(draft, vec![], vec![Patch { at: 0, slot, bytes: 0..node.bytes() }])
            }
            (op, _) => Err(Error::Internal(format!("{op:?} has no template"))),
        }
    }
}
