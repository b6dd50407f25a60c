//! The inputs that a folder stands for. Each of its files is read, or is named in a warning or an error, or is of a
//! kind that holds no tensors.

mod contents;
mod names;
mod refused;
mod series;
mod walk;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::contents::first_bytes;
pub(super) use self::contents::{Contents, Role, role_of};
use self::names::folders_between;
pub(super) use self::names::{is_hidden, is_partition};
#[cfg(feature = "remote")]
pub(super) use self::refused::part_of_a_table_with_a_log;
pub(super) use self::walk::subfolders_at_any_depth;
use super::detect::{by_name, is_table};
use super::inputs::Pending;
use super::{OpenOptions, TensorFile};
use crate::base::{Error, Quoted, Remedy, Result, WarningKind, Warnings, error};
use crate::codec::TablePart;
use crate::io::Format;
use crate::store::{Ahead, Entries, ListEntry, Location, dangling_link};

/// The files of unknown names whose first bytes are looked at. Any others are only named.
const MAX_SAMPLED_FILES: usize = 1000;

/// What a folder stands for, and what that leaves over.
struct Choice {
    format: Format,
    files: Vec<Location>,
    /// The files that belong with the inputs, such as the shards that an index lists.
    accounted: Vec<Location>,
    left_over: Vec<Location>,
    /// The subfolders that were not looked into.
    subfolders: Vec<Location>,
}

pub(super) fn inputs(
    folder: &Location,
    entries: Entries,
    options: &OpenOptions,
) -> Result<Vec<Pending>> {
    let contents = Contents::new(folder, &entries, options.format)?;
    let saved = contents.saved_by_a_tool(options.format, &options.decode.limits)?;
    let is_saved = saved.is_some();
    let choice = match saved {
        Some((format, saved)) => Choice {
            format,
            left_over: contents.files_besides(&saved, options.format),
            files: saved.inputs,
            accounted: saved.accounted,
            subfolders: contents.subfolders,
        },
        None => by_extension(contents, options)?,
    };
    if let Some(file) =
        choice.files.iter().chain(&choice.accounted).find(|file| options.is_output(file))
    {
        return Err(error!(
            InvalidArgument,
            "the output {file} is one of the folder's inputs; write it elsewhere, or name the inputs"
        ));
    }
    if let Some(output) = output_below(folder, choice.format, options)
        && (!is_saved || joins_saved(folder, &entries, &output, options))
    {
        return Err(error!(
            InvalidArgument,
            "the output {} would be one of the folder's inputs from now on; write it elsewhere",
            folder.child(output)
        ));
    }
    let mut warnings = warnings_of(&choice, folder, options);
    let Choice { format, files, .. } = choice;
    if is_table(format) {
        refused::part_of_a_table_with_a_log(folder)?;
        refused::file_taken_twice(folder, &files)?;
        series::check(folder, &files)?;
        let is_one_file =
            matches!(files.as_slice(), [only] if folders_between(folder, only).is_empty());
        if !is_one_file && let Some(table) = table_of(folder, &files, format, options)? {
            let table = Box::new(table.with_warnings(&warnings));
            return Ok(vec![Pending::Table(folder.clone(), files, table)]);
        }
    }
    Ok(files.into_iter().map(|file| Pending::File(file, std::mem::take(&mut warnings))).collect())
}

/// The output's relative path, if it lies where the folder's files of this format are looked for.
fn output_below(folder: &Location, format: Format, options: &OpenOptions) -> Option<PathBuf> {
    let output = options.output().filter(|output| by_name(output) == Some(format))?;
    let below = |output: &Location, folder: &Location| {
        output.absolute().strip_prefix(folder.absolute()).ok().map(PathBuf::from)
    };
    let relative = below(&output.real(), &folder.real()).or_else(|| below(&output, folder))?;
    let is_in_reach = is_table(format) || relative.iter().count() == 1;
    (is_in_reach && !relative.iter().any(is_hidden)).then_some(relative)
}

