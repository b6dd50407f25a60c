//! Walks a message by its schema: it checks each offset, and notes where each tensor lies. It reads
//! no element.

use std::sync::Arc;

use bytes::Bytes;

use crate::base::{Error, PerAxis, Quoted, Result, WarningKind, Warnings, error, push, to_usize};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::bridge::flatbuffer_message::model::{
    Absent, FIRST_SLOT, Field, Model, Numbers, Object, Repeat, SLOT_LEN, Type, Union, width,
};
use crate::bridge::flatbuffer_message::path::{Path, is_index};
use crate::bridge::flatbuffers::schema::Tensor as TensorTable;
use crate::bridge::flatbuffers::table::{TableReader, Vector};
use crate::dtype::DType;
use crate::tensor::{Entry, Labels};

/// Offsets can share a table, so a few bytes can describe 2^40 fields. Each one that is looked for
/// counts this much toward the limit on a header, and each tensor the memory that it takes.
const FIELD_BYTES: usize = 8;
const NO_ELEMENTS: Vector = Vector { start: 0, len: 0 };

/// A tensor that the walk has found.
pub(super) struct Leaf {
    pub entry: Entry,
    pub place: Place,
}

pub(super) enum Place {
    /// The span of fixed-width elements starts at this byte.
    At(u64),
    /// The schema has the number or the string.
    Default(Bytes),
    String(Vector),
    Strings(Vec<Vector>),
    /// The `cells` of a Tensor whose elements vary in length.
    Packed(Vector),
    /// The tensor can't be read, but the others can.
    Refused(Error),
}

pub(super) struct Walk<'s, 'w, 'a> {
    pub model: &'s Model,
    pub reader: &'w mut TableReader<'a>,
    pub leaves: &'w mut Vec<Leaf>,
    pub warnings: &'w mut Warnings,
    /// How often it has entered a table.
    pub visits: u64,
}

