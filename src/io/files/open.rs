//! How inputs are opened.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::detect::{by_name, detect_with};
use super::{TensorFile, TensorFiles, folder};
use crate::base::{DecodeOptions, Result, Storage, error};
use crate::codec::{Input, SharedHits};
use crate::io::Format;
use crate::store::{Blob, Budget, Location, Region, Store, Stores, Versions};

/// How to open files, bytes and readers.
///
/// The format is the one that is stated; else that of the input's signature, else of its
/// extension, else of its content.
///
/// ```
/// use tensorwire::{DecodeOptions, Format, OpenOptions};
///
/// let options = OpenOptions::new().decode(DecodeOptions::new().select(["weight"]));
/// let mut file = options.open("samples/model.safetensors")?;
/// assert_eq!(file.format(), Format::Safetensors);
/// assert_eq!(file.load()?[0].name(), Some("weight"));
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    pub(super) decode: DecodeOptions,
    pub(crate) format: Option<Format>,
    stores: Stores,
    versions: Option<Versions>,
    except: Option<PathBuf>,
}

impl OpenOptions {
    /// Every tensor, under the default limits, by reading.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the selection, the limits and the resources.
    pub fn decode(self, mut decode: DecodeOptions) -> Self {
        decode.resources = decode.resources.or(&self.decode.resources);
        Self { decode, ..self }
    }

    /// Looks for paths in this store, and not on the disk.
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

    /// Notes the version of each file that is opened, and refuses one that is noted with another. So work
    /// that opens an input many times, or in many processes, never mixes two versions of it.
    #[doc(hidden)]
    pub fn versions(self, versions: &Versions) -> Self {
        Self { versions: Some(versions.clone()), ..self }
    }

    /// States the format.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Maps files of 1 MiB or more, so that their tensors share the system's cache and are never
    /// copied.
    ///
    /// # Safety
    ///
    /// No program may change or shorten a file that is opened with these options, or one that it
    /// names, while it or any tensor from it lives.
    #[allow(unsafe_code)]
    pub unsafe fn map(mut self, map: bool) -> Self {
        // SAFETY: that is the caller's promise.
        unsafe { self.stores.disk.set_map(map) };
        self
    }

    /// Follows any symbolic link in the paths that a file names, so that a file from a stranger can show
    /// any file of the machine. By default a link must end in the input's folder, or beside the end of
    /// the input if that is a link too, as in the Hugging Face cache.
    pub fn follow_links(mut self, follow_links: bool) -> Self {
        self.stores.disk.follows_links = follow_links;
        self
    }

    /// Takes the path `-` for standard input.
    pub fn dash_is_stdin(mut self, dash_is_stdin: bool) -> Self {
        self.stores.disk.dash = dash_is_stdin.then_some("standard input");
        self
    }

    /// Names a conversion's own output. A folder that stands for that file, or would once it is written, is
    /// refused. A folder of another format passes it over.
    pub fn except(self, path: impl Into<PathBuf>) -> Self {
        Self { except: Some(path.into()), ..self }
    }

    /// Makes every tensor [`parallel`](crate::LazyTensor::parallel).
    #[cfg(feature = "rayon")]
    pub fn parallel(mut self, parallel: bool) -> Self {
        self.decode.resources = self.decode.resources.like_rayon(parallel);
        self
    }

