//! What a job of many workers needs: a plan of its inputs, and an output that appears at its end.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use tensorwire::internal::{self, StagedFile, Versions};

use crate::errors::{OrRaise, detached, warn};
use crate::options::{self, Keywords, SAVING, settings};
use crate::reader::lazy;
use crate::tensor::Tensor;
use crate::writer::Writer;

/// An input's path, its format, its parts with their bytes if it is a table, and its tensors.
type Input = (OsString, &'static str, Vec<(OsString, u64)>, Vec<Tensor>);

/// The inputs that paths stand for, and the version of each file that they have.
#[pyfunction]
#[pyo3(signature = (paths, /, **options))]
pub fn plan(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    options: Option<&Keywords<'_>>,
) -> PyResult<(Vec<Input>, BTreeMap<String, String>)> {
    let (versions, mut warnings, mut inputs) = (Versions::default(), Vec::new(), Vec::new());
    let options = options::reading(options)?.versions(&versions);
    let planned = detached(py, || {
        let files = options.open_all(paths)?;
        let parts = files
            .parts()?
            .into_iter()
            .map(|parts| parts.into_iter().map(|(path, len)| (path.into(), len)).collect());
        let mut places = Vec::from_iter(files.paths().map(OsString::from).zip(parts)).into_iter();
        for file in files {
            let (mut file, (path, parts)) = (file?, places.next().unwrap_or_default());
            let tensors =
                file.by_ref().map(|tensor| tensor.map(lazy)).collect::<tensorwire::Result<_>>()?;
            inputs.push((path, file.format().name(), parts, tensors));
            warnings.extend_from_slice(file.warnings());
        }
        Ok(())
    });
    planned.or_raise()?;
    warn(py, &warnings).map(|()| (inputs, versions.entries()))
}

#[pyclass(frozen, module = "tensorwire")]
pub struct Job(internal::Job);

#[pymethods]
impl Job {
    #[new]
    #[pyo3(signature = (folder, id, format, mode, /, **options))]
    fn new(
        folder: PathBuf,
        id: &str,
        format: &str,
        mode: &str,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<Self> {
        let (format, mode) = (format.parse().or_raise()?, mode.parse().or_raise()?);
        Ok(Self(internal::Job::new(folder, id, format, mode, settings(options, &SAVING)?.remote())))
    }

    #[pyo3(signature = (name, /, **options))]
    fn writer(
        &self,
        py: Python<'_>,
        name: &str,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<Writer> {
        let settings = settings(options, &SAVING)?;
        let options = self.0.save_options(settings.save_options());
        Ok(Writer::of(detached(py, || options.create(name)).or_raise()?, &settings))
    }

    fn staged(&self) -> Vec<(String, String)> {
        self.0.staged().into_iter().map(|file| (file.name, file.ticket)).collect()
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.check()).or_raise()
    }

    fn commit(
        &self,
        py: Python<'_>,
        files: Vec<(String, String)>,
        as_checkpoint: bool,
    ) -> PyResult<()> {
        let files =
            Vec::from_iter(files.into_iter().map(|(name, ticket)| StagedFile { name, ticket }));
        // An interruption would leave the folder unfinished.
        py.detach(|| self.0.commit(&files, as_checkpoint)).or_raise()
    }

    fn clean_up(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.clean_up()).or_raise()
    }
}
