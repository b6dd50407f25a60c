//! The one tensor that every format converts to and from.

mod cast;
pub(crate) mod cells;
mod compare;
pub(crate) mod frame;
pub(crate) mod labels;
mod minifloat;
mod number;
mod show;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use compare::Difference;

use crate::base::error::{Quoted, Result, error};
use crate::base::layout::{Layout, MemoryOrder};
use crate::base::limits::Limits;
use crate::base::options::EncodeOptions;
use crate::base::storage::Storage;
use crate::dtype::DType;
use crate::kernels::gather::Strided;
use crate::tensor::cells::{Bools, Cells, Payload, VariableCells};
use crate::tensor::frame::{Frame, Part};
use crate::tensor::labels::{DimNames, ENTRY_OVERHEAD, Labels, RESERVED_PREFIX};

/// A dtype, a shape, optional dimension names and validated cells; and, as labels, an optional name
/// and metadata.
///
/// The cells are borrowed for `'a` or shared, so cloning is cheap. A tensor comes from a format's
/// `decode`, or from an array by `try_from` (see [`bridge::ndarray`](crate::bridge::ndarray)).
///
/// Two tensors are equal if their dtypes, shapes, dimension names and cells are, bit for bit: a
/// NaN equals itself, and `0.0` is not `-0.0`. Strides and labels make no difference.
///
/// ```
/// use tensorwire::{DType, Tensor, ndarray::array};
///
/// let image = array![[1u8, 2, 3], [4, 5, 6]];
/// let tensor = Tensor::try_from(image.t())?.with_dim_names(["W", "H"])?.with_name("image");
///
/// assert_eq!((tensor.dtype(), tensor.shape()), (DType::U8, &[3, 2][..]));
/// assert_eq!(tensor.view::<u8>()?.as_ptr(), image.as_ptr());
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<'a> {
    dtype: DType,
    /// For cells of variable length, row-major with a width of 1.
    layout: Layout,
    cells: Cells<'a>,
    labels: Option<Arc<Labels>>,
}

impl<'a> Tensor<'a> {
    /// A tensor over the little-endian bytes of fixed-width cells, in row-major order and at any
    /// alignment. For bool, any byte but 0 is true.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if the dtype has no fixed width,
    /// [`Unsupported`](crate::ErrorKind::Unsupported) past rank 255, and
    /// [`Malformed`](crate::ErrorKind::Malformed) if the bytes are not exactly the shape's.
    pub fn from_cell_bytes(
        dtype: DType,
        shape: &[usize],
        bytes: impl Into<Storage<'a>>,
    ) -> Result<Self> {
        let width = dtype.width().ok_or_else(|| no_fixed_width(dtype))?;
        Self::fixed(dtype, Layout::row_major(shape.into(), width)?, bytes.into())
    }

    /// The inverse of [`from_cell_bytes`](Self::from_cell_bytes): the cells in row-major order,
    /// with no header.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if the dtype has no fixed width.
    pub fn cell_bytes(&self) -> Result<Frame<'a>> {
        let Payload::Fixed(storage) = self.payload() else {
            return Err(no_fixed_width(self.dtype));
        };
        let mut frame = Frame::new();
        let unlimited = EncodeOptions::new().limits(Limits::new().expansion_bytes(u64::MAX));
        frame.push(self.row_major(storage, &unlimited)?);
        Ok(frame)
    }

    /// The type of the cells.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis; none for a scalar.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of cells.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.cells()
    }

    /// Whether an axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of all cells, laid side by side with no lengths between them.
    pub fn byte_len(&self) -> usize {
        match self.payload() {
            Payload::Fixed(_) => self.layout.byte_len(),
            Payload::Variable(cells) => cells.content_len(),
        }
    }

    /// The step along each axis, in bytes, or `None` if the cells vary in length. The stride of an
    /// axis shorter than 2 means nothing.
    pub fn strides(&self) -> Option<Vec<isize>> {
        self.dtype.width().map(|_| self.layout.strides().into_vec())
    }

    /// How the cells lie in memory.
    #[inline]
    pub fn memory_order(&self) -> MemoryOrder {
        self.layout.order()
    }

    /// The name of each axis, if it has one.
    pub fn dim_names(&self) -> impl ExactSizeIterator<Item = Option<&str>> + Clone {
        (0..self.rank()).map(|axis| self.labels.as_ref()?.dim_names.get(axis))
    }

    /// The tensor's name, which is never empty.
    #[inline]
    pub fn name(&self) -> Option<&str> {
        self.labels.as_ref()?.name.as_deref()
    }

    /// The tensor's metadata.
    #[inline]
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        self.labels.as_ref().and_then(|labels| labels.metadata.as_deref()).unwrap_or(&NONE)
    }

    /// Names the axes. An empty name leaves its axis unnamed, and names may repeat.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless there is one name an axis.
    pub fn with_dim_names(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let names: DimNames = names.into_iter().collect();
        if names.axes() != self.rank() {
            let (names, axes) = (names.axes(), self.rank());
            return Err(error!(
                InvalidArgument,
                "{names} dimension names are given for {axes} axes"
            ));
        }
        Ok(self.relabel(|labels| labels.dim_names = names))
    }

    /// Removes the dimension names, for a format that has no place for them.
    #[must_use]
    pub fn without_dim_names(self) -> Self {
        self.relabel(|labels| labels.dim_names = DimNames::default())
    }

    /// Names the tensor. An empty name removes the one it has.
    #[must_use]
    pub fn with_name(self, name: impl AsRef<str>) -> Self {
        self.relabel(|labels| labels.set_name(Some(name.as_ref())))
    }

    /// Sets one entry of the metadata.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the key starts with
    /// `tensorwire:`, which is reserved.
    pub fn with_metadata(self, key: impl Into<String>, value: impl Into<String>) -> Result<Self> {
        let key = key.into();
        if key.starts_with(RESERVED_PREFIX) {
            let key = Quoted(&key);
            return Err(error!(InvalidArgument, "{key} has the reserved prefix {RESERVED_PREFIX}"));
        }
        Ok(self.relabel(|labels| {
            Arc::make_mut(labels.metadata.get_or_insert_default()).insert(key, value.into());
        }))
    }

    /// Removes all the metadata.
    #[must_use]
    pub fn without_metadata(self) -> Self {
        self.relabel(|labels| labels.metadata = None)
    }

    /// A tensor that borrows nothing, and so can move to another task. That is free if the cells
    /// are shared, and one aligned copy if they are borrowed.
    pub fn into_owned(self) -> Tensor<'static> {
        let Self { dtype, layout, cells, labels } = self;
        Tensor { dtype, layout, cells: cells.into_owned(), labels }
    }

    fn relabel(mut self, change: impl FnOnce(&mut Labels)) -> Self {
        let mut labels = self.labels.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        change(&mut labels);
        self.with_labels(labels.shared())
    }
}

