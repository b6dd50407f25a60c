//! The safetensors that `torch.distributed.checkpoint` writes, in which each rank has files of its own pieces.
//!
//! A file's metadata says where its pieces start. Nothing states a tensor's shape, which is as far as they reach.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::read::Shard;
use super::{EXTENSION, NAMING};
use crate::base::{Error, Limits, Quoted, Result, WarningKind, error, stated_shape};
use crate::bridge::packed::packed_len;
use crate::bridge::shards::index::{self, ShardFile};
use crate::bridge::shards::pieces::{Piece, assembled};
use crate::codec::{Container, Input, Listing, Member, Reading, SavedFolder, no_member};
use crate::lazy::LazyTensor;
use crate::store::{Ahead, Location};
use crate::tensor::{Entry, Labels, Metadata, Outgoing, metadata_of};

pub(super) const PIECES_KEY: &str = "DCP_SHARDING_INFO";
const VERSION_KEY: &str = "DCP_VERSION";

#[derive(Deserialize)]
struct Stated {
    saved_offsets: Vec<usize>,
}

pub(super) fn has_pieces(metadata: Option<&Metadata>) -> bool {
    metadata.is_some_and(|metadata| metadata.contains_key(PIECES_KEY))
}

pub(super) fn only_pieces() -> Error {
    error!(
        Unsupported,
        "it has one rank's pieces of a torch.distributed.checkpoint, as its {PIECES_KEY} says; \
         name the folder in which all the ranks have saved"
    )
}

/// The rank in a name such as `shard-00002-model-00001-of-00003.safetensors`, and the rest of the name.
fn rank_of(name: &str) -> Option<(u32, &str)> {
    let (rank, rest) = name.strip_prefix("shard-")?.split_once('-')?;
    Some((rank.parse().ok()?, rest)).filter(|_| rest.ends_with(EXTENSION))
}

fn files_among(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut files = Vec::from_iter(names.filter(|name| rank_of(name).is_some()));
    files.sort();
    files
}

/// The input is the first rank's first file. Opening that opens the others too.
pub(super) fn checkpoint_in(
    folder: &Location,
    names: &[String],
    limits: &Limits,
) -> Result<Option<SavedFolder>> {
    let files = files_among(names.iter().cloned());
    let accounted = Vec::from_iter(files.iter().map(|name| folder.child(name)));
    let Some(first) = accounted.first().cloned() else { return Ok(None) };
    let shard = Input::open(&first, *limits).and_then(|input| Shard::read(input, *limits));
    let has_pieces = has_pieces(shard.map_err(|error| first.locate(error))?.metadata());
    Ok(has_pieces.then(|| SavedFolder { inputs: vec![first], accounted }))
}

pub(super) fn open_by_first<'a>(first: &Location, reading: &mut Reading) -> Result<Container<'a>> {
    let beside = first.parent().list_if_allowed()?;
    let files = files_among(beside.iter().map(|entry| entry.name().to_string_lossy().into()));
    if files.first() != Some(&first.name()) {
        return Err(only_pieces());
    }
    let count = count_ranks(&files)?;
    reading.warnings.add_about(WarningKind::RanksAssumed, [format!("it is taken to be {count}")]);
    open(first, &files, reading).map(|(container, _)| container)
}

/// Counts the ranks, each of which must have each numbered file. PyTorch skips a file for which a rank has nothing,
/// but that looks just like a lost one. No file states the number of ranks, so the loss of the last ones can't be seen.
fn count_ranks(files: &[String]) -> Result<u32> {
    let found = BTreeSet::from_iter(files.iter().filter_map(|name| rank_of(name)));
    let parts = BTreeSet::from_iter(found.iter().map(|(_, part)| *part));
    NAMING.check_whole(parts.iter().copied(), 1)?;
    let count = found.last().map_or(1, |(rank, _)| *rank);
    let mut expected = (1..=count).flat_map(|rank| parts.iter().map(move |part| (rank, *part)));
    let Some((rank, part)) = expected.find(|file| !found.contains(file)) else { return Ok(count) };
    Err(error!(
        Malformed,
        "the checkpoint is not whole: {} is missing; if that rank had nothing to save there, \
         PyTorch's consolidate_safetensors_files joins the others",
        Quoted(&format!("shard-{rank:05}-{part}"))
    ))
}

/// With an index, all ranks write to the same names. That goes well only if one of them has all the tensors.
pub(super) fn open_by_index<'a>(place: &Location, reading: &mut Reading) -> Result<Container<'a>> {
    let limits = reading.options.limits;
    let (container, bytes) = open(place, &index::listed(place, &limits)?, reading)?;
    if index::total_size(place, &limits)? != Some(bytes) {
        return Err(error!(
            Malformed,
            "its files don't have the bytes that it states, as when ranks overwrite one another's pieces; \
             save it with save_distributed=True"
        ));
    }
    Ok(container)
}

