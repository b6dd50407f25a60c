//! What a job of many workers needs: a plan of its inputs, and an output that appears at its end.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tensorwire::bytes::Bytes;
use tensorwire::internal::{self, StagedFile, Versions};
use tensorwire::{EncodeOptions, ErrorKind, Format, OpenOptions, TensorFile, TensorWriter};

use crate::errors::{OrRaise, detached, spelled, warn, warn_in};
use crate::options::{self, CONVERTING, Keywords, SAVING, settings};
use crate::reader::lazy;
use crate::tensor::Tensor;
use crate::writer::Writer;

/// An input's path, its format, its parts with their bytes, its tensors, and its rows if it stays a table.
type Input = (OsString, &'static str, Vec<(OsString, u64)>, Vec<Tensor>, Option<usize>);

/// Each file's name, and the ticket for its commit.
type Staged = Vec<(String, String)>;

fn as_pairs(files: Vec<StagedFile>) -> Staged {
    files.into_iter().map(|file| (file.name, file.ticket)).collect()
}

fn as_files(files: Staged) -> Vec<StagedFile> {
    files.into_iter().map(|(name, ticket)| StagedFile { name, ticket }).collect()
}

/// The inputs that paths stand for, and the version of each file that they have. With `keeps_tables`, a table may have
/// columns that are no tensors.
#[pyfunction]
#[pyo3(signature = (paths, keeps_tables, /, **options))]
pub fn plan(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    keeps_tables: bool,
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
            let rows = if keeps_tables { file.table_rows()? } else { None };
            let mut tensors = Vec::new();
            for tensor in file.by_ref() {
                match tensor {
                    // A table's columns that are no tensors pass as they are.
                    Err(error) if rows.is_some() && error.kind() == ErrorKind::Unsupported => {}
                    tensor => tensors.push(lazy(tensor?)),
                }
            }
            inputs.push((path, file.format().name(), parts, tensors, rows));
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

    /// Converts a table, which is given as the bytes of an Arrow stream.
    #[pyo3(signature = (name, stream, /, **options))]
    fn write_table(
        &self,
        py: Python<'_>,
        name: &str,
        stream: PyBackedBytes,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<()> {
        let settings = settings(options, &CONVERTING)?;
        let written = detached(py, || {
            let table = settings.open_options().open_bytes(Bytes::from_owner(stream))?;
            let mut writer = self.0.save_options(settings.save_options()).create(name)?;
            writer.convert(table, &settings.changes())?;
            writer.finish()
        });
        warn(py, &written.or_raise_in(&CONVERTING)?)
    }

    fn staged(&self) -> Staged {
        as_pairs(self.0.staged())
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.check()).or_raise()
    }

    fn commit(&self, py: Python<'_>, files: Staged, as_checkpoint: bool) -> PyResult<()> {
        let files = as_files(files);
        // An interruption would leave the folder unfinished.
        py.detach(|| self.0.commit(&files, as_checkpoint)).or_raise()
    }

    fn clean_up(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.clean_up()).or_raise()
    }
}

/// A conversion that a driver plans and commits, and whose tasks run anywhere.
#[pyclass(frozen, module = "tensorwire")]
pub struct SharedConversion {
    conversion: internal::SharedConversion,
    written: Arc<AtomicU64>,
}

#[pymethods]
impl SharedConversion {
    #[new]
    #[pyo3(signature = (inputs, output, id, /, **options))]
    fn new(
        inputs: Vec<PathBuf>,
        output: PathBuf,
        id: &str,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<Self> {
        let settings = settings(options, &CONVERTING)?;
        let open = options::open_options(&settings, options)?;
        let written = Arc::<AtomicU64>::default();
        let counter = Arc::clone(&written);
        let save = settings
            .save_options()
            .progress(move |bytes| _ = counter.fetch_add(bytes, Ordering::Relaxed));
        let conversion =
            internal::SharedConversion::new(inputs, output, id, open, settings.changes(), save);
        Ok(Self { conversion, written })
    }

    fn plan(
        &self,
        py: Python<'_>,
        workers: usize,
        task_bytes: u64,
    ) -> PyResult<(Vec<String>, Commit)> {
        let (tasks, commit, warnings) =
            detached(py, || self.conversion.plan(workers, task_bytes)).or_raise_in(&CONVERTING)?;
        warn_in(py, &warnings, &CONVERTING).map(|()| (tasks, Commit(commit)))
    }

    /// It also gives the bytes that it has written, and its warnings, which would reach nobody from a worker.
    fn run(&self, py: Python<'_>, task: &str) -> PyResult<(Staged, u64, Vec<String>)> {
        let (files, warnings) =
            detached(py, || self.conversion.run(task)).or_raise_in(&CONVERTING)?;
        let warnings = warnings.iter().map(|warning| spelled(warning, &CONVERTING)).collect();
        Ok((as_pairs(files), self.written.swap(0, Ordering::Relaxed), warnings))
    }
}

#[pyclass(frozen, module = "tensorwire")]
pub struct Commit(internal::Commit);

#[pymethods]
impl Commit {
    fn commit(&self, py: Python<'_>, files: Staged) -> PyResult<()> {
        let files = as_files(files);
        // An interruption would leave the folder unfinished.
        py.detach(|| self.0.commit(&files)).or_raise_in(&CONVERTING)
    }

    fn clean_up(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.clean_up()).or_raise()
    }
}

/// An input as the driver saw it: its path, a task's parts if it is a table in a folder, and the versions of its files.
#[derive(FromPyObject)]
pub struct Planned(PathBuf, Vec<PathBuf>, BTreeMap<String, String>);

impl Planned {
    /// A selector need find nothing here, since it may have found its tensors in another input.
    pub fn open(self, options: OpenOptions) -> tensorwire::Result<TensorFile<'static>> {
        let Self(path, parts, versions) = self;
        let options = options.versions(&versions.into());
        if parts.is_empty() {
            options.open_part(path)
        } else {
            options.open_table_parts(path, &parts)
        }
    }
}

#[pyfunction]
#[pyo3(signature = (table, /, **options))]
pub fn table_rows(
    py: Python<'_>,
    table: Planned,
    options: Option<&Keywords<'_>>,
) -> PyResult<Option<usize>> {
    let options = options::reading(options)?;
    detached(py, || table.open(options)?.table_rows()).or_raise()
}

/// Some rows of a table as an Arrow stream, with all that their columns have.
#[pyfunction]
#[pyo3(signature = (table, start, end, /, **options))]
pub fn table_stream<'py>(
    py: Python<'py>,
    table: Planned,
    start: usize,
    end: usize,
    options: Option<&Keywords<'_>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (options, mut stream) = (options::reading(options)?, Vec::new());
    let written = detached(py, || {
        let mut writer =
            TensorWriter::new(&mut stream, Format::ArrowStream, &EncodeOptions::new())?;
        writer.convert_rows(table.open(options)?, start..end)?;
        writer.finish()
    });
    written.or_raise().map(|_| PyBytes::new(py, &stream))
}
