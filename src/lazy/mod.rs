//! A tensor whose header is known, and whose elements are read when they are needed.

mod backing;
mod concatenation;
mod interleaved;
mod joined;
mod marks;
mod picked;
mod pieces;
mod rearranged;
mod shared;
mod source;
mod unpacked;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use backing::Backing;
pub(crate) use backing::{Packed, Unpack, offsets_len, unpack_offsets};
pub(crate) use concatenation::{Concatenation, MAX_LOOSE_TENSORS};
pub(crate) use interleaved::Interleaved;
pub(crate) use joined::JoinedCursor;
pub(crate) use marks::Marks;
pub(crate) use pieces::*;
pub(crate) use rearranged::spooled_variable;
use shared::Shared;
pub(crate) use source::*;

use crate::base::{
    EncodeOptions, Error, ErrorKind, Layout, Limits, MemoryOrder, Resources, Result, Warnings,
};
use crate::store::{Location, Region, Spool};
use crate::tensor::elements::{Elements, ElementsBuilder, Payload};
use crate::tensor::{Body, Entry, Frame, Outgoing, Part, Tensor, entry_methods, no_fixed_width};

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
    shared: Option<Arc<Shared>>,
    origin: Option<Arc<Origin>>,
    pub(crate) resources: Resources,
}

/// Where a tensor came from.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub file: Option<Arc<str>>,
    pub is_remote: bool,
    pub index: usize,
    pub name: Option<Arc<str>>,
    /// The place of its selector among those that the caller has given.
    pub selected: Option<usize>,
    pub file_metadata: Option<Arc<crate::tensor::Metadata>>,
    /// Whether its format has no place for a tensor's own metadata.
    pub lacks_metadata: bool,
    /// Whether in its format, the axes of one name in a group are one axis.
    pub shares_axes: bool,
    pub input: Option<Arc<OpenedInput>>,
}