/// Whether a tool's rules would take a new file for one more part of what that tool has saved.
fn joins_saved(
    folder: &Location,
    entries: &[ListEntry],
    new: &Path,
    options: &OpenOptions,
) -> bool {
    let entries = [entries, &[ListEntry::file(new, 0, None)]].concat();
    let saved = Contents::new(folder, &entries, options.format)
        .and_then(|contents| contents.saved_by_a_tool(options.format, &options.decode.limits));
    let Ok(Some((_, saved))) = saved else { return false };
    saved.inputs.len() > 1 && saved.inputs.iter().any(|file| file.path().ends_with(new))
}

/// The files as one table, unless they are unrelated or of another format.
pub(super) fn table_of(
    folder: &Location,
    files: &[Location],
    format: Format,
    options: &OpenOptions,
) -> Result<Option<TensorFile<'static>>> {
    let Some(tables) = &format.spec().tables else { return Ok(None) };
    let part =
        |file: &Location| TablePart { file: file.clone(), folders: folders_between(folder, file) };
    TensorFile::of_parts(tables, &Vec::from_iter(files.iter().map(part)), format, options)
}

/// A folder that no tool's rules explain stands for its files of one format. A table's may lie in subfolders.
fn by_extension(top: Contents, options: &OpenOptions) -> Result<Choice> {
    let has_partitions = top.subfolders.iter().any(|subfolder| is_partition(subfolder.name()));
    let may_be_table = options.format.map_or(has_partitions, is_table)
        || only_format(&top.files, options)?.is_none_or(is_table);
    let Contents { folder, mut files, mut subfolders, .. } = top;
    let mut strays = Vec::new();
    if may_be_table {
        for below in
            subfolders_at_any_depth(&folder, std::mem::take(&mut subfolders), options.format)?
        {
            strays.extend(below.is_store.then(|| below.folder.clone()));
            let own = match below.saved_by_a_tool(options.format, &options.decode.limits)? {
                Some((format, saved)) if is_table(format) => {
                    strays.extend(below.files_besides(&saved, options.format));
                    saved.inputs.into_iter().map(|file| (file, Role::Tensors(format))).collect()
                }
                Some(_) if below.files.iter().all(|(_, role)| role.format().is_none()) => {
                    strays.push(below.folder);
                    continue;
                }
                _ => below.files,
            };
            for (file, role) in own {
                match role {
                    Role::Tensors(format) if !is_table(format) => strays.push(file),
                    role => files.push((file, role)),
                }
            }
        }
    }
    let found = only_format(&files, options)?;
    let of_output = files.iter().find_map(|(_, role)| role.format());
    let of_images = files.iter().find_map(|(_, role)| role.format().filter(|own| is_image(*own)));
    let format =
        found.or(of_images).or(of_output).ok_or_else(|| nothing_to_read(&files, &strays))?;

    let (mut chosen, mut unknown) = (Vec::new(), Vec::new());
    for (file, role) in files {
        match role {
            Role::Tensors(own) if own == format => chosen.push(file),
            Role::Unknown => unknown.push(file),
            Role::ForeignRows if options.format.is_none() => strays.push(file),
            Role::Tensors(own) if is_image(own) && options.format.is_none() => strays.push(file),
            Role::DanglingLink => return Err(file.locate(dangling_link())),
            // The caller has chosen among the formats, or this is an earlier run's output.
            Role::Tensors(_) | Role::Foreign | Role::ForeignRows => {}
        }
    }
    refuse_misnamed(&unknown, format)?;
    names::sort(&mut chosen, &folder);
    if let Some(shards) = &format.spec().shards {
        chosen = (shards.inputs_of_folder)(chosen)?;
    }
    unknown.append(&mut strays);
    Ok(Choice { format, files: chosen, accounted: Vec::new(), left_over: unknown, subfolders })
}

