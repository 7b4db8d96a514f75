//! Which of a loop's products may keep their right operands in local memory, and in how much of it.

use rustc_hash::FxHashMap;

use super::outline::Region;
use super::roots::holder;
use crate::emit::{kept, product};
use crate::ir::{Id, MatMul, Op};
use crate::plan::Target;
use crate::tune;

/// The products of a loop's body whose weights no iteration changes.
#[derive(Default)]
pub(super) struct Weights {
    /// The bytes of local memory that each may have, if all groups share every product.
    shares: FxHashMap<Id, usize>,
    /// The bytes for all of them.
    room: usize,
    /// Those that would be templates, if their weights had to be read in each iteration.
    pub large: Vec<Id>,
}

impl Weights {
    pub fn of(region: &Region, target: &Target) -> Self {
        let graph = &region.graph;
        let Some(iterated) = region.iterated.as_ref().filter(|_| target.persists()) else {
            return Self::default();
        };
        let is_fixed = |id: Id| matches!(graph.node(id).op, Op::Input { slot, .. } if !iterated.changes(region, id, slot));
        let weighted = |id: Id| -> Option<(Id, &MatMul, _)> {
            let product = graph.node(id).op.matmul()?;
            let weights = holder(graph, graph.node(id).inputs[1]);
            (product.batch.is_empty() && is_fixed(weights))
                .then(|| (id, product, graph.node(weights).dtype))
        };
        let products: Vec<_> = (0..graph.node_count()).filter_map(weighted).collect();
        if products.is_empty() || !region.loops.is_empty() {
            return Self::default();
        }
        let (room, all) = (kept::room(target), products.iter().map(|it| it.1.k * it.1.n));
        let all: usize = all.sum();
        let shares: FxHashMap<_, _> =
            products.iter().map(|&(id, it, _)| (id, room * (it.k * it.n) / all)).collect();
        let large = products.into_iter().filter(|&(id, it, dtype)| {
            product::is_large(it)
                && product::suits_kept(target, it, dtype, shares[&id])
                && tune::has_grid_barrier(target)
        });
        Self { large: large.map(|it| it.0).collect(), shares, room }
    }

    pub fn is_empty(&self) -> bool {
        self.shares.is_empty()
    }

    /// Where the product `id` runs. A group that owns a slab shares its room only within its strand.
    pub fn placement(&self, id: Id, slabs: Option<usize>) -> product::Placement {
        let share = self.shares.get(&id).map(|&it| if slabs.is_some() { self.room } else { it });
        product::Placement { slabs, room: share.unwrap_or(0) }
    }
}
