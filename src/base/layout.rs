//! Shapes and strides, and all the checked arithmetic on them.

use smallvec::SmallVec;

use crate::base::{Error, Limits, Result, error};

/// One entry an axis; no allocation up to rank 4.
pub(crate) type PerAxis<T> = SmallVec<[T; 4]>;

/// How a tensor's elements lie in memory. It never changes what the tensor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryOrder {
    /// Without gaps, the last axis fastest. A tensor that fits several orders has this one.
    RowMajor,
    /// The elements have no gaps, and the first axis is the fastest.
    ColumnMajor,
    /// The elements have no gaps, and the axes are in another order.
    Permuted,
    /// Reversed, gapped, overlapping or broadcast.
    Strided,
}

/// Where each element lies within a span of bytes that starts at the lowest of them.
///
/// Every product and sum of its sizes and strides fits an `isize`, so its users need no checks.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    shape: PerAxis<usize>,
    elements: usize,
    width: usize,
    /// None if it is row-major. That keeps a tensor small enough to move in a few instructions.
    custom: Option<std::sync::Arc<Custom>>,
}

#[derive(Clone, Debug)]
struct Custom {
    strides: PerAxis<isize>,
    span: usize,
    order: MemoryOrder,
}

impl Layout {
    #[inline(always)]
    pub fn row_major(shape: PerAxis<usize>, width: usize) -> Result<Self> {
        Limits::new().check_rank(shape.len())?;
        let elements = count_elements(&shape, width).map_err(overflow)?;
        Ok(Self { shape, elements, width, custom: None })
    }

    /// As [`row_major`](Self::row_major), for the first `rank` of `lens`, whose others are 1. An
    /// array of a fixed size can stay in registers. It must have a [`byte_len_of`](Self::byte_len_of).
    #[inline(always)]
    pub fn low_rank(lens: [usize; 4], rank: usize, width: usize) -> Self {
        let elements = count_elements(&lens, width).unwrap_or(0);
        Self {
            shape: PerAxis::from_buf_and_len(lens, rank.min(lens.len())),
            elements,
            width,
            custom: None,
        }
    }

    /// The bytes of a shape's elements, unless a layout would refuse it.
    #[inline(always)]
    pub fn byte_len_of(shape: &[usize], width: usize) -> Option<usize> {
        count_elements(shape, width).ok().map(|elements| elements * width)
    }

    /// A row-major layout's shape with these strides, in bytes. Those of axes shorter than 2 mean
    /// nothing.
    #[inline]
    pub fn with_strides(
        self,
        strides: impl ExactSizeIterator<Item = isize> + DoubleEndedIterator + Clone,
    ) -> Result<Self> {
        if strides.len() != self.shape.len() {
            let (strides, axes) = (strides.len(), self.shape.len());
            return Err(error!(Malformed, "{strides} strides are given for {axes} axes"));
        }
        if self.elements == 0
            || self.is_dense(self.shape.iter().copied().zip(strides.clone()).rev())
        {
            return Ok(self);
        }
        let custom = Some(self.customised(strides.collect())?.into());
        Ok(Self { custom, ..self })
    }

