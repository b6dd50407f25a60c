//! An output that takes tensors one by one, or rows batch by batch.

use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::prelude::*;
use tensorwire::options::Settings;
use tensorwire::{ErrorKind, SaveOptions, TensorWriter};

use crate::errors::{OrRaise, detached, refusal, warn};
use crate::files::locked;
use crate::objects::Object;
use crate::options::{Keywords, WRITING, settings};
use crate::tensor::{Tensor, loaded};

pub fn save_options(settings: &Settings, progress: Option<Py<PyAny>>) -> SaveOptions {
    match progress.map(Object) {
        Some(progress) => settings.save_options().progress(move |bytes| progress.tell(bytes)),
        None => settings.save_options(),
    }
}

#[derive(FromPyObject)]
pub enum Target {
    Path(PathBuf),
    Object(Py<PyAny>),
}

#[pyclass(frozen, module = "tensorwire")]
pub struct Writer(Mutex<Option<TensorWriter<'static>>>);

impl From<TensorWriter<'static>> for Writer {
    fn from(writer: TensorWriter<'static>) -> Self {
        Self(Mutex::new(Some(writer)))
    }
}

fn finished() -> PyErr {
    refusal(ErrorKind::InvalidArgument, "the writer has finished")
}

impl Writer {
    fn with(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut TensorWriter<'static>) -> tensorwire::Result<()> + Send,
    ) -> PyResult<()> {
        detached(py, || locked(&self.0).as_mut().map(work)).ok_or_else(finished)?.or_raise()
    }
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (target, progress, /, **options))]
    fn new(
        py: Python<'_>,
        target: Target,
        progress: Option<Py<PyAny>>,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<Self> {
        let options = save_options(&settings(options, &WRITING)?, progress);
        let created = py.detach(|| match target {
            Target::Path(path) => options.create(path),
            Target::Object(object) => options.create_in(Object(object)),
        });
        created.map(Self::from).or_raise()
    }

    /// With `keep`, the tensor stays as it is until the end, and so needs no spool.
    fn write(&self, py: Python<'_>, tensor: Tensor, keep: bool) -> PyResult<()> {
        self.with(py, |writer| {
            if keep || tensor.is_lazy {
                writer.write_lazy(tensor.lazy)
            } else {
                writer.write(&tensor.lazy.load()?)
            }
        })
    }

    fn append(&self, py: Python<'_>, batch: Vec<Tensor>) -> PyResult<()> {
        self.with(py, |writer| writer.append(&loaded(&batch)?))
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
