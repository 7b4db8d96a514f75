//! Collects runs of small kernels, and gives each run one persistent launch where that pays.

use super::outline::Region;
use crate::emit::batch::{self, Pending};
use crate::emit::map;
use crate::emit::persistent::{self, Repetition, Sharing};
use crate::ir::{Node, Op};
use crate::plan::{Buffer, BufferId, Draft, Policy, Step};
use crate::tune;

/// A kernel with more groups for each compute unit, or with more work, hides its launch's time.
const MOST_WAVES: usize = 4;
const MOST_WORK: usize = 1 << 28;
/// One group does this many groups' work sooner than several could meet at a barrier.
const GROUPS_FOR_ONE: usize = 3;
/// Fewer phases save less than the table's upload takes. Outside a loop they must also be worth
/// a program of their own.
const FEWEST_PHASES_IN_LOOP: usize = 5;
const FEWEST_PHASES: usize = 24;

/// Tasks that do not depend on each other, and the step that does them best outside a persistent
/// launch, unless that is their own launches.
struct Stage(Vec<Pending>, Option<Step>);

/// A draft, and the small kernels that it has yet to get. Any other step is appended through
/// [`Self::interrupt`]: a scatter's copy of its base would otherwise overtake the base's kernel.
pub(super) struct Sequence<'a> {
    draft: Draft,
    region: &'a Region,
    /// See [`slabs::count`](super::slabs::count).
    slabs: Option<usize>,
    stages: Vec<Stage>,
    /// Whether the draft has no other steps.
    is_whole: bool,
}

impl<'a> Sequence<'a> {
    pub fn new(draft: Draft, region: &'a Region, slabs: Option<usize>) -> Self {
        Self { draft, region, slabs, stages: Vec::new(), is_whole: true }
    }

    /// Adds parts that do not depend on each other.
    pub fn add(&mut self, parts: Vec<Pending>) {
        self.push(Stage(parts, None));
    }

    /// Adds a copy of the elements of `node`.
    pub fn copy(&mut self, [to, from]: [BufferId; 2], node: &Node, origin: usize) {
        // The rows of a list are not its slabs.
        self.slabs = self.slabs.filter(|&slabs| slabs == 1);
        let part = map::copy(&self.draft.target, [to, from], node.dtype, node.size());
        let task = Pending { part, origin, work: node.bytes() };
        self.push(Stage(vec![task], Some(Step::Copy { to, from, bytes: node.bytes() })));
    }

    fn push(&mut self, stage: Stage) {
        let target = &self.draft.target;
        let groups: usize = stage.0.iter().map(|task| task.part.groups(target)).sum();
        let is_small = groups <= MOST_WAVES * target.info().compute_units
            && stage.0.iter().all(|task| task.work <= MOST_WORK || task.part.kept > 0);
        // An output that takes over an input's memory is a dependence that no buffer shows.
        let joins = target.persists()
            && self.region.results.overwritten.is_none()
            && (is_small || target.persistent == Policy::Always)
            && stage.0.iter().all(|task| task.part.can_persist(target));
        if joins {
            self.stages.push(stage);
        } else {
            apart(self.interrupt(), stage);
        }
    }

    /// The draft with the steps of all that was added, ready for a step of another kind.
    pub fn interrupt(&mut self) -> &mut Draft {
        self.is_whole = false;
        let mut stages = std::mem::take(&mut self.stages);
        while !stages.is_empty() {
            let tasks: Vec<&Pending> = stages.iter().flat_map(|stage| &stage.0).collect();
            let (fitting, mut taken) = (persistent::fitting(&self.draft, &tasks, &[]), 0);
            let whole = stages.iter().take_while(|stage| {
                let fits = taken + stage.0.len() <= fitting;
                taken += if fits { stage.0.len() } else { 0 };
                fits
            });
            let count = whole.count().max(1);
            match self.sharing(&tasks[..taken]) {
                Some(sharing) => {
                    persistent::plan(&mut self.draft, &tasks[..taken], sharing, None);
                    stages.drain(..count);
                }
                None => stages.drain(..count).for_each(|stage| apart(&mut self.draft, stage)),
            }
        }
        &mut self.draft
    }

    /// How one launch would run `tasks` once, if that is the faster way.
    fn sharing(&self, tasks: &[&Pending]) -> Option<Sharing> {
        let (target, phases) =
            (&self.draft.target, persistent::phases(tasks).into_iter().max()? + 1);
        let is_forced = target.persistent == Policy::Always;
        let fewest = if self.region.is_body { FEWEST_PHASES_IN_LOOP } else { FEWEST_PHASES };
        if phases < if is_forced { 2 } else { fewest } {
            return None;
        }
        let groups: usize = tasks.iter().map(|task| task.part.groups(target)).sum();
        if groups > GROUPS_FOR_ONE * phases && tune::has_grid_barrier(target) {
            return Some(Sharing::Grid);
        }
        (is_forced || groups <= GROUPS_FOR_ONE * phases).then_some(Sharing::Slabs(1))
    }

    /// Appends the last steps. A loop's body that is all small kernels gets a launch that repeats it.
    pub fn finish(mut self) -> Draft {
        if self.repeat().is_none() {
            self.interrupt();
        }
        self.draft
    }

    fn repeat(&mut self) -> Option<()> {
        let (draft, iterated) = (&mut self.draft, self.region.iterated.as_ref());
        let iterated = iterated.filter(|_| self.is_whole && !self.stages.is_empty())?;
        let tasks: Vec<&Pending> = self.stages.iter().flat_map(|stage| &stage.0).collect();
        let divides = |&slabs: &usize| tasks.iter().all(|task| task.part.has_slabs(slabs));
        let sharing = match self.slabs.filter(divides) {
            Some(slabs) => Sharing::Slabs(slabs),
            None => tune::has_grid_barrier(&draft.target).then_some(Sharing::Grid)?,
        };
        let pair = |(number, &slot)| {
            [Buffer::Input(slot), Buffer::Output(number)].map(|buffer| draft.find(buffer))
        };
        let swapped: Vec<_> = iterated.swapped.iter().enumerate().map(pair).collect();
        let counter_slot = Op::Counter { level: iterated.level }.host_slot()?;
        (persistent::fitting(draft, &tasks, swapped.as_flattened()) == tasks.len()).then(|| {
            persistent::plan(draft, &tasks, sharing, Some(&Repetition { counter_slot, swapped }));
        })
    }
}

fn apart(draft: &mut Draft, Stage(tasks, step): Stage) {
    match step {
        Some(step) => {
            draft.origin = tasks[0].origin;
            draft.push(step);
        }
        None => batch::plan(draft, tasks),
    }
}
