//! Which elements of one node another reads.

use crate::ir::{Id, Layout};

/// How the index that is read follows from the index that is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    /// The two are equal, and so are the sizes.
    Same,
    /// `[outer, inner]` is repeated along the middle axis of `[outer, length, inner]`.
    Broadcast {
        length: usize,
        inner: usize,
    },
    /// The first position of that middle axis stands for all of them, in a source of the same size.
    Leader {
        length: usize,
        inner: usize,
    },
    /// One number of each pair, as for the real or the imaginary parts.
    Part,
    Other,
    /// Nothing is read: the node's buffer is taken over, or copied before the kernel runs.
    Base,
}

/// A node that is read, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Read {
    pub id: Id,
    pub access: Access,
}

impl Access {
    /// How a view reads its source.
    pub fn of_view(layout: &Layout, shape: &[usize], source_size: usize) -> Self {
        if layout.is_reshape(shape, source_size) {
            return Self::Same;
        }
        let (outer, length, inner) = match layout.merged(shape)[..] {
            [(pairs, 2)] if 2 * pairs == source_size => return Self::Part,
            [(length, 0)] => (1, length, 1),
            [(length, 0), (inner, 1)] => (1, length, inner),
            [(outer, 1), (length, 0)] => (outer, length, 1),
            [(outer, step), (length, 0), (inner, 1)] if step == inner as i64 => {
                (outer, length, inner)
            }
            [(outer, step), (length, 0), (inner, 1)]
                if (step, layout.offset) == ((length * inner) as i64, 0)
                    && outer * length * inner == source_size =>
            {
                return Self::Leader { length, inner };
            }
            _ => return Self::Other,
        };
        if outer * inner == source_size { Self::Broadcast { length, inner } } else { Self::Other }
    }

    /// This access, of a node that itself reads by `next`.
    pub fn then(self, next: Self) -> Self {
        match (self, next) {
            (Self::Same, access) | (access, Self::Same) => access,
            _ => Self::Other,
        }
    }
}
