//! Cutting a problem into tiles and splits: the host's side of grid.cl and sum_splits.cl.

use super::problem::Problem;
use super::source::{Fields, Source};
use crate::ir::DType;
use crate::plan::{Argument, Draft, Launch};
use crate::templates::Epilogue;

/// The most tiles across a band.
const BAND: usize = 16;

/// The tiles of a problem.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid<'p> {
    pub problem: &'p Problem,
    /// The rows and columns of a tile, and the terms that it takes at a time.
    pub tile: [usize; 3],
    band_columns: usize,
    rows: usize,
    bands: usize,
    /// Split-K: into how many parts each sum is cut.
    pub splits: usize,
    /// Terms in each part.
    pub split_terms: usize,
}

impl<'p> Grid<'p> {
    /// Tiles whose sums are cut into at most `splits` parts.
    pub fn new(problem: &'p Problem, tile: [usize; 3], splits: usize) -> Self {
        let (rows, columns) = (problem.m.div_ceil(tile[0]), problem.n.div_ceil(tile[1]));
        let bands = if tile[1] >= 64 { columns.div_ceil(BAND) } else { 1 };
        let split_terms = problem.k.div_ceil(splits).next_multiple_of(tile[2]);
        let splits = problem.k.div_ceil(split_terms);
        Self {
            problem,
            tile,
            band_columns: columns.div_ceil(bands),
            rows,
            bands,
            splits,
            split_terms,
        }
    }

    pub fn tiles(&self) -> usize {
        self.band_columns * self.rows * self.bands * self.splits * self.problem.products
    }

    /// The start of a program whose groups of `items` read vectors of `widths` elements.
    pub fn source(&self, items: usize, widths: [usize; 2], epilogue: &Epilogue) -> Source {
        let problem = self.problem;
        (problem.source(self.tiles().max(self.splits * problem.result_size)))
            .define("ITEMS", items)
            .define("TILE_M", self.tile[0])
            .define("TILE_N", self.tile[1])
            .define("TILE_K", self.tile[2])
            .define("A_WIDTH", widths[0])
            .define("B_WIDTH", widths[1])
            .define("RESULT_WIDTH", four_or_one(problem.n))
            .define("SUMS", epilogue.sums)
            .define("SUMMED_ROWS", Epilogue::SUMMED_ROWS)
            .part(&epilogue.source)
            .part(include_str!("cl/grid.cl"))
    }

    /// The `Problem` and the `Grid`, as a kernel's arguments.
    pub fn geometry(&self, source: &Source) -> [Argument; 2] {
        let Problem { result_size, .. } = self.problem;
        let mut grid = Fields::default();
        grid.divisors([self.band_columns, self.problem.siblings(), self.rows, self.bands]);
        grid.divisors([self.splits]).sizes([self.split_terms, *result_size, self.tiles()]);
        [source.fields(&self.problem.fields()), source.fields(&grid)]
    }

    /// The first arguments of a product's kernel: its [geometry](Self::geometry) and both operands.
    pub fn arguments(&self, source: &Source) -> Vec<Argument> {
        let [problem, grid] = self.geometry(source);
        let [a, b] = [&self.problem.a, &self.problem.b].map(|side| side.operand.buffer.into());
        vec![problem, grid, a, b]
    }

    /// Appends the launch that `kernel` makes for an epilogue, and the sum of its splits.
    pub fn plan(
        &self,
        draft: &mut Draft,
        epilogue: &Epilogue,
        kernel: impl FnOnce(&Epilogue) -> Launch,
    ) {
        let size = [self.splits, self.problem.result_size];
        in_splits(draft, self.problem.dtype(), size, epilogue, kernel);
    }
}

/// The width of the vectors in which runs of `length` elements are moved.
pub(super) fn four_or_one(length: usize) -> usize {
    if length.is_multiple_of(4) { 4 } else { 1 }
}

/// A launch with its work-groups in a row, whose last arguments are the epilogue's.
pub(super) fn launch(
    name: &'static str,
    source: &Source,
    mut arguments: Vec<Argument>,
    epilogue: &Epilogue,
    [groups, items]: [usize; 2],
) -> Launch {
    arguments.extend(epilogue.arguments.iter().cloned());
    let (groups, group_size) = ([groups, 1, 1], [items, 1, 1]);
    Launch { source: source.text().into(), name, arguments, groups, group_size }
}

/// Appends a launch that writes `splits` results of `size` elements one after the other, and gives
/// their sum to `epilogue`.
pub(super) fn in_splits(
    draft: &mut Draft,
    dtype: DType,
    [splits, size]: [usize; 2],
    epilogue: &Epilogue,
    kernel: impl FnOnce(&Epilogue) -> Launch,
) {
    if splits == 1 {
        return draft.launch(kernel(epilogue));
    }
    let dtype = dtype.computed_as();
    let partial = draft.scratch(splits * size * dtype.bytes());
    draft.launch(kernel(&Epilogue::plain(partial, dtype)));

    let width = four_or_one(size);
    let (vectors, items) = (size / width, draft.target.max_group_size.min(256));
    let starved =
        !draft.target.is_cpu() && splits >= 16 && vectors < 512 * draft.target.info().compute_units;
    let lanes = if starved { items.min(16) } else { 1 };
    let source = Source::new(dtype, splits * size)
        .define("WIDTH", width)
        .define("ITEMS", items)
        .define("LANES", lanes)
        .part(&epilogue.source)
        .part(include_str!("cl/sum_splits.cl"));
    let arguments = vec![source.index(vectors), source.index(splits), partial.into()];
    let size = [vectors.div_ceil(items / lanes), items];
    draft.launch(launch("sum_splits", &source, arguments, epilogue, size));
}
