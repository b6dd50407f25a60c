//! From a file's datasets to lazy tensors.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::attributes::Attributes;
use super::chunks::{DatasetChunks, Source, slab_of};
use super::dataset::{Dataset, Stored};
use super::datatype::Class;
use super::file::File;
use super::groups::{self, Kind, Node};
use super::heaps::heap_text;
use super::matlab::{self, Variable};
use super::netcdf::{self, Axis};
use super::{damaged, keras, unsupported};
use crate::base::{Layout, Quoted, Rest, Result, Storage, WarningKind, Warnings, error, to_usize};
use crate::bridge::array_data::numbers;
use crate::bridge::chunked::array::{Array, ArrayFormat};
use crate::bridge::chunked::attributes::{parsed, read_fill_value, to_metadata};
use crate::bridge::chunked::rest::{StoredArray, StoredGroups};
use crate::bridge::chunked::{Block, Element};
use crate::codec::{Container, Input, Listing, Member, Reading, no_member};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::Region;
use crate::tensor::elements::normalise;
use crate::tensor::meaning::{ENUM, FILL_VALUE, MEANING_KEYS, spell};
use crate::tensor::{Entry, Labels};

pub(super) fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let start = input.peek(8)?;
    let (is_zip, is_matlab) = (start.starts_with(b"PK\x03\x04"), matlab::is_header(start));
    let all = input.into_rest()?;
    let all = if is_zip { keras::weights(all, reading)? } else { all };
    let file = File::open(&all, reading)?;
    let mut nodes =
        netcdf::with_axes(&file, groups::walk(&file, is_matlab, &mut reading.warnings)?)?;
    nodes.sort_by(|(a, _), (b, _)| a.path.cmp(&b.path));
    file.forget();

    let (mut datasets, mut groups) = (Vec::new(), BTreeMap::new());
    for (mut node, axes) in nodes {
        if let Kind::Group = node.kind {
            matlab::remove_bookkeeping(&mut node.attributes);
            warn_of_unread(&node.path, &node.attributes, &mut reading.warnings);
            groups.insert(node.path, node.attributes.values);
        } else {
            datasets.push(Some((node, axes)));
        }
    }
    let metadata = groups.get("").and_then(to_metadata);
    let arrays = Vec::from_iter(datasets.iter().flatten().map(|(node, _)| node.path.clone()));
    let members = arrays.iter().map(|path| Member::tensor(Some(path))).collect();
    let groups = StoredGroups { attributes: groups, arrays };
    groups.warn_of_inner_attributes(&mut reading.warnings);

    let mut opened =
        OpenFile { file, owned: None, has_untested_checksum: is_zip && all.in_memory().is_none() };
    let listing = Listing::new(members, move |index, reading| {
        let (node, axes) = datasets.get_mut(index).and_then(Option::take).ok_or_else(no_member)?;
        opened.tensor(node, &axes, reading)
    });
    Ok(Container { metadata, rest: Some(Rest::new(groups)), ..Container::new(listing) })
}

fn warn_of_unread(path: &str, attributes: &Attributes, warnings: &mut Warnings) {
    let owner = Quoted(if path.is_empty() { "/" } else { path });
    let unread =
        attributes.unread.iter().map(|key| format!("the attribute {} of {owner}", Quoted(key)));
    warnings.add_about(WarningKind::PartLeftOut, unread);
}

struct OpenFile<'a> {
    file: File<'a>,
    /// A handle that borrows nothing, made when the first dataset in chunks needs one.
    owned: Option<Arc<File<'static>>>,
    /// Whether the file is a member of a zip, and has not been read in full.
    has_untested_checksum: bool,
}

impl<'a> OpenFile<'a> {
    fn tensor(
        &mut self,
        node: Node,
        axes: &[Axis],
        reading: &mut Reading,
    ) -> Result<LazyTensor<'a>> {
        let Node { path, kind, mut attributes, .. } = node;
        let header = match kind {
            Kind::Dataset(header) => header,
            Kind::Unsupported(what) => return Err(unsupported(what)),
            Kind::Group => return Err(no_member()),
        };
        let variable = Variable::of(&attributes)?;
        let mut dataset = Dataset::read(&self.file, &header)?;
        keras::refine(&mut dataset.datatype, &mut attributes);
        variable.inspect(|variable| variable.refine(&mut dataset.datatype));
        matlab::remove_bookkeeping(&mut attributes);
        if let Some(key) = attributes.unread.iter().find(|key| MEANING_KEYS.contains(&key.as_str()))
        {
            return Err(unsupported(format_args!("the datatype of its {key}")));
        } else if let Some(names) = &dataset.datatype.names
            && attributes.values.insert(ENUM.into(), parsed(names)?).is_some()
        {
            attributes.unread.push(ENUM.into());
        }

        let mut entry = entry_of(&dataset, axes)?;
        if reading.options.dequantize {
            keras::refuse_quantized(&path, &entry)?;
            // What was never written is missing, even if no attribute names its value.
            let is_filled_up = !entry.shape().starts_with(&dataset.space.shape);
            if let [mark] = dataset.datatype.numbers(&dataset.fill)[..]
                && (is_filled_up || netcdf::is_default_fill(mark, entry.dtype, &attributes))
            {
                attributes.values.entry(FILL_VALUE.into()).or_insert(parsed(&spell(mark))?);
            }
        }
        warn_of_unread(&path, &attributes, &mut reading.warnings);
        let (name, metadata) = (Some(path.as_str().into()), to_metadata(&attributes.values));
        entry.labels = Labels { name, metadata, ..Labels::default() }.shared();
        read_fill_value(&mut entry, None);
        let names =
            (0..entry.rank()).map(|axis| axes.get(axis).map_or("", |axis| axis.name.as_str()));
        entry.set_dim_names(names.collect())?;
        let element = Element {
            dtype: entry.dtype,
            width: Some(dataset.datatype.width),
            is_big_endian: dataset.datatype.is_big_endian,
        };
        let fill = self.fill(&dataset, element)?;
        let stored = Rest::new(StoredArray::new(&path, &entry, element, attributes.values, &fill));
        entry.relabel(|labels| labels.rest = Some(stored));

