//! One launch for many parts that depend on each other: the host's side of persistent.cl.

use std::fmt::Write;

use petgraph::unionfind::UnionFind;
use runtime::ptx_hint;
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::{Part, Pending, Text};
use super::code::BUFFER_BYTES;
use super::expression::FUNCTIONS;
use super::{GROUP_SIZE, NO_CONTRACTION, kept};
use crate::plan::{
    Argument, BufferId, Draft, HostBytes, ITERATIONS_SLOT, Launch, Patch, SAFE_MULTIPLICATIONS,
    Step, Target,
};
use crate::templates::program;

/// The numbers of buffers, and the bytes of table, for which a program is built.
const TENSOR_COUNTS: [usize; 4] = [24, 60, 120, 248];
const TABLE_BYTES: [usize; 2] = [4 << 10, 20 << 10];
/// The sizes of `Header` and `Task`.
const HEADER_BYTES: usize = 40;
const TASK_BYTES: usize = 16;
/// The most local memory that a part may need.
const MOST_SCRATCH: usize = 8 << 10;
/// A program with more kinds of parts takes too long to build.
const MOST_KINDS: usize = 40;
/// All temporary buffers of a launch are in use at once.
const MOST_TEMPORARY_BYTES: usize = 64 << 20;
/// So that a launch ends soon, however little work an iteration is.
const MOST_ITERATIONS: usize = 512;

/// The definitions of the barrier across work-groups.
pub(crate) fn barrier(target: &Target) -> String {
    let takes_ptx = u8::from(target.info().takes_ptx());
    format!("#define TAKES_PTX {takes_ptx}\n{}", include_str!("barrier.cl"))
}

/// How the work-groups share the tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Each of this many groups has its own run of every task's items, and waits for no other. Each
    /// [strand](strands) of the tasks has such groups.
    Slabs(usize),
    /// All groups that are resident share each task, with a barrier across them.
    Grid,
}

/// The loop that a launch repeats its tasks for.
pub(crate) struct Repetition {
    /// The host input that is the loop's counter.
    pub counter_slot: usize,
    /// Pairs of buffers that change places after each iteration.
    pub swapped: Vec<[BufferId; 2]>,
}

impl Part {
    /// Whether it can be a task.
    pub(crate) fn can_persist(&self, target: &Target) -> bool {
        let Text { own, scratch, .. } = &self.emitted.text;
        let has_barriers = *scratch > 0;
        own.is_empty()
            && *scratch <= MOST_SCRATCH
            && self.emitted.items < 1 << 28
            && !(has_barriers && target.info().quirks.needs_flat_barriers)
    }

    /// Whether its items can be cut into this many equal runs.
    pub(crate) fn has_slabs(&self, slabs: usize) -> bool {
        self.emitted.items.is_multiple_of(slabs * self.emitted.grain)
    }

    /// The work-groups that it would take by itself.
    pub(crate) fn groups(&self, target: &Target) -> usize {
        self.emitted.items.div_ceil(GROUP_SIZE.min(target.max_group_size))
    }

    fn written(&self) -> impl Iterator<Item = BufferId> {
        let parameters = &self.emitted.parameters;
        let pairs = parameters.buffers.iter().zip(&self.buffers);
        pairs.filter(|(first, _)| parameters.changing.contains(first)).map(|(_, own)| *own)
    }

    fn table_bytes(&self) -> usize {
        let values = self.emitted.parameters.values.fixed.len();
        TASK_BYTES + values + (2 * self.buffers.len()).next_multiple_of(8)
    }
}

/// For each of `tasks`, the first phase in which it can run.
pub(crate) fn phases(tasks: &[&Pending]) -> Vec<usize> {
    // For each buffer, the phases that may first read it and first write it.
    let mut free = FxHashMap::<BufferId, (usize, usize)>::default();
    let phase = |Pending { part, .. }: &&Pending| {
        let of = |buffer: &BufferId| free.get(buffer).copied().unwrap_or_default();
        let reads = part.buffers.iter().map(|buffer| of(buffer).0);
        let phase = reads.chain(part.written().map(|buffer| of(&buffer).1)).max().unwrap_or(0);
        for &buffer in &part.buffers {
            let writable = &mut free.entry(buffer).or_default().1;
            *writable = (phase + 1).max(*writable);
        }
        free.extend(part.written().map(|buffer| (buffer, (phase + 1, phase + 1))));
        phase
    };
    tasks.iter().map(phase).collect()
}