    /// Opens a file or a named pipe, or a folder that holds one input.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io); [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the
    /// format can't be told; and those of [decoding](crate::bridge#errors) that the header shows.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<TensorFile<'static>> {
        self.open_only(path.as_ref(), None)
    }

    /// As [`open`](Self::open), for one of several inputs that are read in different places. A selector
    /// that finds nothing in it is no error.
    ///
    /// # Errors
    ///
    /// The same as there.
    #[doc(hidden)]
    pub fn open_part(&self, path: impl AsRef<Path>) -> Result<TensorFile<'static>> {
        self.open_only(path.as_ref(), Some(SharedHits::new(1)))
    }

    /// Opens some [`parts`](TensorFiles::parts) of a folder that is one table, as if it had no others. A
    /// selector that finds nothing in them is no error.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    #[doc(hidden)]
    pub fn open_table_parts(
        &self,
        folder: impl AsRef<Path>,
        parts: &[PathBuf],
    ) -> Result<TensorFile<'static>> {
        let _entered = self.decode.resources.enter();
        let folder = self.location(folder);
        let parts = Vec::from_iter(parts.iter().map(|part| folder.at(part.clone())));
        let format = parts.first().and_then(|first| self.format.or_else(|| by_name(first)));
        let table = match format {
            Some(format) => folder::table_of(&folder, &parts, format, self),
            None => Ok(None),
        };
        let unrelated = || error!(InvalidArgument, "the files are no parts of one table");
        let table = table.and_then(|table| table.ok_or_else(unrelated));
        Ok(table.map_err(|error| folder.locate(error))?.of_file(&folder, Some(SharedHits::new(1))))
    }

    fn open_only(&self, path: &Path, hits: Option<SharedHits>) -> Result<TensorFile<'static>> {
        match <[_; 1]>::try_from(self.inputs(&self.named([path]))?) {
            Ok([only]) => only.open(self, hits),
            _ => Err(self.location(path).locate(error!(
                InvalidArgument,
                "it holds several inputs; open them with OpenOptions::open_all"
            ))),
        }
    }

    /// Opens files one after another. A selector need find its tensor in only one of them.
    ///
    /// Each is read as it is now, or is an error. A folder stands for its checkpoint, its table, or its files of one
    /// format, as `docs/folders.md` describes.
    ///
    /// # Errors
    ///
    /// If a folder can't be listed, or has no such files, or has several formats; or if a
    /// checkpoint lacks a shard. The iterator gives those of [`open`](Self::open).
    pub fn open_all(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<TensorFiles> {
        TensorFiles::open(self.named(paths), None, self.clone())
    }

    /// Opens the two sides of a comparison. A selector need find its tensor on only one of them, and
    /// an input of one unnamed tensor gives it whatever names are selected.
    ///
    /// # Errors
    ///
    /// As for [`open_all`](Self::open_all).
    pub fn open_sides(
        &self,
        a: impl IntoIterator<Item = impl AsRef<Path>>,
        b: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<[TensorFiles; 2]> {
        let (mut options, hits) = (self.clone(), SharedHits::new(2));
        options.decode.selection.spares_lone_tensor = true;
        let open = |named| TensorFiles::open(named, Some(hits.clone()), options.clone());
        Ok([open(self.named(a))?, open(self.named(b))?])
    }

    /// Opens a file that you keep yourself, and reads only the parts of it that are needed. See [`Blob`].
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_blob(&self, blob: Arc<dyn Blob>) -> Result<TensorFile<'static>> {
        self.start(Input::whole(Region::of_blob(blob), self.decode.limits)?, None, Budget::Bounded)
    }

    /// Opens bytes in memory, which tensors share. They never cause a file to be read.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_bytes<'a>(&self, bytes: impl Into<Storage<'a>>) -> Result<TensorFile<'a>> {
        self.start(Input::whole(bytes.into().into(), self.decode.limits)?, None, Budget::Heap)
    }

    /// Opens a reader, such as a socket. The elements of a selected tensor are spooled as they pass:
    /// to memory while they are few, and else to a temporary file.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_reader<'a>(&self, reader: impl Read + Send + 'a) -> Result<TensorFile<'a>> {
        self.start(Input::pipe(reader, self.decode.limits), None, Budget::Bounded)
    }

    pub(super) fn location(&self, path: impl AsRef<Path>) -> Location {
        self.stores
            .locate(path.as_ref(), self.decode.limits.input_len())
            .snapshot(self.versions.clone())
    }

    pub(super) fn output(&self) -> Option<Location> {
        self.except.as_ref().map(|path| self.stores.locate(path, u64::MAX))
    }

    pub(super) fn is_output(&self, file: &Location) -> bool {
        self.output().is_some_and(|output| output.is_same_file(file))
    }

    pub(super) fn open_one(
        &self,
        file: &Location,
        hits: Option<SharedHits>,
    ) -> Result<TensorFile<'static>> {
        let _entered = self.decode.resources.enter();
        let input = Input::open(file, self.decode.limits);
        let opened = input.and_then(|input| self.start(input, Some(file), Budget::Bounded));
        Ok(opened.map_err(|error| file.locate(error))?.of_file(file, hits))
    }

    fn start<'a>(
        &self,
        mut input: Input<'a>,
        file: Option<&Location>,
        budget: Budget,
    ) -> Result<TensorFile<'a>> {
        let _entered = self.decode.resources.enter();
        let format = self.format.map_or_else(|| detect_with(&mut input, file, &self.decode), Ok)?;
        TensorFile::new(input, format, budget, self)
    }
}
