//! A sharded checkpoint, by its index. Only the shards that have a wanted tensor are opened.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Naming;
use super::split::{NewShard, total_len};
use crate::base::{
    Limits, Quoted, Rest, Result, Selection, WarningKind, Warnings, error, to_usize, without_bom,
};
use crate::codec::{Container, Contents, Input, Member, Opened, Reading, Selector, no_member};
use crate::lazy::LazyTensor;
use crate::store::{Ahead, Location, Region, refuse_marked};
use crate::tensor::{Metadata, Outgoing, metadata_of};

/// These keys of an index's metadata describe all its tensors together, and so are no metadata of any one.
const TOTAL_SIZE: &str = "total_size";
const TOTAL_PARAMETERS: &str = "total_parameters";

/// One file of a checkpoint, whose header has been read.
pub(in crate::bridge) trait ShardFile: Send + Sized + 'static {
    const NAMING: Naming;

    fn read(input: Input<'static>, limits: Limits) -> Result<Self>;

    /// The names by which an index knows the tensors.
    fn stored_names(&self) -> impl Iterator<Item = &str>;

    fn metadata(&self) -> Option<&Metadata> {
        None
    }

    /// Lists the file's tensors. They are to have this `metadata`, which is the whole checkpoint's.
    fn start(&mut self, metadata: Option<Arc<Metadata>>, warnings: &mut Warnings) -> Vec<Member>;

    fn tensor(&mut self, index: usize, reading: &mut Reading) -> Result<LazyTensor<'static>>;
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
    metadata: Option<BTreeMap<String, Value>>,
}

impl Index {
    fn read(text: &Region<'_>, limits: &Limits) -> Result<Self> {
        limits.check_header(to_usize(text.len()))?;
        let text = text.load()?;
        let json = without_bom(text.bytes());
        serde_json::from_slice(json)
            .map_err(|cause| error!(Malformed, "the index is wrong: {cause}"))
    }

    fn total(&self, key: &str) -> Option<u64> {
        self.metadata.as_ref()?.get(key)?.as_u64()
    }
}

/// The `total_parameters` of an index, which each of its tensors carries. Only the model's code can tell parameters from
/// buffers, so the count can't be made anew. It stays true while no tensor is added, left out or resized.
#[derive(Clone, Copy)]
struct Parameters {
    total: u64,
    /// How many tensors the index listed.
    tensors: usize,
    /// How many elements this tensor had.
    elements: usize,
}

