//! One file of the input, or one checkpoint, and how it is written.

use std::io::Write;
use std::ops::Range;

use crate::base::{Result, Share, WarningKind, Warnings, error};
use crate::codec::SharedHits;
use crate::io::Format;
use crate::io::files::own_input::refuse_loss;
use crate::io::files::{OpenOptions, SaveOptions, TensorFile, TensorWriter};
use crate::ops::{Changes, Scope};
use crate::store::{FolderWriter, Location};

#[derive(Clone)]
pub(in crate::io::files) struct Item {
    /// For a copy, this is the file whose folder its links must stay in.
    pub input: Location,
    /// Its relative path in the output.
    pub output: String,
    pub stored_len: u64,
    pub work: Work,
    /// Whether other inputs share the options, so that one of those may fit nothing here.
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

    pub fn write(
        &self,
        folder: &FolderWriter,
        open: &OpenOptions,
        changes: &Changes,
        save: &SaveOptions,
    ) -> Result<Warnings> {
        let place = folder.location.child(&self.output);
        if let Work::Copy(relative) = &self.work {
            return self.copy(relative, folder, open, changes).map(|()| Warnings::default());
        }
        let file = self.open(open)?;
        let (format, mut unread) = (save.format.unwrap_or(file.format()), file.unread);
        let mut warnings = match &self.work {
            Work::Convert { .. } => write_file(folder, &self.output, format, save, |writer| {
                writer
                    .convert_in(file, changes, &self.scope())
                    .map(|()| unread = writer.sources.unread())
            })?,
            #[cfg(any(feature = "pytorch", feature = "safetensors"))]
            Work::Checkpoint(share) => {
                super::checkpoint::write(self, file, *share, folder, changes, save)?
            }
            _ => return Err(error!(InvalidArgument, "{format} has no shards")),
        };
        if self.replaces_input {
            refuse_loss(warnings.as_slice(), unread).map_err(|error| place.locate(error))?;
        }
        warnings.map_subjects(WarningKind::RowsDropped, |count| {
            format!("{count} in {:?}", self.output)
        });
        Ok(warnings)
    }

    #[cfg_attr(not(feature = "arrow-60-core"), expect(unused_variables))]
    fn copy(
        &self,
        relative: &str,
        folder: &FolderWriter,
        open: &OpenOptions,
        changes: &Changes,
    ) -> Result<()> {
        let region =
            self.input.open_sibling(relative).map_err(|error| self.input.parent().locate(error))?;
        #[cfg(feature = "arrow-60-core")]
        if matches!(relative, "dataset_info.json" | "state.json")
            && let keeps_names = (open.decode.selection.takes_all() && changes.keeps_names())
            && let Some(text) = str::from_utf8(region.hold()?.bytes())
                .ok()
                .and_then(|text| crate::bridge::for_saved_dataset(relative, text, keeps_names))
        {
            return folder.add(&self.output, |out| Ok(out.write_all(text.as_bytes())?));
        }
        folder.add(&self.output, |out| region.write_to(out))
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
