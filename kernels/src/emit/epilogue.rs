//! Epilogues: the work that follows a template, inside the template's kernel.

use super::Fusion;
use super::code::Value;
use super::element::{Elements, component};
use super::index::Index;
use crate::ir::{DType, Id, Op};
use crate::plan::Draft;
use crate::templates::Epilogue;

/// A function of an epilogue.
struct Function {
    name: String,
    /// Those after `EPILOGUE_PARAMS`.
    parameters: String,
    body: String,
}

/// The epilogue that takes the elements of the member `result`, and computes the other members. Those in
/// `sums` add up each column of each block of rows, and the rest are elementwise.
pub(crate) fn epilogue(draft: &mut Draft, fusion: Fusion, result: Id, sums: &[Id]) -> Epilogue {
    let (functions, mut writer) = Elements::write(fusion, |elements| {
        elements.writer.reach(fusion.graph.node(result).size());
        match sums {
            [] => [1, 2, 4].map(|lanes| by_index(elements, fusion, result, lanes)).into(),
            _ => by_block(elements, fusion, result, sums),
        }
    });
    let mut source = writer.parameters.definitions(writer.wide);
    // The other half is the template's.
    let room = draft.target.info().max_parameter_bytes / 2;
    let signature = writer.parameters.signature(room);
    source += &format!("#define EPILOGUE_PARAMS {}\n", signature.declared);
    source += &format!("#define EPILOGUE_ARGS {}\n", signature.passed);
    for Function { name, parameters, body } in functions {
        source += &format!(
            "static inline void {name}(EPILOGUE_PARAMS, {parameters}) {{\n\
             #pragma OPENCL FP_CONTRACT OFF\n{}{body}}}\n",
            signature.prologue,
        );
    }
    Epilogue {
        source,
        arguments: writer.parameters.arguments(draft, &writer.parameters.buffers, room),
        rounds_to: first_rounding(fusion, result),
        sums: sums.len(),
    }
}

/// The index below `count` that is a parameter over `unit`.
fn parameter(elements: &mut Elements, name: &str, unit: usize, count: usize) -> Index {
    let value = elements.writer.code.define("Index", false, format!("(Index){name} / {unit}"));
    elements.writer.atom(value, count)
}

/// The function for `lanes` neighbours.
fn by_index(elements: &mut Elements, fusion: Fusion, result: Id, lanes: usize) -> Function {
    let node = fusion.graph.node(result);
    elements.lanes = lanes;
    if lanes <= node.size() {
        let first = parameter(elements, "index", lanes, node.size() / lanes) * lanes as i64;
        let enter = |elements: &mut Elements, lane| {
            let value = Value::fixed("value");
            let value = if lanes == 1 { value } else { component(&value, lane) };
            elements.given.insert(result, value);
        };
        elements.store(fusion.members, &first, lanes, enter, "");
    }
    let parameters = format!("ulong index, {} value", node.dtype.c_vector(lanes));
    Function { name: format!("epilogue{lanes}"), parameters, body: elements.next_function() }
}

/// The functions `epilogue_sums` and `store_sums`.
fn by_block(elements: &mut Elements, fusion: Fusion, result: Id, sums: &[Id]) -> Vec<Function> {
    const LANES: usize = 4;
    let (graph, rows) = (fusion.graph, Epilogue::SUMMED_ROWS);
    let Op::Reduce(_, domain) = graph.node(sums[0]).op else { unreachable!("a sum reduces") };
    let (columns, blocks) = (domain.inner, domain.narrow_size() / domain.inner);
    let corner = |elements: &mut Elements, rows: usize| {
        parameter(elements, "block", 1, blocks) * (rows * columns) as i64
            + parameter(elements, "column", LANES, columns / LANES) * LANES as i64
    };
    elements.lanes = LANES;
    let leader = corner(elements, rows);
    let first = leader.clone() + parameter(elements, "row", 1, rows) * columns as i64;
    for lane in 0..LANES {
        for (index, name) in [(&leader, "leader"), (&first, "value")] {
            elements.assume(
                result,
                index.clone() + lane as i64,
                component(&Value::fixed(name), lane),
            );
        }
    }
    for (number, &sum) in sums.iter().enumerate() {
        let term = |lane| elements.value(graph.node(sum).inputs[0], &(first.clone() + lane)).text;
        let terms = (0..LANES as i64).map(term).collect::<Vec<_>>().join(", ");
        elements.writer.code.line(false, format_args!("totals[{number}] += (float4)({terms});"));
    }
    let others: Vec<Id> = fusion.members.iter().copied().filter(|id| !sums.contains(id)).collect();
    elements.store(&others, &first, LANES, |_, _| (), "");
    let adding = Function {
        name: "epilogue_sums".into(),
        parameters:
            "ulong block, uint row, ulong column, float4 value, float4 leader, float4 *totals"
                .into(),
        body: elements.next_function(),
    };

    let first = corner(elements, 1);
    let enter = |elements: &mut Elements, lane| {
        for (number, &sum) in sums.iter().enumerate() {
            elements.given.insert(sum, Value::fixed(format!("totals[{number}].s{lane}")));
        }
    };
    elements.store(sums, &first, LANES, enter, "");
    let parameters = "ulong block, ulong column, const float4 *totals".into();
    vec![adding, Function { name: "store_sums".into(), parameters, body: elements.next_function() }]
}

/// The 16-bit type through which all members get the elements of `result`, if there is one.
fn first_rounding(Fusion { graph, members, stored, .. }: Fusion, result: Id) -> Option<DType> {
    let is_result = |id: Id| graph.tensor(id).unreshaped().id() == result;
    let is_computed = |id: Id| id > result && (members.contains(&id) || !stored.contains_key(&id));
    let nodes = graph.reach(members.iter().copied(), is_computed);
    let users =
        nodes.into_iter().filter(|&id| is_computed(id) && !is_result(id)).map(|id| graph.node(id));
    let users = users.filter(|user| user.inputs.iter().any(|&input| is_result(input)));
    let mut types =
        users.map(|user| Some(user.dtype).filter(|it| user.op == Op::Cast && it.is_half()));
    let first = types.next()?;
    let is_stored = members.iter().any(|id| is_result(*id) && stored.contains_key(id));
    first.filter(|_| !is_stored && types.all(|other| other == first))
}
