//! A checkpoint of `torch.distributed.checkpoint`.
//!
//! Each rank writes `.distcp` files, in which the outputs of `torch.save` follow one another: one for each piece of a
//! tensor, and one for each other value. `.metadata`, a pickle, says where each lies and where it belongs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::DTYPES;
use super::nesting::{Item, Nesting, Step, as_number};
use super::pickle::{Id, Pickle};
use super::read::Saved;
use super::walk::MAX_DEPTH;
use crate::base::{
    DecodeOptions, Error, Quoted, Result, WarningKind, Warnings, error, stated_shape,
};
use crate::bridge::shards::pieces::{Piece, assembled};
use crate::codec::{Container, Input, Listing, Member, Reading, SavedFolder, no_member};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::{Ahead, Location, Region};
use crate::tensor::Entry;

pub(super) const INDEX: &str = ".metadata";
/// A save writes this when all its ranks have written their files, and then renames it to the index.
const UNFINISHED_INDEX: &str = ".metadata.tmp";
pub(super) const EXTENSION: &str = ".distcp";
/// What each piece counts for against the limit on headers, since tensors may share one list of pieces.
const PIECE_BYTES: usize = 128;
/// The memory that each byte of the metadata may take when it is read. Real ones take up to about 40.
const GROWTH: usize = 64;

pub(super) fn checkpoint_in(folder: &Location, names: &[String]) -> Result<Option<SavedFolder>> {
    let files = names.iter().filter(|name| name.ends_with(EXTENSION));
    let (accounted, index) =
        (Vec::from_iter(files.map(|name| folder.child(name))), folder.child(INDEX));
    if accounted.is_empty() {
        return Ok(None);
    } else if !index.exists()? {
        return Err(error!(
            Malformed,
            "it has {EXTENSION} files but no {INDEX}, which a copy may have missed since it is hidden; \
             a save that is unfinished, or has use_collectives=False, writes none"
        ));
    }
    Ok(Some(SavedFolder { inputs: vec![index], accounted }))
}

pub(super) fn open<'a>(
    input: Input<'a>,
    place: &Location,
    reading: &mut Reading,
) -> Result<Container<'a>> {
    let (limits, stored) = (reading.options.limits, input.into_rest()?);
    stored.will_read(0..u64::MAX);
    let pickle = &Pickle::read(&stored, limits.for_header(stored.len(), GROWTH)?)?;
    if pickle.stored.len() < stored.len() {
        return Err(error!(Malformed, "bytes follow the pickle"));
    }
    let mut index = Index::new(pickle, place, reading)?;
    let values = index.dict("state_dict_metadata")?.into_iter().map(|[name, about]| {
        Ok((pickle.text(name).ok_or_else(damaged)?, about, pickle.field(about, "chunks")))
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    // Any other value may have tensors within it, so each is read now.
    let mut others = Ahead::new();
    for (name, ..) in values.iter().filter(|(.., chunks)| chunks.is_none()) {
        let (region, name) = (index.take(name, None)?, name.to_string());
        others.push(region.is_remote(), move || {
            let saved = Saved::new(Input::whole(region, limits)?, &name, limits);
            saved.map_err(|error| error.within(format_args!("the value {}", Quoted(&name))))
        });
    }

    let (mut members, mut tensors) = (Vec::new(), Vec::new());
    let (mut items, mut optimizers, mut warnings) =
        (Vec::new(), HashSet::new(), Warnings::default());
    for (name, about, chunks) in values {
        index.count_member(name)?;
        let mut item = Item { path: index.path(name)?, name: name.into(), pickle: None };
        if let Some(chunks) = chunks {
            members.push(Member::tensor(Some(name)));
            tensors.push(Some(index.tensor(name, about, chunks)));
        } else {
            let mut saved = others.next().ok_or_else(no_member)??;
            for (position, member) in saved.members(&mut warnings).into_iter().enumerate() {
                index.count_member(member.name.as_deref().unwrap_or_default())?;
                members.push(member);
                tensors.push(Some(saved.open(position, reading)));
            }
            optimizers.extend(numbering_optimizer(&item.path, &saved.pickle));
            item.pickle = Some(saved.pickle.stored);
        }
        items.push(item);
    }
    items.iter_mut().for_each(|item| restore_numbers(&mut item.path, &optimizers));
    reading.warnings.extend(warnings.as_slice());
    let rest = Nesting { items, is_nested: true, warnings, limits }.into_rest();
    let listing = Listing::new(members, move |position, _| {
        tensors.get_mut(position).and_then(Option::take).ok_or_else(no_member)?
    });
    Ok(Container { rest: Some(rest), ..Container::new(listing) })
}

/// The path of an optimizer, if this value lists its parameters by number and not by name.
fn numbering_optimizer(path: &[Step], value: &Pickle<'_>) -> Option<Vec<Step>> {
    let [optimizer @ .., Step::Key(groups), Step::Index(_), Step::Key(list)] = path else {
        return None;
    };
    value.int(*value.items(value.root)?.first()?)?;
    (groups == "param_groups" && list == "params").then(|| optimizer.into())
}

/// Turns the keys of an optimizer's state and of a schedule's milestones back into integers. All keys are saved as text,
/// and with text the optimizer would start anew, and the schedule would miss its milestones.
fn restore_numbers(path: &mut [Step], optimizers: &HashSet<Vec<Step>>) {
    for end in 2..=path.len() {
        if let Some([outer @ .., Step::Key(dict), Step::Key(key)]) = path.get(..end)
            && (dict == "milestones" || (dict == "state" && optimizers.contains(outer)))
            && let Some((number, step)) = as_number(key).zip(path.get_mut(end - 1))
        {
            *step = Step::Number(number);
        }
    }
}

fn damaged() -> Error {
    error!(Malformed, "the metadata isn't as torch.distributed.checkpoint writes it")
}

/// A value's name, and the index of its first element if it is a piece of a tensor.
type Key<'p> = (&'p str, Option<Vec<usize>>);

