//! The inputs that a folder stands for.

use std::collections::BTreeSet;
use std::path::Path;

use super::detect::by_name;
use super::inputs::Pending;
use super::{OpenOptions, TensorFile};
use crate::base::{Result, WarningKind, Warnings, check_interrupt, error};
use crate::codec::TablePart;
use crate::io::Format;
use crate::store::{Ahead, Location};

/// Links can make a few folders look like any number.
const MAX_FOLDERS: usize = 1 << 20;

/// What a path leads to.
enum Found {
    File,
    /// A folder that is one input, by this file in it.
    Marker(Location),
    Files(Vec<Location>),
}

impl Found {
    fn at(path: &Location, stated: Option<Format>) -> Result<Self> {
        // Listing such a folder may take long, and a web server can't do it at all.
        if let Some(format) = stated.or_else(|| by_name(path))
            && !format.spec().markers.contains(&path.name().as_str())
        {
            for marker in format.spec().markers.iter().map(|name| path.child(name)) {
                if marker.exists()? {
                    return Ok(Self::Marker(marker));
                }
            }
        }
        let Some(files) = path.list()? else { return Ok(Self::File) };
        let formats =
            Format::ALL.iter().filter(|format| stated.is_none_or(|stated| stated == **format));
        let mut markers = formats.flat_map(|format| format.spec().markers);
        let marker =
            markers.find_map(|name| files.iter().find(|file| file.name() == *name).cloned());
        Ok(marker.map_or(Self::Files(files), Self::Marker))
    }
}

impl OpenOptions {
    pub(super) fn inputs(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Vec<Pending>> {
        let mut named: Vec<Location> = paths.into_iter().map(|path| self.location(path)).collect();
        for shards in Format::ALL.iter().filter_map(|format| format.spec().shards.as_ref()) {
            named = (shards.inputs_of_named)(named)?;
        }
        let mut inputs = Vec::new();
        let stated = self.format;
        for (location, found) in
            named.iter().zip(Ahead::each(&named, move |named| Found::at(named, stated)))
        {
            match found.map_err(|error| location.locate(error))? {
                Found::Files(files) => inputs.extend(
                    self.of_folder(location, files).map_err(|error| location.locate(error))?,
                ),
                Found::Marker(marker) => inputs.push(Pending::Marked(location.clone(), marker)),
                Found::File => inputs.push(Pending::File(location.clone(), Warnings::default())),
            }
        }
        Ok(inputs)
    }

    fn of_folder(&self, folder: &Location, mut files: Vec<Location>) -> Result<Vec<Pending>> {
        let yields = |file: &Location| {
            let format = self.format_in_folder(file).filter(|_| !self.is_output(file))?;
            Some(format.spec().yields_in_folder && Some(format) != self.format)
        };
        if files.iter().any(|file| yields(file) == Some(false)) {
            files.retain(|file| yields(file) != Some(true));
        }
        let is_table = |file: &Location| {
            self.format_in_folder(file).is_some_and(|format| format.spec().tables.is_some())
        };
        let is_ours =
            |file: &&Location| self.format_in_folder(file).is_some() && !self.is_output(file);
        if files.iter().filter(is_ours).all(is_table) {
            let mut below = Vec::new();
            add_files_below(
                &mut vec![folder.clone()],
                visible_folders(folder)?,
                &mut 0,
                &mut below,
            )?;
            files.extend(below.into_iter().filter(is_table));
        }
        let (format, files) = self.choose(files, folder)?;
        let mut warnings = Warnings::default();
        if format.spec().tables.is_some() {
            let is_one_file =
                matches!(files.as_slice(), [only] if folders_between(folder, only).is_empty());
            if !is_one_file && let Some(table) = self.table_of(folder, &files, format)? {
                return Ok(vec![Pending::Table(folder.clone(), files, Box::new(table))]);
            }
        } else {
            // A subfolder that can't be listed is of no concern here.
            let has_more = |files: Result<Option<Vec<Location>>>| {
                files
                    .ok()
                    .flatten()
                    .iter()
                    .flatten()
                    .any(|file| self.format_in_folder(file) == Some(format))
            };
            let subfolders = visible_folders(folder)?;
            let listings = Ahead::each(&subfolders, Location::list);
            let subfolders = subfolders
                .iter()
                .zip(listings)
                .filter_map(|(folder, files)| has_more(files).then_some(folder));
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

    /// The files as one table, unless they are unrelated or of another format.
    pub(super) fn table_of(
        &self,
        folder: &Location,
        files: &[Location],
        format: Format,
    ) -> Result<Option<TensorFile<'static>>> {
        let Some(tables) = &format.spec().tables else { return Ok(None) };
        let part = |file: &Location| TablePart {
            file: file.clone(),
            folders: folders_between(folder, file),
        };
        TensorFile::of_parts(tables, &Vec::from_iter(files.iter().map(part)), format, self)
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

fn folders_between(folder: &Location, file: &Location) -> Vec<String> {
    let between = file.path().strip_prefix(folder.path()).ok().and_then(Path::parent);
    between.into_iter().flatten().map(|name| name.to_string_lossy().into()).collect()
}

fn visible_folders(folder: &Location) -> Result<Vec<Location>> {
    Ok(folder
        .folders()?
        .into_iter()
        .filter(|folder| !folder.name().starts_with(['.', '_']))
        .collect())
}

/// Adds the files at any depth in these subfolders of the last of `path`.
fn add_files_below(
    path: &mut Vec<Location>,
    subfolders: Vec<Location>,
    folders: &mut usize,
    files: &mut Vec<Location>,
) -> Result<()> {
    let listings =
        Ahead::each(&subfolders, |folder| Ok((folder.list()?, visible_folders(folder)?)));
    for (folder, listing) in subfolders.into_iter().zip(listings) {
        check_interrupt()?;
        *folders += 1;
        if path.iter().any(|above| above.is_same_file(&folder)) {
            return Err(error!(InvalidArgument, "{folder} is a link to a folder above it"));
        } else if *folders > MAX_FOLDERS {
            return Err(error!(LimitExceeded, "it has more than {MAX_FOLDERS} subfolders"));
        }
        let (own, below) = listing.map_err(|error| folder.locate(error))?;
        files.extend(own.into_iter().flatten());
        path.push(folder);
        add_files_below(path, below, folders, files)?;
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
