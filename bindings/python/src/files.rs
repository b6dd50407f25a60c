//! Whole inputs and outputs, and what takes several tensors.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tensorwire::bytes::Bytes;
use tensorwire::ops::diff_all;
use tensorwire::read::TensorFiles;
use tensorwire::{ErrorKind, Format, Frame, LazyTensor, TensorFile, TensorWriter};

use crate::errors::{OrRaise, detached, refusal, warn};
use crate::options::{self, COMPARING, CONVERTING, Keywords, WRITING, settings};
use crate::tensor::{Tensor, from_start, loaded};

/// Only ever locked without the GIL, so that a thread that waits for it blocks no other.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn lazy(lazy: LazyTensor<'static>) -> Tensor {
    Tensor { lazy, is_lazy: true }
}

pub fn to_bytes<'py>(py: Python<'py>, frame: &Frame<'_>) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, frame.len(), |out| {
        detached(py, || frame.copy_to_slice(out)).or_raise().map(drop)
    })
}

/// The names of the formats, each with its extensions.
#[pyfunction]
pub fn formats() -> BTreeMap<&'static str, &'static [&'static str]> {
    Format::ALL.iter().map(|format| (format.name(), format.extensions())).collect()
}

#[pyfunction]
#[pyo3(signature = (tensors, format, /, **options))]
pub fn encode<'py>(
    py: Python<'py>,
    tensors: Vec<Tensor>,
    format: &str,
    options: Option<&Keywords<'_>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (format, options) =
        (format.parse::<Format>().or_raise()?, settings(options, &WRITING)?.encode_options());
    let frame = detached(py, || format.encode_all(&loaded(&tensors)?, &options)).or_raise()?;
    warn(py, frame.warnings())?;
    to_bytes(py, &frame)
}

#[pyfunction]
#[pyo3(signature = (data, /, **options))]
pub fn decode(
    py: Python<'_>,
    data: PyBackedBytes,
    options: Option<&Keywords<'_>>,
) -> PyResult<(Vec<Tensor>, BTreeMap<String, String>)> {
    let options = options::reading(options)?;
    let decoded = detached(py, || {
        options.open_bytes(Bytes::from_owner(data)).and_then(|mut file| Ok((file.load()?, file)))
    });
    let (tensors, file) = decoded.or_raise()?;
    warn(py, file.warnings())?;
    Ok((tensors.into_iter().map(Tensor::from).collect(), file.metadata().clone()))
}

/// The files that paths and folders stand for.
#[pyfunction]
#[pyo3(signature = (paths, /, **options))]
pub fn inputs(paths: Vec<PathBuf>, options: Option<&Keywords<'_>>) -> PyResult<Vec<PathBuf>> {
    Ok(options::reading(options)?.open_all(paths).or_raise()?.paths().map(Into::into).collect())
}

#[pyfunction]
#[pyo3(signature = (inputs, output, /, **options))]
pub fn convert(
    py: Python<'_>,
    inputs: Vec<PathBuf>,
    output: PathBuf,
    options: Option<&Keywords<'_>>,
) -> PyResult<()> {
    let settings = settings(options, &CONVERTING)?;
    let open = options::open_options(&settings, options)?.except(&output);
    let converted = detached(py, || {
        let inputs = open.open_all(inputs)?;
        let mut writer = settings.save_options().create(&output)?;
        writer.convert_all(inputs, &settings.changes())?;
        writer.finish()
    });
    warn(py, &converted.or_raise()?)
}

/// An open file or folder: an iterator over lazy tensors, whose elements are not read yet.
#[pyclass(frozen, module = "tensorwire")]
pub struct File {
    reading: Mutex<Reading>,
    /// The name of its format.
    #[pyo3(get)]
    format: &'static str,
    /// The file's own metadata.
    #[pyo3(get)]
    metadata: BTreeMap<String, String>,
}

struct Reading {
    current: Option<TensorFile<'static>>,
    others: TensorFiles,
    is_used: bool,
}

impl File {
    /// Takes something from the present file, or else from the next.
    fn take<T: Send>(
        &self,
        py: Python<'_>,
        take: fn(&mut TensorFile<'static>) -> tensorwire::Result<Option<T>>,
    ) -> PyResult<Option<T>> {
        let mut warnings = Vec::new();
        let taken = detached(py, || {
            let Reading { current, others, is_used } = &mut *locked(&self.reading);
            *is_used = true;
            while let Some(file) = current {
                if let Some(taken) = take(file)? {
                    return Ok(Some(taken));
                }
                warnings.extend_from_slice(file.warnings());
                *current = None;
                *current = others.next().transpose()?;
            }
            Ok(None)
        });
        warn(py, &warnings).and(taken.or_raise())
    }
}

#[pymethods]
impl File {
    #[new]
    #[pyo3(signature = (path, /, **options))]
    fn new(py: Python<'_>, path: PathBuf, options: Option<&Keywords<'_>>) -> PyResult<Self> {
        let options = options::reading(options)?;
        let opened = detached(py, || {
            options.open_all([path]).and_then(|mut others| Ok((others.next().transpose()?, others)))
        });
        let (current, others) = opened.or_raise()?;
        let (format, metadata) = current
            .as_ref()
            .map(|file| (file.format().name(), file.metadata().clone()))
            .unwrap_or_default();
        Ok(Self {
            reading: Mutex::new(Reading { current, others, is_used: false }),
            format,
            metadata,
        })
    }