impl Walk<'_, '_, '_> {
    /// Walks the FlatBuffer whose root the offset at this position points at.
    pub fn root(&mut self, object: &Object, offset: u64, path: &Path<'_>) -> Result<()> {
        let table = self.follow(offset, OFFSET_LEN)?;
        self.table(object, table, path)
    }

    fn table(&mut self, object: &Object, table: u64, path: &Path<'_>) -> Result<()> {
        path.check_depth()?;
        self.visits += 1;
        self.reader.count(FIELD_BYTES * (1 + object.fields.len()))?;
        let (vtable, vtable_len) = self.reader.vtable(table)?;
        if !table.is_multiple_of(4)
            || vtable_len < FIRST_SLOT as u64
            || (vtable | vtable_len) % 2 == 1
        {
            return Err(error!(Malformed, "an offset points at no table").at_byte(table));
        }
        if object.is_tensor() && self.has_its_elements(table)? {
            return self.tensor(table, path);
        }
        for field in &object.fields {
            let path = Path::Field(path, &field.name);
            let walked = match self.reader.field(table, field.offset as u16)? {
                Some(position) => self.field(field, table, position, &path),
                None => self.absent(field, &path),
            };
            walked.map_err(|error| path.locate(error))?;
        }
        let last_slot = FIRST_SLOT + SLOT_LEN * object.fields.len() - SLOT_LEN;
        if self.reader.has_field_after(table, last_slot as u16)? {
            self.leave_out(format!("a field of {} that the schema lacks", object.name));
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, table: u64, position: u64, path: &Path<'_>) -> Result<()> {
        let tag_slot = (field.offset - SLOT_LEN) as u16;
        match (&field.kind, field.repeat) {
            (Type::Number(dtype), Repeat::One) => {
                self.reader.claim(position, width(*dtype) as u64)?;
                self.add(Entry::new(*dtype, PerAxis::new())?, Place::At(position), path)
            }
            (Type::Struct(_), Repeat::One) => self.value(&field.kind, position, path),
            (Type::Union(union), Repeat::One) => {
                let tag = self.reader.scalar(table, tag_slot, width(union.tag))?;
                self.member(union, tag, position, path)
            }
            (kind, Repeat::One) => {
                let target = self.follow(position, field.offset_len)?;
                self.untagged(kind, target, path)
            }
            (kind, _) => {
                let target = self.follow(position, field.offset_len)?;
                let vector = self.vector(target, field.length_len, self.model.size_of(kind).0)?;
                match kind {
                    Type::Union(union) => {
                        let tags =
                            self.reader.vector_or_none(table, tag_slot, width(union.tag) as u64)?;
                        self.members(union, tags, vector, path)
                    }
                    _ => self.elements(field, vector, path),
                }
            }
        }
    }

    fn absent(&mut self, field: &Field, path: &Path<'_>) -> Result<()> {
        let place = match &field.absent {
            Absent::Nothing => return Ok(()),
            Absent::Error => return Err(error!(Malformed, "it is required, and missing")),
            Absent::EmptyVector => return self.elements(field, NO_ELEMENTS, path),
            Absent::Default(bytes) => Place::Default(bytes.clone()),
            Absent::UnknownDefault => {
                Place::Refused(error!(Unsupported, "it has its default, which only the .fbs holds"))
            }
        };
        let dtype = if let Type::Number(dtype) = field.kind { dtype } else { DType::String };
        self.add(Entry::new(dtype, PerAxis::new())?, place, path)
    }

    /// As [`value`](Self::value), but it warns of a table that gives no tensor. In a union, the tag shows such a table.
    fn untagged(&mut self, kind: &Type, position: u64, path: &Path<'_>) -> Result<()> {
        let before = self.leaves.len();
        self.value(kind, position, path)?;
        if self.leaves.len() == before { self.leave_out_empty("table", path) } else { Ok(()) }
    }

    /// Walks the table, the struct or the string that lies at this position.
    fn value(&mut self, kind: &Type, position: u64, path: &Path<'_>) -> Result<()> {
        match kind {
            Type::Table(index) => self.table(self.model.object(*index), position, path),
            Type::String => {
                let string = self.string(position)?;
                self.add(Entry::new(DType::String, PerAxis::new())?, Place::String(string), path)
            }
            _ => {
                self.reader.claim(position, self.model.size_of(kind).0 as u64)?;
                self.numbers(kind, position, &[], path)
            }
        }
    }

    fn elements(&mut self, field: &Field, vector: Vector, path: &Path<'_>) -> Result<()> {
        let (len, mut offsets) = (to_usize(vector.len), vector.positions(OFFSET_LEN as u64));
        match (&field.kind, field.nested) {
            (Type::Table(_), _) | (_, Some(_)) if len == 0 => match field.absent {
                Absent::Nothing => self.leave_out_empty("vector", path),
                // Where it can't be absent, no tensors mean that it is empty.
                _ => Ok(()),
            },
            (_, Some(root)) => {
                let outer_len = self.reader.end_at(vector.start + vector.len);
                let table = self.follow(vector.start, OFFSET_LEN)?;
                self.untagged(&Type::Table(root), table, path)?;
                self.reader.end_at(outer_len);
                Ok(())
            }
            (Type::Number(_) | Type::Struct(_), _) => {
                let axis = (len, self.model.size_of(&field.kind).0);
                self.numbers(&field.kind, vector.start, &[axis], path)
            }
            (Type::String, _) => {
                self.reader.count(len.saturating_mul(size_of::<Vector>()))?;
                let mut strings = Vec::new();
                offsets.try_for_each(|offset| {
                    let target = self.follow(offset, OFFSET_LEN)?;
                    push(&mut strings, self.string(target)?)
                })?;
                self.add(
                    Entry::new(DType::String, [len][..].into())?,
                    Place::Strings(strings),
                    path,
                )
            }
            (kind, _) => offsets.enumerate().try_for_each(|(index, offset)| {
                let path = Path::Index { vector: path, index, len };
                let target = self.follow(offset, OFFSET_LEN)?;
                self.untagged(kind, target, &path).map_err(|error| path.locate(error))
            }),
        }
    }

    fn members(
        &mut self,
        union: &Union,
        tags: Vector,
        offsets: Vector,
        path: &Path<'_>,
    ) -> Result<()> {
        if tags.len != offsets.len {
            return Err(error!(Malformed, "it has {} unions and {} tags", offsets.len, tags.len));
        }
        let len = to_usize(tags.len);
        self.reader.count(len.saturating_mul(FIELD_BYTES))?;
        let pairs =
            tags.positions(width(union.tag) as u64).zip(offsets.positions(OFFSET_LEN as u64));
        for (index, (tag, offset)) in pairs.enumerate() {
            let tag = self.reader.number(tag, width(union.tag))?;
            self.member(union, tag, offset, &Path::Index { vector: path, index, len })?;
        }
        Ok(())
    }

    fn member(&mut self, union: &Union, tag: u64, offset: u64, path: &Path<'_>) -> Result<()> {
        if let Some(kind) = union.members.get(&tag) {
            let target = self.follow(offset, OFFSET_LEN)?;
            self.value(kind, target, path)?;
        } else if tag != 0 {
            self.leave_out(format!("member {tag} of a union, which the schema lacks"));
        }
        Ok(())
    }

    /// Adds the tensors of numbers or structs that are known to lie in the message.
    fn numbers(
        &mut self,
        kind: &Type,
        start: u64,
        axes: &[(usize, usize)],
        path: &Path<'_>,
    ) -> Result<()> {
        self.model.for_each_tensor(kind, 0, axes, path, &mut |numbers: Numbers, path| {
            let entry = Entry { dtype: numbers.dtype, layout: numbers.layout()?, labels: None };
            let offset = if entry.layout.span() == 0 { 0 } else { numbers.offset as u64 };
            self.add(entry, Place::At(start + offset), path)
        })
    }

    /// Whether a Tensor's elements are in the message. If they lie elsewhere, it is read like any other table.
    fn has_its_elements(&mut self, table: u64) -> Result<bool> {
        if self.reader.field(table, TensorTable::VT_CELLS)?.is_some() {
            return Ok(true);
        }
        let data = self.reader.field(table, TensorTable::VT_DATA)?;
        Ok(data.map_or(Ok(0), |data| self.reader.number(data + 8, 8))? == 0)
    }

    fn tensor(&mut self, table: u64, path: &Path<'_>) -> Result<()> {
        let carried = self.reader.tensor_at(table)?;
        let (mut entry, place) = match carried.description {
            Ok(description) => {
                let start = carried.cells_start + description.data.start as u64;
                let place = match description.entry.dtype.width() {
                    Some(_) => Place::At(start),
                    None => Place::Packed(Vector { start, len: description.data.len() as u64 }),
                };
                (description.entry, place)
            }
            Err(error) => {
                let labels = Labels { name: carried.member.name, ..Labels::default() }.shared();
                (Entry { labels, ..Entry::new(DType::U8, PerAxis::new())? }, Place::Refused(error))
            }
        };
        if entry.labels.is_none() {
            return self.add(entry, place, path);
        } else if entry.name().is_some() {
            // Giving its own name a place may copy metadata that many tensors share.
            self.reader.count(entry.label_bytes())?;
        }
        entry.relabel(|labels| self.rename(labels, path));
        self.keep(Leaf { entry, place })
    }

    /// Names a Tensor by its path. Its own name takes the place of an index, or else is metadata.
    fn rename(&mut self, labels: &mut Labels, path: &Path<'_>) {
        let name = match (path, labels.name.take()) {
            (Path::Root, own) => return labels.name = own,
            // A name such as "1" would be taken for another element's index.
            (Path::Index { vector, len, .. }, Some(own)) if !is_index(&own, *len) => {
                format!("{vector}.{own}")
            }
            (_, Some(own)) => {
                let metadata = Arc::make_mut(labels.metadata.get_or_insert_default());
                if *metadata.entry("name".into()).or_insert_with(|| own.to_string()) != *own {
                    self.leave_out(format!(
                        "the name {}, since the metadata has one",
                        Quoted(&own)
                    ));
                }
                path.to_string()
            }
            (_, None) => path.to_string(),
        };
        labels.set_name(Some(&name));
    }

    #[inline]
    fn add(&mut self, entry: Entry, place: Place, path: &Path<'_>) -> Result<()> {
        self.keep(Leaf { entry: Entry { labels: path.labels(), ..entry }, place })
    }

    #[inline]
    fn keep(&mut self, leaf: Leaf) -> Result<()> {
        let name_len = leaf.entry.name().map_or(0, str::len);
        self.reader.count(size_of::<Leaf>() + size_of::<Labels>() + name_len)?;
        push(self.leaves, leaf)
    }

    fn leave_out_empty(&mut self, kind: &str, path: &Path<'_>) -> Result<()> {
        let what = format!("the empty {kind} {path}");
        self.reader.count(what.len())?;
        self.leave_out(what);
        Ok(())
    }

    fn leave_out(&mut self, what: String) {
        self.warnings.add_about(WarningKind::PartLeftOut, [what]);
    }

    /// Where the offset at this position points.
    #[inline(always)]
    fn follow(&mut self, position: u64, offset_len: usize) -> Result<u64> {
        match self.word(position, offset_len)? {
            0 => Err(error!(Malformed, "an offset points at itself").at_byte(position)),
            offset => Ok(position.saturating_add(offset)),
        }
    }

    /// The elements of the vector whose length is at this position.
    #[inline(always)]
    fn vector(&mut self, position: u64, length_len: usize, element_len: usize) -> Result<Vector> {
        let len = self.word(position, length_len)?;
        if !position.is_multiple_of(4) {
            return Err(error!(Malformed, "an offset points at no vector").at_byte(position));
        }
        let start = position + length_len as u64;
        self.reader.claim(start, len.saturating_mul(element_len as u64))?;
        Ok(Vector { start, len })
    }

    fn string(&mut self, position: u64) -> Result<Vector> {
        let string = self.vector(position, OFFSET_LEN, 1)?;
        match self.reader.number(string.start + string.len, 1)? {
            0 => Ok(string),
            _ => Err(error!(Malformed, "a string has no NUL at its end").at_byte(position)),
        }
    }

    /// An offset or a length. A constant width makes the read one instruction.
    #[inline(always)]
    fn word(&mut self, position: u64, len: usize) -> Result<u64> {
        if len == 8 { self.reader.number(position, 8) } else { self.reader.number(position, 4) }
    }
}