/// What the formats build on.
impl<'a> Tensor<'a> {
    /// Fixed-width cells, whose `storage` must be exactly the layout's span.
    #[inline(always)]
    pub(crate) fn fixed(dtype: DType, layout: Layout, storage: Storage<'a>) -> Result<Self> {
        if storage.len() != layout.span() {
            let (shape, need, have) = (layout.shape(), layout.span(), storage.len());
            return Err(error!(Malformed, "{dtype} {shape:?} takes {need} bytes, not {have}"));
        }
        let cells = match dtype {
            DType::Bool => Cells::Bools(Bools::new(storage)?),
            _ => Cells::Plain(storage),
        };
        Ok(Self { dtype, layout, cells, labels: None })
    }

    /// As [`fixed`](Self::fixed), for any dtype but bool, and `storage` that is known to fit.
    #[inline(always)]
    pub(crate) fn plain(dtype: DType, layout: Layout, storage: Storage<'a>) -> Self {
        Self { dtype, layout, cells: Cells::Plain(storage), labels: None }
    }

    /// Cells of variable length, which lie as `layout` says: in any order, without gaps.
    pub(crate) fn variable(dtype: DType, layout: Layout, cells: VariableCells<'a>) -> Result<Self> {
        let cells = Cells::Variable(Arc::new(cells.reordered(&layout)?));
        Ok(Self {
            dtype,
            layout: Layout::row_major(layout.shape().into(), 1)?,
            cells,
            labels: None,
        })
    }

    #[inline]
    pub(crate) fn with_labels(self, labels: Option<Arc<Labels>>) -> Self {
        Self { labels, ..self }
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub(crate) fn cells(&self) -> &Cells<'a> {
        &self.cells
    }

    #[inline]
    pub(crate) fn payload(&self) -> Payload<'_, 'a> {
        self.cells.payload()
    }

    /// Whether it has any dimension name, name or metadata.
    #[inline]
    pub(crate) fn has_text(&self) -> bool {
        self.labels.is_some()
    }

    #[inline]
    pub(crate) fn has_dim_names(&self) -> bool {
        self.labels.as_ref().is_some_and(|labels| !labels.dim_names.is_empty())
    }

    /// About the bytes that the dimension names and labels take in a header.
    #[inline]
    pub(crate) fn label_bytes(&self) -> usize {
        let dim_names = self.labels.as_ref().map_or(0, |labels| labels.dim_names.byte_len());
        let entries =
            self.metadata().iter().map(|(key, value)| ENTRY_OVERHEAD + key.len() + value.len());
        dim_names + self.name().map_or(0, str::len) + entries.sum::<usize>()
    }

    /// The tensor's fixed-width cells, `storage`, in row-major order: shared if they lie so.
    #[inline]
    pub(crate) fn row_major(
        &self,
        storage: &Storage<'a>,
        options: &EncodeOptions,
    ) -> Result<Part<'a>> {
        if self.layout.order() == MemoryOrder::RowMajor {
            return Ok(Part::Ready(storage.clone()));
        }
        options.limits.check_expansion(self.layout.span(), self.layout.byte_len())?;
        Ok(self.gathered(storage, options.parallel))
    }

    fn gathered(&self, storage: &Storage<'a>, parallel: bool) -> Part<'a> {
        let (storage, layout) = (storage.clone(), self.layout.clone());
        Part::deferred(layout.byte_len(), move |sink| {
            for block in Strided::new(storage.bytes(), &layout).blocks(sink.capacity()) {
                block.gather_on(parallel, sink.reserve(block.byte_len())?);
            }
            Ok(())
        })
    }
}

fn no_fixed_width(dtype: DType) -> crate::Error {
    error!(TypeMismatch, "{dtype} cells have no fixed width")
}
