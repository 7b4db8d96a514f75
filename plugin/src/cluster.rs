//! The op that stands for a cluster of nodes, and the form in which it carries them.
//!
//! Its inputs are variables, then tensors in host memory, then tensors on the device; its outputs
//! are in host memory, then on the device. The attribute `body` is a serialized graph: its first
//! node stands for the inputs, its last reads the outputs, and the members lie between, in order.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tf_headers::dtype::DataType;
use tf_headers::proto::{AttrValue, GraphDef, Message, NodeDef};
use tf_headers::{OpDefinition, Registration};

use crate::graph::Edge;
use crate::lowering::{Body, Error, Result, Signature, Source, Step};
use crate::{DEVICE_TYPE, dump};

/// The op's name. The underscore keeps it out of users' graphs and saved models.
pub(crate) const OP: &str = "_OpenCLCluster";
/// The name by which members read the cluster's inputs.
pub(crate) const INPUTS: &str = "$inputs";

/// The attribute in which a member that is an assertion has the strings of its message.
pub(crate) const ASSERTION_TEXTS: &str = "_opencl_texts";

/// The attribute in which a member names predicates, each after `+` or `-` for the value it needs.
pub(crate) const GUARDS: &str = "_opencl_guards";

/// Makes a member's updates of variables depend on the value of another member's output.
pub(crate) fn add_guard(node: &mut NodeDef, predicate: &str, value: bool) {
    let guard = format!("{}{predicate}", if value { '+' } else { '-' });
    node.attr.entry(GUARDS.into()).or_default().mut_list().s.push(guard.into_bytes());
}

/// What [`add_guard`] has added.
pub(crate) fn guards(node: &NodeDef) -> impl Iterator<Item = (&str, bool)> {
    let guards = node.attr.get(GUARDS).into_iter().flat_map(|guards| &guards.list().s);
    guards.filter_map(|guard| Some((str::from_utf8(guard.get(1..)?).ok()?, guard[0] == b'+')))
}

/// Adds the op to TensorFlow, and returns what its kernel must be registered with.
pub(crate) fn define() -> tf_headers::Result<Registration> {
    let definition = OpDefinition {
        name: OP,
        attributes: &[
            "N: int >= 0",
            "Thost: list(type) >= 0",
            "Targs: list(type) >= 0",
            "Thost_results: list(type) >= 0",
            "Tresults: list(type) >= 0",
            "body: string",
        ],
        inputs: &["variables: N * resource", "host: Thost", "args: Targs"],
        outputs: &["host_results: Thost_results", "results: Tresults"],
        stateful: true,
    };
    definition.register()?;
    let host = ["variables", "host", "host_results"].into_iter();
    Ok(host.fold(Registration::new(OP, DEVICE_TYPE), Registration::host_memory))
}

/// What a cluster's node is made from.
pub(crate) struct Parts {
    /// The members, whose inputs name each other and [`INPUTS`].
    pub members: Vec<NodeDef>,
    /// The members' outputs that are the cluster's.
    pub outputs: Vec<String>,
    pub variable_count: usize,
    /// The types of the host inputs, the device inputs, the host outputs and the device outputs.
    pub dtypes: [Vec<DataType>; 4],
}

/// The node for a cluster, as yet with no inputs or device.
pub(crate) fn node(Parts { members, outputs, variable_count, dtypes }: Parts) -> Result<NodeDef> {
    let first = NodeDef { name: INPUTS.into(), ..NodeDef::default() };
    let last = NodeDef { name: "$outputs".into(), input: outputs, ..NodeDef::default() };
    let nodes = [first].into_iter().chain(members).chain([last]).collect();
    let graph = GraphDef { node: nodes, ..GraphDef::default() };
    dump::graph("cluster", &graph);
    let body = graph.write_to_bytes().map_err(tf_headers::Error::from)?;
    // A session keeps one kernel for each name of a stateful node, over all of its graphs.
    let name = format!("opencl_cluster_{:016x}", FxBuildHasher.hash_one(&body));
    let mut node = NodeDef { name, op: OP.into(), ..NodeDef::default() };
    let mut set = |name: &str, fill: &dyn Fn(&mut AttrValue)| {
        fill(node.attr.entry(name.into()).or_default());
    };
    set("N", &|value| value.set_i(variable_count as i64));
    set("body", &|value| value.set_s(body.clone()));
    for (name, dtypes) in ["Thost", "Targs", "Thost_results", "Tresults"].into_iter().zip(dtypes) {
        set(name, &|value| value.mut_list().type_ = dtypes.clone());
    }
    Ok(node)
}

/// The members that a node carries, which may come from a file and so be damaged.
pub(crate) fn body(node: &NodeDef) -> Result<Body> {
    let bytes = node.attr.get("body").map_or(&[][..], AttrValue::s);
    let mut nodes = GraphDef::parse_from_bytes(bytes).map_err(tf_headers::Error::from)?.node;
    let outputs = nodes.pop().unwrap_or_default();
    let mut positions = FxHashMap::<String, usize>::default();
    let source = |input: &str, positions: &FxHashMap<String, usize>| {
        let source = match Edge::parse(input) {
            (INPUTS, position) => position.map(Source::Argument),
            (name, output) => (positions.get(name).zip(output))
                .map(|(&step, output)| Source::Result { step, output }),
        };
        source.ok_or_else(|| Error::invalid(format!("{input} is read from outside its cluster")))
    };
    let sources = |node: &NodeDef, positions: &_| -> Result<Vec<Source>> {
        node.input.iter().map(|input| source(input, positions)).collect()
    };
    let mut steps = Vec::new();
    for member in nodes.into_iter().skip(1) {
        let inputs = sources(&member, &positions)?;
        let guards = guards(&member).map(|(name, value)| Ok((source(name, &positions)?, value)));
        let guards = guards.collect::<Result<_>>()?;
        positions.insert(member.name.clone(), steps.len());
        steps.push(Step::new(member, inputs, guards)?);
    }
    let body = Body { steps, outputs: sources(&outputs, &positions)?, is_cluster: true };
    body.check_types(&Signature::of_registered(node)?)?;
    Ok(body)
}