/// The one format that the files have. An earlier run's output doesn't make that ambiguous.
fn only_format(files: &[(Location, Role)], options: &OpenOptions) -> Result<Option<Format>> {
    if options.format.is_some() && files.iter().any(|(_, role)| role.format() == options.format) {
        return Ok(options.format);
    }
    let (mut names, mut examples, mut format) = (BTreeSet::new(), Vec::new(), None);
    let has_table = files
        .iter()
        .any(|(file, role)| role.format().is_some_and(is_table) && !options.is_output(file));
    for (file, role) in files {
        if let Some(name) = role.format_name().filter(|name| !names.contains(name))
            && (has_table || !matches!(role, Role::ForeignRows))
            && !options.is_output(file)
            && !role.format().is_some_and(is_image)
        {
            names.insert(name);
            examples.push(format!("{name} ({})", Quoted(&file.name())));
            format = role.format();
        }
    }
    if examples.len() > 1 {
        let error = error!(
            InvalidArgument,
            "the folder has files of several formats, {}",
            examples.join(" and ")
        );
        return Err(error.with_remedy(Remedy::ChooseFormat));
    }
    Ok(format)
}

fn nothing_to_read(files: &[(Location, Role)], strays: &[Location]) -> Error {
    let has = match (files.first(), strays.first()) {
        (Some((file, Role::DanglingLink)), _) => return file.locate(dangling_link()),
        (_, Some(file)) => {
            format!("tensors only in its subfolders, such as {file}; name one of those")
        }
        (Some((file, _)), None) => format!("no file of a known format, but others such as {file}"),
        (None, None) => "no file of a known format".into(),
    };
    error!(InvalidArgument, "the folder has {has}")
}

/// Refuses a file such as `part-3.parquet.gz`. It may be meant as one of the inputs, so a warning would be too little.
fn refuse_misnamed(unknown: &[Location], format: Format) -> Result<()> {
    let spec = format.spec();
    let is_misnamed = move |file: &Location| {
        let name = file.name().to_ascii_lowercase();
        if spec.extensions.iter().any(|extension| name.contains(&format!(".{extension}."))) {
            return Ok(true);
        }
        let start = first_bytes(file)?;
        Ok((spec.has_signature)(&start) || (spec.looks_like)(&start))
    };
    let sampled = unknown.iter().take(MAX_SAMPLED_FILES);
    for (file, is_misnamed) in sampled.clone().zip(Ahead::each(sampled, is_misnamed)) {
        if is_misnamed? {
            let error = error!(
                InvalidArgument,
                "{file} may be {format} too, but isn't named so; rename or remove it"
            );
            return Err(if file.extension().is_none() {
                error.with_remedy(Remedy::ReadUnnamed)
            } else {
                error
            });
        }
    }
    Ok(())
}

fn warnings_of(choice: &Choice, folder: &Location, options: &OpenOptions) -> Warnings {
    let relative = |file: &Location| file.path_below(folder).to_string_lossy().into_owned();
    let mut warnings = Warnings::default();
    let left_over = choice.left_over.iter().filter(|file| !options.is_output(file));
    warnings.add_about(WarningKind::FileLeftOut, left_over.map(relative));

    // A subfolder that can't be listed, or that would be refused, may have tensors too.
    let has_nothing = |subfolder: &Location| {
        let contents = Contents::new(subfolder, &subfolder.list()?.unwrap_or_default(), None)?;
        Ok(contents.files.is_empty() && contents.subfolders.is_empty() && !contents.is_store)
    };
    let subfolders = choice.subfolders.iter().zip(Ahead::each(&choice.subfolders, has_nothing));
    let with_more = subfolders.filter(|(subfolder, has_nothing)| {
        !matches!(has_nothing, Ok(true)) && !options.is_output(subfolder)
    });
    warnings.add_about(
        WarningKind::SubfolderLeftOut,
        with_more.map(|(subfolder, _)| subfolder.to_string()),
    );
    warnings
}

/// Beside other tensors, an image is mostly a figure.
fn is_image(format: Format) -> bool {
    format.media_type().starts_with("image/")
}
