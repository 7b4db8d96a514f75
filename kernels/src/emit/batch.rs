//! The launches of kernels with one axis. Independent ones with equal text share a launch.

use std::cell::OnceCell;
use std::fmt::Write;
use std::rc::Rc;
use std::sync::Arc;

use compact_str::format_compact;

use super::code::{Parameters, Signature};
use super::expression::FUNCTIONS;
use super::{GROUP_SIZE, NO_CONTRACTION};
use crate::plan::{Argument, BufferId, Draft, Launch, Target};
use crate::templates::program;

/// The most parts in a launch.
pub(crate) const MOST_PARTS: usize = 16;
/// The numbers of parts for which a kernel is built. Unused parts get no work.
const PART_COUNTS: [usize; 3] = [1, 4, MOST_PARTS];

/// All of a part that is not an argument.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text {
    pub name: &'static str,
    pub group_size: usize,
    /// Defines `Index` and `Values`.
    pub types: String,
    /// Definitions that need neither, and that mean the same in every part that has them.
    pub library: Vec<String>,
    /// Definitions that need a program to themselves.
    pub own: String,
    /// The bytes of `scratch`, in local memory. Only a part that has some waits at barriers.
    pub scratch: usize,
    /// The statements for work-item `item`.
    pub body: String,
}

/// What fusions with equal [forms](super::Form) share.
pub(super) struct Emitted {
    pub text: Text,
    /// With the buffers of the first such fusion.
    pub parameters: Parameters,
    pub items: usize,
    /// The work-items can be shared among groups only in multiples of this.
    pub grain: usize,
    /// The program for each of [`PART_COUNTS`], once a launch has needed it.
    sources: [OnceCell<Arc<str>>; PART_COUNTS.len()],
}

/// The work of one fusion, or of one stage of a template.
pub struct Part {
    pub(super) emitted: Rc<Emitted>,
    pub(super) buffers: Vec<BufferId>,
    /// The bytes of weights that each of its groups can [keep](super::kept) between iterations.
    pub(crate) kept: usize,
}

impl Part {
    pub(super) fn new(text: Text, parameters: Parameters, items: usize, grain: usize) -> Self {
        let (buffers, sources) = (parameters.buffers.clone(), Default::default());
        let emitted = Rc::new(Emitted { text, parameters, items, grain, sources });
        Self { emitted, buffers, kept: 0 }
    }

    pub(super) fn keeping(self, kept: usize) -> Self {
        Self { kept, ..self }
    }

    /// A call of the function `do_{name}` in `definitions` for each of `items`. It takes the item's
    /// number, a pointer to each of `buffers`, and `sizes`. `Index` holds eight times any of those.
    pub(crate) fn call(
        target: &Target,
        definitions: &str,
        name: &'static str,
        items: usize,
        buffers: &[BufferId],
        sizes: &[usize],
    ) -> Self {
        let wide = sizes.iter().fold(items, |largest, &size| largest.max(size)) >= 1 << 28;
        let mut parameters = Parameters::default();
        parameters.changing.extend(buffers);
        let count = parameters.field(wide, items as u64);
        let mut arguments: Vec<_> = buffers.iter().map(|&it| parameters.buffer(it)).collect();
        arguments.extend(sizes.iter().map(|&size| parameters.field(wide, size as u64)));
        let body = format!("    if (item < {count}) do_{name}(item, {});\n", arguments.join(", "));
        let (types, own) = (parameters.types(wide), definitions.into());
        let group_size = GROUP_SIZE.min(target.max_group_size);
        Self::new(
            Text { name, group_size, types, own, body, ..Text::default() },
            parameters,
            items,
            1,
        )
    }

    /// The same work on other buffers.
    pub(crate) fn renamed(&self, rename: impl Fn(BufferId) -> BufferId) -> Self {
        let buffers = self.buffers.iter().copied().map(rename).collect();
        Self { emitted: self.emitted.clone(), buffers, kept: self.kept }
    }
}

/// A part that waits for its launch.
pub struct Pending {
    /// What is to run.
    pub part: Part,
    /// Its [`Draft::origin`].
    pub origin: usize,
    /// Its work, as [`Draft::in_parts`] counts it.
    pub work: usize,
}

