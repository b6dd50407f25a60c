//! What a dataset's header says of how its elements are stored.

use super::datatype::{Dataspace, Datatype};
use super::fields::Fields;
use super::file::File;
use super::index::{Index, Kind};
use super::object::*;
use super::{damaged, unsupported};
use crate::base::{Error, Layout, PerAxis, Result};
use crate::bridge::chunked::checksums::{Algorithm, Checksum};
use crate::bridge::chunked::compression::Compressor;
use crate::bridge::chunked::filters::{Filter, Pipeline, Step};

pub(super) struct Dataset {
    pub datatype: Datatype,
    pub space: Dataspace,
    pub storage: Stored,
    /// One value, as it is stored. It is empty if the file gives none.
    pub fill: Vec<u8>,
    pub steps: Vec<Step>,
}

pub(super) enum Stored {
    /// No element was ever written.
    Nowhere,
    InHeader(Fields),
    /// At this address, and in this many bytes if the file says that.
    Contiguous(u64, Option<u64>),
    Chunks(Index),
}

impl Dataset {
    pub fn read(file: &File<'_>, header: &Header) -> Result<Self> {
        if header.has(EXTERNAL_FILES) {
            return Err(unsupported("a dataset whose elements lie in external files"));
        }
        let datatype = Datatype::read(header.required(file, DATATYPE)?)?;
        let space = Dataspace::read(header.required(file, DATASPACE)?)?;
        let space = space.ok_or_else(|| unsupported("a dataset without a shape"))?;
        let storage = storage(header.required(file, LAYOUT)?, &space, datatype.byte_len())?;
        let steps = header.find(file, FILTERS)?.map(steps).transpose()?.unwrap_or_default();
        let fill = fill(file, header)?;
        if ![0, datatype.byte_len()].contains(&fill.len()) {
            return Err(damaged("its fill value"));
        }
        Ok(Self { datatype, space, storage, fill, steps })
    }
}

fn storage(mut fields: Fields, space: &Dataspace, value_len: usize) -> Result<Stored> {
    let sizes = |fields: &mut Fields, count: usize, len: usize| {
        (0..count).map(|_| fields.small(len)).collect::<Result<PerAxis<_>>>()
    };
    // A chunk's shape ends with the bytes of a value.
    let chunks = |kind, address: Option<u64>, mut chunk: PerAxis<usize>, has_plain_edges| {
        let fits = chunk.pop() == Some(value_len) && chunk.len() == space.shape.len();
        let bytes = Layout::byte_len_of(&chunk, value_len).filter(|bytes| fits && *bytes > 0);
        let (chunk_bytes, limits) =
            (bytes.ok_or_else(|| damaged("its shape of chunks"))? as u64, space.limits.clone());
        let index = address.map(|address| Index {
            kind,
            address,
            chunk,
            chunk_bytes,
            limits,
            has_plain_edges,
        });
        Ok(index.map_or(Stored::Nowhere, Stored::Chunks))
    };
    let contiguous = |address: Option<u64>, len| {
        address.map_or(Stored::Nowhere, |at| Stored::Contiguous(at, len))
    };
    let version = fields.byte()?;
    let old_rank = fields.small(usize::from(version < 3))?;
    match (version, fields.byte()?) {
        (1 | 2, 0) => {
            let len = fields.skip(5 + 4 * old_rank)?.small(4)?;
            fields.take(len).map(Stored::InHeader)
        }
        (1 | 2, 1) => Ok(contiguous(fields.skip(5)?.address()?, None)),
        (1 | 2, 2) => {
            let address = fields.skip(5)?.address()?;
            chunks(Kind::OldTree, address, sizes(&mut fields, old_rank, 4)?, false)
        }
        (3..=5, 0) => fields.small(2).and_then(|len| fields.take(len)).map(Stored::InHeader),
        (3..=5, 1) => Ok(contiguous(fields.address()?, Some(fields.length()?))),
        (3, 2) => {
            let rank = fields.small(1)?;
            chunks(Kind::OldTree, fields.address()?, sizes(&mut fields, rank, 4)?, false)
        }
        (4 | 5, 2) => {
            let (flags, rank, len) = (fields.byte()?, fields.small(1)?, fields.small(1)?);
            let chunk = sizes(&mut fields, rank, len)?;
            let (kind, settings_len) = match fields.byte()? {
                1 if flags & 2 != 0 => {
                    (Kind::Single(Some((fields.length()?, fields.number(4)?))), 0)
                }
                1 => (Kind::Single(None), 0),
                2 => (Kind::Implicit, 0),
                3 => (Kind::FixedArray, 1),
                4 => (Kind::ExtensibleArray, 5),
                5 => (Kind::Tree, 6),
                other => return Err(unsupported(format_args!("the kind {other} of index"))),
            };
            chunks(kind, fields.skip(settings_len)?.address()?, chunk, flags & 1 != 0)
        }
        (4 | 5, 3) => {
            Err(unsupported("a virtual dataset, whose elements may lie in external files,"))
        }
        (_, class) => Err(unsupported(format_args!("the layout {class} of version {version}"))),
    }
}

fn fill(file: &File<'_>, header: &Header) -> Result<Vec<u8>> {
    let value = match header.find(file, FILL_VALUE)? {
        Some(mut fields) => {
            let is_defined = match fields.byte()? {
                1 | 2 => fields.skip(2)?.byte()? != 0,
                _ => fields.byte()? & 32 != 0,
            };
            is_defined.then_some(fields)
        }
        None => header.find(file, OLD_FILL_VALUE)?,
    };
    let Some(mut fields) = value else { return Ok(Vec::new()) };
    Ok(fields.small(4).and_then(|len| fields.take(len))?.to_vec())
}

fn steps(mut fields: Fields) -> Result<Vec<Step>> {
    let (is_old, count) = (fields.byte()? == 1, fields.small(1)?);
    fields.skip(if is_old { 6 } else { 0 })?;
    let step = |_| {
        let id = fields.number(2)?;
        let name_len = fields.small(if is_old || id >= 256 { 2 } else { 0 })?;
        let count = fields.skip(2)?.small(2)?;
        let padded = if is_old { count.next_multiple_of(2) } else { count };
        let mut settings = fields.skip(name_len)?.take(4 * padded)?;
        Ok(match id {
            1 => Step::Compressor(Compressor::Zlib),
            2 => Step::Filter(Filter::Shuffle(settings.small(4 * count.min(1))?)),
            3 => Step::Filter(Filter::Checksum(Checksum {
                algorithm: Algorithm::Fletcher32,
                is_at_start: false,
            })),
            32000 => Step::Compressor(Compressor::Lzf),
            32001 => Step::Compressor(Compressor::Blosc),
            32015 => Step::Compressor(Compressor::Zstd),
            _ => return Err(unknown_filter(id)),
        })
    };
    let steps: Vec<Step> = (0..count).map(step).collect::<Result<_>>()?;
    // Each chunk may skip some steps, and gets a pipeline of its own. This one only shows that all are supported.
    let mut all = Pipeline::default();
    steps.iter().try_for_each(|step| all.add(*step))?;
    Ok(steps)
}

fn unknown_filter(id: u64) -> Error {
    let name = match id {
        4 => "szip".into(),
        5 => "n-bit".into(),
        6 => "scale-offset".into(),
        307 => "bzip2".into(),
        32004 => "LZ4".into(),
        32008 => "bitshuffle".into(),
        32026 => "Blosc2".into(),
        _ => id.to_string(),
    };
    unsupported(format_args!("the filter {name}, which `h5repack -f GZIP=1` replaces,"))
}
