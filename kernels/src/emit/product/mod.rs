//! Generated kernels for small or thin matrix products. Unlike a template, such a kernel computes its
//! operands as it loads them, and can be a phase of a persistent launch.
//!
//! A cell is a few rows and columns of the result, and a team of work-items shares its terms.

mod layout;
mod write;

use self::layout::Layout;
use self::write::ProductWriter;
use super::batch::{Part, Text};
use super::element::Elements;
use super::{Fusion, GROUP_SIZE, kept, team};
use crate::ir::{Binary, Contraction, DType, Graph, Id, MatMul};
use crate::plan::{Policy, Target};

const THIN_SIDE: usize = MatMul::THIN_SIDE;
/// A GPU does this many multiplications in about the time of a launch.
const SMALL_PRODUCT: usize = 1 << 22;
/// In a loop it is worth some more to keep a product off the matrix units, which need launches.
const SMALL_PRODUCT_IN_LOOP: usize = 1 << 25;
/// With its weights in local memory, a compute unit does this many sooner than a loop's launches take.
const KEPT_PRODUCT_PER_UNIT: usize = 1 << 21;

/// Where a product runs, if that is in a persistent launch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement {
    /// Into how many runs of rows it is cut, if one group computes each.
    pub slabs: Option<usize>,
    /// The bytes of local memory in which a group may keep the right operand between iterations.
    pub room: usize,
}

fn multiplications(product: &MatMul) -> usize {
    product.batch.iter().product::<usize>() * product.m * product.n * product.k
}

/// Whether a generated kernel is the better way to compute `contraction`.
pub(crate) fn suits(target: &Target, contraction: &Contraction, in_loop: bool) -> bool {
    let Contraction::MatMul(product) = contraction else { return false };
    let small = if in_loop && target.persists() { SMALL_PRODUCT_IN_LOOP } else { SMALL_PRODUCT };
    (!target.is_cpu() || target.persistent == Policy::Always)
        && product.k <= MatMul::LONGEST_GENERATED_SUM
        && (product.m.min(product.n) <= THIN_SIDE || multiplications(product) <= small)
}

/// Whether a loop's `product` is generated only if its weights stay in local memory.
pub(crate) fn is_large(product: &MatMul) -> bool {
    multiplications(product) > SMALL_PRODUCT_IN_LOOP
}

/// Whether a generated kernel is the better way, if each group has `room` bytes for weights of `dtype`.
pub(crate) fn suits_kept(target: &Target, product: &MatMul, dtype: DType, room: usize) -> bool {
    // Matrix units are twice as fast in 16 bits, and this kernel is not.
    let most = KEPT_PRODUCT_PER_UNIT * target.info().compute_units * dtype.bytes().min(4) / 4;
    let layout = Layout::new(target, product, 4, None);
    multiplications(product) <= most
        && layout.keeping_bands(target, product, room / dtype.bytes()).is_some()
}

/// Whether several cells read each element of an operand of this size.
pub(crate) fn rereads(contraction: &Contraction, size: usize) -> bool {
    !matches!(contraction, Contraction::MatMul(it) if multiplications(it) <= THIN_SIDE * size)
}

/// The product that the node `id` is.
pub(crate) fn matmul(graph: &Graph, id: Id) -> &MatMul {
    graph.node(id).op.matmul().expect("only a matrix product is generated")
}

/// Roughly, the instructions that the product `id` takes.
pub(crate) fn work(graph: &Graph, id: Id) -> usize {
    4 * multiplications(matmul(graph, id))
}

/// Writes the statements for `fusion`: the product `id`, and what follows it elementwise.
pub(crate) fn part(target: &Target, fusion: Fusion, id: Id, placement: Placement) -> Part {
    let (product, node) = (matmul(fusion.graph, id), fusion.graph.node(id));
    let is_wide = fusion.widest_element <= 2 && product.m.min(product.n) <= 2;
    let lanes = if is_wide && product.k.is_multiple_of(8) { 8 } else { 4 };
    let weight_bytes = fusion.graph.node(node.inputs[1]).dtype.bytes();
    let layout = Layout::new(target, product, lanes, placement.slabs);
    let keeping = match placement.slabs {
        Some(_) => layout.keeping_all(product, placement.room / weight_bytes),
        None => layout.keeping_bands(target, product, placement.room / weight_bytes),
    };
    let layout = keeping.unwrap_or(layout);
    let cells = layout.cells.iter().chain(&product.batch).product::<usize>();
    let (body, mut writer) = Elements::write(fusion, |elements| {
        elements.lanes = lanes;
        let cell = team::take_cell(&mut elements.writer, cells, layout.tile, layout.team);
        ProductWriter::new(&mut elements.writer, fusion, id, &layout, &cell).write(elements)
    });

    let group_size = if target.is_cpu() { 4 } else { GROUP_SIZE }.min(target.max_group_size);
    let mut library = team::library(target, group_size);
    library.push(team::combiner(Binary::Add, node.dtype));
    library.extend((layout.kept_bands > 0).then(|| kept::DEFINITIONS.into()));
    let scratch = layout.team.map_or(0, |_| layout.columns * group_size * node.dtype.bytes());
    let (types, own) = (writer.parameters.types(writer.wide), String::new());
    let text = Text { name: "product", group_size, types, library, own, scratch, body };
    let part = team::part(text, writer.parameters, cells, layout.tile, layout.team);
    part.keeping(layout.kept_elements(product.k) * weight_bytes)
}