fn kept_parameters(tensors: &[&LazyTensor<'_>]) -> Option<u64> {
    let mut totals = tensors.iter().map(|tensor| {
        let stated = tensor.entry().rest::<Parameters>()?;
        (stated.tensors == tensors.len() && stated.elements == tensor.len()).then_some(stated.total)
    });
    let first = totals.next()?;
    first.filter(|_| totals.all(|total| total == first))
}

/// The file of each tensor.
pub(crate) fn weight_map(index: &Location, limits: &Limits) -> Result<BTreeMap<String, String>> {
    Ok(Index::read(&index.open()?, limits).map_err(|error| index.locate(error))?.weight_map)
}

/// The files that an index lists, each once.
pub(crate) fn listed(index: &Location, limits: &Limits) -> Result<Vec<String>> {
    let files = weight_map(index, limits)?.into_values();
    Ok(Vec::from_iter(
        files.map(|file| file.trim_start_matches("./").into()).collect::<BTreeSet<_>>(),
    ))
}

/// The bytes of all the tensors, if an index states them.
pub(in crate::bridge) fn total_size(index: &Location, limits: &Limits) -> Result<Option<u64>> {
    Ok(Index::read(&index.open()?, limits)?.total(TOTAL_SIZE))
}

/// The text of an index without metadata, if every tensor has a name of its own.
pub(crate) fn of_shards(shards: &[NewShard<'_>]) -> Option<String> {
    let names = shards.iter().flat_map(|(_, tensors)| tensors).map(LazyTensor::name);
    let names: Vec<&str> = names.collect::<Option<_>>()?;
    let are_distinct = BTreeSet::from_iter(&names).len() == names.len();
    are_distinct.then(|| index_text(shards, names, Metadata::new()))
}

/// `names` are those under which the tensors are stored, in their order.
pub(in crate::bridge) fn index_text<'n>(
    shards: &[NewShard<'_>],
    names: impl IntoIterator<Item = &'n str>,
    metadata: Metadata,
) -> String {
    let files = shards.iter().flat_map(|(file, tensors)| std::iter::repeat_n(file, tensors.len()));
    let weight_map = BTreeMap::from_iter(names.into_iter().zip(files));
    let mut about =
        Map::from_iter(metadata.into_iter().map(|(key, value)| (key, Value::from(value))));
    let tensors = Vec::from_iter(shards.iter().flat_map(|(_, tensors)| tensors));
    if let Some(total) = kept_parameters(&tensors) {
        about.insert(TOTAL_PARAMETERS.into(), total.into());
    }
    about.insert(TOTAL_SIZE.into(), total_len(shards).into());
    format!("{:#}\n", json!({"metadata": about, "weight_map": weight_map}))
}

/// Refuses an index that leaves out a shard of a series that it lists.
///
/// Listing the folder also notes each shard's version, so that a later change to one is noticed.
fn check_lists_all(naming: Naming, files: &BTreeSet<&str>, index: &Location) -> Result<()> {
    naming.check_whole(files.iter().copied(), 1).map_err(|error| error.within("in the index"))?;
    let series: BTreeSet<_> =
        files.iter().filter_map(|file| Some(naming.numbered(file)?.0)).collect();
    let is_left_out = |name: &String| {
        naming.numbered(name).is_some_and(|(own, _)| series.contains(&own))
            && !files.contains(name.as_str())
    };
    let beside = index.parent().list_if_allowed()?;
    refuse_marked(&beside, |output| index.name().starts_with(output))?;
    match beside.iter().map(|entry| entry.name().to_string_lossy().into_owned()).find(is_left_out) {
        Some(name) => Err(error!(Malformed, "the index leaves out the shard {}", Quoted(&name))),
        None => Ok(()),
    }
}

struct Shard {
    file: String,
    /// The names that the index puts in this shard.
    names: BTreeSet<String>,
    is_wanted: bool,
}

/// The input's place, if it is an index.
pub(in crate::bridge) fn place_of(input: &Input<'_>, naming: Naming) -> Option<Location> {
    let is_index = |name: String| naming.is_index(&name) || name.ends_with(".index.json");
    input.location.clone().filter(|file| is_index(file.name()))
}

pub(in crate::bridge) fn open<'a, F: ShardFile>(
    input: Input<'a>,
    place: Location,
    reading: &mut Reading,
) -> Result<Container<'a>> {
    let index = Index::read(&input.into_rest()?, &reading.options.limits)?;
    let (tensors, total) = (index.weight_map.len(), index.total(TOTAL_PARAMETERS));
    let mut files = BTreeMap::<String, BTreeSet<String>>::new();
    for (name, file) in index.weight_map {
        files.entry(file).or_default().insert(name);
    }
    reading.siblings.extend(files.keys().cloned());
    let listed = files.keys().map(|file| file.trim_start_matches("./")).collect();
    check_lists_all(F::NAMING, &listed, &place)?;
    let shards = with_wanted_marked(files, &reading.options.selection)?;
    let (mut opening, limits) = (Ahead::new(), reading.options.limits);
    for shard in shards.iter().filter(|shard| shard.is_wanted) {
        let (shard, index) = (Arc::clone(shard), place.clone());
        opening.push(place.is_remote(), move || shard.open::<F>(&index, limits));
    }
    let first = opening.next().transpose()?;
    let of_index = index
        .metadata
        .into_iter()
        .flatten()
        .filter(|(key, _)| ![TOTAL_SIZE, TOTAL_PARAMETERS].contains(&key.as_str()));
    let of_index = of_index
        .map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), Into::into)));
    let of_first = first.as_ref().and_then(F::metadata);
    let mut metadata = of_first.cloned().unwrap_or_default();
    metadata.extend(of_index);
    let metadata = metadata_of(metadata.iter());
    let checkpoint = Checkpoint {
        shards,
        first,
        opening,
        members: VecDeque::new(),
        named: 0,
        current: None,
        metadata: metadata.clone(),
        parameters: total.map(|total| Parameters { total, tensors, elements: 0 }),
    };
    Ok(Container { metadata, shares_metadata: true, ..Container::new(checkpoint) })
}

