//! What a schema says about the bytes of a message. A `.fbs` and its `.bfbs` give the same model.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::path::{Name, Path};
use super::{MAX_DEPTH, OFFSET_LEN};
use crate::base::{Layout, PerAxis, Result, Storage};
use crate::dtype::DType;

/// A vtable starts with two lengths, and then has a slot of two bytes for each field.
pub(super) const FIRST_SLOT: usize = 4;
pub(super) const SLOT_LEN: usize = 2;
const MAX_STRUCT_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq)]
pub(super) struct Model {
    /// The tables and structs, in the order of their names.
    pub objects: Vec<Object>,
    pub root: Option<usize>,
    pub identifier: Option<[u8; 4]>,
}

/// A table or a struct.
#[derive(Debug, PartialEq)]
pub(super) struct Object {
    /// With its namespace.
    pub name: String,
    pub is_struct: bool,
    /// In the order of their slots or their bytes.
    pub fields: Vec<Field>,
    /// A struct's bytes, with its padding. It is 0 until the struct is laid out.
    pub size: usize,
    pub alignment: usize,
    /// The dtype and the number of a struct's elements, if it has only numbers of one type.
    pub uniform: Option<(DType, usize)>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Field {
    pub name: Name,
    pub kind: Type,
    pub repeat: Repeat,
    /// Its slot in a table's vtable, or its first byte in a struct.
    pub offset: usize,
    pub absent: Absent,
    /// Whether it says which member the union in the next field has.
    pub is_tag: bool,
    /// Whether a vector of its table or struct is sorted by it.
    pub is_key: bool,
    /// For a `nested_flatbuffer`, its root table.
    pub nested: Option<usize>,
    /// What `force_align` asks of a vector's elements.
    pub alignment: usize,
    /// The bytes of the offset that points at it, and of its length if it is a vector.
    pub offset_len: usize,
    pub length_len: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    /// Also a bool or an enum.
    Number(DType),
    String,
    Struct(usize),
    Table(usize),
    Union(Arc<Union>),
}

#[derive(Debug, PartialEq)]
pub(super) struct Union {
    pub tag: DType,
    /// By the bits of their tags. 0 stands for none.
    pub members: BTreeMap<u64, Type>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Repeat {
    One,
    Vector,
    Array(usize),
}

/// What it means if a table lacks a field.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Absent {
    Nothing,
    Error,
    /// The bytes of a number or a string.
    Default(Bytes),
    EmptyVector,
    /// A string has a default, which a `.bfbs` doesn't hold.
    UnknownDefault,
}

/// Numbers of one type that lie at regular steps: in a table, a vector or a struct.
pub(super) struct Numbers {
    pub dtype: DType,
    pub offset: usize,
    /// The length of each axis, and its stride in bytes.
    pub axes: PerAxis<(usize, usize)>,
}

/// The bytes of a number.
pub(super) fn width(dtype: DType) -> usize {
    dtype.width().unwrap_or(1)
}

impl Absent {
    /// The default of a number whose low bytes are these bits.
    pub fn number(dtype: DType, bits: u64) -> Self {
        Self::Default(Storage::from(bits.to_le_bytes().split_at(width(dtype)).0).into_bytes())
    }

    pub fn real(dtype: DType, value: f64) -> Self {
        let is_single = dtype == DType::F32;
        Self::number(
            dtype,
            if is_single { (value as f32).to_bits().into() } else { value.to_bits() },
        )
    }
}

impl Union {
    /// The key in `members` of a tag that a schema states, which may be negative.
    pub fn key(tag: DType, value: u64) -> u64 {
        value & (u64::MAX >> (64 - 8 * width(tag)))
    }
}

impl Numbers {
    pub fn layout(&self) -> Result<Layout> {
        let shape = self.axes.iter().map(|(len, _)| *len).collect();
        let strides = self.axes.iter().map(|(_, stride)| *stride as isize);
        Layout::row_major(shape, width(self.dtype))?.with_strides(strides)
    }
}

impl Field {
    pub fn new(name: &str, kind: Type, repeat: Repeat, offset: usize) -> Self {
        Self {
            name: Name::new(name),
            kind,
            repeat,
            offset,
            absent: Absent::Nothing,
            is_tag: false,
            is_key: false,
            nested: None,
            alignment: 1,
            offset_len: OFFSET_LEN,
            length_len: OFFSET_LEN,
        }
    }

    /// The field that a union has before it, although no schema spells it out.
    pub fn tag(&self, is_deprecated: bool) -> Option<Self> {
        let Type::Union(union) = &self.kind else { return None };
        let (name, slot) = (format!("{}_type", self.name), self.offset.saturating_sub(SLOT_LEN));
        let mut tag = Self::new(&name, Type::Number(union.tag), self.repeat, slot);
        if self.repeat == Repeat::One && !is_deprecated {
            tag.absent = Absent::number(union.tag, 0);
        }
        Some(Self { is_tag: true, ..tag })
    }

