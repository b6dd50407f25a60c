//! Files, folders and pipes: opening them lazily, and saving whole or not at all.

mod append;
mod conversion;
mod convert;
mod detect;
mod file;
mod folder;
mod foreign;
mod inputs;
#[cfg(feature = "remote")]
mod job;
mod named;
#[cfg(feature = "pytorch")]
mod nested;
mod open;
mod own_input;
mod save;
#[cfg(feature = "arrow-60-core")]
mod table;
#[cfg(feature = "remote")]
mod tasks;
mod to_folder;
mod writer;

use std::path::Path;

pub use conversion::convert;
pub use file::{TensorFile, measure_each};
pub use inputs::TensorFiles;
#[cfg(feature = "remote")]
pub use job::{Job, SaveMode};
pub use open::OpenOptions;
pub use save::SaveOptions;
#[cfg(feature = "remote")]
pub use tasks::{Commit, SharedConversion};
pub use writer::TensorWriter;

use crate::base::{Result, Warning, WarningKind, error};
use crate::lazy::LazyTensor;
use crate::tensor::Tensor;

/// Opens a file with the default options, and reads no elements yet.
///
/// ```
/// for tensor in tensorwire::open("samples/model.safetensors")? {
///     let tensor = tensor?;
///     println!("{:?}: {} {:?}", tensor.name(), tensor.dtype(), tensor.shape());
/// }
/// # Ok::<(), tensorwire::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`OpenOptions::open`].
pub fn open(path: impl AsRef<Path>) -> Result<TensorFile<'static>> {
    OpenOptions::new().open(path)
}

/// Reads all the tensors of a file, or of the files of a folder.
///
/// # Errors
///
/// Those of [`OpenOptions::open_all`] and of [`TensorFile::load`]. Since this gives no warnings, it also refuses
/// an Arrow stream without its end marker, which may have been cut.
pub fn load(path: impl AsRef<Path>) -> Result<Vec<Tensor<'static>>> {
    let mut inputs = OpenOptions::new().open_all([&path])?;
    let tensors = LazyTensor::load_all(inputs.tensors())?;
    match inputs.warnings().iter().find(|warning| warning.kind() == WarningKind::EndMarkerMissing) {
        Some(warning) => Err(error!(Truncated, "{warning}; to take what is there, use open")
            .in_file(Some(&crate::store::describe(path)))),
        None => Ok(tensors),
    }
}

/// Saves tensors in the format that the extension names. The file appears whole or not at all.
///
/// ```
/// use tensorwire::Tensor;
///
/// let path = tempfile::tempdir()?.keep().join("weights.safetensors");
/// let weights = [Tensor::from_vec(&[2], vec![0.5f32, 1.5])?.with_name("bias")];
/// tensorwire::save(&path, &weights)?;
/// assert_eq!(tensorwire::load(&path)?, weights);
/// # Ok::<(), tensorwire::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`SaveOptions::save`].
pub fn save(path: impl AsRef<Path>, tensors: &[Tensor<'_>]) -> Result<Vec<Warning>> {
    SaveOptions::new().save(path, tensors)
}
