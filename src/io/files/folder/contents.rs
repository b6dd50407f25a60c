//! What each entry of one folder is, by its name.

use std::collections::HashSet;

use super::names::is_hidden;
use super::refused;
use crate::base::{Limits, Result, to_usize};
use crate::codec::SavedFolder;
use crate::io::Format;
use crate::io::files::detect::{by_content, by_name, candidates, is_marker};
use crate::io::files::foreign::is_foreign_data;
use crate::store::{EntryKind, ListEntry, Location, is_mark, no_regular_file, refuse_marked};

/// The extensions of what comes with models and datasets, and holds no tensors: text, code and tokenizers.
const COMPANIONS: &[&str] = &[
    "cfg", "crc", "html", "ini", "ipynb", "jinja", "json", "lock", "log", "md", "md5", "model",
    "pdf", "py", "rst", "sh", "sha256", "tiktoken", "toml", "txt", "vocab", "yaml", "yml",
];
const COMPANION_NAMES: &[&str] = &["LICENSE", "NOTICE", "README", "Thumbs.db"];
const SAMPLE_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub(in crate::io::files) enum Role {
    Tensors(Format),
    /// Tensors in a format that we don't read.
    Foreign,
    /// A table in a format that we don't read, such as CSV. Beside tensors that are no tables, it mostly has their labels.
    ForeignRows,
    Unknown,
    DanglingLink,
}

impl Role {
    pub fn format(self) -> Option<Format> {
        if let Self::Tensors(format) = self { Some(format) } else { None }
    }

    pub fn format_name(self) -> Option<&'static str> {
        match self {
            Self::Foreign | Self::ForeignRows => Some("one that is not supported"),
            _ => self.format().map(Format::name),
        }
    }
}

pub(in crate::io::files) struct Contents {
    pub folder: Location,
    /// The names of all its files, even of those that hold no tensors.
    names: Vec<String>,
    /// The files that may hold tensors.
    pub files: Vec<(Location, Role)>,
    pub subfolders: Vec<Location>,
    /// Whether it is one input by itself, as a Zarr store is.
    pub is_store: bool,
}

impl Contents {
    /// Refuses a folder whose writing is unfinished, or whose files can't simply be read together.
    pub fn new(folder: &Location, entries: &[ListEntry], stated: Option<Format>) -> Result<Self> {
        refuse_marked(entries, |_| true)?;
        Self::of_unfinished(folder, entries, stated)
    }

    /// As [`new`](Self::new), but a writer may look into a folder that is unfinished.
    pub fn of_unfinished(
        folder: &Location,
        entries: &[ListEntry],
        stated: Option<Format>,
    ) -> Result<Self> {
        refused::by_its_entries(folder, entries)?;
        let mut contents = Self {
            folder: folder.clone(),
            names: Vec::new(),
            files: Vec::new(),
            subfolders: Vec::new(),
            is_store: entries.iter().any(|entry| is_marker(&folder.child(entry.name()))),
        };
        for entry in entries {
            let (name, path) = (entry.name().to_string_lossy(), folder.child(entry.name()));
            if is_hidden(entry.name()) || is_mark(entry) {
                continue;
            } else if entry.is_folder() {
                contents.subfolders.push(path);
                continue;
            }
            contents.names.push(name.into());
            match (role_of(&path, stated), &entry.kind) {
                (None, _) | (Some(Role::Unknown), EntryKind::Special) => {}
                (Some(_), EntryKind::Special) => return Err(path.locate(no_regular_file())),
                (Some(_), EntryKind::DanglingLink) => {
                    contents.files.push((path, Role::DanglingLink))
                }
                (Some(role), _) => contents.files.push((path, role)),
            }
        }
        Ok(contents)
    }

    /// What the folder stands for, if it is a checkpoint or a dataset as some format's tools save them.
    pub fn saved_by_a_tool(
        &self,
        stated: Option<Format>,
        limits: &Limits,
    ) -> Result<Option<(Format, SavedFolder)>> {
        for format in candidates(stated) {
            if let Some(shards) = &format.spec().shards
                && let Some(saved) = (shards.saved_folder)(&self.folder, &self.names, limits)?
            {
                return Ok(Some((format, saved)));
            }
        }
        Ok(None)
    }

    /// The files that may hold tensors and are no part of what was saved. If a format is stated, others don't count.
    pub fn files_besides(&self, saved: &SavedFolder, stated: Option<Format>) -> Vec<Location> {
        let known: HashSet<_> =
            saved.inputs.iter().chain(&saved.accounted).map(Location::path).collect();
        let is_unchosen = |role: &Role| {
            stated.zip(role.format_name()).is_some_and(|(stated, own)| stated.name() != own)
        };
        let others = self
            .files
            .iter()
            .filter(|(file, role)| !known.contains(file.path()) && !is_unchosen(role));
        others.map(|(file, _)| file.clone()).collect()
    }
}

/// It gives `None` for a file of a kind that holds no tensors.
pub(in crate::io::files) fn role_of(file: &Location, stated: Option<Format>) -> Option<Role> {
    let (name, extension) = (file.name(), file.extension().map(|own| own.to_ascii_lowercase()));
    let is_companion = COMPANION_NAMES.iter().any(|start| name.starts_with(start))
        || extension.as_deref().is_some_and(|extension| COMPANIONS.contains(&extension))
        // An ONNX model's external data is read through that model.
        || (name.contains(".onnx") && name.ends_with("data"));
    match (by_name(file), stated) {
        // Models and datasets have JSON beside them that holds no tensor.
        (Some(format), _) if format.name() != "json" || stated == Some(format) => {
            Some(Role::Tensors(format))
        }
        _ if is_companion => is_model_in_disguise(file).then_some(Role::Unknown),
        (None, Some(stated)) if extension.is_none() => Some(Role::Tensors(stated)),
        _ => Some(match extension.as_deref() {
            Some("csv" | "tsv" | "orc" | "avro") => Role::ForeignRows,
            // Such a pickle mostly holds a scaler or a list of labels.
            Some("pkl" | "pickle" | "joblib") => Role::Unknown,
            _ if is_foreign_data(file) => Role::Foreign,
            _ => Role::Unknown,
        }),
    }
}

/// Most `.model` files are tokenizers, but some are what `torch.save` has written.
fn is_model_in_disguise(file: &Location) -> bool {
    let name = file.name();
    name.ends_with(".model")
        && name != "tokenizer.model"
        && first_bytes(file).map_or(true, |start| by_content(&start).is_some())
}

pub(super) fn first_bytes(file: &Location) -> Result<Vec<u8>> {
    let bytes = file.open().map_err(|error| file.locate(error))?;
    Ok(bytes.slice(0, to_usize(bytes.len()).min(SAMPLE_BYTES))?.load()?.bytes().into())
}