/// What an output must know of an input before it takes the place of any of that input's files.
#[derive(Clone)]
pub(crate) struct OpenedInput {
    pub location: Location,
    /// The relative paths of the files that it names.
    pub siblings: BTreeSet<String>,
    /// What it has that no output can hold, such as a model's graph.
    pub unread: Option<&'static str>,
    /// What its opening had to tell.
    pub warnings: Warnings,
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
            let is_due = !tensor.is_remote();
            waiting.push(tensor);
            for tensor in waiting.drain(..if is_due { waiting.len() } else { 0 }) {
                loaded.push(tensor.load()?);
            }
        }
        waiting.iter().try_for_each(|tensor| tensor.load().map(|tensor| loaded.push(tensor)))?;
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
        self.dtype().width().ok_or_else(|| no_fixed_width(self.dtype()))?;
        let (mut frame, limits) = (Frame::new(), Limits::new().expansion_bytes(u64::MAX));
        if let Body::Fixed(elements) =
            self.body(false, &EncodeOptions { limits, ..EncodeOptions::new() })?
        {
            frame.push(elements);
        }
        Ok(frame)
    }

    fn load_unlocated(&self) -> Result<Tensor<'a>> {
        if let Some(tensor) = self.ready() {
            return Ok(tensor);
        }
        self.verify_if_partial()?;
        let is_dense = self.entry.layout.order() != MemoryOrder::Strided;
        if (is_dense || (self.dtype().width().is_some() && !self.has_gaps()))
            && let Some(elements) = self.backing.whole(self.dtype(), self.span())?
        {
            return Tensor::from_parts(self.entry.clone(), elements);
        }
        let (layout, source) = match is_dense {
            true => (self.entry.layout.clone(), self.flat()?),
            false => (self.entry.layout.gathered(), self.clone()),
        };
        self.check_size()?;
        let elements = if self.dtype().width().is_some() {
            let bytes =
                self.dtype().storage(layout.byte_len(), |out| source.copy(0..self.len(), out))?;
            Elements::fixed(self.dtype(), bytes)?
        } else {
            let mut builder = ElementsBuilder::new(self.dtype().is_media());
            let push =
                |block: &Block<'_>| block.elements().try_for_each(|element| builder.push(element));
            source.cursor()?.for_each(0..self.len(), push)?;
            Elements::Variable(Arc::new(builder.finish()))
        };
        Tensor::from_parts(Entry { layout, ..self.entry.clone() }, elements)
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
        Self {
            entry,
            backing: self.backing.clone(),
            start: self.start + offset,
            shared: self.shared.clone(),
            origin: self.origin.clone(),
            resources: self.resources.clone(),
        }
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

    /// The view whose first element lies `origin` bytes into the backing, if that has chunks and this is a box of them.
    fn box_of_chunks<'any>(&self, entry: &Entry, origin: usize) -> Option<LazyTensor<'any>> {
        let source = self.chunked()?.view(origin, &entry.layout)?;
        let entry = Entry { layout: entry.layout.gathered(), ..entry.clone() };
        let backing = Backing::Computed(source, entry.layout.span());
        let tensor = LazyTensor::new(entry, backing);
        Some(LazyTensor {
            origin: self.origin.clone(),
            resources: self.resources.clone(),
            ..tensor
        })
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
        Self {
            origin: self.origin.clone(),
            resources: self.resources.clone(),
            ..Self::computed(entry, source)
        }
    }

    /// The same tensor, in a form in which any few of its elements are cheap to read.
    pub(crate) fn materialized(&self) -> Result<Self> {
        let (dtype, is_fixed) = (self.dtype(), self.dtype().width().is_some());
        if is_fixed && self.ready().is_some() {
            return Ok(self.clone());
        }
        let (layout, mut cursor) = match is_fixed && !self.has_gaps() {
            true => (self.layout().clone(), self.flat_cursor()?),
            false => (self.layout().gathered(), self.cursor()?),
        };
        let elements = match is_fixed {
            true => Elements::fixed(dtype, rearranged::spooled_fixed(cursor.as_mut(), &layout)?)?,
            false => Elements::Variable(Arc::new(spooled_variable(
                cursor.as_mut(),
                0..self.len(),
                dtype,
            )?)),
        };
        let tensor = Self::new(Entry { layout, ..self.entry.clone() }, Backing::Ready(elements));
        Ok(Self { origin: self.origin.clone(), resources: self.resources.clone(), ..tensor })
    }

    pub(crate) fn entry_mut(&mut self) -> &mut Entry {
        &mut self.entry
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.entry.layout
    }

    pub(crate) fn origin(&self) -> Option<&Arc<Origin>> {
        self.origin.as_ref()
    }

    pub(crate) fn with_origin(self, origin: Option<Arc<Origin>>) -> Self {
        Self { origin, ..self }
    }

    /// Says in the error which tensor of which file this is, if it came from one.
    pub(crate) fn locate(&self, error: Error) -> Error {
        match &self.origin {
            Some(origin) if !error.has_file() => error
                .in_tensor(origin.index, origin.name.as_deref())
                .in_file(origin.file.as_deref()),
            _ => error,
        }
    }

    /// As [`locate`](Self::locate); a tensor from no file goes by this index.
    pub(crate) fn locate_as(&self, index: usize, error: Error) -> Error {
        let error = self.locate(error);
        if error.has_file() { error } else { error.in_tensor(index, self.name()) }
    }

    /// As [`locate_as`](Self::locate_as), unless a writer failed.
    pub(crate) fn locate_refusal(&self, index: usize, error: Error) -> Error {
        if matches!(error.kind(), ErrorKind::Io | ErrorKind::Cancelled) {
            error
        } else {
            self.locate_as(index, error)
        }
    }

    /// The tensor, if its elements are in memory and need no check.
    pub(crate) fn ready(&self) -> Option<Tensor<'a>> {
        let can_lie_so =
            self.dtype().width().is_some() || self.layout().order() == MemoryOrder::RowMajor;
        let elements = self.backing.ready(self.dtype(), self.span()).filter(|_| can_lie_so)?;
        Tensor::from_parts(self.entry.clone(), elements).ok()
    }

    /// Whether any bytes are valid elements, so that reading them can show no fault of theirs.
    pub(crate) fn is_valid_unread(&self) -> bool {
        matches!(self.backing, Backing::Ready(_) | Backing::Stored(_))
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.is_remote)
    }

    /// Says that all the elements will be read soon; see [`Blob::will_read`](crate::store::Blob::will_read).
    pub(crate) fn will_read(&self) {
        let span = self.span();
        match &self.backing {
            _ if self.has_gaps() => {}
            Backing::Stored(region) => region.will_read(span.start as u64..span.end as u64),
            Backing::Packed(packed) => packed.region.will_read(0..u64::MAX),
            Backing::Computed(source, len) if *len == span.len() => source.will_read(),
            Backing::Computed(..) | Backing::Ready(_) => {}
        }
    }

    pub(crate) fn is_slow_to_read(&self) -> bool {
        matches!(&self.backing, Backing::Computed(source, _) if source.is_slow_to_read())
    }

    /// See [`Source::quantized`].
    pub(crate) fn quantized(&self) -> Option<(&'static str, usize)> {
        if let Backing::Computed(source, _) = &self.backing { source.quantized() } else { None }
    }

    /// As [`Source::place_bytes`], for a [`cursor`](Self::cursor) over fixed-width elements.
    pub(crate) fn place_bytes(&self) -> usize {
        let flat = match &self.backing {
            Backing::Computed(source, _) => source.place_bytes(),
            _ => 0,
        };
        let is_direct = self.layout().order() == MemoryOrder::RowMajor || self.ready().is_some();
        let most = match self.backing {
            _ if is_direct => 0,
            Backing::Stored(_) => picked::cursor_bytes(),
            // A window as it lay, and as it was gathered.
            _ => 2 * rearranged::window_bytes(),
        };
        flat + most.min(self.layout().span().saturating_add(self.layout().byte_len()))
    }

    /// Gives the elements in row-major order.
    pub(crate) fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        if self.layout().order() == MemoryOrder::RowMajor {
            return self.flat_cursor();
        }
        let (dtype, layout) = (self.dtype(), self.layout().clone());
        let in_memory = match self.backing.ready(dtype, self.span()) {
            None => self.copied_span().map_err(|error| self.locate(error))?,
            ready => ready,
        };
        if let Some(Payload::Fixed(storage)) = in_memory.as_ref().map(Elements::payload) {
            return Ok(rearranged::gathering(storage.clone(), layout));
        }
        let picking = || {
            let Backing::Stored(region) = &self.backing else { return Ok(None) };
            self.verify_if_partial()?;
            picked::picking(region.slice(self.start, layout.span())?, layout, dtype)
        };
        match picking().map_err(|error| self.locate(error))? {
            Some(cursor) => Ok(Box::new(LocatingCursor(cursor, self))),
            None => rearranged::rearranging(self.flat_cursor()?, &self.entry)
                .map_err(|error| self.locate(error)),
        }
    }

    /// See [`Source::verify`].
    pub(crate) fn verify(&self) -> Result<()> {
        self.backing.verify().map_err(|error| self.locate(error))
    }

    /// A checksum covers all of a backing, so a view that leaves some of that out must test it first.
    fn verify_if_partial(&self) -> Result<()> {
        let layout = self.layout();
        if layout.order() == MemoryOrder::Strided || self.backing.has_more_than(layout.span()) {
            self.verify()?;
        }
        Ok(())
    }

    /// Gives the elements of the span, as they lie.
    pub(crate) fn flat_cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        if let Some(elements) = self.copied_span().map_err(|error| self.locate(error))? {
            return Ok(over(self.layout().width(), elements));
        }
        self.verify_if_partial()?;
        self.unverified_cursor()
    }

    /// As [`flat_cursor`](Self::flat_cursor), for a glance that isn't worth reading all that a checksum covers.
    pub(crate) fn unverified_cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let cursor =
            self.backing.cursor(&self.entry, self.start).map_err(|error| self.locate(error))?;
        Ok(if self.origin.is_some() { Box::new(LocatingCursor(cursor, self)) } else { cursor })
    }

    /// The same tensor, with its elements in a spool of their own.
    pub(crate) fn spooled(&self) -> Result<LazyTensor<'static>> {
        let mut spool = Spool::default();
        let is_dense = self.layout().order() != MemoryOrder::Strided;
        let options = EncodeOptions::new().limits(Limits::new().expansion_bytes(u64::MAX));
        let lazy = match self.body(is_dense, &options)? {
            Body::Fixed(elements) => {
                elements.write_to(&mut spool)?;
                let layout =
                    if is_dense { self.layout().clone() } else { self.layout().gathered() };
                LazyTensor::stored(Entry { layout, ..self.entry.clone() }, spool.finish()?)?
            }
            Body::Variable(elements) => {
                // The compact packing is in one piece, and keeps a dialect that was read.
                let dialect = elements.compact_dialect();
                if dialect.is_some() {
                    elements.to_lengths(dialect).write_to(&mut spool)?;
                } else {
                    elements
                        .to_offsets()
                        .into_iter()
                        .try_for_each(|part| part.write_to(&mut spool))?;
                }

                let unpack: Unpack = match dialect {
                    Some(_) => |data, layout, dtype, tags| {
                        crate::tensor::elements::VariableElements::from_lengths(
                            data, layout, dtype, tags,
                        )
                    },
                    None => unpack_offsets,
                };
                let (region, layout) = (spool.finish()?, self.layout().gathered());
                let entry = Entry { layout: layout.clone(), ..self.entry.clone() };
                LazyTensor::packed(
                    entry,
                    Packed { region, layout, unpack, media_tags: dialect, offset: 0 },
                )
            }
        };
        Ok(lazy.with_origin(self.origin.clone()))
    }

    /// Whether the span has bytes that are no element's, which it would be a waste to read.
    fn has_gaps(&self) -> bool {
        self.layout().span() > self.layout().byte_len()
    }

    fn span(&self) -> Range<usize> {
        self.start..self.start + self.layout().span()
    }
}