/// For each of `tasks`, a number from 0 up. Tasks with different ones share no buffer that is written.
fn strands(tasks: &[(usize, &Part)], buffers: &[BufferId], swapped: usize) -> Vec<usize> {
    let name = |buffer: &BufferId| buffers.iter().take_while(|&other| other != buffer).count();
    let written: FxHashSet<BufferId> = tasks.iter().flat_map(|task| task.1.written()).collect();
    let mut sets = UnionFind::new(buffers.len() + tasks.len());
    (0..swapped).for_each(|pair| _ = sets.union(2 * pair, 2 * pair + 1));
    for (task, (_, part)) in (buffers.len()..).zip(tasks) {
        let shared =
            part.buffers.iter().filter(|it| written.contains(it) || name(it) < 2 * swapped);
        shared.for_each(|buffer| _ = sets.union(task, name(buffer)));
    }
    let mut numbers = FxHashMap::default();
    let number = |task| {
        let next = numbers.len();
        *numbers.entry(sets.find(task)).or_insert(next)
    };
    (buffers.len()..buffers.len() + tasks.len()).map(number).collect()
}

/// How many of `tasks`, from the first on, one launch can take beside the buffers `reserved`.
pub(crate) fn fitting(draft: &Draft, tasks: &[&Pending], reserved: &[BufferId]) -> usize {
    let info = draft.target.info();
    let passed =
        TENSOR_COUNTS.into_iter().filter(|it| (it + 1) * BUFFER_BYTES <= info.max_parameter_bytes);
    let most_buffers = passed.max().unwrap_or(0);
    let room = info.local_memory.saturating_sub(MOST_SCRATCH + 8 * most_buffers + 64);
    let room = TABLE_BYTES.into_iter().filter(|&bytes| bytes <= room).max().unwrap_or(0);
    let mut buffers: FxHashSet<BufferId> = reserved.iter().copied().collect();
    let (mut kinds, mut table, mut temporary) = (Vec::<&Text>::new(), HEADER_BYTES, 0);
    let mut fitting = 0;
    for Pending { part, .. } in tasks {
        let new = part.buffers.iter().filter(|&&buffer| buffers.insert(buffer));
        temporary += new.map(|&buffer| draft.temporary_bytes(buffer)).sum::<usize>();
        table += part.table_bytes();
        if !kinds.contains(&&part.emitted.text) {
            kinds.push(&part.emitted.text);
        }
        let is_full = buffers.len() > most_buffers || table > room || kinds.len() > MOST_KINDS;
        if is_full || temporary > MOST_TEMPORARY_BYTES {
            break;
        }
        fitting += 1;
    }
    fitting
}

/// What the code of a task depends on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kind<'a> {
    text: &'a Text,
    buffers: usize,
    /// Where its values have the loop's counter.
    counters: Vec<usize>,
}

impl<'a> Kind<'a> {
    fn of(part: &'a Part, repetition: Option<&Repetition>) -> Self {
        let is_counter =
            |patch: &&Patch| repetition.is_some_and(|it| it.counter_slot == patch.slot);
        let patches = part.emitted.parameters.values.patches.iter();
        let counters = patches.filter(is_counter).map(|patch| patch.at).collect();
        Self { text: &part.emitted.text, buffers: part.buffers.len(), counters }
    }
}

