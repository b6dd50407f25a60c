//! How inputs are opened.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::detect::detect;
use super::source::{Access, InFolder};
use super::{TensorFile, TensorFiles, duplicate, folder, is_dash};
use crate::base::{DecodeOptions, Result, Selection, Storage, error};
use crate::codec::{Input, Tally};
use crate::io::Format;
use crate::store::Mapping;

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
    format: Option<Format>,
    access: Access,
    pub(super) dash_is_stdin: bool,
    pub(super) parallel: bool,
    pub(super) except: Option<PathBuf>,
}

impl OpenOptions {
    /// Every tensor, under the default limits, by reading.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the selection and the limits.
    pub fn decode(self, decode: DecodeOptions) -> Self {
        let selection = Selection {
            spares_lone_tensor: self.decode.selection.spares_lone_tensor,
            ..decode.selection
        };
        Self { decode: DecodeOptions { selection, ..decode }, ..self }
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
        self.access.map = map.then_some(|file| unsafe { Mapping::new(file) });
        self
    }

    /// Follows symbolic links in the paths that a file names, as the Hugging Face cache needs. A
    /// file from a stranger can then show any file that a link beside it points at.
    pub fn follow_links(mut self, follow_links: bool) -> Self {
        self.access.follow_links = follow_links;
        self
    }

    /// Takes the path `-` for standard input.
    pub fn dash_is_stdin(self, dash_is_stdin: bool) -> Self {
        Self { dash_is_stdin, ..self }
    }

    /// Leaves this file out of any folder, as a conversion's own output must be.
    pub fn except(self, path: impl Into<PathBuf>) -> Self {
        Self { except: Some(path.into()), ..self }
    }

    /// Makes every tensor [`parallel`](crate::LazyTensor::parallel).
    #[cfg(feature = "rayon")]
    pub fn parallel(self, parallel: bool) -> Self {
        Self { parallel, ..self }
    }

    /// Lets an input of one unnamed tensor give it, whatever names are selected. That is for
    /// comparing one tensor of a checkpoint with a file that has no names.
    pub fn spare_lone_tensor(mut self, spare_lone_tensor: bool) -> Self {
        self.decode.selection.spares_lone_tensor = spare_lone_tensor;
        self
    }

    /// Opens a file or a named pipe, or a folder that holds one input.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io); [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the
    /// format can't be told; and those of [decoding](crate::bridge#errors) that the header shows.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<TensorFile<'static>> {
        match folder::inputs(path.as_ref(), self, None)?.as_slice() {
            [only] => self.open_one(only, None),
            _ => Err(error!(
                InvalidArgument,
                "it holds several inputs; open them with OpenOptions::open_all"
            )
            .in_file(path.as_ref().to_str())),
        }
    }

    /// Opens files one after another. A selector need find its tensor in only one of them.
    ///
    /// A folder stands for its `*.safetensors.index.json` if it has one. Else it stands for its
    /// files of known extensions, JSON aside, with `part-2` before `part-10`; not for those whose
    /// names start with `.` or `_`.
    ///
    /// # Errors
    ///
    /// If a folder can't be listed, or has no such files, or has several formats. The iterator
    /// gives those of [`open`](Self::open).
    pub fn open_all(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<TensorFiles> {
        TensorFiles::new(paths.into_iter().map(|path| path.as_ref().to_owned()), self)
    }

    /// Opens bytes in memory, which tensors share. They never cause a file to be read.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_bytes<'a>(&self, bytes: impl Into<Storage<'a>>) -> Result<TensorFile<'a>> {
        self.start(Input::whole(bytes.into().into(), self.decode.limits)?, None)
    }

    /// Opens a reader, such as a socket. The cells of a selected tensor are spooled as they pass:
    /// to memory while they are few, and else to a temporary file.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_reader<'a>(&self, reader: impl Read + Send + 'a) -> Result<TensorFile<'a>> {
        self.start(Input::pipe(reader, self.decode.limits), None)
    }

    pub(super) fn open_one(
        &self,
        path: &Path,
        tally: Option<Arc<Mutex<Tally>>>,
    ) -> Result<TensorFile<'static>> {
        let path = Some(path).filter(|path| !(self.dash_is_stdin && is_dash(path)));
        let name = path.map_or("standard input".into(), Path::to_string_lossy);
        let open = || {
            let file = path.map_or_else(|| duplicate(std::io::stdin()), File::open)?;
            let (mut input, mapping) = self.access.input(file, self.decode.limits)?;
            if let Some(place) = path
                .filter(|_| input.total_len().is_some())
                .and_then(|path| InFolder::of(path, self.access))
            {
                input.place = Some(Arc::new(place));
            }
            Ok(self.start(input, path)?.of_file(&name, path, mapping, tally))
        };
        open().map_err(|error: crate::base::Error| error.in_file(Some(&name)))
    }

    fn start<'a>(&self, mut input: Input<'a>, path: Option<&Path>) -> Result<TensorFile<'a>> {
        let format = self.format.map_or_else(|| detect(&mut input, path), Ok)?;
        TensorFile::new(input, format, self)
    }
}
