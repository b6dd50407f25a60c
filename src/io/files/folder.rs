//! The inputs that a folder stands for.

use std::collections::BTreeSet;
use std::path::Path;

use super::detect::by_name;
use super::inputs::Pending;
use super::{OpenOptions, TensorFile};
use crate::base::{Result, WarningKind, Warnings, check_interrupt, error};
use crate::codec::TablePart;
use crate::io::Format;
use crate::store::Location;

/// Links can make a few folders look like any number.
const MAX_FOLDERS: usize = 1 << 20;

impl OpenOptions {
    pub(super) fn inputs(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Vec<Pending>> {
        let named: Vec<Location> = paths.into_iter().map(|path| self.location(path)).collect();
        for shards in Format::ALL.iter().filter_map(|format| format.spec().shards.as_ref()) {
            (shards.check_inputs)(&named)?;
        }
        let mut inputs = Vec::new();
        for location in named {
            match location.list().map_err(|error| location.locate(error))? {
                Some(files) => inputs.extend(
                    self.of_folder(&location, files).map_err(|error| location.locate(error))?,
                ),
                None => inputs.push(Pending::File(location, Warnings::default())),
            }
        }
        Ok(inputs)
    }

    fn of_folder(&self, folder: &Location, mut files: Vec<Location>) -> Result<Vec<Pending>> {
        let is_table = |file: &Location| {
            self.format_in_folder(file).is_some_and(|format| format.spec().tables.is_some())
        };
        let is_ours =
            |file: &&Location| self.format_in_folder(file).is_some() && !self.is_output(file);
        if files.iter().filter(is_ours).all(is_table) {
            let mut below = Vec::new();
            add_files_below(&mut vec![folder.clone()], &mut 0, &mut below)?;
            files.extend(below.into_iter().filter(is_table));
        }
        let (format, files) = self.choose(files, folder)?;
        let mut warnings = Warnings::default();
        if let Some(tables) = &format.spec().tables {
            let part = |file: &Location| {
                let folders = file
                    .path()
                    .strip_prefix(folder.path())
                    .ok()
                    .and_then(Path::parent)
                    .into_iter()
                    .flatten();
                TablePart {
                    file: file.clone(),
                    folders: folders.map(|name| name.to_string_lossy().into()).collect(),
                }
            };
            let parts: Vec<TablePart> = files.iter().map(part).collect();
            if !matches!(parts.as_slice(), [only] if only.folders.is_empty())
                && let Some(table) = TensorFile::of_parts(tables, &parts, format, self)?
            {
                return Ok(vec![Pending::Table(folder.clone(), files, Box::new(table))]);
            }
        } else {
            // A subfolder that can't be listed is of no concern here.
            let has_more = |folder: &Location| {
                folder
                    .list()
                    .ok()
                    .flatten()
                    .into_iter()
                    .flatten()
                    .any(|file| self.format_in_folder(&file) == Some(format))
            };
            let subfolders = visible_folders(folder)?.into_iter().filter(has_more);
            warnings.add_about(
                WarningKind::SubfolderLeftOut,
                subfolders.map(|folder| folder.to_string()),
            );
        }
        Ok(files
            .into_iter()
            .map(|file| Pending::File(file, std::mem::take(&mut warnings)))
            .collect())
    }

    fn is_output(&self, file: &Location) -> bool {
        self.except.as_ref().is_some_and(|path| self.location(path).is_same_file(file))
    }

    fn choose(&self, files: Vec<Location>, folder: &Location) -> Result<(Format, Vec<Location>)> {
        let is_output = |file: &Location| self.is_output(file);
        let mut files: Vec<(Format, Location)> = files
            .into_iter()
            .filter_map(|file| Some((self.format_in_folder(&file)?, file)))
            .collect();
        if files.iter().any(|(format, _)| Some(*format) == self.format) {
            files.retain(|(format, _)| Some(*format) == self.format);
        } else if let Some(&(indexed, _)) =
            files.iter().find(|(_, file)| super::detect::format_of_index(file).is_some())
        {
            files.retain(|(format, _)| *format == indexed);
        }

        // An earlier run's output of another format doesn't make the folder ambiguous.
        let others = files.iter().filter(|(_, file)| !is_output(file));
        let names =
            Vec::from_iter(others.map(|(format, _)| format.name()).collect::<BTreeSet<_>>());
        if names.len() > 1 {
            return Err(error!(
                InvalidArgument,
                "the folder has files of several formats, {}; name the files",
                names.join(" and ")
            ));
        }
        files.retain(|(format, _)| names.iter().all(|name| *name == format.name()));
        let Some(&(format, _)) = files.first() else {
            return Err(error!(InvalidArgument, "the folder has no file of a known format"));
        };

        let mut inputs: Vec<Location> = files.into_iter().map(|(_, file)| file).collect();
        inputs.sort_by_cached_key(|file| {
            let below = file.path().strip_prefix(folder.path()).unwrap_or(file.path());
            Vec::from_iter(
                below.iter().map(|name| (natural_key(&name.to_string_lossy()), name.to_owned())),
            )
        });
        let mut listed = Vec::new();
        if let Some(shards) = &format.spec().shards {
            inputs = (shards.inputs_of_folder)(inputs)?;
            for index in inputs
                .iter()
                .filter(|file| self.except.is_some() && (shards.is_index)(&file.name()))
            {
                listed.extend(
                    (shards.listed)(index, &self.decode.limits)?
                        .iter()
                        .map(|name| index.with_name(name)),
                );
            }
        }
        match inputs.iter().chain(&listed).find(|file| is_output(file)) {
            Some(file) => Err(error!(
                InvalidArgument,
                "the output {file} is one of the folder's inputs; write it elsewhere, or name the inputs"
            )),
            None => Ok((format, inputs)),
        }
    }

    /// The format of a file that a folder may stand for.
    fn format_in_folder(&self, file: &Location) -> Option<Format> {
        if file.name().starts_with(['.', '_']) {
            return None;
        }
        match file.path().extension() {
            // Models and datasets have JSON beside them that holds no tensor.
            Some(_) => by_name(file)
                .filter(|format| format.name() != "json" || Some(*format) == self.format),
            None => self.format,
        }
    }
}

fn visible_folders(folder: &Location) -> Result<Vec<Location>> {
    Ok(folder
        .folders()?
        .into_iter()
        .filter(|folder| !folder.name().starts_with(['.', '_']))
        .collect())
}

/// Adds the files of the subfolders of the last of `path`, at any depth.
fn add_files_below(
    path: &mut Vec<Location>,
    folders: &mut usize,
    files: &mut Vec<Location>,
) -> Result<()> {
    for folder in path.last().map_or(Ok(Vec::new()), visible_folders)? {
        check_interrupt()?;
        *folders += 1;
        if path.iter().any(|above| above.is_same_file(&folder)) {
            return Err(error!(InvalidArgument, "{folder} is a link to a folder above it"));
        } else if *folders > MAX_FOLDERS {
            return Err(error!(LimitExceeded, "it has more than {MAX_FOLDERS} subfolders"));
        }
        files.extend(folder.list().map_err(|error| folder.locate(error))?.into_iter().flatten());
        path.push(folder);
        add_files_below(path, folders, files)?;
        path.pop();
    }
    Ok(())
}

/// A key by which runs of digits sort by their value: text, then a number's length and its digits.
fn natural_key(mut name: &str) -> Vec<(String, usize, String)> {
    let mut key = Vec::new();
    while !name.is_empty() {
        let (text, rest) =
            name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        name = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = rest[..rest.len() - name.len()].trim_start_matches('0');
        // The 0 makes a number sort among other characters as its first digit would.
        key.push((
            format!("{text}{}", if rest.is_empty() { "" } else { "0" }),
            number.len(),
            number.into(),
        ));
    }
    key
}
