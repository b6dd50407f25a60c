//! Writes the items of a folder, several at a time.

use super::item::{Item, Work, write_file};
use crate::base::{
    Job, Result, WarningKind, Warnings, Workers, error, in_order, memory_share, to_usize,
};
use crate::io::files::own_input::refuse_loss;
use crate::io::files::{OpenOptions, SaveOptions};
use crate::ops::Changes;
use crate::store::FolderWriter;

/// Files of this size take longer to reach in a bucket than to convert.
const SMALL_FILE_BYTES: u64 = 4 << 20;

pub(in crate::io::files) fn write_items(
    items: &[Item],
    folder: &FolderWriter,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<Warnings> {
    let is_distant = folder.location.is_remote() || items.iter().any(|item| item.input.is_remote());
    let are_small = items.iter().all(|item| item.stored_len <= SMALL_FILE_BYTES);
    let workers = if is_distant && are_small { Workers::Waiting } else { Workers::Any };
    let jobs = items
        .iter()
        .map(|item| Ok(Job { bytes: to_usize(item.stored_len).min(memory_share(8)), input: item }));
    let write = |item: &Item| match &item.work {
        Work::Copy(path) => copy(item, path, folder, open, changes).map(|()| Warnings::default()),
        _ => convert(item, folder, open, changes, save),
    };
    let mut all = Warnings::default();
    let collect = |warnings: Warnings| {
        all.extend(warnings.as_slice());
        Ok(())
    };
    in_order(workers, jobs, || &write, collect)?;
    Ok(all)
}

fn convert(
    item: &Item,
    folder: &FolderWriter,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<Warnings> {
    let file = item.open(open)?;
    let (format, mut unread) = (save.format.unwrap_or(file.format()), file.unread);
    let mut warnings = match item.work {
        Work::Convert { .. } => write_file(folder, &item.output, format, save, |writer| {
            writer.convert_in(file, changes, &item.scope())?;
            unread = writer.sources.unread();
            Ok(())
        })?,
        #[cfg(any(feature = "pytorch", feature = "safetensors"))]
        Work::Checkpoint(share) => {
            super::checkpoint::write(item, file, share, folder, changes, save)?
        }
        _ => return Err(error!(InvalidArgument, "{format} has no shards")),
    };
    if item.replaces_input {
        let place = folder.location.child(&item.output);
        refuse_loss(warnings.as_slice(), unread).map_err(|error| place.locate(error))?;
    }
    warnings
        .map_subjects(WarningKind::RowsDropped, |count| format!("{count} in {:?}", item.output));
    Ok(warnings)
}

/// A saved dataset's descriptions are adjusted to its new columns. Any other file is copied as it is.
#[cfg_attr(not(feature = "arrow-60-core"), expect(unused_variables))]
fn copy(
    item: &Item,
    relative: &str,
    folder: &FolderWriter,
    open: &OpenOptions,
    changes: &Changes,
) -> Result<()> {
    let region =
        item.input.open_sibling(relative).map_err(|error| item.input.parent().locate(error))?;
    #[cfg(feature = "arrow-60-core")]
    if matches!(relative, "dataset_info.json" | "state.json") {
        let keeps_names = open.decode.selection.takes_all() && changes.keeps_names();
        if let Ok(old) = str::from_utf8(region.hold()?.bytes())
            && let Some(new) = crate::bridge::for_saved_dataset(relative, old, keeps_names)
        {
            return folder.add(&item.output, |out| Ok(out.write_all(new.as_bytes())?));
        }
    }
    folder.add(&item.output, |out| region.write_to(out))
}
