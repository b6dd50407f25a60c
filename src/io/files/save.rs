//! How outputs are created.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::destination::Destination;
use super::{Cancellation, TensorWriter, extension_of, is_dash};
use crate::base::{EncodeOptions, Remedy, Result, Warning, error};
use crate::io::Format;
use crate::tensor::Tensor;

/// How to save a file.
///
/// It is written beside its place, as `.tensorwire-…`, and renamed when it is whole. So a failure
/// leaves an existing file as it was, even if that is the input. A symbolic link is written through,
/// and a pipe, a device or `/dev/fd/N` is written as it is.
///
/// ```
/// use tensorwire::{Compression, EncodeOptions, SaveOptions, Tensor};
///
/// let path = tempfile::tempdir()?.keep().join("frames.arrow");
/// let options = SaveOptions::new().encode(EncodeOptions::new().compression(Compression::Lz4));
/// let mut writer = options.create(&path)?;
/// for frame in 0..3u8 {
///     writer.write(&Tensor::from_vec(&[2, 2], vec![frame; 4])?)?;
/// }
/// writer.finish()?;
/// assert_eq!(tensorwire::load(&path)?.len(), 3);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SaveOptions {
    encode: EncodeOptions,
    format: Option<Format>,
    pub(super) sync: bool,
    pub(super) dash_is_stdout: bool,
    pub(super) max_shard_size: Option<u64>,
    pub(super) cancellation: Cancellation,
    pub(super) progress: Option<Progress>,
}

#[derive(Clone)]
pub(super) struct Progress(pub Arc<dyn Fn(u64) + Send + Sync>);

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Progress")
    }
}

impl SaveOptions {
    /// The defaults that each method describes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how the tensors are encoded.
    pub fn encode(self, encode: EncodeOptions) -> Self {
        Self { encode, ..self }
    }

    /// States the format, which is otherwise that of the extension.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Waits until the file is on the disk. By default that is left to the system.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// Takes the path `-` for standard output.
    pub fn dash_is_stdout(self, dash_is_stdout: bool) -> Self {
        Self { dash_is_stdout, ..self }
    }

    /// Splits safetensors into shards of at most this many bytes of cells, with an index, beside
    /// the path. A larger tensor stands alone, and if one shard holds all it is the plain file. An
    /// earlier checkpoint of that name is replaced, with its shards.
    #[cfg(feature = "safetensors")]
    pub fn max_shard_size(self, max_shard_size: u64) -> Self {
        Self { max_shard_size: Some(max_shard_size), ..self }
    }

    /// Lets this stop the save.
    pub fn cancellation(self, cancellation: &Cancellation) -> Self {
        Self { cancellation: cancellation.clone(), ..self }
    }

    /// Tells `progress` each number of bytes that has been written.
    pub fn progress(self, progress: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Progress(Arc::new(progress))), ..self }
    }

    /// A writer whose [`finish`](TensorWriter::finish) gives the file its name.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io), or [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if
    /// the format can't be told or doesn't fit the options.
    pub fn create<'a>(&self, path: impl AsRef<Path>) -> Result<TensorWriter<'a>> {
        let path = path.as_ref();
        let format =
            self.format_of(path).map_err(|error| error.in_file(Some(&self.name_of(path))))?;
        let destination = Destination::create(path, self)?;
        if self.max_shard_size.is_some()
            && (format.name() != "safetensors" || destination.unfinished.is_none())
        {
            return Err(error!(
                InvalidArgument,
                "only a safetensors file can be split into shards"
            ));
        }
        TensorWriter::to(destination, Some(path), format, &self.encode)
    }

    /// Saves these tensors, and gives what there is to tell.
    ///
    /// # Errors
    ///
    /// Those of [`create`](Self::create) and of [encoding](crate::bridge#errors).
    pub fn save(&self, path: impl AsRef<Path>, tensors: &[Tensor<'_>]) -> Result<Vec<Warning>> {
        let mut writer = self.create(path)?;
        tensors.iter().try_for_each(|tensor| writer.write_lazy(tensor.lazy()))?;
        writer.finish()
    }

    fn format_of(&self, path: &Path) -> Result<Format> {
        let format = self.format.or_else(|| Format::from_extension(extension_of(path)?));
        let format = format.ok_or_else(|| {
            error!(InvalidArgument, "can't tell its format").with_remedy(Remedy::StateOutputFormat)
        })?;
        if path.to_string_lossy().ends_with(super::detect::INDEX_SUFFIX) {
            return Err(error!(
                InvalidArgument,
                "an index is written with its shards; name the output NAME.safetensors, and give a \
                 shard size"
            ));
        }
        format.spec().check_options(&self.encode).map(|()| format)
    }

    pub(super) fn name_of(&self, path: &Path) -> String {
        if self.dash_is_stdout && is_dash(path) {
            "standard output".into()
        } else {
            path.display().to_string()
        }
    }
}
