//! An output that takes tensors one by one, or rows batch by batch.

use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::prelude::*;
use tensorwire::options::Settings;
use tensorwire::{Changes, ErrorKind, Format, SaveOptions, TensorWriter};

use crate::errors::{OrRaise, detached, refusal, warn};
use crate::files::locked;
use crate::objects::Object;
use crate::options::{Keywords, SAVING, settings};
use crate::tensor::{Tensor, loaded};

pub fn save_options(settings: &Settings, progress: Option<Py<PyAny>>) -> SaveOptions {
    match progress.map(Object) {
        Some(progress) => settings.save_options().progress(move |bytes| progress.tell(bytes)),
        None => settings.save_options(),
    }
}

/// Plans a writer's changes, such as a cast. A tensor that was in memory doesn't become lazy by that, since it must
/// still be read before its array can change.
pub fn changed(
    mut tensors: Vec<Tensor>,
    changes: &Changes,
    format: Format,
) -> tensorwire::Result<Vec<Tensor>> {
    let planned = format.planned(tensors.iter().map(|tensor| tensor.lazy.clone()), changes)?;
    for (tensor, lazy) in tensors.iter_mut().zip(planned) {
        tensor.lazy = lazy;
    }
    Ok(tensors)
}

#[derive(FromPyObject)]
pub enum Target {
    Path(PathBuf),
    Object(Py<PyAny>),
}

#[pyclass(frozen, module = "tensorwire")]
pub struct Writer {
    writer: Mutex<Option<TensorWriter<'static>>>,
    changes: Changes,
}

fn finished() -> PyErr {
    refusal(ErrorKind::InvalidArgument, "the writer has finished")
}

impl Writer {
    pub fn of(writer: TensorWriter<'static>, settings: &Settings) -> Self {
        Self { writer: Mutex::new(Some(writer)), changes: settings.changes() }
    }

    fn with(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut TensorWriter<'static>) -> tensorwire::Result<()> + Send,
    ) -> PyResult<()> {
        detached(py, || locked(&self.writer).as_mut().map(work))
            .ok_or_else(finished)?
            .or_raise_in(&SAVING)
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
        let settings = settings(options, &SAVING)?;
        let options = save_options(&settings, progress);
        let created = py.detach(|| match target {
            Target::Path(path) => options.create(path),
            Target::Object(object) => options.create_in(Object(object)),
        });
        Ok(Self::of(created.or_raise()?, &settings))
    }

    /// With `keep`, the tensor stays as it is until the end, and so needs no spool.
    fn write(&self, py: Python<'_>, tensor: Tensor, keep: bool) -> PyResult<()> {
        self.with(py, |writer| {
            for tensor in changed(vec![tensor], &self.changes, writer.format())? {
                if keep || tensor.is_lazy {
                    writer.write_lazy(tensor.lazy)?;
                } else {
                    writer.write(&tensor.lazy.load()?)?;
                }
            }
            Ok(())
        })
    }

    /// The arrays stay as they are until the end.
    fn write_nested(&self, py: Python<'_>, pickle: &[u8], arrays: Vec<Tensor>) -> PyResult<()> {
        let arrays = arrays.into_iter().map(|array| array.lazy).collect();
        self.with(py, |writer| writer.write_nested(pickle.into(), arrays, &self.changes))
    }

    #[getter]
    fn keeps_nesting(&self, py: Python<'_>) -> bool {
        py.detach(|| locked(&self.writer).as_ref().is_some_and(TensorWriter::keeps_nesting))
    }

    fn append(&self, py: Python<'_>, batch: Vec<Tensor>) -> PyResult<()> {
        self.with(py, |writer| {
            let batch = changed(batch, &self.changes, writer.format())?;
            writer.append(&loaded(&batch)?)
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let outcome = detached(py, || locked(&self.writer).take().map(TensorWriter::finish));
        warn(py, &outcome.ok_or_else(finished)?.or_raise_in(&SAVING)?)
    }

    fn abandon(&self, py: Python<'_>) {
        py.detach(|| drop(locked(&self.writer).take()));
    }

    #[getter]
    fn is_open(&self, py: Python<'_>) -> bool {
        py.detach(|| locked(&self.writer).is_some())
    }
}
