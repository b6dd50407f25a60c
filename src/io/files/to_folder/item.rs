//! One file of the input, or one checkpoint, and what becomes of it.

use std::io::Write;
use std::ops::Range;

use crate::base::{Result, Share, Warnings, error};
use crate::codec::SharedHits;
use crate::io::Format;
use crate::io::files::{OpenOptions, SaveOptions, TensorFile, TensorWriter};
use crate::ops::Scope;
use crate::store::{FolderWriter, Location};

/// On its way to another process, the input is only a path.
#[derive(Clone)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(in crate::io::files) struct Item<Input = Location> {
    /// For a copy, this is the file whose folder its links must stay in.
    pub input: Input,
    /// Its relative path in the output.
    pub output: String,
    pub stored_len: u64,
    pub work: Work,
    /// Whether other inputs share the options, so that an option may fit nothing in this one.
    pub is_one_of_many: bool,
    pub replaces_input: bool,
}

#[derive(Clone, PartialEq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(in crate::io::files) enum Work {
    /// The file at this path beside the input holds no tensors, and is copied.
    Copy(String),
    /// The fields are those of [`Scope::Part`].
    Convert { among: Option<[usize; 2]>, piece: Option<Range<usize>> },
    /// The input is an index, or is to be split into shards. This writes some of those.
    Checkpoint(Share),
}

impl Item {
    pub fn is_copy(&self) -> bool {
        matches!(self.work, Work::Copy(_))
    }

    pub fn open(&self, options: &OpenOptions) -> Result<TensorFile<'static>> {
        options.open_one(&self.input, self.is_one_of_many.then(|| SharedHits::new(1)))
    }

    pub fn scope(&self) -> Scope {
        match &self.work {
            _ if !self.is_one_of_many => Scope::Whole,
            Work::Convert { among, piece } => Scope::Part { among: *among, piece: piece.clone() },
            _ => Scope::Part { among: None, piece: None },
        }
    }
}

impl<Input> Item<Input> {
    pub fn with_input<T>(&self, input: T) -> Item<T> {
        let Self { stored_len, is_one_of_many, replaces_input, .. } = *self;
        let (output, work) = (self.output.clone(), self.work.clone());
        Item { input, output, stored_len, work, is_one_of_many, replaces_input }
    }
}

/// Adds one file of tensors to the folder, and gives what there is to tell of it.
pub(super) fn write_file(
    folder: &FolderWriter,
    relative: &str,
    format: Format,
    save: &SaveOptions,
    fill: impl FnOnce(&mut TensorWriter<'_>) -> Result<()>,
) -> Result<Warnings> {
    let (place, mut fill, mut warnings) =
        (folder.location.child(relative), Some(fill), Warnings::default());
    if !format.is_writable() || format.spec().folder.is_some() {
        let error = error!(InvalidArgument, "{format} can't be written as a file of a folder");
        return Err(place.locate(error.with_remedy(crate::base::Remedy::StateOutputFormat)));
    }
    let written = folder.add(relative, |out| {
        let mut writer = TensorWriter::new(out as &mut (dyn Write + Send), format, &save.encode)?;
        fill.take().map_or(Ok(()), |fill| fill(&mut writer))?;
        writer.finish().map(|own| warnings.extend(&own))
    });
    written.map(|()| warnings).map_err(|error| place.locate(error))
}
