//! An object's attributes, as JSON, which is how Zarr has them.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::datatype::{Class, Dataspace, Datatype};
use super::fields::{Fields, text_of, until_nul};
use super::file::{File, OVERHEAD};
use super::heaps::{FractalHeap, heap_text, in_global_heap};
use super::object::{self, ATTRIBUTE, ATTRIBUTE_INFO, DATASPACE, DATATYPE, Header, IS_SHARED};
use super::trees::Tree;
use super::{damaged, unsupported};
use crate::base::{ErrorKind, Quoted, Result, error};
use crate::bridge::chunked::attributes::parsed;
use crate::bridge::chunked::json::Object;
use crate::dtype::DType;
use crate::tensor::meaning::spell;

/// The attribute that has the addresses of each axis's scales. No other reference means anything to a tensor.
pub(super) const DIMENSION_LIST: &str = "DIMENSION_LIST";

#[derive(Default)]
pub(super) struct Attributes {
    pub values: Object,
    /// The names of those that JSON can't hold.
    pub unread: Vec<String>,
}

impl Attributes {
    pub fn read(file: &File<'_>, header: &Header) -> Result<Self> {
        let mut all = Self::default();
        header.all(file, ATTRIBUTE).try_for_each(|message| all.add(file, message?))?;
        let Some(mut info) = header.find(file, ATTRIBUTE_INFO)? else { return Ok(all) };
        let has_order = info.skip(1)?.byte()? & 1 != 0;
        let Some(heap) = info.skip(if has_order { 2 } else { 0 })?.address()? else {
            return Ok(all);
        };
        let heap = FractalHeap::read(file, heap)?;
        for mut record in Tree::read(file, info.pointer()?)?.records()? {
            let id = record.take(8)?;
            if record.byte()? & IS_SHARED != 0 {
                return Err(object::shared_in_a_table());
            }
            all.add(file, heap.object(id)?)?;
        }
        Ok(all)
    }

    /// The value of an attribute, if it is of this type or a list of one such.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let json = self.values.get(name)?.get();
        serde_json::from_str(json)
            .or_else(|_| serde_json::from_str(json).map(|[only]: [T; 1]| only))
            .ok()
    }

    /// NetCDF stores a number as a list of one, so there such a list is its item.
    pub fn unwrap_if(&mut self, is_unwrapped: impl Fn(&str) -> bool) {
        for (_, value) in self.values.iter_mut().filter(|(name, _)| is_unwrapped(name)) {
            if let Ok([only]) = serde_json::from_str::<[Box<RawValue>; 1]>(value.get()) {
                *value = only;
            }
        }
    }

    pub fn is(&self, name: &str, text: &str) -> bool {
        self.get::<String>(name).is_some_and(|own| own == text)
    }

    pub fn remove_if(&mut self, is_removed: impl Fn(&str) -> bool) {
        self.values.retain(|name, _| !is_removed(name));
        self.unread.retain(|name| !is_removed(name));
    }

    fn add(&mut self, file: &File<'_>, mut fields: Fields) -> Result<()> {
        let (version, flags) = (fields.byte()?, fields.byte()?);
        let lens = [fields.small(2)?, fields.small(2)?, fields.small(2)?];
        let (alignment, flags) = if version == 1 { (8, 0) } else { (1, flags) };
        fields.skip(usize::from(version >= 3))?;
        let [name, datatype, space] = lens.map(|len| fields.take(len.next_multiple_of(alignment)));
        let name = text_of(until_nul(&name?));
        let json = (|| {
            let datatype =
                Datatype::read(object::resolved(file, DATATYPE, datatype?, flags & 1 != 0)?)?;
            let space =
                Dataspace::read(object::resolved(file, DATASPACE, space?, flags & 2 != 0)?)?;
            if matches!(datatype.class, Class::Reference | Class::References)
                && name != DIMENSION_LIST
            {
                return Err(unsupported("a reference"));
            }
            to_json(file, &datatype, space, fields)
        })();
        match json {
            Err(error) if error.kind() == ErrorKind::Unsupported => self.unread.push(name),
            Err(error) => return Err(error.within(format_args!("the attribute {}", Quoted(&name)))),
            Ok(_) if self.values.contains_key(&name) => {
                return Err(error!(Malformed, "the attribute {} comes twice", Quoted(&name)));
            }
            Ok(json) => _ = self.values.insert(name, parsed(&json)?),
        }
        Ok(())
    }
}

fn to_json(
    file: &File<'_>,
    datatype: &Datatype,
    space: Option<Dataspace>,
    mut stored: Fields,
) -> Result<String> {
    let is_text = matches!(datatype.class, Class::Text(..) | Class::HeapText(_));
    let Some(Dataspace { mut shape, .. }) = space else {
        return Ok(if is_text { "\"\"" } else { "[]" }.into());
    };
    shape.extend_from_slice(&datatype.axes);
    let count = shape.iter().fold(1, |count, len| len.saturating_mul(count));
    if count.saturating_mul(datatype.width) > stored.len() {
        return Err(damaged("its value"));
    } else if count == 0 {
        return Ok("[]".into());
    }
    file.count(count.saturating_mul(OVERHEAD / 2 + 2 * shape.len()))?;
    let mut items: Vec<String> = (0..count)
        .map(|_| item(file, datatype, stored.take(datatype.width)?))
        .collect::<Result<_>>()?;
    for len in shape.iter().rev() {
        items = items.chunks(*len).map(|row| format!("[{}]", row.join(","))).collect();
    }
    Ok(items.concat())
}

fn item(file: &File<'_>, datatype: &Datatype, mut element: Fields) -> Result<String> {
    let string = |bytes: &[u8]| {
        file.count(2 * bytes.len()).map(|()| Value::from(text_of(bytes)).to_string())
    };
    Ok(match datatype.class {
        Class::Number(DType::Bool) => element.iter().any(|byte| *byte != 0).to_string(),
        Class::Number(dtype) => {
            let numbers =
                Vec::from_iter(datatype.numbers(&element).into_iter().map(spell)).join(",");
            if dtype.is_complex() { format!("[{numbers}]") } else { numbers }
        }
        Class::Text(_, padding) => string(padding.strip(&element))?,
        Class::HeapText(_) => string(&heap_text(file, &element)?)?,
        Class::References => {
            let mut scales = in_global_heap(file, &mut element, file.sizes.address)?;
            Value::from(scales.address().ok().flatten()).to_string()
        }
        Class::Opaque | Class::Reference => return Err(unsupported("an opaque value")),
    })
}
