//! The rule that fuses attention: a product, a softmax of its elements, and products of the result.
//!
//! Nothing here knows how a library writes attention or its gradient. `region` collects every node
//! that has an element for each score. If all that is wanted of them are sums with vectors, `passes`
//! has kernels compute the nodes again, tile by tile, in each sum.

mod frame;
mod function;
mod mask;
mod passes;
mod region;
mod weights;

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use self::frame::Frame;
use self::mask::MaskOps;
use self::passes::Passes;
use self::region::{Region, Search};
use self::weights::is_reciprocal;
use super::Live;
use super::readers::Readers;
use crate::ir::{Attention, Binary, Blocks, DType, Id, Loop, Op, Tensor, Unary};
use crate::plan::{Policy, Target};
use crate::templates::attention::suits_matrix_units;
use crate::tune;

/// With fewer keys than this, most of a tile would be padding.
const FEWEST_KEYS: usize = 32;
/// The portable kernel is often slower than the separate ops, so it takes only this many scores, for
/// the sake of their memory.
const FEWEST_PORTABLE_SCORES: usize = 1 << 25;
/// With fewer blocks for each batch, to look at the mask first costs more than it saves.
const FEWEST_BLOCKS: usize = 16;

/// Why an attention is not fused.
type Refusal = &'static str;

impl Readers {
    /// The type to which every reader casts `value`, or else its own.
    fn wanted_dtype(&self, value: Tensor) -> DType {
        let wanted =
            self.of(value.id()).map(|reader| match reader.map(|id| value.graph().tensor(id)) {
                Some(reader) if reader.node().op == Op::Cast => reader.dtype(),
                Some(reader) if matches!(reader.node().op, Op::View(_)) => {
                    self.wanted_dtype(reader)
                }
                _ => value.dtype(),
            });
        wanted.reduce(|a, b| if a == b { a } else { value.dtype() }).unwrap_or(value.dtype())
    }
}

/// The scores of an attention are never stored.
pub(super) fn fuse<'g>(live: &Live<'_, 'g>) -> Vec<Tensor<'g>> {
    let graph = live.graph;
    let is_candidate = |it: &Tensor| {
        it.node().op == Op::Unary(Unary::Exp) && live.target.attention != Policy::Never
    };
    let (readers, origin) = (LazyCell::new(|| Readers::new(live)), graph.current_origin());
    let mut replaced = FxHashMap::default();
    for exp in live.nodes.iter().map(|&id| graph.tensor(id)).filter(is_candidate) {
        let Some(search @ Search { is_batched, .. }) = Search::new(exp) else { continue };
        // At best, the scores are 16-bit numbers and have many queries.
        if !pays(live.target, DType::F16, usize::MAX, search.region()) {
            continue;
        }
        graph.set_origin(graph.origin(exp.id()));
        match search.run(&readers).and_then(|region| replacements(live, &readers, region)) {
            Ok(found) => replaced.extend(found),
            Err(reason) if is_batched => (live.refuse)(graph.origin(exp.id()), reason),
            Err(_) => {}
        }
    }
    graph.set_origin(origin);
    graph.redirect(live.values, live.nodes, &replaced).unwrap_or_else(|| live.values.to_vec())
}

fn replacements<'g>(
    live: &Live<'_, 'g>,
    readers: &Readers,
    mut region: Region<'g>,
) -> Result<Vec<(Id, Tensor<'g>)>, Refusal> {
    let (graph, keys) = (live.graph, region.keys);
    let scores = region.scores.iter_mut().flat_map(|it| [&mut it.query, &mut it.key]);
    let mut dtypes = Vec::new();
    let mut is_narrow = true;
    for operand in scores.chain(region.consumers.iter_mut().map(|it| &mut it.values)) {
        operand.look_through_views(keys);
        dtypes.push(operand.source.dtype());
        is_narrow &= operand.width <= Attention::WIDEST;
    }
    if region.consumers.is_empty() {
        return Ok(Vec::new());
    }
    check_loops(live, &region)?;
    if !is_narrow {
        return Err("the attention's heads are wider than 256");
    }
    let is_total = |it: &&region::RowReduction| {
        it.op == Binary::Add && region::uncast(it.input).id() == region.exp.id()
    };
    let total =
        region.reductions.iter().find(is_total).ok_or("the attention has no softmax")?.result;

    let steps = MaskOps::of(&region);
    let frame = Frame::new(&region, &steps.maps(&region))?;
    let dtype = if dtypes.iter().all(|&it| it == dtypes[0]) { dtypes[0] } else { DType::F32 };
    if !pays(live.target, dtype, frame.shape[frame.query_axis()], &region) {
        return Ok(Vec::new());
    }
    let blocks: usize =
        frame.shape[frame.query_axis()..].iter().map(|it| it.div_ceil(Blocks::SIDE)).product();
    let passes = Passes {
        region: &region,
        frame: &frame,
        mask: (blocks >= FEWEST_BLOCKS).then(|| steps.mask(&region, &frame)).flatten(),
        total,
        dtype,
        compute_units: live.target.info().compute_units,
        result_dtype: &|product| readers.wanted_dtype(product),
    };
    let (mut replaced, reciprocal) = passes.run()?;
    // A reshape may lie between the two.
    let near = |id: Id| readers.of(id).flatten();
    let reciprocals = near(total.id()).flat_map(|id| near(id).chain([id]));
    let reciprocals = reciprocals.filter(|&id| is_reciprocal(graph.tensor(id), total));
    replaced.extend(reciprocals.map(|id| (id, reciprocal)));
    Ok(replaced)
}

fn pays(target: &Target, dtype: DType, queries: usize, region: &Region) -> bool {
    let is_large = region.exp.size() >= FEWEST_PORTABLE_SCORES;
    target.attention == Policy::Always
        || region.keys >= FEWEST_KEYS
            && (is_large || suits_matrix_units(&tune::hardware(target), dtype, queries))
}

/// Passes share their statistics and their kernels, so all must run in the same iterations.
fn check_loops(live: &Live, region: &Region) -> Result<(), Refusal> {
    let (graph, exp) = (live.graph, region.exp);
    let has_softmax = |this: &Loop| {
        this.level + 1 == exp.depth()
            && this.body(this.carried.iter().map(|it| it.next)).contains(&exp.id())
    };
    let loops =
        || live.nodes.iter().filter_map(|&id| Loop::of(graph.tensor(id))).filter(has_softmax);
    let is_level = region.consumers.iter().all(|it| it.node.depth() == exp.depth());
    let is_shared = exp.depth() > 0 && region.consumers.len() > 1 && loops().count() > 1;
    if is_level && !is_shared {
        Ok(())
    } else {
        Err("the attention's parts are in different loops")
    }
}
