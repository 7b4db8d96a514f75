//! Merges roots into groups, each of which becomes one kernel or one template's launches.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::access::{Access, Read};
use super::outline::Results;
use super::roots::{Method, Roots};
use super::sums;
use crate::emit::extent;
use crate::ir::{Domain, Graph, Id, Op};
use crate::plan::Target;

/// How large a group may grow.
struct Limits {
    /// The members and other roots that it touches, each of which may be an argument.
    tensors: usize,
    terms: usize,
}

/// These keep a kernel's arguments within the 1024 bytes that OpenCL promises.
const KERNEL_LIMITS: Limits = Limits { tensors: 40, terms: 600 };
/// An epilogue is compiled into a large kernel that has arguments of its own.
const EPILOGUE_LIMITS: Limits = Limits { tensors: 14, terms: 120 };
/// The most reductions in a kernel, each of which takes registers.
const MOST_REDUCTIONS: usize = 6;
/// How many of the latest readers of the same data a root tries to join.
const SIBLINGS: usize = 6;

/// A kernel with no more elements than this takes a GPU less time than its launch.
const LAUNCH_BOUND_SIZE: usize = 1 << 18;

/// The form of a group's kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// Elementwise, over this many elements.
    Map(usize),
    Reduce(Domain),
    /// A contraction with a result of this size, or a spectrum with so many pairs, and its epilogue.
    Epilogue(usize),
    /// A sort or a scatter, whose launches others like it can share.
    Staged,
    Alone,
}

impl Kind {
    fn join(self, other: Self) -> Option<Self> {
        let (size, other) = match (self, other) {
            (Self::Map(size), other) | (other, Self::Map(size)) => (size, other),
            (Self::Reduce(_), _) if self == other => return Some(self),
            (Self::Epilogue(size), Self::Reduce(domain)) => {
                return (domain.wide_size() == size && sums::is_by_block(domain)).then_some(self);
            }
            _ => return None,
        };
        let fits = match other {
            Self::Map(own) | Self::Epilogue(own) => own == size,
            Self::Reduce(domain) => [domain.wide_size(), domain.narrow_size()].contains(&size),
            Self::Staged | Self::Alone => false,
        };
        fits.then_some(other)
    }
}

/// Roots that are computed together.
pub(super) struct Group {
    /// In order. There are none once the group has joined another.
    pub members: Vec<Id>,
    pub kind: Kind,
    /// Whether the members are new values of variables. Such a group waits for every reader of the
    /// old values, so it takes no other members. If it also computed a gradient that such a reader
    /// needs, it could not wait, and the update would need a second buffer.
    pub updates: bool,
    /// Groups that must run first, although this one reads nothing of theirs.
    pub after: Vec<usize>,
    ancestors: FixedBitSet,
}

/// The groups of a graph.
pub(super) struct Groups<'a> {
    pub graph: &'a Graph,
    pub roots: &'a Roots,
    pub groups: Vec<Group>,
    /// The group of each root, other than an input.
    pub group_of: Vec<Option<usize>>,
    /// Roots of different [strands](super::slabs::strands) stay apart, so that they can run side by side.
    strands: &'a [usize],
    /// The root that is being placed, which nothing reads yet.
    newest: Option<Id>,
    target: &'a Target,
}

impl<'a> Groups<'a> {
    pub fn new(
        graph: &'a Graph,
        roots: &'a Roots,
        results: &Results,
        strands: &'a [usize],
        target: &'a Target,
    ) -> Self {
        let group_of = vec![None; graph.node_count()];
        let mut all =
            Self { graph, roots, groups: vec![], group_of, strands, newest: None, target };
        let mut updates: FxHashSet<Id> = results.updates.iter().map(|update| update.1).collect();
        updates.retain(|&id| !matches!(graph.node(id).op, Op::Update(_)));
        // By an input, or by the first member of a group: the roots that read it.
        let mut readers: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
        for (id, method) in roots.methods.iter().enumerate() {
            if let Op::Result { .. } = graph.node(id).op {
                all.group_of[id] = all.group_of[graph.node(id).inputs[0]];
                all.group_of[id].into_iter().for_each(|group| all.groups[group].members.push(id));
                continue;
            }
            let kind = match method {
                None | Some(Method::Input) => continue,
                Some(Method::Elementwise) => Kind::Map(extent(graph, id)),
                Some(Method::Reduce(domain)) => Kind::Reduce(*domain),
                Some(Method::Contraction | Method::Product) => {
                    Kind::Epilogue(graph.node(id).size())
                }
                Some(Method::Spectrum) => Kind::Epilogue(graph.node(id).size() / 2),
                _ if matches!(graph.node(id).op, Op::Sort(_) | Op::Scatter(_)) => Kind::Staged,
                Some(Method::Transpose(_) | Method::Alone) => Kind::Alone,
            };
            all.start(id, kind, updates.contains(&id));

            let mut reads = all.reads(id).to_vec();
            reads.retain(|read| read.access != Access::Base);
            reads.sort_by_key(|read| Reverse((graph.node(read.id).bytes(), read.id)));
            let mut siblings = Vec::new();
            let large = |read: &&Read| graph.node(read.id).size() >= extent(graph, id);
            for &Read { id: read, .. } in reads
                .iter()
                .filter(large)
                .filter(|_| matches!(kind, Kind::Map(_) | Kind::Reduce(_)))
            {
                let data = all.group_of[read].map_or(read, |group| all.groups[group].members[0]);
                let readers = readers.entry(data).or_default();
                siblings.extend(readers.iter().rev().take(SIBLINGS));
                readers.push(id);
            }
            reads.iter().for_each(|read| all.merge(read.id, id, true));
            siblings.retain(|&sibling: &Id| strands[sibling] == strands[id]);
            siblings.into_iter().for_each(|sibling| all.merge(sibling, id, false));
        }
        all.newest = None;
        all
    }