/// Defines `run_part`.
fn parts(kinds: &[Kind]) -> String {
    const PARAMETERS: &str = "uint position, uint first_item, local const ulong *arguments, \
        global char *local *tensors, uint swapped, uint iteration, local ulong *scratch, \
        local uint8 *kept, uint keeping";
    // PoCL drops the call of a long product that it has not inlined, and leaves its result unwritten.
    const INLINED: &str = "static inline __attribute__((always_inline))";
    let mut seen = FxHashSet::default();
    let library = kinds.iter().flat_map(|kind| &kind.text.library);
    let mut source: String = library.filter(|&it| seen.insert(it)).map(String::as_str).collect();
    let mut cases = String::new();
    for (number, Kind { text, buffers, counters }) in kinds.iter().enumerate() {
        let _ = write!(
            source,
            "{INLINED} void part{number}({PARAMETERS}) {{\n{}    const Index item = position;\n    \
             Values p = *(local const Values *)arguments;\n    \
             local const ushort *names = (local const ushort *)(arguments + sizeof(Values) / 8);\n",
            text.types
        );
        counters.iter().for_each(|at| source += &format!("    p.at{at} += iteration;\n"));
        for at in 0..*buffers {
            let name = format!("names[{at}] ^ (names[{at}] < swapped)");
            let _ = writeln!(source, "    global char *const b{at} = tensors[{name}];");
        }
        let _ = writeln!(source, "{}}}", text.body);
        let arguments =
            "position, first_item, arguments, tensors, swapped, iteration, scratch, kept, keeping";
        let _ = writeln!(cases, "    case {number}: part{number}({arguments}); break;");
    }
    format!(
        "{source}{INLINED} void run_part(uint part, {PARAMETERS}) {{\n    \
         switch (part) {{\n{cases}    }}\n}}\n"
    )
}

/// The header, the tasks in the order of their phases, and the arguments of each.
fn table(
    tasks: &[(usize, &Part)],
    (kinds, buffers): (&[Kind], &[BufferId]),
    (slabs, strands): (usize, &[usize]),
    places: &[Option<usize>],
    repetition: Option<&Repetition>,
) -> HostBytes {
    let swapped = repetition.map_or(0, |it| 2 * it.swapped.len());
    let mut words = vec![0, 0, 0, 0, 0, tasks.len(), swapped, slabs, 1, 0];
    let start = HEADER_BYTES + TASK_BYTES * tasks.len();
    let (mut arguments, mut patches) = (Vec::<u8>::new(), Vec::new());
    patches.extend(repetition.map(|_| Patch { at: 32, slot: ITERATIONS_SLOT, bytes: 0..8 }));
    for (number, &(phase, part)) in tasks.iter().enumerate() {
        let ends = tasks.get(number + 1).map_or(repetition.is_some(), |next| next.0 != phase);
        let kind = kinds.partition_point(|kind| *kind < Kind::of(part, repetition));
        let (at, values) = (start + arguments.len(), &part.emitted.parameters.values);
        let place = places[number].map_or(0, |start| 1 + start / kept::UNIT_BYTES);
        words.extend([
            kind | place << 16,
            part.emitted.items / slabs,
            at / 8,
            usize::from(ends) | strands[number] << 16,
        ]);
        patches.extend(values.patches.iter().map(|it| Patch { at: at + it.at, ..it.clone() }));
        arguments.extend(&values.fixed);
        for buffer in &part.buffers {
            let name = buffers.iter().take_while(|&other| other != buffer).count();
            arguments.extend((name as u16).to_le_bytes());
        }
        arguments.resize(arguments.len().next_multiple_of(8), 0);
    }
    words[4] = (start + arguments.len()) / 8;
    let fixed = words.into_iter().flat_map(|word| (word as u32).to_le_bytes()).chain(arguments);
    HostBytes { fixed: fixed.collect(), patches }
}