impl<'a> Outgoing<'a> for LazyTensor<'a> {
    fn entry(&self) -> &Entry {
        &self.entry
    }

    fn body(&self, as_it_lies: bool, options: &EncodeOptions) -> Result<Body<'a>> {
        if let Some(tensor) = self.ready() {
            let options = EncodeOptions {
                resources: self.resources.or(&options.resources),
                limits: options.limits,
                ..EncodeOptions::new()
            };
            return tensor.body(as_it_lies, &options);
        }
        if self.dtype().width().is_none() {
            if let Backing::Packed(packed) = &self.backing
                && packed.layout.element_count() == self.len()
                && self.layout().order() == MemoryOrder::RowMajor
            {
                let elements =
                    packed.region.hold().and_then(|stored| packed.elements(stored, self.dtype()));
                let elements = elements.map_err(|error| self.locate(error))?;
                return Tensor::from_parts(self.entry.clone(), elements)?.body(as_it_lies, options);
            }
            let elements =
                rearranged::spooled_variable(self.cursor()?.as_mut(), 0..self.len(), self.dtype())?;
            return Ok(Body::Variable(Arc::new(elements)));
        }
        options.limits.check_expansion(self.layout().span(), self.layout().byte_len())?;
        self.check_size()?;
        let tensor = if as_it_lies { self.flat()? } else { self.clone() };
        let resources = self.resources.or(&options.resources);
        Ok(Body::Fixed(Part::deferred(self.layout().byte_len(), move |sink| {
            let (_entered, all) = (resources.enter(), 0..tensor.len());
            if sink.is_in_place() {
                return Ok(tensor.copy(all, sink.reserve(tensor.layout().byte_len())?)?);
            }
            Ok(tensor.for_each_run(all, &mut |bytes| Ok(sink.pass(bytes)?))?)
        })))
    }
}

struct LocatingCursor<'t, 'a>(Box<dyn Cursor + 't>, &'t LazyTensor<'a>);

impl Cursor for LocatingCursor<'_, '_> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        self.0.block(elements).map_err(|error| self.1.locate(error))
    }

    fn copy(&mut self, elements: Range<usize>, out: &mut [u8]) -> Result<()> {
        self.0.copy(elements, out).map_err(|error| self.1.locate(error))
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
