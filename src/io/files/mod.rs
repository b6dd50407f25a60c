//! Files, folders and pipes: opening them lazily, and saving whole or not at all.

mod append;
mod convert;
mod detect;
mod file;
mod folder;
mod foreign;
mod inputs;
mod open;
mod save;

mod writer;

use std::path::Path;

pub use file::TensorFile;
pub use inputs::TensorFiles;
pub use open::OpenOptions;
pub use save::SaveOptions;
pub use writer::TensorWriter;

use crate::base::{Result, Warning};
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
/// Those of [`OpenOptions::open_all`] and of [`TensorFile::load`].
pub fn load(path: impl AsRef<Path>) -> Result<Vec<Tensor<'static>>> {
    LazyTensor::load_all(OpenOptions::new().open_all([path])?.tensors())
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
