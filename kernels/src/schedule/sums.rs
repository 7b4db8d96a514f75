//! Which reductions a product's store can take.

use super::access::Access;
use super::roots::{Method, Roots};
use crate::emit::extent;
use crate::ir::{Binary, Domain, Graph, Id, Op};
use crate::plan::Target;
use crate::templates::Epilogue;
use crate::tune;

/// Whether a reduction has one result for each column of each block of rows.
pub(super) fn is_by_block(domain: Domain) -> bool {
    domain.chunk == Epilogue::SUMMED_ROWS && domain.length.is_multiple_of(domain.chunk)
}

/// How the `members` of an epilogue that has reductions may read each other, beside element by element.
/// It is `None` if the product's kernel cannot compute them.
pub(super) fn leader(
    graph: &Graph,
    roots: &Roots,
    members: &[Id],
    target: &Target,
) -> Option<Access> {
    let sums = roots.reductions(members);
    let &product = members.iter().find(|&&id| roots.methods[id] == Some(Method::Contraction))?;
    let (size, dtype) = (graph.node(product).size(), graph.node(product).dtype);
    // No member can have a sum, which is complete only when the block is.
    let mut reads = members.iter().flat_map(|&member| &roots.expressions[member].reads);
    let is_plain = sums.len() <= Epilogue::MOST_SUMS
        && reads.all(|read| !sums.contains(&read.id))
        && members.iter().all(|id| sums.contains(id) || extent(graph, *id) == size);
    let inner = is_plain.then(|| tune::summed_columns(target, graph, product, false))??;
    let adds_columns = |&id: &Id| {
        matches!(graph.node(id).op, Op::Reduce(Binary::Add, it) if it.inner == inner)
            && graph.node(id).dtype == dtype
    };
    let leader = Access::Leader { length: Epilogue::SUMMED_ROWS, inner };
    sums.iter().all(adds_columns).then_some(leader)
}
