//! How a generated product is spread over work-items.

use num_integer::gcd;

use super::THIN_SIDE;
use crate::emit::GROUP_SIZE;
use crate::ir::MatMul;
use crate::plan::Target;

/// A work-item adds more terms than this only if its team cannot grow.
const MOST_TERMS: usize = 256;
/// The same where the weights stay in local memory, which leaves no second pass for a larger team.
const MOST_KEPT_TERMS: usize = 1024;
/// The most totals of a work-item, and the most elements whose loads it has in flight.
const MOST_TOTALS: usize = 16;
const LOADED_ELEMENTS: usize = 128;
/// Within this many neighbours, a team shares its totals with no barrier.
const SUB_GROUP: usize = 32;

pub(super) struct Layout {
    /// The rows and columns of a cell, and the terms of a step.
    pub rows: usize,
    pub columns: usize,
    pub run: usize,
    /// The cells, by slab, band, row and column. A group's cells so share lines of both operands.
    pub cells: [usize; 4],
    pub tile: usize,
    pub team: Option<usize>,
    /// The bands of the right operand that a group keeps in local memory.
    pub kept_bands: usize,
}

fn largest_divisor(size: usize, most: usize) -> usize {
    (1..=most).rev().find(|&it| size.is_multiple_of(it)).unwrap_or(1)
}

impl Layout {
    /// `slabs` says into how many runs of rows the product is cut, if one group computes each.
    pub fn new(target: &Target, product: &MatMul, lanes: usize, slabs: Option<usize>) -> Self {
        let MatMul { m, n, k, a, b, .. } = product;
        let along_k = *k > 1 && if m > n { a.column == 1 } else { b.row == 1 };
        let vector = |size: usize| if size.is_multiple_of(lanes) { lanes } else { 1 };
        let slab_rows = m / slabs.unwrap_or(1);
        let rows = largest_divisor(slab_rows, THIN_SIDE);
        let columns = if *n <= THIN_SIDE { *n } else { vector(*n).min(MOST_TOTALS / rows) };
        let columns = largest_divisor(*n, columns);
        let (run, group_size) = (vector(*k), GROUP_SIZE.min(target.max_group_size));
        let band = gcd(n / columns, if along_k { 4 } else { 8 });
        let cells = [slabs.unwrap_or(1), n / columns / band, slab_rows / rows, band];
        let alone = Self { rows, columns, run, cells, tile: 1, team: None, kept_bands: 0 };
        if target.is_cpu() {
            return alone;
        }

        let (own, steps) = (cells[1..].iter().chain(&product.batch).product::<usize>(), k / run);
        let groups = if slabs.is_some() { 1 } else { target.info().compute_units };
        let filling = 1 << (groups * group_size / own).max(1).ilog2();
        let least = k.div_ceil(MOST_TERMS).max(if along_k { (steps / 2).min(8) } else { 1 });
        let team = filling.max(least.next_power_of_two()).min(1 << steps.ilog2());
        // Neighbouring work-items must read neighbouring memory.
        let mut tile = if along_k { 1 } else { 8.min(group_size) };
        while tile * team > group_size && tile > 2 && own / tile < groups / 2 {
            tile /= 2;
        }
        let tile = if slabs.is_some() { gcd(tile, own) } else { tile };
        Self { tile, team: Some(team.min(group_size / tile)), ..alone }
    }

    /// This layout with all of the right operand in each group's local memory, if `room` elements hold it.
    pub fn keeping_all(&self, product: &MatMul, room: usize) -> Option<Self> {
        (self.columns.is_power_of_two() && product.k * product.n <= room)
            .then_some(Self { kept_bands: self.cells[1], ..*self })
    }

    /// A layout in which each compute unit has one group, whose columns of the right operand fit in
    /// `room` elements.
    pub fn keeping_bands(&self, target: &Target, product: &MatMul, room: usize) -> Option<Self> {
        let (&MatMul { m, n, k, .. }, group_size) =
            (product, GROUP_SIZE.min(target.max_group_size));
        let (rows, across) = (self.rows, n / self.columns);
        let filling = target.info().compute_units * group_size / (m / rows * across);
        let largest = 1 << filling.min(k / self.run).min(group_size).checked_ilog2()?;
        let team = self.team.map(|_| largest);
        let sharers = team.unwrap_or(1);
        (self.columns.is_power_of_two() && k <= sharers * MOST_KEPT_TERMS).then_some(())?;
        // In a wider band, a group reads fewer rows of the left operand.
        let own = group_size / sharers;
        let bands = [8, 4, 2, 1].into_iter().filter(|&it| across.is_multiple_of(it) && it <= own);
        let layouts = bands.map(|band| {
            let in_band = m / rows * band;
            let straddles = !in_band.is_multiple_of(own) && !own.is_multiple_of(in_band);
            let kept_bands = (own.div_ceil(in_band) + usize::from(straddles)).min(across / band);
            let tile = team.map_or(1, |team| band.min((SUB_GROUP / team).max(1)));
            Self { cells: [1, across / band, m / rows, band], tile, team, kept_bands, ..*self }
        });
        layouts.into_iter().find(|layout| layout.kept_elements(k) <= room)
    }

    /// The elements in local memory, for sums of `k` terms.
    pub fn kept_elements(&self, k: usize) -> usize {
        self.kept_bands * self.cells[3] * self.columns * k
    }

    /// The steps that are unrolled, if each term loads this many elements from global memory.
    pub fn unroll(&self, k: usize, loaded: usize) -> usize {
        let Some(team) = self.team else { return 1 };
        let most = (LOADED_ELEMENTS / (loaded * self.run)).clamp(1, 8);
        match (k / self.run).div_ceil(team) {
            long if long >= 4 * most => most,
            short => largest_divisor(short, most),
        }
    }
}
