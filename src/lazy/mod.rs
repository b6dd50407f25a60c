//! A tensor whose header is known, and whose elements are read when they are needed.

mod backing;
mod concatenation;
mod interleaved;
mod joined;
mod marks;
mod origin;
mod picked;
mod pieces;
mod reading;
mod rearranged;
mod shared;
mod source;
mod unpacked;
mod whole;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use backing::Backing;
pub(crate) use backing::{Packed, Unpack, offsets_len, unpack_offsets};
pub(crate) use concatenation::{Concatenation, MAX_LOOSE_TENSORS};
pub(crate) use interleaved::Interleaved;
pub(crate) use joined::JoinedCursor;
pub(crate) use marks::Marks;
pub(crate) use origin::{OpenedInput, Origin, Unevenness};
pub(crate) use pieces::*;
pub(crate) use rearranged::spooled_variable;
use shared::Shared;
pub(crate) use shared::SharedView;
pub(crate) use source::*;

use crate::base::{EncodeOptions, Layout, MemoryOrder, Resources, Result};
use crate::store::Region;
use crate::tensor::{Body, Entry, Frame, Outgoing, Tensor, entry_methods, no_fixed_width};

/// A tensor whose dtype, shape and labels are known, and whose elements are not read yet.
///
/// It is cheap to hold and to clone. Its operations only make a plan, which runs in bounded memory
/// when the tensor is written, compared or summed up. [`load`](Self::load) gives a [`Tensor`], and
/// `from` takes one. A fault in the elements shows when they are read.
///
/// ```
/// use tensorwire::DType;
///
/// let mut file = tensorwire::open("samples/model.safetensors")?;
/// let bias = file.next().expect("two tensors")?;
/// assert_eq!((bias.name(), bias.shape()), (Some("bias"), &[2][..]));
/// assert_eq!(bias.cast(DType::U8)?.load()?.view::<u8>()?[1], 1);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone)]
pub struct LazyTensor<'a> {
    /// Its layout is over the backing, from `start` on.
    entry: Entry,
    backing: Backing<'a>,
    start: usize,
    /// Set if many views will be taken of the backing.
    shared: Option<Arc<Shared>>,
    origin: Option<Arc<Origin>>,
    pub(crate) resources: Resources,
}

impl<'a> LazyTensor<'a> {
    entry_methods!();

    /// Reads the elements. They are shared with an input that is in memory, where the layouts match.
    ///
    /// # Errors
    ///
    /// Those of [decoding](crate::bridge#errors) that only the elements show,
    /// [`Io`](crate::ErrorKind::Io), and those of a cast that was planned.
    pub fn load(&self) -> Result<Tensor<'a>> {
        let _entered = self.resources.enter();
        self.load_unlocated().map_err(|error| self.locate(error))
    }

    /// Reads all the tensors. Those of a URL are fetched ahead, which is much quicker than one by one.
    ///
    /// # Errors
    ///
    /// The first of the iterator's, or of [`load`](Self::load).
    pub fn load_all(tensors: impl IntoIterator<Item = Result<Self>>) -> Result<Vec<Tensor<'a>>> {
        let (mut loaded, mut waiting) = (Vec::new(), Vec::new());
        for tensor in tensors {
            let tensor = tensor?;
            tensor.will_read();
            // Remote tensors wait, so that all of them are announced before the first is read.
            let is_remote = tensor.is_remote();
            waiting.push(tensor);
            if !is_remote {
                for tensor in waiting.drain(..) {
                    loaded.push(tensor.load()?);
                }
            }
        }
        for tensor in waiting {
            loaded.push(tensor.load()?);
        }
        Ok(loaded)
    }

    /// Sets the threads and the memory for whatever is done with this tensor, and with those made from it.
    #[must_use]
    pub fn resources(self, resources: &Resources) -> Self {
        Self { resources: resources.clone(), ..self }
    }

    /// Gives it as many threads as rayon's current pool has.
    #[cfg(feature = "rayon")]
    #[must_use]
    pub fn parallel(self, parallel: bool) -> Self {
        Self { resources: self.resources.like_rayon(parallel), ..self }
    }

    /// The elements in row-major order, with no header, as [`Tensor::element_bytes`] gives them. They are
    /// read and changed on their way to where the frame goes.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if the dtype has no fixed width. The frame
    /// gives those of [`load`](Self::load).
    pub fn element_bytes(&self) -> Result<Frame<'a>> {
        // This comes first, since making a body of strings would read them all.
        self.dtype().width().ok_or_else(|| no_fixed_width(self.dtype()))?;
        match self.body(false, &EncodeOptions::without_limit())? {
            Body::Fixed(elements) => Ok(Frame::of(elements)),
            Body::Variable(_) => Err(no_fixed_width(self.dtype())),
        }
    }
}

