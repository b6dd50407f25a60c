//! The files that go to the output: those that the inputs stand for, and those beside them that hold no tensors.

use std::collections::HashSet;
use std::path::PathBuf;

use super::item::{Item, Work};
use super::names::converted;
use crate::base::{Limits, Result, Share, WarningKind, Warnings, error};
use crate::bridge::shards::{is_index, plain_of_index};
use crate::io::files::detect::{by_name, format_of_index, is_table};
use crate::io::files::folder::{Contents, Role, is_hidden, role_of, subfolders_at_any_depth};
use crate::io::files::inputs::Pending;
use crate::io::files::named::{Found, find};
use crate::io::files::{OpenOptions, SaveOptions, TensorFile};
use crate::store::{Location, is_mark};

/// It marks a pipeline of diffusers, whose models lie in its subfolders.
const PIPELINE_INDEX: &str = "model_index.json";

#[derive(Default)]
pub(super) struct Listing {
    pub items: Vec<Item>,
    /// Each folder that is one table, and which items are its parts.
    pub tables: Vec<(TensorFile<'static>, std::ops::Range<usize>)>,
    pub warnings: Warnings,
}

impl Listing {
    pub fn add(
        &mut self,
        named: &Location,
        output: &Location,
        open: &OpenOptions,
        save: &SaveOptions,
    ) -> Result<()> {
        if named.is_dash() {
            return Err(error!(
                InvalidArgument,
                "it has no name to take in a folder; write one file"
            ));
        }
        let Found::Folder(entries) = open.decode.resources.run(|| find(named, open.format))? else {
            return self.add_inputs(named, open, save);
        };
        let top = Contents::new(named, &entries, open.format)?;
        let saved = top.saved_by_a_tool(open.format, &open.decode.limits)?;
        let is_pipeline =
            saved.is_none() && entries.iter().any(|entry| entry.name() == PIPELINE_INDEX);
        if is_pipeline || saved.is_some_and(|(format, _)| !is_table(format)) {
            return self.add_model(named, top, open, save);
        }

        let first = self.items.len();
        self.add_inputs(named, open, save)?;
        let inputs = self.items.get(first..).unwrap_or_default();
        if inputs.iter().any(|item| by_name(&item.input).or(open.format).is_some_and(is_table)) {
            refuse_output_within(named, output)?;
        }
        // The state of a saved dataset lists its files by their old names.
        let keeps_names = inputs.iter().all(|item| item.input.path().ends_with(&item.output));
        // The links among the copied files are judged as if this input had named them.
        let anchor = inputs
            .first()
            .map(|item| item.input.clone())
            .filter(|file| file.path().parent() == Some(named.path()));
        let anchor = anchor.unwrap_or_else(|| named.child(PIPELINE_INDEX));
        for file in visible_files(named)? {
            let name = file.name();
            if role_of(&file, open.format).is_none()
                && !is_hidden(name.as_ref())
                && (keeps_names || name != "state.json")
            {
                self.add_copy(&anchor, name)?;
            }
        }
        Ok(())
    }

    /// The tensors that a path stands for, as any reader would take them.
    fn add_inputs(
        &mut self,
        named: &Location,
        open: &OpenOptions,
        save: &SaveOptions,
    ) -> Result<()> {
        for input in open.inputs(std::slice::from_ref(named))? {
            match input {
                Pending::File(file, warnings) => {
                    self.warnings.extend(warnings.as_slice());
                    self.add_input(&file, relative(&file, named)?, false, save)?;
                }
                Pending::Marked(_, marker) => {
                    self.add_input(&marker, named.exact_name()?, false, save)?
                }
                Pending::Table(_, parts, table) => {
                    // Each part gives its own warnings when it is converted.
                    let of_folder = table
                        .warnings()
                        .iter()
                        .filter(|own| own.kind() == WarningKind::FileLeftOut);
                    self.warnings.extend(&Vec::from_iter(of_folder.cloned()));
                    let first = self.items.len();
                    for part in &parts {
                        self.add_input(part, relative(part, named)?, false, save)?;
                    }
                    self.tables.push((table.of_file(named, None), first..self.items.len()));
                }
            }
        }
        Ok(())
    }

