//! Whole inputs and outputs, and what takes several tensors.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tensorwire::bytes::Bytes;
use tensorwire::{
    DiffOptions, ErrorKind, Format, Frame, LazyTensor, TensorFile, TensorFiles, TensorWriter,
};

use crate::errors::{OrRaise, refusal, warn};
use crate::options;
use crate::tensor::{Tensor, from_start, loaded};
use pyo3::types::PyDict;

/// Only ever locked without the GIL, so that a thread that waits for it blocks no other.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn lazy(lazy: LazyTensor<'static>) -> Tensor {
    Tensor { lazy, is_lazy: true }
}

pub fn to_bytes<'py>(py: Python<'py>, frame: &Frame<'_>) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, frame.len(), |out| {
        py.detach(|| frame.copy_to_slice(out)).or_raise().map(drop)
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
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (format, (_, options)) = (format.parse::<Format>().or_raise()?, options::writing(options)?);
    let frame = py.detach(|| format.encode_all(&loaded(&tensors)?, &options)).or_raise()?;
    warn(py, frame.warnings())?;
    to_bytes(py, &frame)
}

#[pyfunction]
#[pyo3(signature = (data, /, **options))]
pub fn decode(
    py: Python<'_>,
    data: PyBackedBytes,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<(Vec<Tensor>, BTreeMap<String, String>)> {
    let (options, _) = options::reading(options)?;
    let decoded = py.detach(|| {
        options.open_bytes(Bytes::from_owner(data)).and_then(|mut file| Ok((file.load()?, file)))
    });
    let (tensors, file) = decoded.or_raise()?;
    warn(py, file.warnings())?;
    Ok((tensors.into_iter().map(Tensor::from).collect(), file.metadata().clone()))
}

/// The files that paths and folders stand for.
#[pyfunction]
pub fn inputs(paths: Vec<PathBuf>) -> PyResult<Vec<PathBuf>> {
    Ok(tensorwire::OpenOptions::new().open_all(paths).or_raise()?.paths().map(Into::into).collect())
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
}

impl File {
    /// Takes something from the present file, or else from the next.
    fn take<T: Send>(
        &self,
        py: Python<'_>,
        take: fn(&mut TensorFile<'static>) -> tensorwire::Result<Option<T>>,
    ) -> PyResult<Option<T>> {
        let mut warnings = Vec::new();
        let taken = py.detach(|| {
            let Reading { current, others } = &mut *locked(&self.reading);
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
    fn new(py: Python<'_>, path: PathBuf, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let (options, _) = options::reading(options)?;
        let opened = py.detach(|| {
            options.open_all([path]).and_then(|mut others| Ok((others.next().transpose()?, others)))
        });
        let (current, others) = opened.or_raise()?;
        let (format, metadata) = current
            .as_ref()
            .map(|file| (file.format().name(), file.metadata().clone()))
            .unwrap_or_default();
        Ok(Self { reading: Mutex::new(Reading { current, others }), format, metadata })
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
    fn new(py: Python<'_>, path: PathBuf, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let (options, _) = options::writing(options)?;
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
        py.detach(|| locked(&self.0).as_mut().map(write)).ok_or_else(finished)?.or_raise()
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        warn(
            py,
            &py.detach(|| locked(&self.0).take().map(TensorWriter::finish))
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

#[pyfunction]
pub fn diff(
    py: Python<'_>,
    a: Vec<Tensor>,
    b: Vec<Tensor>,
    tolerance: Option<(f64, f64)>,
    ignore_dim_names: bool,
    all: bool,
) -> PyResult<Vec<String>> {
    let options = DiffOptions::new().ignore_dim_names(ignore_dim_names).all(all);
    let options = tolerance.map_or(options, |(atol, rtol)| options.tolerance(atol, rtol));
    let [a, b] = [a, b].map(|side| side.into_iter().map(|tensor| Ok(tensor.lazy)));
    Ok(py
        .detach(|| tensorwire::diff_all(a, b, &options))
        .or_raise()?
        .iter()
        .map(ToString::to_string)
        .collect())
}
