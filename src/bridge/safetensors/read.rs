//! From a file's header to lazy tensors. The crate's own reader adds the stated lengths unchecked,
//! and refuses a whole file for one dtype that it doesn't know.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use ::safetensors::tensor::Dtype;
use byteorder::{ByteOrder, LittleEndian};
use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{DTYPES, FORMAT, METADATA, NAMING, PREFIX_LEN, key_of, ranks};
use crate::base::{Error, Limits, Quoted, Result, Warnings, error, stated_shape};
use crate::bridge::packed;
use crate::bridge::repeated::repeated;
use crate::bridge::shards::Naming;
use crate::bridge::shards::index::{self, ShardFile};
use crate::codec::{Container, Input, Listing, Member, Reading, Selector, keys};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::Region;
use crate::tensor::{Entry, Labels, Metadata, metadata_of};

#[derive(Deserialize)]
struct Info {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: (u64, u64),
    #[serde(skip)]
    unknown_key: Option<String>,
}

/// A JSON object that has each key once. serde's own maps keep the last value of a key.
struct Object<V>(BTreeMap<String, V>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Object<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for ObjectVisitor<V> {
    type Value = Object<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Object<V>, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some((key, value)) = access.next_entry::<String, V>()? {
            if entries.contains_key(&key) {
                return Err(de::Error::custom(repeated(&key)));
            }
            entries.insert(key, value);
        }
        Ok(Object(entries))
    }
}

struct FileHeader {
    /// The tensors by their stored names, in the order in which they are given.
    tensors: Vec<(String, Info)>,
    members: Vec<Member>,
    /// The file's metadata, with our reserved keys still in it.
    all_metadata: HashMap<String, String>,
    metadata: Option<Arc<Metadata>>,
    data_len: u64,
}

pub(super) fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    if let Some(place) = index::place_of(&input, NAMING) {
        let checkpoint = index::open::<Shard>(input, place.clone(), reading)?;
        return match ranks::has_pieces(checkpoint.metadata.as_deref()) {
            true => ranks::open_by_index(&place, reading),
            false => Ok(checkpoint),
        };
    }
    let header = FileHeader::read(&mut input, &reading.options.limits)?;
    if ranks::has_pieces(header.metadata.as_deref()) {
        let first = input.location.as_ref().ok_or_else(ranks::only_pieces)?;
        return ranks::open_by_first(first, reading);
    }
    if input.total_len().is_none() {
        header.check_wanted(reading)?;
    }
    let data = header.take_data(input)?;
    let (metadata, members) = (header.metadata.clone(), header.members.clone());
    let shares_metadata = !members.is_empty();
    let listing = Listing::new(members, move |index, reading| header.tensor(index, &data, reading));
    Ok(Container { metadata, shares_metadata, ..Container::new(listing) })
}

pub(super) struct Shard {
    header: FileHeader,
    data: Region<'static>,
}

impl Shard {
    /// The tensor as this file has it, which may be only a piece.
    pub fn as_stored(&self, index: usize, reading: &mut Reading) -> Result<LazyTensor<'static>> {
        self.header.tensor(index, &self.data, reading)
    }
}

impl ShardFile for Shard {
    const NAMING: Naming = NAMING;

    fn read(mut input: Input<'static>, limits: Limits) -> Result<Self> {
        let header = FileHeader::read(&mut input, &limits)?;
        Ok(Self { data: header.take_data(input)?, header })
    }

    fn stored_names(&self) -> impl Iterator<Item = &str> {
        self.header.tensors.iter().map(|(stored, _)| stored.as_str())
    }

    fn metadata(&self) -> Option<&Metadata> {
        self.header.metadata.as_deref()
    }

    fn start(&mut self, metadata: Option<Arc<Metadata>>, _: &mut Warnings) -> Vec<Member> {
        self.header.metadata = metadata;
        self.header.members.clone()
    }

    fn tensor(&mut self, index: usize, reading: &mut Reading) -> Result<LazyTensor<'static>> {
        match self.header.all_metadata.contains_key(ranks::PIECES_KEY) {
            true => Err(ranks::only_pieces()),
            false => self.as_stored(index, reading),
        }
    }
}

fn wrong(cause: impl std::fmt::Display) -> Error {
    error!(Malformed, "the header is wrong: {cause}")
}