/// Appends the launch for `tasks`, which [fit](fitting) in one.
pub(crate) fn plan(
    draft: &mut Draft,
    tasks: &[&Pending],
    sharing: Sharing,
    repetition: Option<&Repetition>,
) {
    let target = draft.target;
    let mut ordered: Vec<_> =
        phases(tasks).into_iter().zip(tasks.iter().map(|it| &it.part)).collect();
    ordered.sort_by_key(|task| task.0);
    let mut kinds: Vec<Kind> = ordered.iter().map(|task| Kind::of(task.1, repetition)).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let (mut seen, swapped) = (FxHashSet::default(), repetition.iter().flat_map(|it| &it.swapped));
    let buffers = swapped.flatten().chain(ordered.iter().flat_map(|task| &task.1.buffers));
    let buffers: Vec<BufferId> = buffers.copied().filter(|&it| seen.insert(it)).collect();
    let widths = ordered.chunk_by(|a, b| a.0 == b.0);
    let widest = widths.map(|phase| phase.iter().map(|it| it.1.groups(&target)).sum()).max();
    let strands = strands(&ordered, &buffers, repetition.map_or(0, |it| it.swapped.len()));
    let (slabs, groups) = match sharing {
        Sharing::Slabs(slabs) => (slabs, slabs * strands.iter().max().map_or(1, |last| last + 1)),
        Sharing::Grid => (1, target.info().compute_units.min(widest.unwrap_or(1))),
    };

    let room = |sizes: &[usize], size| sizes[sizes.partition_point(|&room| room < size)];
    let (tensors, items) =
        (room(&TENSOR_COUNTS, buffers.len()), GROUP_SIZE.min(target.max_group_size));
    let each = |text: fn(usize) -> String| (0..tensors).map(text).collect::<Vec<_>>().join(", ");
    let scratch = kinds.iter().map(|kind| kind.text.scratch).max().unwrap_or(0);
    let is_grid = sharing == Sharing::Grid;
    let all: Vec<&Part> = ordered.iter().map(|task| task.1).collect();
    let table_bytes = HEADER_BYTES + all.iter().map(|part| part.table_bytes()).sum::<usize>();
    let table_bytes = room(&TABLE_BYTES, table_bytes);
    // A group that waits for a compute unit's local memory would double the time.
    let keeps = repetition.is_some()
        && groups <= target.info().compute_units
        && all.iter().any(|part| part.kept > 0);
    let taken = table_bytes + scratch + 8 * tensors + 64;
    let free = if keeps { kept::local_memory(&target).saturating_sub(taken) } else { 0 };
    let owners = if is_grid { vec![0; all.len()] } else { strands.clone() };
    let (places, kept_bytes) = kept::places(&all, &owners, free);
    let bytes = table(&ordered, (&kinds, &buffers), (slabs, &strands), &places, repetition);
    // With a compute unit to itself, a group can spend its registers on loads in flight.
    let registers =
        target.info().takes_ptx().then(|| ptx_hint(".reqntid", ".minnctapersm 1 .reqntid"));
    let source = program(
        &[
            ("ITEMS", &items),
            ("GRID", &u8::from(is_grid)),
            ("TABLE_WORDS", &(table_bytes / 8)),
            ("KEPT_UNITS", &(kept_bytes / kept::UNIT_BYTES)),
            ("SCRATCH_WORDS", &scratch.div_ceil(8).max(1)),
            ("TENSORS", &tensors),
            ("TENSOR_PARAMS", &each(|it| format!("BUFFER(tensor{it})"))),
            ("KEEP_TENSORS(to)", &each(|it| format!("to[{it}] = POINTER(char, tensor{it})"))),
        ],
        &[
            &registers.unwrap_or_default(),
            NO_CONTRACTION,
            FUNCTIONS,
            "#define FIRST_ITEM first_item\n#define KEPT kept\n#define KEEPING keeping\n",
            kept::DEFINITIONS,
            &if is_grid { barrier(&target) } else { String::new() },
            &parts(&kinds),
            include_str!("persistent.cl"),
        ],
    );

    let work: usize = tasks.iter().map(|task| task.work).sum();
    let busy = groups.min(target.info().compute_units);
    let load = work as f32 / (busy as f32 * SAFE_MULTIPLICATIONS);
    let iterations = repetition.map_or(1, |_| (load.recip() as usize).clamp(1, MOST_ITERATIONS));
    draft.iterations = iterations;
    draft.origin = tasks.iter().max_by_key(|task| task.work).map_or(0, |task| task.origin);
    let to = draft.scratch(bytes.fixed.len());
    draft.push(Step::Upload { to, bytes });
    let mut arguments: Vec<Argument> = [to].iter().chain(&buffers).map(|&it| it.into()).collect();
    arguments.resize(1 + tensors, Argument::NoBuffer);
    let (groups, group_size) = ([groups, 1, 1], [items, 1, 1]);
    let launch =
        Launch { source: source.into(), name: "persistent", arguments, groups, group_size };
    draft.launch_whole(launch, load * iterations as f32);
}
