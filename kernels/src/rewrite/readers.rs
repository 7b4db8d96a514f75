//! The edges of the live graph, backwards.

use smallvec::SmallVec;

use super::Live;
use crate::ir::Id;

/// The live nodes that read each node. `None` stands for the caller.
pub(super) struct Readers(Vec<SmallVec<[Option<u32>; 2]>>);

impl Readers {
    pub fn new(live: &Live) -> Self {
        let mut readers = vec![SmallVec::new(); live.graph.node_count()];
        live.values.iter().for_each(|value| readers[value.id()].push(None));
        for &id in live.nodes {
            for &input in &live.graph.node(id).inputs {
                if readers[input].last() != Some(&Some(id as u32)) {
                    readers[input].push(Some(id as u32));
                }
            }
        }
        Self(readers)
    }

    pub fn of(&self, id: Id) -> impl Iterator<Item = Option<Id>> + use<'_> {
        self.0[id].iter().map(|reader| reader.map(|id| id as Id))
    }
}