        let tensor = match (self.bytes(&dataset, &entry, reading)?, entry.dtype.width()) {
            (Some(bytes), Some(_)) if self.has_untested_checksum => {
                numbers(entry, keras::Zipped(bytes), element.is_big_endian)?
            }
            (Some(bytes), Some(_)) => numbers(entry, bytes, element.is_big_endian)?,
            (bytes, _) => {
                self.in_chunks(dataset, bytes, element, fill, &entry, reading)?.into_tensor(entry)
            }
        };
        match variable {
            Some(variable) => variable.shown(tensor),
            None => Ok(tensor),
        }
    }

    /// The element that stands where none was written.
    fn fill(&self, dataset: &Dataset, element: Element) -> Result<Vec<u8>> {
        let mut elements = dataset.fill.chunks(dataset.datatype.width);
        let Some(first) = elements.next() else {
            return Ok(vec![0; element.dtype.width().unwrap_or(0)]);
        };
        if elements.any(|other| other != first) {
            return Err(unsupported("a fill value that is an array"));
        }
        let mut fill = match dataset.datatype.class {
            Class::Text(_, padding) => padding.strip(first).to_vec(),
            Class::HeapText(_) => heap_text(&self.file, first)?.to_vec(),
            _ => first.to_vec(),
        };
        self.file.count(fill.len())?;
        element.swap(&mut fill);
        normalise(element.dtype, &mut fill);
        let is_sound = element.dtype != DType::String || str::from_utf8(&fill).is_ok();
        if is_sound { Ok(fill) } else { Err(damaged("its fill value")) }
    }

    /// All the elements, if they follow one another.
    fn bytes(
        &self,
        dataset: &Dataset,
        entry: &Entry,
        reading: &Reading,
    ) -> Result<Option<Region<'a>>> {
        let len = Layout::byte_len_of(entry.shape(), dataset.datatype.width);
        let bytes = match (&dataset.storage, len) {
            (Stored::Nowhere | Stored::Chunks(_), _) => return Ok(None),
            (Stored::InHeader(bytes), _) => Some(Storage::from(bytes.to_vec()).into()),
            (Stored::Contiguous(address, stated), Some(len)) => {
                self.file.region.slice(*address, stated.unwrap_or(len as u64)).ok()
            }
            (Stored::Contiguous(..), None) => None,
        };
        let (bytes, len): (Region<'a>, _) = bytes
            .zip(len)
            .filter(|(bytes, len)| bytes.len() == *len as u64)
            .ok_or_else(|| damaged("the place of its elements"))?;
        reading.expansion.add(self.file.take(len), len).map(|()| Some(bytes))
    }

    fn in_chunks(
        &mut self,
        dataset: Dataset,
        contiguous: Option<Region<'a>>,
        element: Element,
        fill: Vec<u8>,
        entry: &Entry,
        reading: &Reading,
    ) -> Result<Array> {
        self.file.region.verify()?;
        let file = self.owned.take().map_or_else(|| self.file.to_owned().map(Arc::new), Ok)?;
        let file = Arc::clone(self.owned.insert(file));
        let Dataset { datatype, storage, steps, .. } = dataset;
        let (chunk, source) = match (storage, contiguous) {
            (Stored::Chunks(index), _) => {
                let chunk = index.chunk.iter().chain(&datatype.axes).copied().collect();
                (chunk, Source::Index { index, steps })
            }
            (_, Some(all)) => {
                (slab_of(entry.shape(), datatype.width), Source::Slabs(all.into_owned()?))
            }
            (_, None) => (slab_of(entry.shape(), datatype.width), Source::Nothing),
        };
        let format = ArrayFormat {
            shape: entry.shape().into(),
            element,
            fill,
            chunk: Block { shape: chunk.clone(), order: (0..entry.rank()).collect() },
            most_bytes: to_usize(file.region.len()),
        };
        let (shape, expansion) = (format.shape.clone(), reading.expansion.clone());
        let chunks = DatasetChunks {
            file,
            datatype,
            shape,
            chunk,
            source,
            expansion,
            counted: Default::default(),
        };
        Array::new(format, chunks, reading)
    }
}

fn entry_of(dataset: &Dataset, axes: &[Axis]) -> Result<Entry> {
    let class = dataset.datatype.class;
    let what =
        if class == Class::Opaque { "an opaque datatype" } else { "a datatype of references" };
    let dtype = class.dtype().ok_or_else(|| unsupported(what))?;
    let mut shape = dataset.space.shape.clone();
    for (len, axis) in shape.iter_mut().zip(axes).filter(|(len, axis)| **len < axis.least_len) {
        if dataset.fill.is_empty() {
            let name = Quoted(&axis.name);
            return Err(error!(
                Unsupported,
                "it ends before its axis {name} does, and has no fill value"
            ));
        }
        *len = axis.least_len;
    }
    shape.extend_from_slice(&dataset.datatype.axes);
    Entry::new(dtype, shape)
}