struct Index<'p> {
    pickle: &'p Pickle<'p>,
    /// Where the values and the pieces lie that have not been opened yet.
    stored: HashMap<Key<'p>, Region<'static>>,
    /// The path of each value in the dict that was saved.
    paths: HashMap<&'p str, Id>,
    options: Arc<DecodeOptions>,
    work: usize,
}

impl<'p> Index<'p> {
    fn new(pickle: &'p Pickle<'p>, place: &Location, reading: &mut Reading) -> Result<Self> {
        let (stored, paths, work) = Default::default();
        let mut index =
            Self { pickle, stored, paths, options: Arc::new(reading.options.clone()), work };
        // A planner that doesn't flatten the dict has no paths.
        let paths = index.dict("planner_data").unwrap_or_default().into_iter();
        index.paths = paths.filter_map(|[name, path]| Some((pickle.text(name)?, path))).collect();

        let mut files = BTreeMap::<&str, Vec<_>>::new();
        for [key, info] in index.dict("storage_data")? {
            if pickle.field(info, "transform_descriptors").is_some_and(|id| !pickle.is_blank(id)) {
                return Err(error!(
                    Unsupported,
                    "its pieces are compressed or changed by an extension; save it without _extensions"
                ));
            }
            let text = |id, name| pickle.text(pickle.field(id, name)?);
            let number = |name| pickle.count(pickle.field(info, name)?);
            let (name, file) =
                text(key, "fqn").zip(text(info, "relative_path")).ok_or_else(damaged)?;
            let extent = number("offset").zip(number("length")).ok_or_else(damaged)?;
            let start = pickle.field(key, "offset").filter(|id| pickle.object(*id).is_some());
            let start = start.map(|start| pickle.per_axis(start)).transpose()?;
            index.count(
                PIECE_BYTES + name.len() + file.len() + start.as_deref().map_or(0, size_of_val),
            )?;
            files.entry(file).or_default().push((extent, (name, start)));
        }
        reading.siblings.extend(files.keys().map(|file| file.to_string()));
        check_other_files(place, reading)?;

        let mut opening = Ahead::new();
        for file in files.keys() {
            let (index, file) = (place.clone(), file.to_string());
            opening.push(place.is_remote(), move || index.open_sibling(&file));
        }
        for ((name, extents), file) in files.into_iter().zip(opening) {
            let added = index.add_file(&file?, extents);
            added.map_err(|error| error.within(Quoted(name)))?;
        }
        Ok(index)
    }

