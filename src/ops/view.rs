//! Other shapes and orders of the same elements.

use super::Slice;
use crate::base::{Layout, MemoryOrder, PerAxis, Quoted, Remedy, Result, error};
use crate::lazy::{Cursor, LazyTensor, Source};
use crate::tensor::{Entry, Outgoing, Tensor};

/// An axis of a view.
#[derive(Clone, Copy)]
struct ViewAxis<'n> {
    len: usize,
    stride: isize,
    name: &'n str,
}

const NEW_AXIS: ViewAxis<'_> = ViewAxis { len: 1, stride: 0, name: "" };

/// Gives a [`Tensor`] each view of a [`LazyTensor`].
macro_rules! views {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $kind:ty),*);)*) => {
        /// Views, which copy no fixed-width elements. Strings, binary and media are copied. Dimension
        /// names follow their axes.
        impl Tensor<'_> {$(
            $(#[$doc])*
            ///
            /// # Errors
            ///
            /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if that doesn't fit the shape.
            pub fn $name(&self, $($argument: $kind),*) -> Result<Self> {
                self.lazy().$name($($argument),*)?.load()
            }
        )*}
    };
}

views! {
    /// A part, by numpy's basic indexing.
    ///
    /// ```
    /// use tensorwire::Tensor;
    ///
    /// let tensor = Tensor::from_vec(&[2, 3], vec![0u8, 1, 2, 3, 4, 5])?;
    /// assert_eq!(tensor.slice(&"-1, ::-2".parse()?)?.to_vec::<u8>()?, [5, 3]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    slice(slice: &Slice);
    /// One position of an axis, without that axis. A negative index counts from the end.
    index(axis: usize, index: isize);
    /// The same elements with one axis reversed.
    flip(axis: usize);
    /// Axis `i` of the result is axis `order[i]` of this tensor, as in numpy.
    ///
    /// ```
    /// use tensorwire::{DType, Tensor};
    ///
    /// let image = Tensor::zeros(DType::U8, &[480, 640, 3])?.with_dim_names(["H", "W", "C"])?;
    /// assert_eq!(image.transpose(&[image.axis("C")?, 0, 1])?.shape(), [3, 480, 640]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    transpose(order: &[usize]);
    /// Repeats axes of length 1, and adds axes before the first, to reach this shape.
    broadcast(shape: &[usize]);
    /// The same tensor with a new axis of length 1 at this place.
    insert_axis(axis: usize);
    /// The same tensor without this axis, whose length must be 1.
    remove_axis(axis: usize);
    /// The same elements in row-major order, in another shape. One size may be -1, for what is left.
    /// They are copied only where the strides allow no view. Dimension names would be lost, so a
    /// tensor that has any is refused with [`WouldLoseData`](crate::ErrorKind::WouldLoseData).
    reshape(sizes: &[isize]);
}

impl Tensor<'_> {
    /// The number of the axis that has this name.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless exactly one has it.
    pub fn axis(&self, name: &str) -> Result<usize> {
        self.lazy().axis(name)
    }
}