/// Appends the launches for independent parts.
pub fn plan(draft: &mut Draft, mut parts: Vec<Pending>) {
    parts.sort_by(|a, b| a.part.emitted.text.cmp(&b.part.emitted.text));
    let room = draft.target.info().max_parameter_bytes;
    for parts in parts.chunk_by(|a, b| a.part.emitted.text == b.part.emitted.text) {
        let fitting = room / (parts[0].part.emitted.parameters.bytes() + size_of::<u64>());
        let most = PART_COUNTS.into_iter().filter(|&count| count <= fitting).max().unwrap_or(1);
        for parts in parts.chunks(most) {
            draft.origin = parts[0].origin;
            let work = parts.iter().fold(0, |sum: usize, it| sum.saturating_add(it.work));
            let parts: Vec<&Part> = parts.iter().map(|it| &it.part).collect();
            draft.in_parts(work, |draft| launch(draft, &parts));
        }
    }
}

fn launch(draft: &mut Draft, parts: &[&Part]) {
    let Emitted { text, parameters, sources, .. } = &*parts[0].emitted;
    let Text { name, group_size, types, library, own, scratch, body } = text;
    let groups: Vec<usize> =
        parts.iter().map(|it| it.emitted.items.div_ceil(*group_size)).collect();
    let variant = PART_COUNTS.partition_point(|&count| count < parts.len());
    let (slots, room) = (PART_COUNTS[variant], draft.target.info().max_parameter_bytes);
    let source = sources[variant].get_or_init(|| {
        let Signature { declared, prologue, .. } = if slots > 1 {
            shared_signature(parameters.buffers.len(), slots)
        } else {
            let mut signature = parameters.signature(room);
            signature.prologue += "    const Index item = get_global_id(0);\n";
            signature
        };
        let scratch = match scratch.div_ceil(8) {
            0 => String::new(),
            words => format!("    local ulong scratch[{words}];\n"),
        };
        let kernel = format!("kernel void {name}({declared}) {{\n{scratch}{prologue}{body}}}\n");
        program(&[], &[NO_CONTRACTION, FUNCTIONS, types, &library.concat(), own, &kernel]).into()
    });
    let arguments = match slots {
        1 => parameters.arguments(draft, &parts[0].buffers, room),
        _ => shared_arguments(parts, &groups, slots),
    };
    draft.launch(Launch {
        source: source.clone(),
        name,
        arguments,
        groups: [groups.iter().sum(), 1, 1],
        group_size: [*group_size, 1, 1],
    });
}

/// Takes the parameters of `slots` parts, and has each work-group pick those of its own.
fn shared_signature(buffers: usize, slots: usize) -> Signature {
    let (mut signature, mut prologue) = (Signature::default(), String::new());
    for number in 0..buffers {
        let _ = writeln!(prologue, "    global char *b{number};");
    }
    prologue += "    Values p;\n    Index group = get_group_id(0);\n    ";
    for slot in (0..slots).rev() {
        if slot > 0 {
            let _ = write!(prologue, "if (group >= start{slot}) ");
        }
        let _ = writeln!(prologue, "{{\n        group -= start{slot};\n        p = p{slot};");
        for number in 0..buffers {
            let name = format_compact!("tensor{slot}_{number}");
            let _ = writeln!(prologue, "        b{number} = POINTER(char, {name});");
            signature.declare(format_args!("BUFFER({name})"));
        }
        prologue += if slot > 0 { "    } else " } else { "    }\n" };
        signature.declare(format_args!("const Values p{slot}, const ulong start{slot}"));
    }
    prologue += "    const Index item = group * get_local_size(0) + get_local_id(0);\n";
    Signature { prologue, ..signature }
}

/// The arguments for a [`shared_signature`]. Each part has so many `groups`.
fn shared_arguments(parts: &[&Part], groups: &[usize], slots: usize) -> Vec<Argument> {
    let buffers = parts[0].buffers.len();
    let mut arguments = Vec::with_capacity(slots * (buffers + 2));
    for slot in (0..slots).rev() {
        let part = parts.get(slot);
        let buffer =
            |number: usize| part.map_or(Argument::NoBuffer, |it| it.buffers[number].into());
        arguments.extend((0..buffers).map(buffer));
        arguments.extend([
            Argument::Value(part.unwrap_or(&parts[0]).emitted.parameters.values.clone()),
            Argument::value(groups.iter().take(slot).sum::<usize>() as u64),
        ]);
    }
    arguments
}
