//! The inputs that a folder stands for.

use std::collections::BTreeSet;
use std::path::Path;

use super::OpenOptions;
use super::detect::by_name;
use crate::base::{Result, error};
use crate::io::Format;
use crate::store::Location;

impl OpenOptions {
    pub(super) fn inputs(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Vec<Location>> {
        let named: Vec<Location> = paths.into_iter().map(|path| self.location(path)).collect();
        for shards in Format::ALL.iter().filter_map(|format| format.spec().shards.as_ref()) {
            (shards.check_inputs)(&named)?;
        }
        Ok(named
            .iter()
            .map(|location| self.inputs_of(location))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// The location itself, unless it is a folder.
    pub(super) fn inputs_of(&self, location: &Location) -> Result<Vec<Location>> {
        let inputs = location.list().and_then(|files| match files {
            Some(files) => self.choose(files),
            None => Ok(vec![location.clone()]),
        });
        inputs.map_err(|error| location.locate(error))
    }

    fn choose(&self, files: Vec<Location>) -> Result<Vec<Location>> {
        let output = self.except.as_ref().map(|path| self.location(path));
        let is_output =
            |file: &Location| output.as_ref().is_some_and(|output| output.is_same_file(file));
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
        inputs.sort_by_cached_key(|file| (natural_key(&file.name()), file.path().to_owned()));
        let mut listed = Vec::new();
        if let Some(shards) = &format.spec().shards {
            inputs = (shards.inputs_of_folder)(inputs)?;
            for index in
                inputs.iter().filter(|file| output.is_some() && (shards.is_index)(&file.name()))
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
            None => Ok(inputs),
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
