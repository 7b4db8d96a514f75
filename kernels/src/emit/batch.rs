//! The launches of generated kernels. Independent ones with equal text share a launch.

use super::code::{Parameters, Signature};
use crate::plan::{Argument, Draft, Launch};
use crate::templates::program;

/// The most parts in a launch.
pub(crate) const MOST_PARTS: usize = 16;
/// The numbers of parts for which a kernel is built. Unused parts get no work.
const PART_COUNTS: [usize; 3] = [1, 4, MOST_PARTS];

/// All of a part that is not an argument.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text {
    pub name: &'static str,
    pub group_size: usize,
    pub definitions: String,
    /// The statements for work-item `item`.
    pub body: String,
}

/// The work of one fusion.
pub(crate) struct Part {
    pub(super) text: Text,
    pub(super) parameters: Parameters,
    pub(super) items: usize,
}

/// Appends the launches for independent parts. Each comes with its [`Draft::origin`], and with its
/// work as [`Draft::in_parts`] counts it.
pub(crate) fn plan(draft: &mut Draft, mut parts: Vec<(Part, usize, usize)>) {
    parts.sort_by(|a, b| a.0.text.cmp(&b.0.text));
    let room = draft.target.info().max_parameter_bytes;
    for parts in parts.chunk_by(|a, b| a.0.text == b.0.text) {
        let fitting = room / (parts[0].0.parameters.bytes() + size_of::<u64>());
        let most = PART_COUNTS.into_iter().filter(|&count| count <= fitting).max().unwrap_or(1);
        for parts in parts.chunks(most) {
            draft.origin = parts[0].1;
            let work = parts.iter().fold(0, |sum: usize, part| sum.saturating_add(part.2));
            let parts: Vec<&Part> = parts.iter().map(|part| &part.0).collect();
            draft.in_parts(work, |draft| launch(draft, &parts));
        }
    }
}

fn launch(draft: &mut Draft, parts: &[&Part]) {
    let Text { name, group_size, definitions, body } = &parts[0].text;
    let groups: Vec<usize> = parts.iter().map(|part| part.items.div_ceil(*group_size)).collect();
    let signature = match PART_COUNTS.into_iter().find(|&count| count >= parts.len()) {
        Some(slots @ 2..) => shared_signature(parts, &groups, slots),
        _ => {
            let room = draft.target.info().max_parameter_bytes;
            let mut signature = parts[0].parameters.signature(draft, room);
            signature.prologue += "    const Index item = get_global_id(0);\n";
            signature
        }
    };
    let kernel = format!(
        "kernel void {name}({}) {{\n{}{body}}}\n",
        signature.declared.join(", "),
        signature.prologue,
    );
    draft.launch(Launch {
        source: program(&[], &["#pragma OPENCL FP_CONTRACT OFF\n", definitions, &kernel]),
        name,
        arguments: signature.arguments,
        groups: [groups.iter().sum(), 1, 1],
        group_size: [*group_size, 1, 1],
    });
}

/// Takes the parameters of `slots` parts, and has each work-group pick those of its own.
fn shared_signature(parts: &[&Part], groups: &[usize], slots: usize) -> Signature {
    let buffers = 0..parts[0].parameters.buffers.len();
    let mut signature = Signature::default();
    signature
        .prologue
        .extend(buffers.clone().map(|number| format!("    global char *b{number};\n")));
    signature.prologue += "    Values p;\n    Index group = get_group_id(0);\n    ";
    for slot in (0..slots).rev() {
        let part = parts.get(slot).map(|part| &part.parameters);
        if slot > 0 {
            signature.prologue += &format!("if (group >= start{slot}) ");
        }
        signature.prologue += &format!("{{\n        group -= start{slot};\n        p = p{slot};\n");
        for number in buffers.clone() {
            let name = format!("tensor{slot}_{number}");
            signature.prologue += &format!("        b{number} = POINTER(char, {name});\n");
            signature.declared.push(format!("BUFFER({name})"));
            signature
                .arguments
                .push(part.map_or(Argument::NoBuffer, |it| it.buffers[number].into()));
        }
        signature.prologue += if slot > 0 { "    } else " } else { "    }\n" };
        signature.declared.push(format!("const Values p{slot}, const ulong start{slot}"));
        signature.arguments.extend([
            Argument::Value(part.unwrap_or(&parts[0].parameters).values.clone()),
            Argument::value(groups.iter().take(slot).sum::<usize>() as u64),
        ]);
    }
    signature.prologue += "    const Index item = group * get_local_size(0) + get_local_id(0);\n";
    signature
}