    /// Whether it has been read from or closed, so that it no longer gives all its tensors.
    #[getter]
    fn _is_used(&self, py: Python<'_>) -> bool {
        py.detach(|| {
            let reading = locked(&self.reading);
            reading.is_used || reading.current.is_none()
        })
    }

    /// The lazy tensors of the next record batch or row group, or None after the last.
    fn next_batch(&self, py: Python<'_>) -> PyResult<Option<Vec<Tensor>>> {
        Ok(self
            .take(py, TensorFile::next_batch)?
            .map(|batch| batch.into_iter().map(lazy).collect()))
    }

    fn __iter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Tensor>> {
        Ok(self.take(py, |file| file.next().transpose())?.map(lazy))
    }

    fn __enter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
        traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let _ = (value, traceback);
        let file = kind.py().detach(|| locked(&self.reading).current.take());
        file.map_or(Ok(()), |file| warn(kind.py(), file.warnings()))
    }
}

#[pyclass(frozen, module = "tensorwire")]
pub struct Writer(Mutex<Option<TensorWriter<'static>>>);

fn finished() -> PyErr {
    refusal(ErrorKind::InvalidArgument, "the writer has finished")
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (path, /, **options))]
    fn new(py: Python<'_>, path: PathBuf, options: Option<&Keywords<'_>>) -> PyResult<Self> {
        let options = settings(options, &WRITING)?.save_options();
        Ok(Self(Mutex::new(Some(py.detach(|| options.create(path)).or_raise()?))))
    }

    /// With `keep`, the tensor stays as it is until the end, and so needs no spool.
    fn write(&self, py: Python<'_>, tensor: Tensor, keep: bool) -> PyResult<()> {
        let write = |writer: &mut TensorWriter<'static>| {
            if keep || tensor.is_lazy {
                writer.write_lazy(tensor.lazy)
            } else {
                writer.write(&tensor.lazy.load()?)
            }
        };
        detached(py, || locked(&self.0).as_mut().map(write)).ok_or_else(finished)?.or_raise()
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        warn(
            py,
            &detached(py, || locked(&self.0).take().map(TensorWriter::finish))
                .ok_or_else(finished)?
                .or_raise()?,
        )
    }

    fn abandon(&self, py: Python<'_>) {
        py.detach(|| drop(locked(&self.0).take()));
    }

    #[getter]
    fn is_open(&self, py: Python<'_>) -> bool {
        py.detach(|| locked(&self.0).is_some())
    }
}

type Join = fn(&[LazyTensor<'static>], usize) -> tensorwire::Result<LazyTensor<'static>>;

fn joined(
    py: Python<'_>,
    tensors: Vec<Tensor>,
    axis: isize,
    new_axes: usize,
    join: Join,
) -> PyResult<Tensor> {
    let axis = from_start(axis, tensors.first().map_or(0, |first| first.lazy.rank()) + new_axes)?;
    let is_lazy = tensors.iter().any(|tensor| tensor.is_lazy);
    Tensor::planned(
        py,
        join(&Vec::from_iter(tensors.into_iter().map(|tensor| tensor.lazy)), axis),
        is_lazy,
    )
}

#[pyfunction]
pub fn concat(py: Python<'_>, tensors: Vec<Tensor>, axis: isize) -> PyResult<Tensor> {
    joined(py, tensors, axis, 0, LazyTensor::concat)
}

#[pyfunction]
pub fn stack(py: Python<'_>, tensors: Vec<Tensor>, axis: isize) -> PyResult<Tensor> {
    joined(py, tensors, axis, 1, LazyTensor::stack)
}

#[derive(FromPyObject)]
pub enum Side {
    Path(PathBuf),
    Tensors(Vec<Tensor>),
}

#[pyfunction]
#[pyo3(signature = (a, b, /, **options))]
pub fn diff(
    py: Python<'_>,
    a: Side,
    b: Side,
    options: Option<&Keywords<'_>>,
) -> PyResult<Vec<String>> {
    let settings = settings(options, &COMPARING)?;
    let (open, options) = (options::open_options(&settings, options)?, settings.diff_options());
    let given = |tensors: Vec<Tensor>| tensors.into_iter().map(|tensor| Ok(tensor.lazy));
    let mut files = Vec::new();
    let differences = detached(py, || match (a, b) {
        (Side::Path(a), Side::Path(b)) => {
            let [mut a, mut b] = open.open_sides([a], [b])?;
            diff_all(a.tensors(), b.tensors(), &options).inspect(|_| files.extend([a, b]))
        }
        (Side::Path(a), Side::Tensors(b)) => {
            let mut a = open.open_all([a])?;
            diff_all(a.tensors(), given(b), &options).inspect(|_| files.push(a))
        }
        (Side::Tensors(a), Side::Path(b)) => {
            let mut b = open.open_all([b])?;
            diff_all(given(a), b.tensors(), &options).inspect(|_| files.push(b))
        }
        (Side::Tensors(a), Side::Tensors(b)) => diff_all(given(a), given(b), &options),
    });
    let differences = differences.or_raise()?;
    files.iter().try_for_each(|side| warn(py, side.warnings()))?;
    Ok(differences.iter().map(ToString::to_string).collect())
}
