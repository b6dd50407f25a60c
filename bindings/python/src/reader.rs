//! Inputs as an iterator over lazy tensors.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use tensorwire::read::TensorFiles;
use tensorwire::{LazyTensor, TensorFile, Warning};

use crate::errors::{OrRaise, detached, warn};
use crate::files::locked;
use crate::job::Planned;
use crate::objects::{Object, Seekable};
use crate::options::{self, Keywords};
use crate::tensor::{Tensor, loaded};

#[derive(FromPyObject)]
pub enum Source {
    Planned(Planned),
    Paths(Vec<PathBuf>),
    /// The paths of another reader, as they were when it opened them.
    Again(Py<Reader>),
    /// A file object with its length, unless it can't seek.
    Object(Py<PyAny>, Option<u64>),
}

#[pyclass(frozen, module = "tensorwire")]
pub struct Reader {
    reading: Mutex<Reading>,
    #[pyo3(get)]
    format: &'static str,
    #[pyo3(get)]
    metadata: BTreeMap<String, String>,
}

struct Reading {
    current: Option<TensorFile<'static>>,
    others: Option<TensorFiles>,
}

pub fn lazy(lazy: LazyTensor<'static>) -> Tensor {
    Tensor { lazy, is_lazy: true }
}

#[pyfunction]
pub fn load_all(py: Python<'_>, tensors: Vec<Tensor>) -> PyResult<Vec<Tensor>> {
    Ok(detached(py, || loaded(&tensors)).or_raise()?.into_iter().map(Tensor::from).collect())
}

type Take<T> = fn(&mut TensorFile<'static>) -> tensorwire::Result<Option<T>>;

fn next_tensor(file: &mut TensorFile<'static>) -> tensorwire::Result<Option<LazyTensor<'static>>> {
    file.next().transpose()
}

impl Reading {
    /// Takes something from the present file, or else from the next.
    fn take<T>(
        &mut self,
        take: Take<T>,
        warnings: &mut Vec<Warning>,
    ) -> tensorwire::Result<Option<T>> {
        while let Some(file) = &mut self.current {
            if let Some(taken) = take(file)? {
                return Ok(Some(taken));
            }
            warnings.extend_from_slice(file.warnings());
            self.current = None;
            self.current = self.others.as_mut().and_then(Iterator::next).transpose()?;
        }
        Ok(None)
    }
}

impl Reader {
    fn take<T: Send>(&self, py: Python<'_>, take: Take<T>) -> PyResult<Option<T>> {
        let mut warnings = Vec::new();
        let taken = detached(py, || locked(&self.reading).take(take, &mut warnings)).or_raise();
        warn(py, &warnings).and(taken)
    }
}

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (source, /, **options))]
    fn new(py: Python<'_>, source: Source, options: Option<&Keywords<'_>>) -> PyResult<Self> {
        let options = options::reading(options)?;
        let only = |file| (Some(file), None);
        let first_and_others =
            |mut inputs: TensorFiles| Ok((inputs.next().transpose()?, Some(inputs)));
        let opened = detached(py, || match source {
            Source::Planned(input) => input.open(options).map(only),
            Source::Paths(paths) => options.open_all(paths).and_then(first_and_others),
            Source::Again(reader) => match &locked(&reader.get().reading).others {
                Some(inputs) => inputs.reopen().and_then(first_and_others),
                None => Ok((None, None)),
            },
            Source::Object(object, Some(len)) => {
                options.open_blob(Arc::new(Seekable { object: Object(object), len })).map(only)
            }
            Source::Object(object, None) => options.open_reader(Object(object)).map(only),
        });
        let (current, others) = opened.or_raise()?;
        let (format, metadata) = current
            .as_ref()
            .map(|file| (file.format().name(), file.metadata().clone()))
            .unwrap_or_default();
        Ok(Self { reading: Mutex::new(Reading { current, others }), format, metadata })
    }

    fn next_batch(&self, py: Python<'_>) -> PyResult<Option<Vec<Tensor>>> {
        let batch = self.take(py, TensorFile::next_batch)?;
        Ok(batch.map(|batch| batch.into_iter().map(lazy).collect()))
    }

    fn next_tensor(&self, py: Python<'_>) -> PyResult<Option<Tensor>> {
        Ok(self.take(py, next_tensor)?.map(lazy))
    }

    fn load_rest(&self, py: Python<'_>) -> PyResult<Vec<Tensor>> {
        let mut warnings = Vec::new();
        let tensors = detached(py, || {
            let reading = &mut *locked(&self.reading);
            LazyTensor::load_all(std::iter::from_fn(|| {
                reading.take(next_tensor, &mut warnings).transpose()
            }))
        });
        let tensors = tensors.or_raise();
        Ok(warn(py, &warnings).and(tensors)?.into_iter().map(Tensor::from).collect())
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let file = py.detach(|| locked(&self.reading).current.take());
        file.map_or(Ok(()), |file| warn(py, file.warnings()))
    }
}
