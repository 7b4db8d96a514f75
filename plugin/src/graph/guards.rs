//! Flattens conditionals that only update variables, such as the one around a loss-scaled update.
//!
//! To choose a branch, TensorFlow must download the predicate, and so wait for the device. Flattened,
//! both branches are in the predicate's cluster, and each of their nodes names its guards: the choices
//! that must hold for its updates to count. If any conditional of a graph resists, none is flattened.

use tf_headers::dtype;
use tf_headers::proto::NodeDef;

use super::branches::{self, Condition};
use super::members::Members;
use super::topology::{Edge, Topology};
use crate::cluster::{self, GUARDS};
use crate::lowering::declaration;

/// The nodes with no conditionals left, if each has its predicate on the device and gives no value.
pub(super) fn flatten(topology: &Topology, members: &Members) -> Option<Vec<NodeDef>> {
    let nodes = topology.nodes;
    let name = |edge: Edge| Edge::name(&nodes[edge.node].name, edge.output);
    let flat = |(number, conditions): (usize, &branches::Conditions)| {
        let mut node = nodes[number].clone();
        let passes = passes_on(&node) || node.op == "Merge";
        let data = topology.data(number).map(|edge| source(topology, edge));
        let data: Vec<Edge> = data.filter(|_| !passes).collect();
        if matches!(&*node.op, "_SwitchN" | "RefSwitch" | "RefMerge")
            || data.iter().any(|edge| nodes[edge.node].op == "Merge")
            || !conditions.is_empty() && declaration(&node.op).is_some_and(|op| op.costly)
        {
            return None;
        }
        let waits = topology.inputs[number].iter().filter(|edge| !data.contains(edge));
        let waits = waits.map(|&edge| Edge { output: None, ..edge });
        node.input = data.iter().copied().chain(waits).map(name).collect();
        if passes {
            (node.op, node.attr) = ("NoOp".into(), Default::default());
        }
        for condition in conditions {
            let &Condition::Chose(predicate, output) = condition else { return None };
            let predicate = source(topology, predicate);
            let facts = &members.0[predicate.node];
            (facts.member && !facts.from_host).then_some(())?;
            if !matches!(&*node.op, "NoOp" | "Const") {
                cluster::add_guard(&mut node, &name(predicate), output == 1);
            }
        }
        Some(node)
    };
    branches::conditions(topology).iter().enumerate().map(flat).collect()
}

/// Whether every guarded node is in a cluster with its predicates. Elsewhere it would run unguarded.
pub(super) fn are_kept(nodes: &[NodeDef], clusters: &[Vec<usize>]) -> bool {
    let guarded = |node: &&NodeDef| node.attr.contains_key(GUARDS);
    let kept = clusters.iter().map(|cluster| {
        let members = || cluster.iter().map(|&member| &nodes[member]);
        let names: rustc_hash::FxHashSet<&str> = members().map(|node| &*node.name).collect();
        let near = |(predicate, _)| names.contains(Edge::parse(predicate).0);
        members().filter(guarded).filter(|node| cluster::guards(node).all(near)).count()
    });
    kept.sum::<usize>() == nodes.iter().filter(guarded).count()
}

/// Whether a node only hands its first input to a branch.
fn passes_on(node: &NodeDef) -> bool {
    let of_variable = || node.attr.get("T").is_some_and(|it| it.type_() == dtype::RESOURCE);
    node.op == "Switch" || node.op == "Identity" && of_variable()
}

/// Where a value comes from, before it is handed to branches.
fn source(topology: &Topology, mut edge: Edge) -> Edge {
    while let Some(from) =
        topology.data(edge.node).next().filter(|_| passes_on(&topology.nodes[edge.node]))
    {
        edge = from;
    }
    edge
}