    /// Axis `i` of the result is axis `order[i]` of this layout. `order` must be a permutation.
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        let strides = self.strides();
        Self::row_major(order.iter().map(|&axis| self.shape[axis]).collect(), self.width)?
            .with_strides(order.iter().map(|&axis| strides[axis]))
    }

    /// Whether axes of these lengths and strides leave no gaps, with the fastest first.
    #[inline]
    fn is_dense(&self, axes: impl Iterator<Item = (usize, isize)>) -> bool {
        let step = |bytes: isize, (len, stride)| {
            (len == 1 || stride == bytes).then(|| bytes * len as isize)
        };
        { axes }.try_fold(self.width as isize, step).is_some()
    }

    fn customised(&self, mut strides: PerAxis<isize>) -> Result<Custom> {
        let (mut span, mut column_major) = (self.width as isize, self.width as isize);
        for (axis, (&len, stride)) in self.shape.iter().zip(&mut strides).enumerate() {
            if len == 1 {
                // Arrow only calls a tensor column-major if its unit axes agree.
                *stride = column_major;
            }
            column_major *= len as isize;
            span = (stride.checked_abs())
                .and_then(|stride| stride.checked_mul(len as isize - 1)?.checked_add(span))
                .ok_or_else(|| error!(Malformed, "the strides overflow").at_axis(axis))?;
        }
        let mut axes: PerAxis<_> =
            self.shape.iter().copied().zip(strides.iter().copied()).collect();
        let order = if self.is_dense(axes.iter().copied()) {
            MemoryOrder::ColumnMajor
        } else {
            axes.sort_by_key(|(_, stride)| *stride);
            if self.is_dense(axes.into_iter()) {
                MemoryOrder::Permuted
            } else {
                MemoryOrder::Strided
            }
        };
        Ok(Custom { strides, span: span as usize, order })
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn strides(&self) -> PerAxis<isize> {
        if let Some(custom) = &self.custom {
            return custom.strides.clone();
        }
        let mut strides: PerAxis<isize> = self.row_major_strides_from_last().collect();
        strides.reverse();
        strides
    }

    /// The strides that the elements have once they are gathered, the last axis's first.
    #[inline]
    pub fn row_major_strides_from_last(&self) -> impl Iterator<Item = isize> {
        let mut bytes = self.width as isize;
        self.shape.iter().rev().map(move |&len| {
            let stride = bytes;
            bytes *= len.max(1) as isize;
            stride
        })
    }

    #[inline]
    pub fn element_count(&self) -> usize {
        self.elements
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline]
    pub fn order(&self) -> MemoryOrder {
        self.custom.as_ref().map_or(MemoryOrder::RowMajor, |custom| custom.order)
    }

    /// The bytes of the elements, laid side by side.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.elements * self.width
    }

    /// The bytes from the lowest element to the end of the highest.
    #[inline]
    pub fn span(&self) -> usize {
        self.custom.as_ref().map_or(self.byte_len(), |custom| custom.span)
    }

    /// Where in the span the element `[0, 0, …]` lies: past 0 if an axis is reversed.
    pub fn origin(&self) -> usize {
        let reversed = self.shape.iter().zip(self.strides()).filter(|(_, stride)| *stride < 0);
        reversed.map(|(len, stride)| (len - 1) * stride.unsigned_abs()).sum()
    }

    pub fn index_of(&self, position: usize) -> Vec<usize> {
        index_of(&self.shape, position)
    }

    /// The same shape in row-major order.
    pub fn gathered(&self) -> Self {
        Self { shape: self.shape.clone(), custom: None, ..*self }
    }

    /// Whole slabs along one axis, from the one that has the element at this row-major `position`: as
    /// many as have at most `max_elements` and span at most `max_span`, but at least one element.
    pub fn window(&self, position: usize, max_elements: usize, max_span: usize) -> Result<Window> {
        let (index, strides) = (self.index_of(position), self.strides());
        let mut shape: PerAxis<usize> = self.shape.iter().map(|_| 1).collect();
        let (mut elements, mut span, mut cut) = (1, self.width, 0);
        for axis in (0..self.shape.len()).rev() {
            let (len, step) = (self.shape[axis], strides[axis].unsigned_abs());
            let steps = max_span.saturating_sub(span).checked_div(step).unwrap_or(len);
            let fitting = (max_elements / elements).clamp(1, steps.saturating_add(1));
            if fitting < len {
                (shape[axis], cut) = (fitting.min(len - index[axis]), axis + 1);
                break;
            }
            (shape[axis], elements, span) = (len, elements * len, span + (len - 1) * step);
        }
        let corner: isize = (0..cut).map(|axis| index[axis] as isize * strides[axis]).sum();
        let layout = Self::row_major(shape, self.width)?.with_strides(strides.iter().copied())?;
        let start = self.origin().wrapping_add_signed(corner) - layout.origin();
        Ok(Window { first: position - position % elements, start, layout })
    }

    /// Whether each [`window`](Self::window) of this span lies after the one before it.
    pub fn goes_forward(&self, max_span: usize) -> bool {
        let mut axes = self.shape.iter().zip(self.strides()).rev().filter(|(len, _)| **len > 1);
        let grow = |span: usize, (len, stride): (&usize, isize)| {
            let wider = span + (len - 1) * stride.unsigned_abs();
            (wider <= max_span || stride >= span as isize).then_some(wider)
        };
        axes.try_fold(self.width, grow).is_some()
    }
}

/// Elements of a layout that follow one another in row-major order.
pub(crate) struct Window {
    /// The position of the first.
    pub first: usize,
    /// Where their span starts within the whole one.
    pub start: usize,
    pub layout: Layout,
}

/// The index, one entry an axis, of the element at this row-major position.
pub(crate) fn index_of(shape: &[usize], mut position: usize) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (entry, &len) in index.iter_mut().zip(shape).rev() {
        (*entry, position) = (position % len.max(1), position / len.max(1));
    }
    index
}

/// Fails with the axis at which the bytes overflow. Like numpy and ndarray, it refuses an empty
/// shape whose other axes do.
#[inline(always)]
fn count_elements(shape: &[usize], width: usize) -> Result<usize, usize> {
    let (mut bytes, mut elements) = (width as isize, 1);
    for (axis, &len) in shape.iter().enumerate() {
        bytes =
            isize::try_from(len.max(1)).ok().and_then(|len| bytes.checked_mul(len)).ok_or(axis)?;
        elements *= len;
    }
    Ok(elements)
}

#[cold]
fn overflow(axis: usize) -> Error {
    if usize::BITS < 64 {
        // As an unsupported one, it doesn't keep the other tensors of its file from being read.
        return error!(
            Unsupported,
            "it has 2 GiB or more, which is too much for addresses of 32 bits"
        );
    }
    error!(Malformed, "the shape overflows: no memory has that many elements").at_axis(axis)
}

/// A shape from the sizes that an input states.
#[inline]
pub(crate) fn stated_shape<S>(sizes: impl ExactSizeIterator<Item = S>) -> Result<PerAxis<usize>>
where
    S: Copy + Default + PartialOrd + TryInto<usize> + std::fmt::Display,
{
    Limits::new().check_rank(sizes.len())?;
    let mut shape = PerAxis::new();
    for (axis, size) in sizes.enumerate() {
        if size < S::default() {
            return Err(error!(Malformed, "the size {size} is negative").at_axis(axis));
        }
        shape.push(size.try_into().map_err(|_| overflow(axis))?);
    }
    Ok(shape)
}
