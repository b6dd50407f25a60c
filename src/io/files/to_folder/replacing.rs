//! Which files of an old folder the new one may take the place of.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::item::{Item, Work};
use super::listing::shards_of;
use crate::base::{Quoted, Remedy, Result, error};
use crate::bridge::shards::is_index;
use crate::io::files::SaveOptions;
use crate::io::files::detect::by_name;
use crate::io::files::folder::{is_hidden, is_partition};
use crate::store::{Location, Replacing};

/// What Hadoop's and Parquet's writers leave beside a table's parts.
const MARKERS: [&str; 3] = ["_SUCCESS", "_metadata", "_common_metadata"];

/// The rule for the old files. It also notes in each item whether that replaces its input.
pub(super) fn of(
    named: &[Location],
    items: &mut [Item],
    output: &Location,
    save: &SaveOptions,
) -> Result<Replacing> {
    let mut new = HashSet::<PathBuf>::new();
    if let Some(twice) = items.iter().find(|item| !new.insert(item.output.as_str().into())) {
        return Err(error!(
            InvalidArgument,
            "two inputs would both become {}",
            Quoted(&twice.output)
        ));
    }
    let is_in_place = is_in_place(named, items, output)?;
    let converted = items.iter().filter(|item| !item.is_copy());
    let mut formats =
        Vec::from_iter(converted.clone().filter_map(|item| by_name(&output.child(&item.output))));
    formats.dedup();
    let folders: HashSet<PathBuf> =
        converted.filter_map(|item| Some(Path::new(&item.output).parent()?.into())).collect();
    for item in items.iter_mut().filter(|_| is_in_place) {
        item.replaces_input = true;
        if matches!(item.work, Work::Checkpoint(_)) && is_index(&item.input.name()) {
            let files =
                shards_of(&item.input, &save.encode.limits)?.into_iter().chain([item.input.name()]);
            new.extend(files.map(|file| Path::new(&item.output).with_file_name(file)));
        }
    }

    let (output, overwrites) = (output.clone(), save.overwrites);
    let is_old_output = move |path: &Path| {
        let (name, folder) =
            (path.file_name().unwrap_or_default().to_string_lossy(), path.parent().unwrap_or(path));
        let is_marker =
            MARKERS.contains(&&*name) || (name.starts_with('.') && name.ends_with(".crc"));
        // A hidden file is no part of the old output. In its own place, nor is a file that was no input.
        let is_alike = !is_in_place
            && !is_hidden(name.as_ref().as_ref())
            && by_name(&output.child(path)).is_some_and(|own| formats.contains(&own));
        new.contains(path)
            || ((is_marker || is_alike)
                && (folders.contains(folder) || folder.iter().all(is_partition)))
    };
    let is_document = |name: &str| is_index(name) || name == "_SUCCESS";
    Ok(Replacing::Files(
        is_document,
        Arc::new(move |old, is_unfinished| {
            let foreign = old.iter().find(|path| !is_old_output(path));
            match (foreign, old.first()) {
                (None, Some(first)) if !(overwrites || is_unfinished) => {
                    let (count, first) = (old.len(), first.to_string_lossy());
                    let error = error!(
                        InvalidArgument,
                        "the folder has files already: {count}, such as {}, which would all go",
                        Quoted(&first)
                    );
                    Err(error.with_remedy(Remedy::Overwrite))
                }
                _ => Ok(foreign.map(PathBuf::from)),
            }
        }),
    ))
}

/// Whether the output is the input's own folder. It may hold no input in any other way.
fn is_in_place(named: &[Location], items: &[Item], output: &Location) -> Result<bool> {
    let Some(own) = output.identity() else { return Ok(false) };
    if matches!(named, [only] if only.is_same_file(output)) {
        return Ok(true);
    }
    let mut inputs = named.iter().chain(items.iter().map(|item| &item.input));
    match inputs.find(|input| input.identity().is_some_and(|end| end.starts_with(&own))) {
        Some(input) => Err(error!(WouldLoseData, "it holds the input {input}; write it elsewhere")),
        None => Ok(false),
    }
}
