//! How outputs are created.

use std::path::Path;
use std::sync::Arc;

use super::TensorWriter;
use super::detect::{by_name, format_of_index, is_marker, unknown_format};
use crate::base::{EncodeOptions, Remedy, Result, Warning, error};
use crate::io::Format;
use crate::store::{
    Cancellation, Destination, Location, ProgressCallback, Replacing, Store, Stores, Transaction,
};
use crate::tensor::Tensor;

/// How to save a file.
///
/// It is written beside its place, as `.tensorwire-…`, and renamed when it is whole. So a failure
/// leaves an existing file as it was, even if that is the input. A symbolic link is written through,
/// and a pipe, a device or `/dev/fd/N` is written as it is.
///
/// ```
/// use tensorwire::options::Compression;
/// use tensorwire::{EncodeOptions, SaveOptions, Tensor};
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
    pub(super) encode: EncodeOptions,
    pub(crate) format: Option<Format>,
    pub(super) stores: Stores,
    pub(super) overwrites: bool,
    pub(crate) max_shard_size: Option<u64>,
    pub(super) progress: ProgressCallback,
    pub(super) expected: ProgressCallback,
}

impl SaveOptions {
    /// The defaults that each method describes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how the tensors are encoded.
    pub fn encode(self, mut encode: EncodeOptions) -> Self {
        encode.resources = encode.resources.or(&self.encode.resources);
        Self { encode, ..self }
    }

    /// States the format, which is otherwise that of the extension.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Puts the file in this store, and not on the disk.
    pub fn store(mut self, store: Arc<dyn Store>) -> Self {
        self.stores.own = Some(store);
        self
    }

    /// Sets how a URL is reached.
    #[cfg(feature = "remote")]
    pub fn remote(mut self, remote: crate::store::Remote) -> Self {
        self.stores.remote = remote;
        self
    }

    /// Waits until the file is on the disk. By default only a file that replaces another does.
    pub fn sync(mut self, sync: bool) -> Self {
        self.stores.disk.syncs = sync;
        self
    }

    /// Takes the path `-` for standard output.
    pub fn dash_is_stdout(mut self, dash_is_stdout: bool) -> Self {
        self.stores.disk.dash = dash_is_stdout.then_some("standard output");
        self
    }

    /// Splits safetensors into shards of at most this many bytes of elements, with an index, beside
    /// the path. A larger tensor stands alone, and if one shard holds all it is the plain file. An
    /// earlier checkpoint of that name is replaced, with its shards.
    #[cfg(feature = "safetensors")]
    pub fn max_shard_size(self, max_shard_size: u64) -> Self {
        Self { max_shard_size: Some(max_shard_size), ..self }
    }

    /// Lets [`convert`](crate::convert) replace a folder that has files, if those are all of an output like the new one.
    pub fn overwrite(self, overwrites: bool) -> Self {
        Self { overwrites, ..self }
    }

    /// Lets this stop the save.
    pub fn cancellation(mut self, cancellation: &Cancellation) -> Self {
        self.encode.resources = self.encode.resources.cancellation(cancellation);
        self
    }

    /// Tells `progress` each number of bytes that has been written.
    pub fn progress(self, progress: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: ProgressCallback(Some(Arc::new(progress))), ..self }
    }

    /// Has [`convert`](crate::convert) tell the bytes of its inputs before it writes, if it knows them.
    #[doc(hidden)]
    pub fn expecting(self, tell: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { expected: ProgressCallback(Some(Arc::new(tell))), ..self }
    }

    /// A writer whose [`finish`](TensorWriter::finish) gives the file its name.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io), or [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if
    /// the format can't be told or doesn't fit the options.
    pub fn create<'a>(&self, path: impl AsRef<Path>) -> Result<TensorWriter<'a>> {
        let _entered = self.encode.resources.enter();
        let (file, encode) = (self.locate(path.as_ref()), self.with_shard_size());
        let format = self.format_of(&file).map_err(|error| file.locate(error))?;
        if let Some(rules) = format.spec().folder {
            if file.extension().is_some_and(|own| own.eq_ignore_ascii_case("zip")) {
                return Err(file.locate(error!(
                    InvalidArgument,
                    "{format} is written as a folder, and not into a zip"
                )));
            }
            if file.is_staged() && encode.share.is_none() {
                return Err(file.locate(error!(
                    Unsupported,
                    "many workers can write only files, and not a format that is a folder; convert their output"
                )));
            }
            let begun = Transaction::begin_folder(&file, Replacing::Format(rules), &self.progress);
            let (transaction, _) = begun.map_err(|error| file.locate(error))?;
            return TensorWriter::to(transaction.destination(), Some(transaction), format, &encode);
        }
        let (destination, transaction) = Transaction::begin(&file, &self.progress)?;
        if self.max_shard_size.is_some() && transaction.is_none() {
            return Err(
                file.locate(error!(InvalidArgument, "only a file can be split into shards"))
            );
        }
        TensorWriter::to(destination, transaction, format, &encode)
    }

    /// As [`create`](Self::create), for any `Write`. The format must be stated.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if it isn't, or doesn't fit the options.
    pub fn create_in<'a>(
        &self,
        writer: impl std::io::Write + Send + 'a,
    ) -> Result<TensorWriter<'a>> {
        let format = self.format.ok_or_else(|| unknown_format(None, Remedy::StateOutputFormat))?;
        if self.max_shard_size.is_some() {
            return Err(error!(InvalidArgument, "only a file can be split into shards"));
        }
        let destination = Destination::of_writer(writer).watched(&self.progress);
        TensorWriter::to(destination, None, format, &self.encode)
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

    /// Saves files that hold no tensors into a folder, which is made if it is missing.
    #[doc(hidden)]
    pub fn save_texts(&self, folder: impl AsRef<Path>, files: &[(&str, &str)]) -> Result<()> {
        let folder = self.locate(folder.as_ref());
        folder.make_folder().map_err(|error| folder.locate(error))?;
        files.iter().try_for_each(|(name, text)| {
            let file = folder.child(name);
            file.put(text.as_bytes()).map_err(|error| file.locate(error))
        })
    }

    pub(super) fn locate(&self, path: &Path) -> Location {
        self.stores.locate(path, u64::MAX)
    }

    pub(super) fn with_shard_size(&self) -> EncodeOptions {
        EncodeOptions { max_shard_size: self.max_shard_size, ..self.encode.clone() }
    }

    /// The output's format, if the options fit it.
    pub(super) fn format_of(&self, file: &Location) -> Result<Format> {
        if let Some(format) = format_of_index(file) {
            return Err(error!(
                InvalidArgument,
                "an index is written with its shards; name the output NAME.{format}, and give a shard size"
            ));
        }
        let format = self.format.or_else(|| by_name(file).filter(|_| !is_marker(file)));
        let format = format.ok_or_else(|| unknown_format(Some(file), Remedy::StateOutputFormat))?;
        format.spec().check_options(&self.with_shard_size())?;
        Ok(format)
    }
}