    /// Notes where each value lies in a file, which they must fill exactly.
    ///
    /// Only this can show that the file is of another save. The metadata has no checksums, and the file has no id.
    fn add_file(
        &mut self,
        file: &Region<'static>,
        mut extents: Vec<((usize, usize), Key<'p>)>,
    ) -> Result<()> {
        let misfit = |at| {
            let causes = "it is of another save, or of SerializationFormat.SAFETENSORS";
            error!(Malformed, "it isn't laid out as the metadata says, as when {causes}")
                .at_byte(at)
        };
        extents.sort();
        let mut end = 0;
        for ((offset, len), key) in extents {
            if offset as u64 != end {
                return Err(misfit(end));
            } else if self.stored.insert(key, file.slice(offset, len)?).is_some() {
                return Err(damaged());
            }
            end += len as u64;
        }
        if end < file.len() { Err(misfit(end)) } else { Ok(()) }
    }

    fn dict(&self, name: &str) -> Result<Vec<[Id; 2]>> {
        let dict = self.pickle.field(self.pickle.root, name);
        dict.and_then(|dict| self.pickle.entries(dict)).ok_or_else(damaged)
    }

    fn take(&mut self, name: &'p str, start: Option<Vec<usize>>) -> Result<Region<'static>> {
        let region = self.stored.remove(&(name, start));
        region.ok_or_else(|| error!(Malformed, "no file has a listed piece of {}", Quoted(name)))
    }

    fn path(&mut self, name: &str) -> Result<Vec<Step>> {
        let pickle = self.pickle;
        let Some(path) = self.paths.get(name) else { return Ok(vec![Step::Key(name.into())]) };
        let steps = pickle.items(*path).filter(|steps| (1..MAX_DEPTH).contains(&steps.len()));
        let step = |id: &Id| {
            let key = pickle.text(*id);
            self.count(size_of::<Step>() + key.map_or(0, str::len))?;
            let step = key.map(|key| Step::Key(key.into()));
            step.or(pickle.count(*id).map(Step::Index)).ok_or_else(damaged)
        };
        steps.ok_or_else(damaged)?.iter().map(step).collect()
    }

    fn tensor(&mut self, name: &'p str, about: Id, chunks: Id) -> Result<LazyTensor<'static>> {
        let pickle = self.pickle;
        let per_axis = |id, name| pickle.per_axis(pickle.field(id, name).ok_or_else(damaged)?);
        let shape = stated_shape(per_axis(about, "size")?.into_iter())?;
        let entry = Entry::new(dtype_of(pickle, about)?, shape)?;
        let mut pieces = Vec::new();
        for &chunk in pickle.items(chunks).ok_or_else(damaged)? {
            self.count(PIECE_BYTES)?;
            let (start, shape) = (per_axis(chunk, "offsets")?, per_axis(chunk, "sizes")?);
            // A rank that has no element of a tensor still lists a piece.
            if shape.contains(&0) {
                continue;
            }
            let (region, options) = (self.take(name, Some(start.clone()))?, self.options.clone());
            let bytes =
                shape.iter().fold(entry.layout.width(), |all, len| all.saturating_mul(*len));
            if bytes as u64 > region.len() {
                return Err(error!(Malformed, "its piece at {start:?} is too short for its shape"));
            }
            pieces.push(Piece::new(start, shape, region.is_remote(), move || {
                open_piece(region.clone(), &options)
            }));
        }
        Ok(assembled(entry, pieces, self.options.limits)?.with_name(name))
    }

    /// Counts what a tensor takes in a listing, which holds its name several times.
    fn count_member(&mut self, name: &str) -> Result<()> {
        self.count(4 * (PIECE_BYTES + name.len()))
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.work = self.work.saturating_add(bytes);
        self.options.limits.check_tensor_list(self.work)
    }
}

/// The state of the properties is a tuple that starts with the dtype, or a dict in older releases.
fn dtype_of(pickle: &Pickle<'_>, tensor: Id) -> Result<DType> {
    let properties = pickle.field(tensor, "properties").ok_or_else(damaged)?;
    let first = || pickle.items(pickle.object(properties)?.state?)?.first().copied();
    let dtype = pickle.field(properties, "dtype").or_else(first);
    let [_, name] = dtype.and_then(|dtype| pickle.global(dtype)).ok_or_else(damaged)?;
    // The shapes would count pairs of elements.
    let dtype = DType::with_code(&name, DTYPES).filter(|dtype| *dtype != DType::F4E2M1);
    dtype.ok_or_else(|| error!(Unsupported, "the dtype {} is not supported", Quoted(name)))
}

fn open_piece(region: Region<'static>, options: &DecodeOptions) -> Result<LazyTensor<'static>> {
    let limits = options.limits;
    let mut saved = Saved::new(Input::whole(region, limits)?, "", limits)?;
    match saved.members(&mut Warnings::default()).as_slice() {
        [Member { name: None, .. }] => saved.open(0, &mut Reading::new(options)),
        _ => Err(error!(Malformed, "it is no tensor")),
    }
}

/// Warns of `.distcp` files that the metadata doesn't name, which an earlier save of more ranks leaves behind.
///
/// Listing the folder also notes each file's version, so that a later change to one is noticed.
fn check_other_files(index: &Location, reading: &mut Reading) -> Result<()> {
    for entry in index.parent().list_if_allowed()?.iter() {
        let name = entry.name().to_string_lossy();
        if name == UNFINISHED_INDEX {
            return Err(error!(
                Malformed,
                "a later save has overwritten its files and not finished, as {UNFINISHED_INDEX} shows"
            ));
        }
        // A rank that has nothing to save writes an empty file.
        let is_empty = entry.version().is_some_and(|version| version.len == 0);
        if name.ends_with(EXTENSION) && !is_empty && !reading.siblings.contains(&*name) {
            reading.warnings.add_about(WarningKind::FileLeftOut, [name]);
        }
    }
    Ok(())
}
