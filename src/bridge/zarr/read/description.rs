//! What an array's document says of it, in either version.

use serde_json::Value;

use super::codecs;
use super::hierarchy::Node;
use crate::base::{Error, Limits, PerAxis, Quoted, Result, error, to_usize};
use crate::bridge::chunked::filters::Pipeline;
use crate::bridge::chunked::json::Object;
use crate::bridge::chunked::{Block, Element, is_variable};
use crate::bridge::zarr::attributes::DIMENSIONS_2;
use crate::bridge::zarr::elements::fill_bytes;
use crate::bridge::zarr::names::chunk_key;
use crate::dtype::DType;
use crate::kernels::number::{Number, Real};

const FIELDS: [&str; 11] = [
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "attributes",
    "storage_transformers",
    "dimension_names",
];
const MAX_SHARD_LEVELS: usize = 4;
/// Without its attributes, a document is a few hundred bytes.
const MAX_DOCUMENT_BYTES: usize = 256 << 10;

pub(super) struct Description {
    pub shape: PerAxis<usize>,
    pub dim_names: Option<Vec<String>>,
    pub element: Element,
    pub fill: Vec<u8>,
    has_key_prefix: bool,
    /// What may stand between the numbers of a key. Old stores have nested folders without saying so.
    pub separators: &'static [&'static str],
    /// The levels of shards around the chunks, the outermost first.
    pub shards: Vec<Shards>,
    pub chunks: Block,
    pub pipeline: Pipeline,
    /// The fill value of version 2, where xarray takes it for what is missing.
    pub mark: Option<Number>,
}

pub(super) struct Shards {
    pub block: Block,
    pub index: Index,
}

#[derive(Clone, Copy)]
pub(super) struct Index {
    pub is_at_start: bool,
    pub is_big_endian: bool,
    pub checksums: usize,
}

pub(super) fn wrong(what: &str) -> Error {
    error!(Malformed, "its {what} is wrong")
}

pub(super) fn unsupported(what: &str, name: &str) -> Error {
    error!(Unsupported, "the {what} {} is not supported", Quoted(name))
}

/// A field of an object. It is null if there is none.
pub(super) fn field<'v>(object: &'v Value, name: &str) -> &'v Value {
    object.get(name).unwrap_or(&Value::Null)
}

fn setting<'v>(extension: &'v Value, name: &str) -> &'v Value {
    field(field(extension, "configuration"), name)
}

/// An extension is its name, or an object that has that.
pub(super) fn name_of(extension: &Value) -> &str {
    let name = [extension, field(extension, "name"), field(extension, "id")]
        .into_iter()
        .find_map(Value::as_str);
    name.unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn sizes(value: &Value, what: &str) -> Result<PerAxis<usize>> {
    Limits::new().check_rank(list(value).len())?;
    let sizes: Option<_> = value
        .as_array()
        .and_then(|sizes| sizes.iter().map(|size| size.as_u64().map(to_usize)).collect());
    sizes.ok_or_else(|| wrong(what))
}

fn chunk_shape(value: &Value, shape: &[usize]) -> Result<PerAxis<usize>> {
    let lens: PerAxis<usize> = sizes(value, "chunk shape")?;
    // zarr-python gives an empty axis empty chunks.
    let fits = lens.len() == shape.len() && (shape.contains(&0) || !lens.contains(&0));
    fits.then(|| lens.into_iter().map(|len| len.max(1)).collect())
        .ok_or_else(|| wrong("chunk shape"))
}

fn separators(value: &Value, default: &'static [&'static str]) -> Result<&'static [&'static str]> {
    match value.as_str() {
        None => Ok(default),
        Some("/") => Ok(&["/"]),
        Some(".") => Ok(&["."]),
        Some(_) => Err(wrong("separator")),
    }
}

fn dim_names(names: &Value) -> Result<Option<Vec<String>>> {
    let name = |name: &Value| {
        if name.is_null() { Some(String::new()) } else { name.as_str().map(String::from) }
    };
    let all = || names.as_array()?.iter().map(name).collect::<Option<_>>();
    (!names.is_null()).then(|| all().ok_or_else(|| wrong("list of dimension names"))).transpose()
}

impl Description {
    /// Version 2 keeps the names of the axes among the `attributes`, from which they are removed.
    pub fn of(node: &Node, attributes: &mut Object) -> Result<Self> {
        if node.document.iter().map(|(key, value)| key.len() + value.get().len()).sum::<usize>()
            > MAX_DOCUMENT_BYTES
        {
            return Err(error!(
                LimitExceeded,
                "its description has more than {MAX_DOCUMENT_BYTES} bytes"
            ));
        }
        let document =
            &serde_json::to_value(&node.document).map_err(|cause| error!(Malformed, "{cause}"))?;
        match (node.is_version_3, field(document, "zarr_format").as_u64()) {
            (true, Some(3)) => Self::of_version_3(document),
            (false, Some(2)) => Self::of_version_2(document, attributes),
            (_, Some(version)) => Err(error!(Unsupported, "it states Zarr's version {version}")),
            (_, None) => Err(wrong("zarr_format")),
        }
    }