/// What the formats and the operations build on.
impl<'a> LazyTensor<'a> {
    /// Fixed-width elements, whose `region` is the layout's span.
    pub(crate) fn stored(entry: Entry, region: Region<'a>) -> Result<Self> {
        let width = entry.layout.width() as isize;
        let splits_elements = entry.layout.order() == MemoryOrder::Strided
            && entry.layout.strides().iter().any(|stride| stride % width != 0);
        // Only elements in memory can be picked at strides that are no multiple of their width.
        let region = if splits_elements { region.hold()?.into() } else { region };
        Ok(Self::new(entry, Backing::Stored(region)))
    }

    pub(crate) fn packed(entry: Entry, packed: Packed<'a>) -> Self {
        Self::new(entry, Backing::Packed(Arc::new(packed)))
    }

    /// The source has the elements of the layout's span.
    pub(crate) fn computed(entry: Entry, source: impl Source + 'a) -> Self {
        let backing = Backing::Computed(Arc::new(source), entry.layout.span());
        Self::new(entry, backing)
    }

    fn new(entry: Entry, backing: Backing<'a>) -> Self {
        Self { entry, backing, start: 0, shared: None, origin: None, resources: Resources::new() }
    }

    /// The same elements under another entry, whose span lies `offset` bytes into this one's.
    pub(crate) fn viewed(&self, entry: Entry, offset: usize) -> Self {
        let (start, shared) = (self.start + offset, self.shared.clone());
        Self { start, shared, ..self.successor(entry, self.backing.clone()) }
    }

    /// The elements as they lie, along one axis. The layout must be dense.
    fn flat(&self) -> Result<Self> {
        Ok(self.viewed(Entry::new(self.dtype(), [self.len()][..].into())?, 0))
    }

    /// As [`viewed`](Self::viewed), but a source of chunks is then asked only for the view.
    pub(crate) fn narrowed(&self, entry: Entry, offset: usize) -> Self {
        let origin = self.start + offset + entry.layout.origin();
        self.box_of_chunks(&entry, origin).unwrap_or_else(|| self.viewed(entry, offset))
    }

    /// A view as a tensor of its own, which reads only the chunks that it touches. Its first element lies `origin` bytes
    /// into the backing. It gives `None` if the backing has no chunks, or the view is no box.
    fn box_of_chunks<'any>(&self, entry: &Entry, origin: usize) -> Option<LazyTensor<'any>> {
        let source = self.chunked()?.view(origin, &entry.layout)?;
        Some(self.successor(entry.gathered(), Backing::Computed(source, entry.layout.byte_len())))
    }

    fn chunked(&self) -> Option<&dyn Chunked> {
        if let Backing::Computed(source, _) = &self.backing { source.chunked() } else { None }
    }

    pub(crate) fn is_chunked(&self) -> bool {
        self.chunked().is_some()
    }

    /// See [`Chunked::check_size`].
    pub(crate) fn check_size(&self) -> Result<()> {
        self.chunked().map_or(Ok(()), Chunked::check_size).map_err(|error| self.locate(error))
    }

    /// A tensor whose elements are made from this one's, and so have its origin.
    pub(crate) fn derived(&self, entry: Entry, source: impl Source + 'a) -> Self {
        let backing = Backing::Computed(Arc::new(source), entry.layout.span());
        self.successor(entry, backing)
    }

    /// A new tensor with this one's origin and resources.
    fn successor<'b>(&self, entry: Entry, backing: Backing<'b>) -> LazyTensor<'b> {
        let (origin, resources) = (self.origin.clone(), self.resources.clone());
        LazyTensor { origin, resources, ..LazyTensor::new(entry, backing) }
    }

    pub(crate) fn entry_mut(&mut self) -> &mut Entry {
        &mut self.entry
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.entry.layout
    }

    /// The tensor, if its elements are in memory and need no check.
    pub(crate) fn ready(&self) -> Option<Tensor<'a>> {
        let can_lie_so =
            self.dtype().width().is_some() || self.layout().order() == MemoryOrder::RowMajor;
        let elements = self.backing.ready(self.dtype(), self.span()).filter(|_| can_lie_so)?;
        Tensor::from_parts(self.entry.clone(), elements).ok()
    }

    /// Whether the elements are stored as they are, so that no decoding can fail.
    pub(crate) fn is_valid_unread(&self) -> bool {
        matches!(self.backing, Backing::Ready(_) | Backing::Stored(_))
    }

    /// Whether the span has bytes that are no element's, which it would be a waste to read.
    fn has_gaps(&self) -> bool {
        self.layout().span() > self.layout().byte_len()
    }

    fn span(&self) -> Range<usize> {
        self.start..self.start + self.layout().span()
    }
}

impl<'a> From<Tensor<'a>> for LazyTensor<'a> {
    fn from(tensor: Tensor<'a>) -> Self {
        let (entry, elements) = tensor.into_parts();
        Self::new(entry, Backing::Ready(elements))
    }
}

impl fmt::Debug for LazyTensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("LazyTensor");
        self.entry.debug_fields(&mut fields);
        fields.finish_non_exhaustive()
    }
}
