//! The `Tensor` class.

use std::collections::BTreeMap;

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyEllipsis, PySlice, PyTuple};

use tensorwire::ops::{Slice, Stats, Values};
use tensorwire::{ErrorKind, Format, LazyTensor};

use crate::capsules::{self, Receiver, Shared};
use crate::errors::{OrRaise, detached, refusal};
use crate::options::METHOD;

const NUMPY_MAX_RANK: usize = 64;

type Loaded = tensorwire::Tensor<'static>;

/// A dtype, a shape, dimension names and elements; and a name and metadata. It never changes.
///
/// It is made from a numpy array, anything with DLPack or a buffer, or nested lists. Their memory is
/// copied, unless it is that of `bytes`. With `copy=False` it is shared, and must then not change.
#[pyclass(frozen, from_py_object, module = "tensorwire")]
#[derive(Clone)]
pub struct Tensor {
    pub lazy: LazyTensor<'static>,
    /// Whether its elements are still to be read, so that an operation is only planned.
    pub is_lazy: bool,
}

impl From<Loaded> for Tensor {
    fn from(tensor: Loaded) -> Self {
        Self { lazy: tensor.into(), is_lazy: false }
    }
}

pub fn loaded(tensors: &[Tensor]) -> tensorwire::Result<Vec<Loaded>> {
    LazyTensor::load_all(tensors.iter().map(|tensor| Ok(tensor.lazy.clone())))
}

impl Tensor {
    /// The result of an operation, which is carried out at once unless it is to stay lazy.
    pub fn planned(
        py: Python<'_>,
        lazy: tensorwire::Result<LazyTensor<'static>>,
        is_lazy: bool,
    ) -> PyResult<Self> {
        let planned = Self { lazy: lazy.or_raise_in(&METHOD)?, is_lazy: true };
        if is_lazy { Ok(planned) } else { planned.load(py) }
    }

    fn changed(
        &self,
        py: Python<'_>,
        lazy: tensorwire::Result<LazyTensor<'static>>,
    ) -> PyResult<Self> {
        Self::planned(py, lazy, self.is_lazy)
    }

    fn loaded(&self, py: Python<'_>) -> PyResult<Loaded> {
        if self.is_lazy { detached(py, || self.lazy.load()) } else { self.lazy.load() }
            .or_raise_in(&METHOD)
    }

    /// Finds an axis by its name, or by a number that may count from the end.
    fn axis(&self, axis: &Bound<'_, PyAny>) -> PyResult<usize> {
        match axis.extract::<String>() {
            Ok(name) => self.lazy.axis(&name).or_raise_in(&METHOD),
            Err(_) => from_start(axis.extract()?, self.lazy.rank()),
        }
    }
}

pub fn from_start(axis: isize, axes: usize) -> PyResult<usize> {
    let found = if axis < 0 { axes.checked_add_signed(axis) } else { Some(axis as usize) };
    found.ok_or_else(|| {
        refusal(ErrorKind::InvalidArgument, format!("there is no axis {axis} among {axes}"))
    })
}

fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static ARRAYS: pyo3::sync::PyOnceLock<Py<PyModule>> = pyo3::sync::PyOnceLock::new();
    ARRAYS
        .get_or_try_init(py, || py.import("tensorwire._arrays").map(Bound::unbind))?
        .bind(py)
        .getattr(name)
}

/// The sizes or the axes of a call, which as in numpy are one sequence or several arguments.
fn unpacked<'py>(arguments: &Bound<'py, PyTuple>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let only = arguments.get_item(0).ok().filter(|_| arguments.len() == 1);
    only.and_then(|only| only.extract().ok()).map_or_else(|| arguments.extract(), Ok)
}

