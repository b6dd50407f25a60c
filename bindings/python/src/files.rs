//! Whole inputs and outputs, and what takes several tensors.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tensorwire::bytes::Bytes;
use tensorwire::internal::{GroupRow, Row, TensorRow, measure_each};
use tensorwire::ops::{Difference, diff_all};
use tensorwire::{Format, Frame, LazyTensor};

use crate::errors::{OrRaise, detached, warn, warn_in};
use crate::options::{self, COMPARING, CONVERTING, Keywords, READING, SAVING, settings};
use crate::tensor::{Tensor, from_start, loaded};
use crate::writer::{changed, save_options};

/// Call this only without the GIL, so that a thread that waits for the lock blocks no other.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn to_bytes<'py>(py: Python<'py>, frame: &Frame<'_>) -> PyResult<Bound<'py, PyBytes>> {
    crate::new_bytes::new_bytes(py, frame.len(), |out| {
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
    let (format, settings) = (format.parse::<Format>().or_raise()?, settings(options, &SAVING)?);
    let frame = detached(py, || {
        let tensors = changed(tensors, &settings.changes(), format)?;
        format.encode_all(&loaded(&tensors)?, &settings.encode_options())
    });
    let frame = frame.or_raise_in(&SAVING)?;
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
    let data = Bytes::from_owner(data);
    // Most messages are one tensor, which needs no listing. Any other takes the usual way, as does a fault.
    if let Some(format) = plain_wire_format(&data, options)
        && let Ok(tensor) = py.detach(|| format.decode(data.clone()))
    {
        return Ok((vec![tensor.into()], BTreeMap::new()));
    }
    let options = options::reading(options)?;
    let decoded =
        detached(py, || options.open_bytes(data).and_then(|mut file| Ok((file.load()?, file))));
    let (tensors, file) = decoded.or_raise()?;
    warn(py, file.warnings())?;
    Ok((tensors.into_iter().map(Tensor::from).collect(), file.metadata().clone()))
}

/// The format for the fast path of `decode`: one that has no warnings and no metadata of a file, with no other option.
fn plain_wire_format(data: &[u8], options: Option<&Keywords<'_>>) -> Option<Format> {
    let format = match options.filter(|options| !options.is_empty()) {
        None => Format::from_signature(data)?,
        Some(options) if options.len() == 1 => {
            options.get_item("format").ok()??.extract::<String>().ok()?.parse().ok()?
        }
        Some(_) => return None,
    };
    [Format::ArrowTensor, Format::Flatbuffer].contains(&format).then_some(format)
}

/// A path as messages call it.
#[pyfunction]
pub fn describe(path: PathBuf) -> String {
    tensorwire::store::describe(path)
}

#[pyfunction]
#[pyo3(signature = (inputs, output, progress, /, **options))]
pub fn convert(
    py: Python<'_>,
    inputs: Vec<PathBuf>,
    output: PathBuf,
    progress: Option<Py<PyAny>>,
    options: Option<&Keywords<'_>>,
) -> PyResult<()> {
    let settings = settings(options, &CONVERTING)?;
    let (open, save) =
        (options::open_options(&settings, options)?, save_options(&settings, progress));
    let converted =
        detached(py, || tensorwire::convert(inputs, output, &open, &settings.changes(), &save));
    warn_in(py, &converted.or_raise_in(&CONVERTING)?, &CONVERTING)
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
    let parts = Vec::from_iter(tensors.into_iter().map(|tensor| tensor.lazy));
    Tensor::planned(py, join(&parts, axis), is_lazy)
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

/// Each row as JSON.
fn sorted<R: Row>(mut rows: Vec<R>, key: Option<&str>) -> Vec<String> {
    if let Some(key) = key {
        R::sort(&mut rows, key);
    }
    rows.iter().map(|row| row.json().to_string()).collect()
}

#[pyfunction]
#[pyo3(signature = (paths, group, sort, stats, /, **options))]
pub fn inspect(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    group: Option<NonZeroUsize>,
    sort: Option<&str>,
    stats: bool,
    options: Option<&Keywords<'_>>,
) -> PyResult<Vec<String>> {
    let settings = settings(options, &READING)?;
    let key = sort.map(TensorRow::key).transpose().or_raise()?;
    let listing = settings.decode_options().list_quantized(true);
    let open = options::open_options(&settings, options)?.decode(listing);
    let stats = stats || TensorRow::needs_stats(key);
    let (mut rows, mut warnings) = (Vec::new(), Vec::new());
    let list = || {
        for file in open.open_all(paths)? {
            let mut file = file?;
            let (name, format) = (file.name().unwrap_or_default().to_owned(), file.format());
            let measure = |index, tensor| TensorRow::new((&name, format), index, tensor, stats);
            measure_each(&mut file, stats, measure, |row| row.map(|row| rows.push(row)))?;
            warnings.extend_from_slice(file.warnings());
        }
        Ok(())
    };
    detached(py, || settings.resources().run(list)).or_raise()?;
    warn(py, &warnings)?;
    Ok(match group {
        Some(parts) => sorted(GroupRow::group(&rows, parts), key),
        None => sorted(rows, key),
    })
}

#[pyfunction]
#[pyo3(signature = (a, b, sort, /, **options))]
pub fn diff(
    py: Python<'_>,
    a: Side,
    b: Side,
    sort: Option<&str>,
    options: Option<&Keywords<'_>>,
) -> PyResult<Vec<String>> {
    let settings = settings(options, &COMPARING)?;
    let key = sort.map(Difference::key).transpose().or_raise()?;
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
    Ok(sorted(differences, key))
}
