//! Linear maps between flat indices, whose axes are cut wherever a composition needs that.

use crate::ir::{Layout, PerAxis, Tensor};

/// Takes a flat index apart into digits of these sizes, and gives `offset + Σ digit · stride`. No
/// size is 1, and no two axes could be one, so equal maps are equal values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Axes {
    /// Each size and stride, from the most significant digit down.
    axes: PerAxis<(usize, usize)>,
    pub offset: usize,
}

impl Axes {
    pub fn new(all: impl IntoIterator<Item = (usize, usize)>, offset: usize) -> Self {
        let mut axes = PerAxis::<(usize, usize)>::new();
        for (size, stride) in all.into_iter().filter(|axis| axis.0 != 1) {
            match axes.last_mut() {
                Some(last) if last.1 == stride * size => *last = (last.0 * size, stride),
                _ => axes.push((size, stride)),
            }
        }
        Self { axes, offset }
    }

    pub fn identity(size: usize) -> Self {
        Self::new([(size, 1)], 0)
    }

    /// The tensor that `view` reads and how, unless it steps backwards.
    pub fn of(view: Tensor<'_>) -> Option<(Tensor<'_>, Self)> {
        let (source, Layout { strides, offset }) = view.layout();
        let forwards = strides.iter().all(|&stride| stride >= 0);
        let axes = view.shape().iter().zip(strides).map(|(&size, stride)| (size, stride as usize));
        forwards.then(|| (source, Self::new(axes, offset as usize)))
    }

    /// A function of the positions in a buffer. Each of `axes` has its size, its stride in the buffer
    /// and its stride in the function, and together they must reach each of `size` positions once.
    pub fn over_buffer(axes: &[[usize; 3]], size: usize, offset: usize) -> Option<Self> {
        let mut axes: Vec<[usize; 3]> = axes.iter().copied().filter(|axis| axis[0] > 1).collect();
        axes.sort_unstable_by_key(|axis| axis[1]);
        let covered =
            axes.iter().try_fold(1, |unit, axis| (axis[1] == unit).then(|| unit * axis[0]));
        (covered == Some(size))
            .then(|| Self::new(axes.iter().rev().map(|it| (it[0], it[2])), offset))
    }

    /// The map back, if this one is a permutation of `size` positions.
    pub fn inverse(&self, size: usize) -> Option<Self> {
        let axes = self.axes.iter().zip(self.units());
        let axes: Vec<_> = axes.map(|(&(size, stride), unit)| [size, stride, unit]).collect();
        Self::over_buffer(&axes, size, 0)
    }

    /// What a step along each axis adds to the flat index.
    pub fn units(&self) -> PerAxis<usize> {
        let rest = |axis: usize| self.axes[axis + 1..].iter().map(|axis| axis.0).product();
        (0..self.axes.len()).map(rest).collect()
    }

    /// This map and then `next`, if that is linear.
    pub fn then(&self, next: &Self) -> Option<Self> {
        let units = next.units();
        let digits = units.iter().zip(&next.axes).map(|(unit, axis)| self.offset / unit % axis.0);
        let mut largest: PerAxis<usize> = digits.collect();
        let start: usize = largest.iter().zip(&next.axes).map(|(digit, axis)| digit * axis.1).sum();
        let mut pieces = Vec::new();
        for &(mut size, mut stride) in self.axes.iter().rev() {
            while size > 1 && stride > 0 {
                let digit = units.iter().position(|&unit| unit <= stride)?;
                let (step, (radix, next_stride)) = (stride / units[digit], next.axes[digit]);
                let fits = (size - 1) * step < radix;
                let taken = if fits { size } else { radix / step };
                let is_whole = fits || radix.is_multiple_of(step) && taken > 1;
                (is_whole && stride.is_multiple_of(units[digit]) && size.is_multiple_of(taken))
                    .then_some(())?;
                largest[digit] += (taken - 1) * step;
                pieces.push((taken, step * next_stride));
                (size, stride) = (size / taken, stride * taken);
            }
            pieces.push((size, 0));
        }
        let carries = largest.iter().zip(&next.axes).any(|(&digit, axis)| digit >= axis.0);
        (!carries).then(|| Self::new(pieces.into_iter().rev(), next.offset + start))
    }