fn dict_of(py: Python<'_>, stats: Stats) -> PyResult<Bound<'_, PyDict>> {
    let all = PyDict::new(py);
    for (key, value) in
        [("min", stats.min()), ("max", stats.max()), ("mean", stats.mean()), ("std", stats.std())]
    {
        all.set_item(key, value)?;
    }
    for (key, count) in [("nan", stats.nan()), ("inf", stats.inf()), ("zeros", stats.zeros())] {
        all.set_item(key, count)?;
    }
    // A float would round the extremes of wide integers.
    if let Some((min, max)) = stats.integer_range() {
        all.set_item("min", min)?;
        all.set_item("max", max)?;
    }
    Ok(all)
}

#[pymethods]
impl Tensor {
    #[new]
    #[pyo3(signature = (array, *, dim_names = None, name = None, metadata = None, copy = None))]
    fn new(
        array: &Bound<'_, PyAny>,
        dim_names: Option<Vec<Option<String>>>,
        name: Option<String>,
        metadata: Option<BTreeMap<String, String>>,
        copy: Option<bool>,
    ) -> PyResult<Self> {
        let Self { mut lazy, is_lazy } =
            helper(array.py(), "to_tensor")?.call1((array, copy))?.extract()?;
        if let Some(names) = dim_names {
            lazy = lazy
                .with_dim_names(names.into_iter().map(Option::unwrap_or_default))
                .or_raise_in(&METHOD)?;
        }
        if let Some(metadata) = metadata {
            lazy = lazy.without_metadata();
            for (key, value) in metadata {
                lazy = lazy.with_metadata(key, value).or_raise_in(&METHOD)?;
            }
        }
        if let Some(name) = name {
            lazy = lazy.with_name(name);
        }
        Ok(Self { lazy, is_lazy })
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.lazy.shape())
    }

    /// The type of the elements, such as "f32".
    #[getter]
    fn dtype(&self) -> &'static str {
        self.lazy.dtype().name()
    }

    /// The name of each axis, or None.
    #[getter]
    fn dim_names(&self) -> Vec<Option<&str>> {
        self.lazy.dim_names().collect()
    }

    /// The tensor's name, or None.
    #[getter]
    fn name(&self) -> Option<&str> {
        self.lazy.name()
    }

    /// A copy of the tensor's metadata.
    #[getter]
    fn metadata(&self) -> &BTreeMap<String, String> {
        self.lazy.metadata()
    }

    /// The bytes of the elements, or None if they vary in length.
    #[getter]
    fn nbytes(&self) -> Option<usize> {
        self.lazy.dtype().width().map(|width| width * self.lazy.len())
    }

    /// Whether its elements are still to be read. Operations on it are then only planned.
    #[getter]
    fn is_lazy(&self) -> bool {
        self.is_lazy
    }

    /// The same tensor, with its elements in memory.
    fn load(&self, py: Python<'_>) -> PyResult<Self> {
        detached(py, || self.lazy.load()).or_raise_in(&METHOD).map(Self::from)
    }

    /// The same tensor, on which operations are only planned.
    fn lazy(&self) -> Self {
        Self { is_lazy: true, ..self.clone() }
    }

    /// The elements as a read-only array, which shares them. Misaligned ones and strings are copied.
    fn numpy<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        static FROM_DLPACK: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        let (py, own) = (slf.py(), slf.get());
        // Most tensors are just numbers in their order, which numpy takes as they are, and as read-only.
        let is_plain =
            tensorwire::with_number!(own.lazy.dtype(), T => size_of::<T>() > 0, _ => false);
        if is_plain && !own.is_lazy && own.lazy.rank() <= NUMPY_MAX_RANK {
            let tensor = own.loaded(py)?;
            if tensor.as_bytes().and(tensor.as_ptr()).is_some() {
                return FROM_DLPACK.import(py, "numpy", "from_dlpack")?.call1((Shared(tensor),));
            }
        }
        helper(py, "to_numpy")?.call1((slf,))
    }

    /// The same values in another dtype. The mode is "exact", "round" or "saturate", which
    /// `round=True` and `saturate=True` also choose.
    #[pyo3(signature = (dtype, mode = "exact", *, round = false, saturate = false))]
    fn cast(
        &self,
        dtype: &Bound<'_, PyAny>,
        mode: &str,
        round: bool,
        saturate: bool,
    ) -> PyResult<Self> {
        let name: String = helper(dtype.py(), "dtype_name")?.call1((dtype,))?.extract()?;
        let mode = if saturate {
            "saturate"
        } else if round {
            "round"
        } else {
            mode
        };
        let cast = self.lazy.cast_with(name.parse().or_raise()?, mode.parse().or_raise()?);
        self.changed(dtype.py(), cast)
    }

    /// The same bytes as another dtype of that width.
    fn reinterpret(&self, py: Python<'_>, dtype: &str) -> PyResult<Self> {
        self.loaded(py)?.reinterpret(dtype.parse().or_raise()?).or_raise_in(&METHOD).map(Self::from)
    }

    /// The axes in this order, by number or by name; without any, in reverse.
    #[pyo3(signature = (*axes))]
    fn transpose(&self, axes: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let order = match axes.len() {
            0 => (0..self.lazy.rank()).rev().collect(),
            _ => {
                unpacked(axes)?.iter().map(|axis| self.axis(axis)).collect::<PyResult<Vec<_>>>()?
            }
        };
        self.changed(axes.py(), self.lazy.transpose(&order))
    }

    /// Another shape, in row-major order. One size may be -1.
    #[pyo3(signature = (*shape))]
    fn reshape(&self, shape: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let sizes =
            unpacked(shape)?.iter().map(|size| size.extract()).collect::<PyResult<Vec<isize>>>()?;
        self.changed(shape.py(), self.lazy.reshape(&sizes))
    }

    /// The same tensor with one axis reversed.
    fn flip(&self, axis: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.changed(axis.py(), self.lazy.flip(self.axis(axis)?))
    }

    /// Repeated to this shape, without a copy.
    fn broadcast(&self, py: Python<'_>, shape: Vec<usize>) -> PyResult<Self> {
        self.changed(py, self.lazy.broadcast(&shape))
    }

    /// The same tensor with a new axis of length 1.
    fn insert_axis(&self, py: Python<'_>, axis: isize) -> PyResult<Self> {
        self.changed(py, self.lazy.insert_axis(from_start(axis, self.lazy.rank() + 1)?))
    }

    /// The same tensor without an axis of length 1.
    fn remove_axis(&self, axis: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.changed(axis.py(), self.lazy.remove_axis(self.axis(axis)?))
    }

    /// A tensor for each position of an axis, by default the first.
    #[pyo3(signature = (axis = None))]
    fn unstack(&self, py: Python<'_>, axis: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<Self>> {
        let axis = axis.map_or(Ok(0), |axis| self.axis(axis))?;
        detached(py, || self.lazy.unstack(axis))
            .or_raise_in(&METHOD)?
            .map(|part| self.changed(py, part))
            .collect()
    }

    /// Without dimension names, for a format that has no place for them.
    fn without_dim_names(&self) -> Self {
        Self { lazy: self.lazy.clone().without_dim_names(), ..*self }
    }

    /// The min, max, mean and std of the finite elements, and the counts of nan, inf and zeros.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        dict_of(py, detached(py, || self.lazy.stats()).or_raise_in(&METHOD)?)
    }

    /// The counts of the finite elements in bins of one width, by default from the min to the max.
    #[pyo3(signature = (bins = 10, range = None))]
    fn histogram(
        &self,
        py: Python<'_>,
        bins: usize,
        range: Option<[f64; 2]>,
    ) -> PyResult<Vec<u64>> {
        let count = || {
            let values = Values::of(&self.lazy)?;
            let range = match range {
                Some(range) => range,
                None => {
                    let stats = values.summary()?.stats;
                    [stats.min(), stats.max()].map(|end| end.unwrap_or(0.0))
                }
            };
            Ok(values.histogram(bins, range)?.counts)
        };
        detached(py, count).or_raise_in(&METHOD)
    }

    /// Cuts each axis into at most `size` cells. Gives each cell's first, min and max, and whether it has a nan.
    fn reduce(&self, py: Python<'_>, size: Vec<usize>) -> PyResult<BTreeMap<&'static str, Self>> {
        let reduce = || {
            let cells = Values::of(&self.lazy)?.reduce(&size)?;
            let mut all =
                BTreeMap::from([("nan", Loaded::from_vec(&cells.shape, cells.nan)?.into())]);
            for (key, values) in [("first", cells.first), ("min", cells.min), ("max", cells.max)] {
                all.insert(key, Loaded::from_vec(&cells.shape, values)?.into());
            }
            Ok(all)
        };
        detached(py, reduce).or_raise_in(&METHOD)
    }

    /// The statistics, with the usual range and that of a scale of colors.
    fn _summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let summary = detached(py, || Values::of(&self.lazy)?.summary()).or_raise_in(&METHOD)?;
        let all = dict_of(py, summary.stats)?;
        all.set_item("usual", summary.usual)?;
        all.set_item("scale", summary.scale).map(|()| all)
    }

    fn _preview(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.loaded(py)?.preview())
    }

    fn _repr_html_<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        slf.py().import("tensorwire._notebook")?.call_method1("tensor_html", (slf,))
    }

    /// The SHA-256 of the elements in hex, which is the same in every format and layout.
    fn digest(&self, py: Python<'_>) -> PyResult<String> {
        let digest = detached(py, || self.lazy.digest()).or_raise_in(&METHOD)?;
        Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut slice = Slice::new();
        for item in
            key.cast::<PyTuple>().map_or_else(|_| vec![key.clone()], |items| items.iter().collect())
        {
            slice = if item.is_instance_of::<PySlice>() {
                let [start, stop, step] = ["start", "stop", "step"]
                    .map(|part| item.getattr(part)?.extract::<Option<isize>>());
                slice.stepped(start?, stop?, step?.unwrap_or(1))
            } else if item.is_instance_of::<PyEllipsis>() {
                slice.ellipsis()
            } else {
                slice.at(item.extract()?)
            };
        }
        self.changed(key.py(), self.lazy.slice(&slice))
    }

    fn __len__(&self) -> PyResult<usize> {
        let len = self.lazy.shape().first().copied();
        len.ok_or_else(|| PyTypeError::new_err("a scalar has no length"))
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyIterator>> {
        self.unstack(py, None)?.into_pyobject(py)?.try_iter()
    }

    fn __eq__(&self, py: Python<'_>, other: Self) -> PyResult<bool> {
        detached(py, || Ok(self.lazy.load()? == other.lazy.load()?)).or_raise_in(&METHOD)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        // A tensor's own `Debug` reads all its elements, for a checksum.
        let shown = format!("{:?}", self.lazy).replacen(" { ", "(", 1);
        let header = shown.trim_end_matches(", .. }");
        if self.is_lazy {
            return Ok(format!("{header})"));
        }
        Ok(format!("{}, cells: {})", header.trim_start_matches("Lazy"), self.loaded(py)?.preview()))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        let tensor = self.loaded(py)?;
        let frame = Format::Flatbuffer.encode(&tensor).or_raise_in(&METHOD)?;
        Ok((helper(py, "unpickle")?, (crate::files::to_bytes(py, &frame)?,)))
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        slf: &Bound<'py, Self>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        helper(slf.py(), "as_array")?.call1((slf, dtype, copy))
    }

    /// PyTorch writes to what is marked read-only, so this is a copy unless `copy` is False.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        if stream.is_some_and(|stream| stream != -1)
            || dl_device.is_some_and(|device| device != self.__dlpack_device__())
        {
            return Err(PyBufferError::new_err("a tensor is on the CPU"));
        }
        let receiver = match (max_version.is_some_and(|(major, _)| major >= 1), copy) {
            (true, Some(false)) => Receiver::Sharing,
            (true, _) => Receiver::Copying,
            (false, Some(false)) => {
                return Err(PyBufferError::new_err("only DLPack 1 can share memory as read-only"));
            }
            (false, _) => Receiver::Legacy,
        };
        let tensor = self.loaded(py)?;
        let is_reversed = tensor.strides().into_iter().flatten().any(|stride| stride < 0);
        if copy == Some(false) && is_reversed {
            let why = "PyTorch aborts on a negative stride, so this view is only given as a copy";
            return Err(PyBufferError::new_err(why));
        }
        capsules::export(py, &tensor, receiver)
    }

    fn _shared(&self, py: Python<'_>) -> PyResult<Shared> {
        self.loaded(py).map(Shared)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        (1, 0)
    }

    #[staticmethod]
    fn _from_capsule(capsule: &Bound<'_, PyCapsule>, share: bool) -> PyResult<Self> {
        capsules::import(capsule, share).map(Self::from)
    }

    /// Each element is a tag, which only media uses, and its bytes.
    #[staticmethod]
    fn _from_elements(
        dtype: &str,
        shape: Vec<usize>,
        tagged: Vec<(String, pyo3::pybacked::PyBackedBytes)>,
    ) -> PyResult<Self> {
        let elements = tagged.iter().map(|(tag, data)| (tag.as_bytes(), &data[..]));
        let tensor =
            tensorwire::Tensor::from_variable_elements(dtype.parse().or_raise()?, &shape, elements);
        tensor.or_raise_in(&METHOD).map(|tensor| tensor.into_owned().into())
    }

    /// Each element's tag and bytes, in row-major order.
    fn _elements<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Bound<'py, PyBytes>)>> {
        let tensor = self.loaded(py)?;
        let elements = tensor.variable_elements().or_raise_in(&METHOD)?;
        Ok(elements
            .map(|(tag, data)| (String::from_utf8_lossy(tag).into(), PyBytes::new(py, data)))
            .collect())
    }

    /// The bytes of one element, and the name that numpy or ml_dtypes has for its type.
    #[getter]
    fn _element(&self) -> (Option<usize>, &'static str) {
        let dtype = self.lazy.dtype();
        (dtype.width(), dtype.aliases().first().copied().unwrap_or(dtype.name()))
    }
}