impl FileHeader {
    fn read(input: &mut Input<'_>, limits: &Limits) -> Result<Self> {
        let len =
            LittleEndian::read_u64(input.peek_exact(PREFIX_LEN)?).try_into().unwrap_or(usize::MAX);
        limits.check_header(len).map_err(|error| error.at_byte(0))?;
        input.skip(PREFIX_LEN)?;
        let Object::<&RawValue>(mut values) =
            serde_json::from_slice(input.peek_exact(len)?).map_err(wrong)?;
        let stated: Option<Object<String>> = match values.remove(METADATA) {
            Some(json) => serde_json::from_str(json.get()).map_err(wrong)?,
            None => None,
        };
        let mut all_metadata = HashMap::from_iter(stated.into_iter().flat_map(|all| all.0));
        let is_set = |key, value| all_metadata.get(key).is_some_and(|own| own == value);
        if is_set(keys::IMPLIED, FORMAT.0) && is_set(FORMAT.0, FORMAT.1) {
            all_metadata.remove(FORMAT.0);
        }
        let mut tensors = Vec::new();
        for (stored, json) in values {
            let info = Info::parse(json.get());
            let info = info.map_err(|cause| wrong(format_args!("{}: {cause}", Quoted(&stored))))?;
            tensors.push((stored, info));
        }
        input.skip(len)?;

        // Empty tensors have the same offsets as their neighbours, and stay in the order of names.
        tensors.sort_by_key(|(_, info)| info.data_offsets);
        let data_len =
            tensors.iter().try_fold(0, |before, (stored, info)| match info.data_offsets {
                (start, end) if start == before && start <= end => Ok(end),
                _ => Err(wrong(format_args!(
                    "the data of {} doesn't start where the last ends",
                    Quoted(stored)
                ))),
            })?;
        if let Some(json) = all_metadata.get(keys::ORDER) {
            let order: Vec<String> = keys::parsed(keys::ORDER, serde_json::from_str(json))?;
            let places: HashMap<&String, usize> = order.iter().zip(0..).collect();
            // Tensors that another program added go last.
            tensors.sort_by_cached_key(|(stored, _)| {
                places.get(stored).copied().unwrap_or(usize::MAX)
            });
        }
        let member = |(stored, _): &(String, Info)| {
            let name = keys::name_from_json(all_metadata.get(&key_of(keys::NAME, stored)), stored)?;
            Ok(Member::tensor(name.as_deref()))
        };
        let members = tensors.iter().map(member).collect::<Result<_>>()?;
        let metadata = metadata_of(all_metadata.iter());
        Ok(Self { tensors, members, all_metadata, metadata, data_len })
    }

    /// Checks the selected tensors against the limits, before all of a pipe is spooled in vain.
    fn check_wanted(&self, reading: &Reading) -> Result<()> {
        let wanted = Selector::wanted(&reading.options.selection, &self.members)?;
        for (index, (stored, info)) in self.tensors.iter().enumerate() {
            if let (Some(true), Ok(entry)) = (wanted.get(index), info.entry()) {
                let checked = reading.options.limits.check_layout(&entry.layout);
                checked.map_err(|error| error.in_tensor(index, Some(stored)))?;
            }
        }
        Ok(())
    }

    fn take_data<'a>(&self, mut input: Input<'a>) -> Result<Region<'a>> {
        let data = input.take(self.data_len)?;
        if !input.is_at_end()? {
            return Err(error!(Malformed, "bytes follow the last tensor").at_byte(input.position()));
        }
        Ok(data)
    }

    fn tensor<'a>(
        &self,
        index: usize,
        data: &Region<'a>,
        reading: &mut Reading,
    ) -> Result<LazyTensor<'a>> {
        let ((stored, info), member) = self
            .tensors
            .get(index)
            .zip(self.members.get(index))
            .ok_or_else(crate::codec::no_member)?;
        let mut entry = info.entry()?;
        let (name, metadata) = (member.name.clone(), self.metadata.clone());
        let mut labels = Labels { name, metadata, is_files_metadata: true, ..Labels::default() };
        let key = key_of(keys::DIM_NAMES, stored);
        if let Some(json) = self.all_metadata.get(&key) {
            labels.dim_names =
                keys::dim_names_from_json(&key, json, entry.rank(), &mut reading.warnings)?;
        }
        entry.labels = labels.shared();
        let (start, end) = info.data_offsets;
        packed::tensor(entry, data.slice(start, end - start)?, reading)
    }
}

impl Info {
    fn parse(json: &str) -> serde_json::Result<Self> {
        let Object::<IgnoredAny>(all) = serde_json::from_str(json)?;
        let is_known = |key: &str| ["dtype", "shape", "data_offsets"].contains(&key);
        let unknown_key = all.into_keys().find(|key| !is_known(key));
        Ok(Self { unknown_key, ..serde_json::from_str(json)? })
    }

    fn entry(&self) -> Result<Entry> {
        if let Some(key) = &self.unknown_key {
            let key = Quoted(key);
            return Err(error!(
                Unsupported,
                "it has the unknown key {key}, which may change its values"
            ));
        }
        let code = serde_json::from_value::<Dtype>(self.dtype.as_str().into()).ok();
        let Some(dtype) = code.and_then(|code| DType::with_code(&code, DTYPES)) else {
            return Err(error!(Unsupported, "the dtype {} is not supported", Quoted(&self.dtype)));
        };
        let entry = Entry::new(dtype, stated_shape(self.shape.iter().copied())?)?;
        let (need, have) = (packed::packed_len(&entry), self.data_offsets.1 - self.data_offsets.0);
        packed::refuse_part_of_a_byte(&entry).map_err(|why| error!(Malformed, "{why}"))?;
        if need as u64 != have {
            return Err(error!(
                Malformed,
                "{dtype} {:?} takes {need} bytes, not {have}",
                entry.shape()
            ));
        }
        Ok(entry)
    }
}