    /// Merges small elementwise groups of one size although they share no data, such as a recurrent
    /// layer's gates and the copy of its state into a list. In a loop each launch counts many times.
    pub fn merge_unrelated(&mut self) {
        let strands = self.strands;
        let reads = self.live().flat_map(|group| &self.groups[group].members);
        let reads = reads.flat_map(|&member| self.reads(member));
        let read: FxHashSet<Id> =
            reads.filter(|it| it.access != Access::Base).map(|it| it.id).collect();
        // An update that waited for more could end up after a reader of the old elements.
        let is_free = |&member: &Id| {
            self.reads(member).iter().all(|it| it.access != Access::Base || !read.contains(&it.id))
        };
        let small = self.groups.iter().filter(|group| {
            matches!(group.kind, Kind::Map(..=LAUNCH_BOUND_SIZE))
                && group.members.iter().all(is_free)
        });
        let firsts: Vec<Id> = small.filter_map(|group| group.members.first().copied()).collect();
        for (position, &second) in firsts.iter().enumerate() {
            let earlier = firsts[..position].iter().filter(|&&it| strands[it] == strands[second]);
            for &first in earlier.rev().take(SIBLINGS) {
                self.merge(first, second, false);
            }
        }
    }

    /// The roots that a root reads.
    pub fn reads(&self, id: Id) -> &'a [Read] {
        &self.roots.expressions[id].reads
    }

    /// The roots outside a group that it reads, with repeats.
    fn outer_reads(&self, group: usize) -> impl Iterator<Item = Id> {
        let reads = self.groups[group].members.iter().flat_map(|&member| self.reads(member));
        reads.map(|read| read.id).filter(move |&input| self.group_of[input] != Some(group))
    }

    /// The groups that a group reads from, with repeats.
    fn producers(&self, group: usize) -> impl Iterator<Item = usize> {
        self.outer_reads(group).filter_map(|input| self.group_of[input])
    }

    /// The roots outside a group that it reads, each once.
    pub fn inputs(&self, group: usize) -> Vec<Id> {
        let mut inputs: Vec<Id> = self.outer_reads(group).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// The groups that must run just before a group.
    pub fn needs(&self, group: usize) -> Vec<usize> {
        let after = self.groups[group].after.iter().copied();
        let mut needs: Vec<usize> = self.producers(group).chain(after).collect();
        needs.sort_unstable();
        needs.dedup();
        needs
    }

    /// Whether one group must run before another.
    pub fn precedes(&self, early: usize, late: usize) -> bool {
        self.groups[late].ancestors.contains(early)
    }

    /// The number of groups that must run before a group.
    pub fn ancestor_count(&self, group: usize) -> usize {
        self.groups[group].ancestors.count_ones(..)
    }

    /// The groups that have members.
    pub fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.groups.len()).filter(|&group| !self.groups[group].members.is_empty())
    }

    fn start(&mut self, id: Id, kind: Kind, updates: bool) {
        let (group, ancestors) = (self.groups.len(), FixedBitSet::new());
        (self.group_of[id], self.newest) = (Some(group), Some(id));
        self.groups.push(Group { members: vec![id], kind, updates, after: vec![], ancestors });
        self.groups[group].ancestors = self.with_ancestors(&self.needs(group));
    }

    fn with_ancestors(&self, groups: &[usize]) -> FixedBitSet {
        let mut all = FixedBitSet::new();
        for &group in groups {
            all.union_with(&self.groups[group].ancestors);
            all.grow_and_insert(group);
        }
        all
    }

    /// Adds `ancestors` to every group that comes after one of `groups`.
    fn spread_ancestors(&mut self, groups: &[usize], ancestors: &FixedBitSet) {
        for other in &mut self.groups {
            if groups.iter().any(|&group| other.ancestors.contains(group)) {
                other.ancestors.union_with(ancestors);
            }
        }
    }

    /// Merges the groups of two roots, if one kernel can compute both.
    fn merge(&mut self, first: Id, second: Id, first_is_read: bool) {
        let (Some(kept), Some(gone)) = (self.group_of[first], self.group_of[second]) else {
            return;
        };
        let (a, b) = (&self.groups[kept], &self.groups[gone]);
        let Some(kind) = a.kind.join(b.kind).filter(|_| kept != gone && a.updates == b.updates)
        else {
            return;
        };
        // A third group between the two would have to run in the middle of their kernel.
        let apart = |early: usize, late: usize| {
            self.precedes(early, late) && self.producers(late).any(|it| self.precedes(early, it))
        };
        let pointless = !first_is_read && matches!(kind, Kind::Epilogue(_));
        if pointless || apart(kept, gone) || apart(gone, kept) {
            return;
        }
        let mut members = [&a.members[..], &b.members].concat();
        members.sort_unstable();
        if !self.can_fuse(&members, kind) {
            return;
        }
        let is_newest = self.newest.is_some_and(|newest| b.members == [newest]);
        let mut ancestors = self.with_ancestors(&[kept, gone]);
        ancestors.remove(gone);
        // Nothing follows the newest group yet, so there is news only if `kept` gained an ancestor.
        let gained = ancestors.count_ones(..) > self.ancestor_count(kept) + 1;
        if gained || !is_newest {
            self.spread_ancestors(&[kept, gone], &ancestors);
        }
        ancestors.remove(kept);
        members.iter().for_each(|&member| self.group_of[member] = Some(kept));
        (self.groups[gone].members, self.groups[gone].ancestors) = Default::default();
        // Its number is used again, which keeps the sets of ancestors short.
        self.groups.truncate(self.groups.len() - usize::from(is_newest));
        let group = &mut self.groups[kept];
        (group.members, group.kind, group.ancestors) = (members, kind, ancestors);
    }

    /// Whether each work-item can compute all that it reads of the other members.
    fn can_fuse(&self, members: &[Id], kind: Kind) -> bool {
        let reads = || members.iter().flat_map(|&member| self.reads(member));
        let has_sums =
            matches!(kind, Kind::Epilogue(_)) && !self.roots.reductions(members).is_empty();
        let leader = has_sums.then(|| sums::leader(self.graph, self.roots, members, self.target));
        if leader == Some(None) {
            return false;
        }
        for &Read { id: read, access } in reads() {
            // A kernel that read what it updates could not do so in place.
            if access == Access::Base && reads().any(|it| it.id == read && it.access != access) {
                return false;
            }
            let own = match (access, kind) {
                (Access::Base, _) => self.roots.unfinished.contains(&read),
                _ if matches!(self.graph.node(read).op, Op::Update(_)) => false,
                (Access::Same, _) => true,
                (Access::Leader { .. }, _) => leader == Some(Some(access)),
                (Access::Part, _) => matches!(self.graph.node(read).op, Op::Spectrum(_)),
                (Access::Broadcast { length, inner }, Kind::Reduce(domain)) => {
                    (length, length, inner) == (domain.length, domain.chunk, domain.inner)
                        && self.graph.node(read).size() == domain.narrow_size()
                }
                _ => false,
            };
            if !own && members.binary_search(&read).is_ok() {
                return false;
            }
        }
        let terms: usize = members.iter().map(|&id| self.roots.expressions[id].terms).sum();
        let reductions =
            members.iter().filter(|&&id| matches!(self.graph.node(id).op, Op::Reduce(..)));
        let limits =
            if matches!(kind, Kind::Epilogue(_)) { EPILOGUE_LIMITS } else { KERNEL_LIMITS };
        let touched = || members.iter().copied().chain(reads().map(|read| read.id));
        terms <= limits.terms
            && reductions.count() <= MOST_REDUCTIONS
            && (touched().count() <= limits.tensors
                || FxHashSet::from_iter(touched()).len() <= limits.tensors)
    }

    /// Has each of `early` run before `group`, unless one of them must run after it.
    pub fn run_after(&mut self, group: usize, early: &[usize]) -> bool {
        if early.iter().any(|&other| self.precedes(group, other)) {
            return false;
        }
        let early: Vec<usize> =
            early.iter().copied().filter(|&it| it != group && !self.precedes(it, group)).collect();
        if !early.is_empty() {
            let ancestors = self.with_ancestors(&early);
            self.spread_ancestors(&[group], &ancestors);
            self.groups[group].ancestors.union_with(&ancestors);
            self.groups[group].after.extend(early);
        }
        true
    }
}