    /// This map with one more axis at its end.
    pub fn with_last(&self, size: usize, stride: usize) -> Self {
        Self::new(self.axes.iter().copied().chain([(size, stride)]), self.offset)
    }

    /// The map without a last axis of this size, and that axis's stride, if it has just one.
    pub fn without_last(&self, size: usize) -> Option<(Self, usize)> {
        let Some((&(last, stride), rest)) = self.axes.split_last().filter(|_| size > 1) else {
            return Some((self.clone(), 1));
        };
        let axes = rest.iter().copied().chain([(last / size, stride * size)]);
        last.is_multiple_of(size).then(|| (Self::new(axes, self.offset), stride))
    }

    /// The stride along each axis of a shape from [`common_shape`].
    pub fn strides(&self, shape: &[usize]) -> PerAxis<usize> {
        let (units, mut unit) = (self.units(), shape.iter().product::<usize>());
        let stride = |&size: &usize| {
            unit /= size;
            let axis = units.iter().position(|&own| own <= unit).filter(|_| size > 1);
            axis.map_or(0, |axis| self.axes[axis].1 * (unit / units[axis]))
        };
        shape.iter().map(stride).collect()
    }
}

/// The source of a view that only permutes it, and where that has each of the view's elements.
pub(super) fn permutation(view: Tensor<'_>) -> Option<(Tensor<'_>, Axes)> {
    let (source, axes) = Axes::of(view)?;
    (source.size() == view.size() && axes.inverse(view.size()).is_some()).then_some((source, axes))
}

/// The fewest axes of `size` elements along which each of `maps` has a stride, if there are such.
pub(super) fn common_shape<'a>(
    size: usize,
    maps: impl IntoIterator<Item = &'a Axes>,
) -> Option<Vec<usize>> {
    let mut units: Vec<usize> = maps.into_iter().flat_map(Axes::units).chain([1, size]).collect();
    units.sort_unstable();
    units.dedup();
    let axis = |pair: &[usize]| pair[1].is_multiple_of(pair[0]).then(|| pair[1] / pair[0]);
    units.windows(2).rev().map(axis).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(map: &Axes, index: usize) -> usize {
        let steps =
            map.axes.iter().zip(map.units()).map(|(axis, unit)| index / unit % axis.0 * axis.1);
        map.offset + steps.sum::<usize>()
    }

    /// A permutation of 72 positions, with some axes broadcast unless it must be `whole`.
    fn random(rng: &mut fastrand::Rng, whole: bool) -> Axes {
        let mut sizes = [2, 2, 2, 3, 3];
        rng.shuffle(&mut sizes);
        let mut axes = [0, 1, 2, 3, 4].map(|it| (sizes[it], sizes[it + 1..].iter().product()));
        axes.swap(rng.usize(..5), rng.usize(..5));
        Axes::new(axes.map(|it| if whole || rng.u8(..4) > 0 { it } else { (it.0, 0) }), 0)
    }

    #[test]
    fn compositions_inverses_and_strides_give_the_same_indices() {
        let (mut rng, mut composed) = (fastrand::Rng::with_seed(0), 0);
        for _ in 0..2000 {
            let (first, second) = (random(&mut rng, false), random(&mut rng, false));
            if let Some(both) = first.then(&second) {
                assert!((0..72).all(|it| apply(&both, it) == apply(&second, apply(&first, it))));
                composed += 1;
            }
            if let Some(shape) = common_shape(72, [&first, &second]) {
                assert_eq!(Axes::new(shape.iter().copied().zip(first.strides(&shape)), 0), first);
            }
            let whole = random(&mut rng, true);
            assert_eq!(whole.then(&whole.inverse(72).unwrap()), Some(Axes::identity(72)));
        }
        assert!(composed > 500);
    }
}