/// Views. Each fails as the one of a [`Tensor`] does.
#[expect(clippy::missing_errors_doc)]
impl LazyTensor<'_> {
    /// Plans [`Tensor::slice`].
    pub fn slice(&self, slice: &Slice) -> Result<Self> {
        let (mut axes, mut corner) = (PerAxis::new(), 0isize);
        for (axis, cut) in self.axes().into_iter().zip(slice.cuts(self.entry())?) {
            // These wrap only for an axis whose stride then means nothing.
            corner = corner.wrapping_add(axis.stride.wrapping_mul(cut.start as isize));
            axes.extend(cut.len.map(|len| ViewAxis {
                len,
                stride: axis.stride.wrapping_mul(cut.step),
                ..axis
            }));
        }
        self.with_axes(&axes, corner)
    }

    /// Plans [`Tensor::index`].
    pub fn index(&self, axis: usize, index: isize) -> Result<Self> {
        self.slice(&Slice::after(self.existing(axis)?).at(index))
    }

    /// Plans [`Tensor::flip`].
    pub fn flip(&self, axis: usize) -> Result<Self> {
        self.slice(&Slice::after(self.existing(axis)?).stepped(None, None, -1))
    }

    /// Plans [`Tensor::transpose`].
    pub fn transpose(&self, order: &[usize]) -> Result<Self> {
        let (axes, rank) = (self.axes(), self.rank());
        if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
            return Err(error!(
                InvalidArgument,
                "{order:?} doesn't have each of the {rank} axes once"
            ));
        }
        self.with_axes(&order.iter().map(|axis| axes[*axis]).collect::<PerAxis<_>>(), 0)
    }

    /// Plans [`Tensor::broadcast`].
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let refusal =
            || error!(InvalidArgument, "{:?} can't be broadcast to {shape:?}", self.shape());
        let added = shape.len().checked_sub(self.rank()).ok_or_else(refusal)?;
        let own = std::iter::repeat_n(NEW_AXIS, added).chain(self.axes());
        let axes = own.zip(shape).map(|(axis, &len)| match axis.len {
            1 => Ok(ViewAxis { len, stride: 0, ..axis }),
            own => (own == len).then_some(axis).ok_or_else(refusal),
        });
        self.with_axes(&axes.collect::<Result<PerAxis<_>>>()?, 0)
    }

    /// Plans [`Tensor::insert_axis`].
    pub fn insert_axis(&self, axis: usize) -> Result<Self> {
        let mut axes = self.axes();
        axes.insert(if axis == self.rank() { axis } else { self.existing(axis)? }, NEW_AXIS);
        self.with_axes(&axes, 0)
    }

    /// Plans [`Tensor::remove_axis`].
    pub fn remove_axis(&self, axis: usize) -> Result<Self> {
        match self.shape()[self.existing(axis)?] {
            1 => self.index(axis, 0),
            len => Err(error!(
                InvalidArgument,
                "only an axis of length 1 can be removed, not one of {len}"
            )
            .at_axis(axis)),
        }
    }

    /// Plans [`Tensor::reshape`].
    pub fn reshape(&self, sizes: &[isize]) -> Result<Self> {
        let shape = resolved(sizes, self.len()).ok_or_else(|| {
            error!(
                InvalidArgument,
                "the {} elements of {:?} don't make the shape {sizes:?}",
                self.len(),
                self.shape()
            )
        })?;
        if self.entry().has_dim_names() && *shape != *self.shape() {
            return Err(error!(WouldLoseData, "a new shape has no place for the dimension names")
                .with_remedy(Remedy::DropDimNames));
        }
        let mut entry = self.entry().with_elements(self.dtype(), &shape)?;
        if self.layout().order() == MemoryOrder::RowMajor {
            return Ok(self.viewed(entry, 0));
        }
        let Some(strides) = reshaped_strides(self.layout(), entry.shape()) else {
            return Ok(self.derived(entry, RowMajor(self.clone())));
        };
        entry.layout = entry.layout.with_strides(strides.iter().copied())?;
        Ok(self.viewed(entry, 0))
    }

    /// See [`Tensor::axis`].
    pub fn axis(&self, name: &str) -> Result<usize> {
        let how_many = match Vec::from_iter(self.entry().axes_named(name))[..] {
            [axis] => return Ok(axis),
            [] => "no axis is",
            _ => "several axes are",
        };
        Err(error!(
            InvalidArgument,
            "{how_many} called {} among {}",
            Quoted(name),
            self.entry().shown_dim_names()
        ))
    }

    pub(super) fn existing(&self, axis: usize) -> Result<usize> {
        (axis < self.rank())
            .then_some(axis)
            .ok_or_else(|| error!(InvalidArgument, "there is no axis {axis} among {}", self.rank()))
    }

    fn axes(&self) -> PerAxis<ViewAxis<'_>> {
        let axes = self.shape().iter().zip(self.layout().strides()).zip(self.dim_names());
        axes.map(|((&len, stride), name)| ViewAxis { len, stride, name: name.unwrap_or_default() })
            .collect()
    }

    /// `corner` is how far the view's first element lies from this tensor's.
    fn with_axes(&self, axes: &[ViewAxis<'_>], corner: isize) -> Result<Self> {
        let layout =
            Layout::row_major(axes.iter().map(|axis| axis.len).collect(), self.layout().width())?;
        let layout = layout.with_strides(axes.iter().map(|axis| axis.stride))?;
        let offset = if layout.element_count() == 0 {
            0
        } else {
            self.layout().origin().wrapping_add_signed(corner) - layout.origin()
        };
        let mut entry = Entry { layout, ..self.entry().clone() };
        if self.entry().has_dim_names() {
            entry.set_dim_names(axes.iter().map(|axis| axis.name).collect())?;
        }
        Ok(self.narrowed(entry, offset))
    }
}

/// The shape that these sizes give so many elements, with -1 for what is left.
fn resolved(sizes: &[isize], elements: usize) -> Option<PerAxis<usize>> {
    let mut known = sizes.iter().filter(|size| **size != -1);
    let known = known.try_fold(1usize, |all, size| all.checked_mul((*size).try_into().ok()?))?;
    let rest = match sizes.iter().filter(|size| **size == -1).count() {
        0 => 1,
        1 => elements.checked_div(known)?,
        _ => return None,
    };
    (known * rest == elements)
        .then(|| sizes.iter().map(|size| (*size).try_into().unwrap_or(rest)).collect())
}

/// The strides by which a new shape views the same elements. There are none if a new axis would span old axes that
/// don't follow one another in memory.
fn reshaped_strides(layout: &Layout, shape: &[usize]) -> Option<PerAxis<isize>> {
    let mut old =
        layout.shape().iter().copied().zip(layout.strides()).filter(|(len, _)| *len > 1).rev();
    // What is left of the old axes that have been taken, and the stride at which it starts.
    let (mut left, mut stride) = (1, 0isize);
    let mut strides = PerAxis::new();
    for &len in shape.iter().rev() {
        while left % len != 0 {
            let (outer_len, outer_stride) = old.next()?;
            if left == 1 {
                stride = outer_stride;
            } else if stride.checked_mul(left as isize)? != outer_stride {
                return None;
            }
            left *= outer_len;
        }
        strides.push(stride);
        (left, stride) = (left / len, stride.wrapping_mul(len as isize));
    }
    strides.reverse();
    Some(strides)
}

/// A tensor's elements in row-major order.
struct RowMajor<'a>(LazyTensor<'a>);

impl Source for RowMajor<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        self.0.cursor()
    }

    fn inputs(&self) -> &[LazyTensor<'_>] {
        std::slice::from_ref(&self.0)
    }

    fn place_bytes(&self) -> usize {
        self.0.place_bytes()
    }
}