    /// A model's checkpoint, those of its parts in subfolders, and all around them that holds no tensors.
    fn add_model(
        &mut self,
        root: &Location,
        mut top: Contents,
        open: &OpenOptions,
        save: &SaveOptions,
    ) -> Result<()> {
        let mut subfolders = std::mem::take(&mut top.subfolders);
        subfolders.retain(|subfolder| !open.is_output(subfolder));
        let mut anchor = root.child(PIPELINE_INDEX);
        for contents in
            [top].into_iter().chain(subfolders_at_any_depth(root, subfolders, open.format)?)
        {
            let mut taken = HashSet::<PathBuf>::new();
            if contents.is_store {
                self.warnings
                    .add_about(WarningKind::SubfolderLeftOut, [contents.folder.to_string()]);
                continue;
            } else if let Some((format, saved)) =
                contents.saved_by_a_tool(open.format, &open.decode.limits)?
                && !is_table(format)
            {
                if let Some(first) =
                    saved.inputs.first().filter(|_| contents.folder.path() == root.path())
                {
                    anchor = first.clone();
                }
                for input in &saved.inputs {
                    // The files of ranks give whole tensors only together, and so become one.
                    let is_of_ranks = !saved.accounted.is_empty() && !is_index(&input.name());
                    let whole = input.with_name(&format!(
                        "model.{}",
                        format.extensions().first().unwrap_or(&"")
                    ));
                    self.add_input(
                        input,
                        relative(if is_of_ranks { &whole } else { input }, root)?,
                        true,
                        save,
                    )?;
                }
                taken.extend(
                    saved.inputs.iter().chain(&saved.accounted).map(|file| file.path().into()),
                );
            }
            for file in
                visible_files(&contents.folder)?.iter().filter(|file| !taken.contains(file.path()))
            {
                let holds_tensors = match role_of(file, None) {
                    // A model's pictures are for its card.
                    Some(Role::Tensors(format)) => format.name() != "png",
                    Some(Role::Foreign) => true,
                    _ => file.name().contains(".onnx"),
                };
                match holds_tensors {
                    true => {
                        self.warnings.add_about(WarningKind::FileLeftOut, [relative(file, root)?])
                    }
                    false => self.add_copy(&anchor, relative(file, root)?)?,
                }
            }
        }
        Ok(())
    }

    fn add_input(
        &mut self,
        input: &Location,
        relative: String,
        is_model: bool,
        save: &SaveOptions,
    ) -> Result<()> {
        let (within, name) = relative.split_at(relative.rfind('/').map_or(0, |slash| slash + 1));
        let index = format_of_index(input).filter(|_| is_index(name));
        let plain = index.and(plain_of_index(name)).unwrap_or(name);
        let output = converted(
            plain,
            by_name(&input.with_name(plain)),
            save.format,
            is_model || index.is_some(),
        );
        let (work, stored_len) = match index {
            Some(_) => (Work::Checkpoint(Share::ALL), len_of_shards(input, save)?),
            None if save.max_shard_size.is_some() => {
                (Work::Checkpoint(Share::ALL), input.open()?.len())
            }
            None => (Work::Convert { among: None, piece: None }, input.open()?.len()),
        };
        self.add_item(input, format!("{within}{output}"), stored_len, work);
        Ok(())
    }

    fn add_copy(&mut self, anchor: &Location, relative: String) -> Result<()> {
        let stored_len = anchor.open_sibling(&relative)?.len();
        self.add_item(anchor, relative.clone(), stored_len, Work::Copy(relative));
        Ok(())
    }

    fn add_item(&mut self, input: &Location, output: String, stored_len: u64, work: Work) {
        let input = input.clone();
        self.items.push(Item {
            input,
            output,
            stored_len,
            work,
            is_one_of_many: false,
            replaces_input: false,
        });
    }
}

/// Python's `__init__.py` is visible, though other names that start with an underscore are not.
fn visible_files(folder: &Location) -> Result<Vec<Location>> {
    let entries = folder.list()?.unwrap_or_default();
    let files = entries.iter().filter(|entry| !entry.is_folder() && !is_mark(entry));
    let visible = files.filter(|entry| !is_hidden(entry.name()) || entry.name() == "__init__.py");
    Ok(visible.map(|entry| folder.child(entry.name())).collect())
}

/// With `/` between its parts, and without a URL's escapes.
fn relative(file: &Location, root: &Location) -> Result<String> {
    let depth = file.path().components().count().saturating_sub(root.path().components().count());
    let above =
        std::iter::successors(Some(file.clone()), |below| Some(below.parent())).take(depth.max(1));
    let mut names = above.map(|own| own.exact_name()).collect::<Result<Vec<_>>>()?;
    names.reverse();
    Ok(names.join("/"))
}

/// A table's parts may lie at any depth, so it would have its rows twice from then on.
fn refuse_output_within(table: &Location, output: &Location) -> Result<()> {
    let (table, real) = (table.real(), output.real());
    match real.path().strip_prefix(table.path()) {
        Ok(below) if below.iter().next().is_some() && !below.iter().any(is_hidden) => Err(error!(
            InvalidArgument,
            "the output {output} would be a part of this table from now on; write it elsewhere"
        )),
        _ => Ok(()),
    }
}

/// The bytes of the files that an index lists.
fn len_of_shards(index: &Location, save: &SaveOptions) -> Result<u64> {
    let files = shards_of(index, &save.encode.limits)?;
    files.iter().map(|file| Ok(index.open_sibling(file)?.len())).sum()
}

#[cfg_attr(not(any(feature = "pytorch", feature = "safetensors")), expect(unused_variables))]
pub(super) fn shards_of(index: &Location, limits: &Limits) -> Result<Vec<String>> {
    #[cfg(any(feature = "pytorch", feature = "safetensors"))]
    return crate::bridge::shards::index::listed(index, limits);
    #[cfg(not(any(feature = "pytorch", feature = "safetensors")))]
    Ok(Vec::new())
}