/// The whole tensors of the files beside `place`, and the bytes of all their pieces.
fn open<'a>(
    place: &Location,
    files: &[String],
    reading: &mut Reading,
) -> Result<(Container<'a>, u64)> {
    reading.siblings.extend(files.iter().cloned());
    let (limits, mut opening) = (reading.options.limits, Ahead::new());
    for file in files {
        let (place, file) = (place.clone(), file.clone());
        opening.push(place.is_remote(), move || {
            let shard = Shard::read(Input::whole(place.open_sibling(&file)?, limits)?, limits);
            shard.map_err(|error| error.within(Quoted(&file)))
        });
    }
    let (mut members, mut pieces) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    let (mut metadata, mut bytes) = (Metadata::new(), 0);
    for (file, shard) in files.iter().zip(opening) {
        let shard = shard?;
        let own = pieces_of(&shard, reading).map_err(|error| error.within(Quoted(file)))?;
        for (name, start, tensor) in own {
            if !pieces.contains_key(&name) {
                members.push(Member::tensor(Some(&name)));
            }
            bytes += packed_len(tensor.entry()) as u64;
            pieces.entry(name).or_default().push((start, tensor));
        }
        let stated = shard.metadata().into_iter().flatten();
        for (key, value) in
            stated.filter(|(key, _)| ![PIECES_KEY, VERSION_KEY].contains(&key.as_str()))
        {
            if metadata.entry(key.clone()).or_insert_with(|| value.clone()) != value {
                reading.warnings.add_about(WarningKind::InputMetadataLeftOut, [key]);
            }
        }
    }
    let (metadata, is_remote) = (metadata_of(metadata.iter()), place.is_remote());
    let labels =
        Labels { metadata: metadata.clone(), is_files_metadata: true, ..Labels::default() };
    let listing = Listing::new(members.clone(), move |index, _| {
        let name = members.get(index).ok_or_else(no_member)?.name.clone();
        let own = pieces.remove(name.as_deref().unwrap_or_default()).ok_or_else(no_member)?;
        let entry = Entry { labels: Labels { name, ..labels.clone() }.shared(), ..reach_of(&own)? };
        let piece = |(start, tensor): (_, LazyTensor<'static>)| {
            Piece::new(start, tensor.shape().into(), is_remote, move || Ok(tensor.clone()))
        };
        assembled(entry, own.into_iter().map(piece).collect(), limits)
    });
    Ok((Container { metadata, shares_metadata: true, ..Container::new(listing) }, bytes))
}

/// Each tensor of a file, with its name and the index of its first element in the whole.
fn pieces_of(
    shard: &Shard,
    reading: &mut Reading,
) -> Result<Vec<(String, Vec<usize>, LazyTensor<'static>)>> {
    let wrong =
        |cause: &dyn std::fmt::Display| error!(Malformed, "its {PIECES_KEY} is wrong: {cause}");
    let json = shard.metadata().and_then(|metadata| metadata.get(PIECES_KEY));
    let json = json.ok_or_else(|| wrong(&"it is missing"))?;
    let mut stated: HashMap<String, Stated> =
        serde_json::from_str(json).map_err(|cause| wrong(&cause))?;
    let piece = |(index, name): (usize, &str)| {
        let stated =
            stated.remove(name).ok_or_else(|| wrong(&format_args!("it lacks {}", Quoted(name))))?;
        let tensor = shard.as_stored(index, reading)?;
        // PyTorch would count the offsets in pairs of elements.
        if tensor.dtype().bits().is_some_and(|bits| bits < 8) {
            return Err(error!(Unsupported, "pieces of {} are not supported", tensor.dtype()));
        }
        Ok((name.to_owned(), stated.saved_offsets, tensor))
    };
    shard.stored_names().enumerate().map(piece).collect()
}

/// The tensor that ends where the last of the pieces do.
fn reach_of(pieces: &[(Vec<usize>, LazyTensor<'_>)]) -> Result<Entry> {
    let (_, first) = pieces.first().ok_or_else(no_member)?;
    let mut shape = vec![0; first.rank()];
    for (start, tensor) in pieces {
        for ((end, start), len) in shape.iter_mut().zip(start).zip(tensor.shape()) {
            *end = start.saturating_add(*len).max(*end);
        }
    }
    Entry::new(first.dtype(), stated_shape(shape.into_iter())?)
}