    /// The rule of the schema language that the field breaks, if any.
    pub fn fault(&self, is_in_struct: bool) -> Option<&'static str> {
        let is_inline = matches!(self.kind, Type::Number(_) | Type::Struct(_));
        let is_vector = self.repeat == Repeat::Vector;
        let may_be_far = if is_vector { is_inline } else { self.kind == Type::String };
        Some(match self.repeat {
            _ if is_in_struct && (!is_inline || is_vector) => {
                "a struct holds only numbers, structs and arrays of those"
            }
            Repeat::Array(0) => "an array must have an element",
            Repeat::Array(_) if !is_in_struct => "an array of a fixed length must lie in a struct",
            Repeat::One if matches!(self.kind, Type::Number(_)) && self.absent == Absent::Error => {
                "a number can't be required"
            }
            _ if self.nested.is_some() && !(is_vector && self.kind == Type::Number(DType::U8)) => {
                "only a vector of ubyte can be a nested_flatbuffer"
            }
            _ if (self.offset_len > OFFSET_LEN && !may_be_far)
                || (self.length_len > OFFSET_LEN && !is_vector) =>
            {
                "only strings, and vectors of numbers or structs, can have offsets of 64 bits"
            }
            _ => return None,
        })
    }
}

impl Object {
    /// A struct is still to be [laid out](Model::lay_out). `alignment` is the least that it gets.
    pub fn new(name: String, is_struct: bool, fields: Vec<Field>, alignment: usize) -> Self {
        Self { name, is_struct, fields, size: 0, alignment, uniform: None }
    }

    /// Whether it is the table of `tensor.fbs`.
    pub fn is_tensor(&self) -> bool {
        self.name == "tensorwire.Tensor"
            && self.fields.get(6).is_some_and(|field| field.name.as_str() == "cells")
    }
}

#[expect(clippy::indexing_slicing, reason = "both readers of schemas check each index")]
impl Model {
    pub fn object(&self, index: usize) -> &Object {
        &self.objects[index]
    }

    pub fn is_tensor(&self, kind: &Type) -> bool {
        matches!(kind, Type::Table(index) if self.object(*index).is_tensor())
    }

    /// The size and the alignment of a value where it lies in a vector or a struct.
    pub fn size_of(&self, kind: &Type) -> (usize, usize) {
        match kind {
            Type::Number(dtype) => (width(*dtype), width(*dtype)),
            Type::Struct(index) => (self.object(*index).size, self.object(*index).alignment),
            _ => (OFFSET_LEN, OFFSET_LEN),
        }
    }

    /// Places the fields of a struct, after those of the structs in it. The error is its fault.
    pub fn lay_out(&mut self, index: usize, depth: usize) -> Result<(), &'static str> {
        if !self.objects[index].is_struct || self.objects[index].size > 0 {
            return Ok(());
        } else if depth > MAX_DEPTH {
            return Err("the struct contains itself, or more than 64 others in one another");
        }
        let (mut end, mut alignment) = (0usize, self.objects[index].alignment);
        for position in 0..self.objects[index].fields.len() {
            let field = &self.objects[index].fields[position];
            let count = if let Repeat::Array(count) = field.repeat { count } else { 1 };
            let kind = field.kind.clone();
            if let Type::Struct(inner) = kind {
                self.lay_out(inner, depth + 1)?;
            }
            let (size, own_alignment) = self.size_of(&kind);
            let start = end.next_multiple_of(own_alignment);
            self.objects[index].fields[position].offset = start;
            end = start.saturating_add(size.saturating_mul(count));
            alignment = alignment.max(own_alignment);
            if end > MAX_STRUCT_BYTES {
                return Err("the struct has more than 16 MiB");
            }
        }
        let object = &mut self.objects[index];
        let first = &object.fields.first().ok_or("a struct must have a field")?.kind;
        if let Type::Number(dtype) = first
            && object.fields.iter().all(|field| field.kind == *first)
        {
            object.uniform = Some((*dtype, end / width(*dtype)));
        }
        (object.size, object.alignment) = (end.next_multiple_of(alignment), alignment);
        Ok(())
    }

    /// Visits the numbers of each tensor that a number or a struct gives. `axes` are those of the
    /// vector and the arrays that it lies in.
    pub fn for_each_tensor(
        &self,
        kind: &Type,
        offset: usize,
        axes: &[(usize, usize)],
        path: &Path<'_>,
        visit: &mut impl FnMut(Numbers, &Path<'_>) -> Result<()>,
    ) -> Result<()> {
        let with = |last: Option<(usize, usize)>| axes.iter().copied().chain(last).collect();
        let object = match kind {
            Type::Number(dtype) => {
                return visit(Numbers { dtype: *dtype, offset, axes: with(None) }, path);
            }
            Type::Struct(index) => self.object(*index),
            _ => return Ok(()),
        };
        if let Some((dtype, len)) = object.uniform {
            return visit(Numbers { dtype, offset, axes: with(Some((len, width(dtype)))) }, path);
        }
        path.check_depth()?;
        for field in &object.fields {
            let axes: PerAxis<_> = with(match field.repeat {
                Repeat::Array(len) => Some((len, self.size_of(&field.kind).0)),
                _ => None,
            });
            let path = Path::Field(path, &field.name);
            self.for_each_tensor(&field.kind, offset + field.offset, &axes, &path, visit)?;
        }
        Ok(())
    }
}
