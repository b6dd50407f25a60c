//! A sharded checkpoint, by its index. Only the shards that have a wanted tensor are opened.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Naming, total_len};
use crate::base::{Limits, Quoted, Result, WarningKind, Warnings, error, to_usize, without_bom};
use crate::codec::{Container, Contents, Input, Member, Opened, Reading, Selector, no_member};
use crate::lazy::LazyTensor;
use crate::store::{Ahead, Location, Region, refuse_marked};
use crate::tensor::{Metadata, metadata_of};

/// These keys of an index's metadata describe its shards, and would be wrong of any other file.
const TOTALS: [&str; 2] = ["total_size", "total_parameters"];

/// One file of a checkpoint, whose header has been read.
pub(in crate::bridge) trait ShardFile: Send + Sized + 'static {
    const NAMING: Naming;

    fn read(input: Input<'static>, limits: Limits) -> Result<Self>;

    /// The names by which an index knows the tensors.
    fn stored_names(&self) -> impl Iterator<Item = &str>;

    fn metadata(&self) -> Option<&Metadata> {
        None
    }

    /// Gives the members, whose tensors are to have the metadata of all the checkpoint.
    fn start(&mut self, metadata: Option<Arc<Metadata>>, warnings: &mut Warnings) -> Vec<Member>;

    fn tensor(&mut self, index: usize, reading: &mut Reading) -> Result<LazyTensor<'static>>;
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
    metadata: Option<BTreeMap<String, serde_json::Value>>,
}

impl Index {
    fn read(text: &Region<'_>, limits: &Limits) -> Result<Self> {
        limits.check_header(to_usize(text.len()))?;
        let text = text.load()?;
        let json = without_bom(text.bytes());
        serde_json::from_slice(json)
            .map_err(|cause| error!(Malformed, "the index is wrong: {cause}"))
    }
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
#[cfg(feature = "safetensors")]
pub(in crate::bridge) fn total_size(index: &Location, limits: &Limits) -> Result<Option<u64>> {
    let metadata = Index::read(&index.open()?, limits)?.metadata.unwrap_or_default();
    Ok(metadata.get("total_size").and_then(serde_json::Value::as_u64))
}

/// The index of shards that others have written, each with its name, if every tensor has a name of its own.
pub(crate) fn of_shards(shards: &[(String, Vec<LazyTensor<'_>>)]) -> Option<String> {
    let mut weight_map = Map::new();
    for (file, tensors) in shards {
        for tensor in tensors {
            if weight_map.insert(tensor.name()?.into(), json!(file)).is_some() {
                return None;
            }
        }
    }
    Some(index_text(shards.iter().flat_map(|(_, tensors)| tensors), weight_map, []))
}

pub(in crate::bridge) fn index_text<'t, 'a: 't>(
    tensors: impl Iterator<Item = &'t LazyTensor<'a>>,
    weight_map: Map<String, Value>,
    metadata: impl IntoIterator<Item = (String, String)>,
) -> String {
    let mut about: Map<_, _> =
        metadata.into_iter().map(|(key, value)| (key, Value::from(value))).collect();
    about.insert("total_size".into(), total_len(tensors).into());
    format!("{:#}\n", json!({"metadata": about, "weight_map": weight_map}))
}

/// Refuses an index that leaves out a shard of a series that it lists. The listing fixes the shards' versions.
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
    let mut files = BTreeMap::<String, BTreeSet<String>>::new();
    for (name, file) in index.weight_map {
        files.entry(file).or_default().insert(name);
    }
    reading.siblings.extend(files.keys().cloned());
    check_lists_all(
        F::NAMING,
        &files.keys().map(|file| file.trim_start_matches("./")).collect(),
        &place,
    )?;
    let members: Vec<Member> =
        files.values().flatten().map(|name| Member::tensor(Some(name))).collect();
    let selection = &reading.options.selection;
    let mut wanted = Selector::wanted(selection, &members)?.into_iter();
    // Only a shard tells its order, and the real name under one that we made up.
    let asked: BTreeSet<&str> = selection.names_or_indexes.iter().map(String::as_str).collect();
    let has_index = asked.iter().any(|text| text.parse::<usize>().is_ok());
    let may_be_asked = |name: &String| {
        name.trim_end_matches('_').rsplit_once('_').is_some_and(|(own, _)| asked.contains(own))
    };
    let shard = |(file, names): (String, BTreeSet<String>)| {
        let is_wanted =
            wanted.by_ref().take(names.len()).fold(has_index, |any, is_wanted| any | is_wanted);
        Shard { is_wanted: is_wanted || names.iter().any(may_be_asked), file, names }
    };
    let shards: VecDeque<Arc<Shard>> = files.into_iter().map(shard).map(Arc::new).collect();
    let (mut opening, limits) = (Ahead::new(), reading.options.limits);
    for shard in shards.iter().filter(|shard| shard.is_wanted) {
        let (shard, index) = (Arc::clone(shard), place.clone());
        opening.push(place.is_remote(), move || shard.open::<F>(&index, limits));
    }
    let first = opening.next().transpose()?;
    let of_index =
        index.metadata.into_iter().flatten().filter(|(key, _)| !TOTALS.contains(&key.as_str()));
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
    };
    Ok(Container { metadata, shares_metadata: true, ..Container::new(checkpoint) })
}

impl Shard {
    fn open<F: ShardFile>(&self, index: &Location, limits: Limits) -> Result<F> {
        let input = Input::whole(
            index.open_sibling(&self.file).map_err(|error| error.within("the shard"))?,
            limits,
        )?;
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
            let mut file = self
                .first
                .take()
                .map(Ok)
                .or_else(|| self.opening.next())
                .ok_or_else(no_member)??;
            let differs = |(key, value): &(&String, &String)| {
                self.metadata.as_ref().and_then(|all| all.get(*key)) != Some(value)
            };
            let own = file.metadata().into_iter().flatten();
            reading.warnings.add_about(
                WarningKind::InputMetadataLeftOut,
                own.filter(differs).map(|(key, _)| key),
            );
            self.members = file.start(self.metadata.clone(), &mut reading.warnings).into();
            (self.named, self.current) = (0, Some(file));
        }
        self.named += 1;
        Ok(self.members.pop_front())
    }

    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>> {
        let file = self.current.as_mut().ok_or_else(no_member)?;
        file.tensor(self.named - 1, reading).map(Opened::Tensor)
    }
}
