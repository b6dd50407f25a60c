//! Shapes and strides, and all the checked arithmetic on them.

use smallvec::{SmallVec, smallvec};

use crate::error::{Error, Result, error};
use crate::limits::Limits;

/// One entry an axis; no allocation up to rank 4.
pub(crate) type PerAxis<T> = SmallVec<[T; 4]>;

/// How a tensor's cells lie in memory. It never changes what the tensor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryOrder {
    /// Without gaps, the last axis fastest. A tensor that fits several orders has this one.
    RowMajor,
    /// Without gaps, the first axis fastest.
    ColumnMajor,
    /// Without gaps, in another order of the axes.
    Permuted,
    /// Reversed, gapped, overlapping or broadcast.
    Strided,
}

/// Where each cell lies within a span of bytes that starts at the lowest of them.
///
/// Every product and sum of its sizes and strides fits an `isize`, so its users need no checks.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    cells: usize,
    span: usize,
    width: u8,
    order: MemoryOrder,
}

impl Layout {
    #[inline]
    pub fn row_major(shape: PerAxis<usize>, width: usize) -> Result<Self> {
        Limits::new().check_rank(shape.len())?;
        let mut strides: PerAxis<isize> = smallvec![0; shape.len()];
        let (mut bytes, mut cells) = (width as isize, 1);
        for (axis, (&len, stride)) in shape.iter().zip(&mut strides).enumerate().rev() {
            *stride = bytes;
            // Like numpy and ndarray, refuse an empty shape whose other axes overflow.
            let factor = isize::try_from(len.max(1)).ok();
            bytes = factor.and_then(|len| bytes.checked_mul(len)).ok_or_else(|| overflow(axis))?;
            cells *= len;
        }
        let (span, width) = (cells * width, width as u8);
        Ok(Self { shape, strides, cells, span, width, order: MemoryOrder::RowMajor })
    }

    /// The same shape with these strides, in bytes. Those of axes shorter than 2 mean nothing.
    #[inline]
    pub fn with_strides(mut self, strides: impl ExactSizeIterator<Item = isize>) -> Result<Self> {
        if strides.len() != self.shape.len() {
            let (strides, axes) = (strides.len(), self.shape.len());
            return Err(error!(Malformed, "{strides} strides are given for {axes} axes"));
        }
        if self.cells == 0 {
            return Ok(self);
        }
        let mut changed = false;
        for ((own, stride), &len) in self.strides.iter_mut().zip(strides).zip(&self.shape) {
            if len > 1 && *own != stride {
                (*own, changed) = (stride, true);
            }
        }
        if changed {
            self.span = self.measure_span()?;
            self.classify();
        }
        Ok(self)
    }

    /// Axis `i` of the result is axis `order[i]` of this layout. `order` must be a permutation.
    #[cfg(any(feature = "arrow-60", feature = "npy"))]
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        Self::row_major(order.iter().map(|&axis| self.shape[axis]).collect(), self.width())?
            .with_strides(order.iter().map(|&axis| self.strides[axis]))
    }

    fn measure_span(&self) -> Result<usize> {
        let mut span = self.width as isize;
        for (axis, (&len, stride)) in self.shape.iter().zip(&self.strides).enumerate() {
            span = (stride.checked_abs())
                .and_then(|stride| stride.checked_mul(len as isize - 1)?.checked_add(span))
                .ok_or_else(|| error!(Malformed, "the strides overflow").at_axis(axis))?;
        }
        Ok(span as usize)
    }

    /// Finds the order of a layout that is not row-major.
    fn classify(&mut self) {
        let mut fastest_first: PerAxis<usize> =
            (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1).collect();
        fastest_first.sort_by_key(|&axis| self.strides[axis]);
        let dense = fastest_first.iter().try_fold(self.width as isize, |expected, &axis| {
            (self.strides[axis] == expected).then(|| expected * self.shape[axis] as isize)
        });
        self.order = match dense {
            None => MemoryOrder::Strided,
            Some(_) if fastest_first.is_sorted() => MemoryOrder::ColumnMajor,
            Some(_) => MemoryOrder::Permuted,
        };
        if self.order == MemoryOrder::ColumnMajor {
            // Arrow only calls a tensor column-major if its unit axes have these strides too.
            let mut bytes = self.width as isize;
            for (stride, &len) in self.strides.iter_mut().zip(&self.shape) {
                (*stride, bytes) = (bytes, bytes * len as isize);
            }
        }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    #[inline]
    pub fn cells(&self) -> usize {
        self.cells
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.width.into()
    }

    #[inline]
    pub fn order(&self) -> MemoryOrder {
        self.order
    }

    /// The bytes of the cells, laid side by side.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.cells * self.width()
    }

    /// The bytes from the lowest cell to the end of the highest.
    #[inline]
    pub fn span(&self) -> usize {
        self.span
    }

    /// Where in the span the cell `[0, 0, …]` lies: past 0 if an axis is reversed.
    pub fn origin(&self) -> usize {
        let reversed = self.shape.iter().zip(&self.strides).filter(|(_, stride)| **stride < 0);
        reversed.map(|(len, stride)| (len - 1) * stride.unsigned_abs()).sum()
    }

    pub fn index_of(&self, position: usize) -> Vec<usize> {
        index_of(&self.shape, position)
    }
}

/// The index, one entry an axis, of the cell at this row-major position.
pub(crate) fn index_of(shape: &[usize], mut position: usize) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (entry, &len) in index.iter_mut().zip(shape).rev() {
        (*entry, position) = (position % len.max(1), position / len.max(1));
    }
    index
}

#[cold]
fn overflow(axis: usize) -> Error {
    error!(Malformed, "the shape overflows: no memory has that many cells").at_axis(axis)
}

/// A shape from the sizes that an input claims.
#[inline]
pub(crate) fn claimed_shape<S>(
    sizes: impl ExactSizeIterator<Item = S>,
    limits: &Limits,
) -> Result<PerAxis<usize>>
where
    S: Copy + Default + PartialOrd + TryInto<usize> + std::fmt::Display,
{
    limits.check_rank(sizes.len())?;
    let mut shape = PerAxis::new();
    for (axis, size) in sizes.enumerate() {
        if size < S::default() {
            return Err(error!(Malformed, "the size {size} is negative").at_axis(axis));
        }
        shape.push(size.try_into().map_err(|_| overflow(axis))?);
    }
    Ok(shape)
}