/// Makes shards of the names in each file, and marks those that may have a selected tensor.
fn with_wanted_marked(
    files: BTreeMap<String, BTreeSet<String>>,
    selection: &Selection,
) -> Result<VecDeque<Arc<Shard>>> {
    let members = Vec::from_iter(files.values().flatten().map(|name| Member::tensor(Some(name))));
    let mut wanted = Selector::wanted(selection, &members)?.into_iter();
    let asked: BTreeSet<&str> = selection.names_or_indexes.iter().map(String::as_str).collect();
    // The index doesn't tell the tensors' order, so a tensor that is asked for by its number may be in any shard.
    let has_number = asked.iter().any(|text| text.parse::<usize>().is_ok());
    // A second tensor called `a` is stored as `a_1` or so, and only its shard has the real name.
    let may_be_asked = |name: &String| {
        name.trim_end_matches('_').rsplit_once('_').is_some_and(|(own, _)| asked.contains(own))
    };
    let shard = |(file, names): (String, BTreeSet<String>)| {
        let selected = wanted.by_ref().take(names.len()).filter(|is_wanted| *is_wanted).count();
        let is_wanted = selected > 0 || has_number || names.iter().any(may_be_asked);
        Arc::new(Shard { file, names, is_wanted })
    };
    Ok(files.into_iter().map(shard).collect())
}

impl Shard {
    fn open<F: ShardFile>(&self, index: &Location, limits: Limits) -> Result<F> {
        let bytes = index.open_sibling(&self.file).map_err(|error| error.within("the shard"))?;
        let input = Input::whole(bytes, limits)?;
        let opened = F::read(input, limits).and_then(|file| {
            let stored: BTreeSet<&str> = file.stored_names().collect();
            if let Some(name) = self.names.iter().find(|name| !stored.contains(name.as_str())) {
                return Err(error!(
                    Malformed,
                    "it lacks {}, which the index puts there",
                    Quoted(name)
                ));
            } else if let Some(name) = stored.iter().find(|name| !self.names.contains(**name)) {
                return Err(error!(
                    Malformed,
                    "it has {}, which the index doesn't put there",
                    Quoted(name)
                ));
            }
            Ok(file)
        });
        opened.map_err(|error| error.within(format_args!("the shard {}", Quoted(&self.file))))
    }
}

struct Checkpoint<F> {
    /// The shards that are still to come.
    shards: VecDeque<Arc<Shard>>,
    /// The first that is wanted, which was opened early for its metadata.
    first: Option<F>,
    /// The others that are wanted.
    opening: Ahead<F>,
    /// What is left of the present shard, and how many of its members have been named.
    members: VecDeque<Member>,
    named: usize,
    current: Option<F>,
    metadata: Option<Arc<Metadata>>,
    parameters: Option<Parameters>,
}

impl<'a, F: ShardFile> Contents<'a> for Checkpoint<F> {
    fn next_member(&mut self, reading: &mut Reading) -> Result<Option<Member>> {
        while self.members.is_empty() {
            let Some(shard) = self.shards.pop_front() else { return Ok(None) };
            if !shard.is_wanted {
                (self.members, self.current) =
                    (shard.names.iter().map(|name| Member::tensor(Some(name))).collect(), None);
                continue;
            }
            let mut file = match self.first.take() {
                Some(first) => first,
                None => self.opening.next().ok_or_else(no_member)??,
            };
            let differs = |(key, value): &(&String, &String)| {
                self.metadata.as_ref().and_then(|all| all.get(*key)) != Some(value)
            };
            let own = file.metadata().into_iter().flatten();
            let left_out = own.filter(differs).map(|(key, _)| key);
            reading.warnings.add_about(WarningKind::InputMetadataLeftOut, left_out);
            self.members = file.start(self.metadata.clone(), &mut reading.warnings).into();
            (self.named, self.current) = (0, Some(file));
        }
        self.named += 1;
        Ok(self.members.pop_front())
    }

    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>> {
        let file = self.current.as_mut().ok_or_else(no_member)?;
        let mut tensor = file.tensor(self.named - 1, reading)?;
        if let Some(stated) = self.parameters {
            let stated = Rest::new(Parameters { elements: tensor.len(), ..stated });
            tensor.entry_mut().relabel(|labels| labels.rest = Some(stated));
        }
        Ok(Opened::Tensor(tensor))
    }
}