    /// The shape of what one file holds, which is a shard or else a chunk.
    pub fn file_shape(&self) -> &[usize] {
        &self.shards.first().map_or(&self.chunks, |shards| &shards.block).shape
    }

    /// The path, within the array, of the file that has this element.
    pub fn key(&self, element: &[usize], separator: &str) -> String {
        let numbers = element.iter().zip(self.file_shape()).map(|(at, len)| at / len);
        chunk_key(self.has_key_prefix, numbers, separator)
    }

    /// Whether a chunk's key has the form of this array's. Chunks past its end are left when it shrinks.
    pub fn has_key(&self, key: &str) -> bool {
        let form = |key: &str| key.replace(|c: char| c.is_ascii_digit(), "");
        let origin = vec![0; self.shape.len()];
        self.separators.iter().any(|separator| form(&self.key(&origin, separator)) == form(key))
    }

    fn new(document: &Value, element: Element, chunks: &Value) -> Result<Self> {
        let shape = sizes(field(document, "shape"), "shape")?;
        let mut fill = fill_bytes(element.dtype, field(document, "fill_value"))?;
        // NULs only pad strings of one width, in the fill value as in the chunks.
        if is_variable(element.dtype) && element.width.is_some() {
            fill.truncate(fill.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
        }
        Ok(Self {
            chunks: Block {
                shape: chunk_shape(chunks, &shape)?,
                order: (0..shape.len()).collect(),
            },
            fill,
            shape,
            dim_names: None,
            element,
            has_key_prefix: false,
            separators: &["."],
            shards: Vec::new(),
            pipeline: Pipeline::default(),
            mark: None,
        })
    }

    fn of_version_2(document: &Value, attributes: &mut Object) -> Result<Self> {
        let mut filters = list(field(document, "filters"));
        let element = match (field(document, "dtype").as_str(), filters.first().map(name_of)) {
            (Some("|O"), Some("vlen-utf8")) => Element::new(DType::String, None),
            (Some("|O"), Some("vlen-bytes")) => Element::new(DType::Binary, None),
            (Some("|O"), Some(other)) => return Err(unsupported("filter", other)),
            (Some(text), _) => Element::of_version_2(text)?,
            (None, _) => {
                return Err(error!(Unsupported, "a structured data type is not supported"));
            }
        };
        if element.width.is_none() {
            filters.split_off_first().ok_or_else(|| wrong("data type"))?;
        }
        let mut array = Self::new(document, element, field(document, "chunks"))?;
        if let Some(delta) = filters.first().filter(|first| codecs::plain_name(first) == "delta") {
            array.pipeline.delta = Some(codecs::delta(delta, element)?);
            filters.split_off_first();
        }
        let compressor =
            Some(field(document, "compressor")).filter(|compressor| !compressor.is_null());
        filters.iter().chain(compressor).try_for_each(|codec| array.add_codec_of_bytes(codec))?;
        match field(document, "order").as_str() {
            Some("C") => {}
            Some("F") => array.chunks.order.reverse(),
            _ => return Err(wrong("order")),
        }
        let undeclared: &[&str] = if array.shape.len() > 1 { &[".", "/"] } else { &["."] };
        array.separators = separators(field(document, "dimension_separator"), undeclared)?;
        if let Some(names) = attributes.remove(DIMENSIONS_2) {
            let names: Vec<Option<String>> =
                serde_json::from_str(names.get()).map_err(|_| wrong("list of dimension names"))?;
            array.dim_names = Some(names.into_iter().map(Option::unwrap_or_default).collect());
            let has_fill = !field(document, "fill_value").is_null() && element.dtype != DType::Bool;
            array.mark =
                Real::of(element.dtype).filter(|_| has_fill).map(|real| real.read(&array.fill));
        }
        Ok(array)
    }

    fn of_version_3(document: &Value) -> Result<Self> {
        let is_unknown = |(key, value): &(&String, &Value)| {
            !FIELDS.contains(&key.as_str()) && field(value, "must_understand") != false
        };
        let (grid, keys) = (field(document, "chunk_grid"), field(document, "chunk_key_encoding"));
        if let Some((key, _)) = document.as_object().into_iter().flatten().find(is_unknown) {
            return Err(unsupported("field", key));
        } else if let Some(transformer) = list(field(document, "storage_transformers")).first() {
            return Err(unsupported("storage transformer", name_of(transformer)));
        } else if name_of(grid) != "regular" {
            return Err(unsupported("chunk grid", name_of(grid)));
        }
        let element = Element::of_version_3(field(document, "data_type"))?;
        let mut array = Self::new(document, element, setting(grid, "chunk_shape"))?;
        (array.has_key_prefix, array.separators) = match name_of(keys) {
            "default" => (true, separators(setting(keys, "separator"), &["/"])?),
            "v2" => (false, separators(setting(keys, "separator"), &["."])?),
            other => return Err(unsupported("chunk key encoding", other)),
        };
        array.dim_names = dim_names(field(document, "dimension_names"))?;
        array.add_codecs(list(field(document, "codecs")))?;
        Ok(array)
    }

    /// Transpositions, then one codec that makes bytes of the elements, and then those of bytes.
    fn add_codecs(&mut self, mut due: &[Value]) -> Result<()> {
        loop {
            let codec = due.split_off_first().ok_or_else(|| wrong("list of codecs"))?;
            let is_in_order = self.chunks.order.is_sorted();
            match (codecs::plain_name(codec), self.element.width) {
                ("delta", _) if is_in_order && self.pipeline.delta.is_none() => {
                    self.pipeline.delta = Some(codecs::delta(codec, self.element)?);
                }
                ("transpose" | "sharding_indexed", _) if self.pipeline.delta.is_some() => {
                    return Err(unsupported("codec after a delta", name_of(codec)));
                }
                ("transpose", _) => self.transpose(setting(codec, "order"))?,
                ("sharding_indexed", _) => {
                    return match due.first() {
                        Some(outer) => Err(unsupported("codec for a whole shard", name_of(outer))),
                        None => self.add_shards(codec),
                    };
                }
                ("bytes", Some(_)) | ("vlen-utf8" | "vlen-bytes", None) => {
                    self.element.is_big_endian = is_big_endian(codec)?;
                    if self.element.is_big_endian && self.pipeline.delta.is_some() {
                        return Err(unsupported("byte order after a delta", "big"));
                    }
                    return due.iter().try_for_each(|codec| self.add_codec_of_bytes(codec));
                }
                _ => return Err(unsupported("codec", name_of(codec))),
            }
        }
    }

    fn transpose(&mut self, order: &Value) -> Result<()> {
        let (order, old) = (sizes(order, "transposition")?, &self.chunks.order);
        if order.len() != old.len() || !(0..old.len()).all(|axis| order.contains(&axis)) {
            return Err(wrong("transposition"));
        }
        self.chunks.order = order.iter().filter_map(|axis| old.get(*axis).copied()).collect();
        Ok(())
    }

    fn add_shards(&mut self, codec: &Value) -> Result<()> {
        let block = self.chunks.clone();
        let lying = chunk_shape(setting(codec, "chunk_shape"), &self.shape)?;
        for (axis, len) in block.order.iter().zip(lying) {
            let own = self.chunks.shape.get_mut(*axis).filter(|outer| outer.is_multiple_of(len));
            *own.ok_or_else(|| wrong("shape of the chunks in a shard"))? = len;
        }
        let (bytes, checksums) =
            list(setting(codec, "index_codecs")).split_first().ok_or_else(|| wrong("index"))?;
        let mut names =
            [(bytes, "bytes")].into_iter().chain(checksums.iter().map(|codec| (codec, "crc32c")));
        if let Some((other, _)) = names.find(|(codec, name)| name_of(codec) != *name) {
            return Err(unsupported("codec for an index", name_of(other)));
        } else if self.shards.len() == MAX_SHARD_LEVELS {
            return Err(error!(
                Unsupported,
                "its shards lie more than {MAX_SHARD_LEVELS} levels deep"
            ));
        }
        let is_at_start = match setting(codec, "index_location").as_str() {
            None | Some("end") => false,
            Some("start") => true,
            Some(_) => return Err(wrong("index location")),
        };
        let index =
            Index { is_at_start, is_big_endian: is_big_endian(bytes)?, checksums: checksums.len() };
        self.shards.push(Shards { block, index });
        self.add_codecs(list(setting(codec, "codecs")))
    }

    fn add_codec_of_bytes(&mut self, codec: &Value) -> Result<()> {
        self.pipeline.add(codecs::step(codec, self.element)?)
    }
}

fn is_big_endian(codec: &Value) -> Result<bool> {
    match setting(codec, "endian").as_str() {
        None | Some("little") => Ok(false),
        Some("big") => Ok(true),
        Some(_) => Err(wrong("byte order")),
    }
}
