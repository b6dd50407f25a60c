//! Reads a `.bfbs`, which is a FlatBuffer of flatc's `reflection.fbs`. It is trusted no more than a
//! message: each index is checked, and the slots and the layouts must be those that the rules give.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::{MAX_BYTES, MAX_NAME_BYTES, constants, meanings};
use crate::base::{Error, Limits, Remedy, Result, Storage, error, to_usize};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::bridge::flatbuffer_message::model::{
    Absent, FIRST_SLOT, Field, Model, Object, Repeat, SLOT_LEN, Type, Union,
};
use crate::bridge::flatbuffers::table::TableReader;
use crate::dtype::DType;

/// The slots of `reflection.fbs` that we need, table by table.
#[rustfmt::skip]
mod slot {
    pub const NAME: u16 = 4;
    pub mod schema {
        pub const OBJECTS: u16 = 4; pub const ENUMS: u16 = 6; pub const IDENTIFIER: u16 = 8;
        pub const ROOT: u16 = 12; pub const FEATURES: u16 = 16;
    }
    pub mod object {
        pub const FIELDS: u16 = 6; pub const IS_STRUCT: u16 = 8; pub const ALIGNMENT: u16 = 10;
        pub const SIZE: u16 = 12;
    }
    pub mod field {
        pub const TYPE: u16 = 6; pub const ID: u16 = 8; pub const OFFSET: u16 = 10;
        pub const INTEGER: u16 = 12; pub const REAL: u16 = 14; pub const DEPRECATED: u16 = 16;
        pub const REQUIRED: u16 = 18; pub const KEY: u16 = 20; pub const ATTRIBUTES: u16 = 22;
        pub const OPTIONAL: u16 = 26; pub const OFFSET_64: u16 = 30;
    }
    pub mod kind {
        pub const BASE: u16 = 4; pub const ELEMENT: u16 = 6; pub const INDEX: u16 = 8;
        pub const LENGTH: u16 = 10;
    }
    pub mod enumeration {
        pub const VALUES: u16 = 6; pub const IS_UNION: u16 = 8; pub const TYPE: u16 = 10;
    }
    /// Of an enum's value, and of an attribute.
    pub const VALUE: u16 = 6;
    pub const MEMBER_TYPE: u16 = 10;
}

/// The codes of types. The numbers lie between the first two.
const UNION_TAG: u64 = 1;
const STRING: u64 = 13;
const VECTOR: u64 = 14;
const OBJECT: u64 = 15;
const UNION: u64 = 16;
const ARRAY: u64 = 17;
const VECTOR_64: u64 = 18;
const NUMBERS: [DType; 12] = {
    use DType::*;
    [U8, Bool, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64]
};
/// The feature of a schema in which a string or a vector has a default.
const HAS_LONG_DEFAULTS: u64 = 8;

/// Where the offset of the root lies, if these bytes are a `.bfbs`. No text has a NUL.
pub(super) fn root_offset(bytes: &[u8]) -> Option<u64> {
    let has_identifier = |start: &usize| bytes.get(start + 4..start + 8) == Some(b"BFBS");
    let start = [0, OFFSET_LEN].into_iter().find(has_identifier)?;
    bytes.split_at(start + 4).0.contains(&0).then_some(start as u64)
}

pub(super) fn read(bytes: &[u8], root_offset: u64) -> Result<Model> {
    let limits = Limits::new().header_bytes(4 * MAX_BYTES as u64);
    let reader = TableReader::new(Storage::from(bytes).into(), limits);
    let (objects, by_name, unions) = Default::default();
    let mut schema = Reflection { reader, objects, by_name, unions, has_long_defaults: false };
    schema.model(root_offset).map_err(|error| error.without_remedy(Remedy::RaiseHeaderBytes))
}

struct Reflection<'b> {
    reader: TableReader<'b>,
    /// The table or the struct that each index stands for.
    objects: Vec<Type>,
    by_name: HashMap<String, usize>,
    /// By the index of their enums.
    unions: HashMap<usize, Type>,
    has_long_defaults: bool,
}

fn damaged(fault: &str) -> Error {
    error!(Malformed, "the binary schema is damaged: {fault}")
}

impl Reflection<'_> {
    fn model(&mut self, root_offset: u64) -> Result<Model> {
        let schema = self.reader.follow(root_offset)?;
        let features = self.reader.scalar(schema, slot::schema::FEATURES, 8)?;
        self.has_long_defaults = features & HAS_LONG_DEFAULTS != 0;
        let tables = self.tables(schema, slot::schema::OBJECTS)?;
        for (index, table) in tables.iter().enumerate() {
            let (name, is_struct) =
                (self.name(*table)?, self.flag(*table, slot::object::IS_STRUCT)?);
            self.objects.push(if is_struct { Type::Struct(index) } else { Type::Table(index) });
            self.by_name.insert(name, index);
        }
        for (index, table) in self.tables(schema, slot::schema::ENUMS)?.into_iter().enumerate() {
            if self.flag(table, slot::enumeration::IS_UNION)? {
                let union = self.union(table)?;
                self.unions.insert(index, union);
            }
        }
        let objects = tables.iter().map(|table| self.object(*table)).collect::<Result<_>>()?;
        let root = self.reader.table(schema, slot::schema::ROOT)?;
        let root = root.map(|root| self.name(root).and_then(|name| self.table_named("", &name)));
        let identifier = self.reader.text(schema, slot::schema::IDENTIFIER)?;
        let identifier = identifier.as_bytes().try_into().ok();
        let mut model = Model { objects, root: root.transpose()?, identifier };
        self.check_layouts(&mut model, &tables)?;
        Ok(model)
    }

    /// Lays the structs out by the rules, and compares that with what the schema states.
    fn check_layouts(&mut self, model: &mut Model, tables: &[u64]) -> Result<()> {
        let offsets =
            |object: &Object| Vec::from_iter(object.fields.iter().map(|f| f.offset as u16));
        let stated = Vec::from_iter(model.objects.iter().map(offsets));
        for (index, (table, stated)) in tables.iter().zip(stated).enumerate() {
            model.lay_out(index, 0).map_err(damaged)?;
            let (object, size) =
                (model.object(index), self.reader.scalar(*table, slot::object::SIZE, 4)?);
            if object.is_struct && (offsets(object), object.size as u64) != (stated, size) {
                return Err(damaged("a struct's fields are not where they belong"));
            }
        }
        Ok(())
    }

    fn union(&mut self, table: u64) -> Result<Type> {
        let tag = match self.type_at(table, slot::enumeration::TYPE)? {
            (Type::Number(tag), Repeat::One, _) if tag.is_integer() => tag,
            _ => return Err(damaged("a union's tag is no integer")),
        };
        let mut members = BTreeMap::new();
        for member in self.tables(table, slot::enumeration::VALUES)? {
            let key = Union::key(tag, self.reader.scalar(member, slot::VALUE, 8)?);
            if key == 0 {
                continue;
            }
            match self.type_at(member, slot::MEMBER_TYPE)? {
                (kind @ (Type::Table(_) | Type::Struct(_) | Type::String), Repeat::One, _) => {
                    members.insert(key, kind)
                }
                _ => return Err(damaged("a union's member is no table, struct or string")),
            };
        }
        Ok(Type::Union(Arc::new(Union { tag, members })))
    }

    fn object(&mut self, table: u64) -> Result<Object> {
        let (name, is_struct) = (self.name(table)?, self.flag(table, slot::object::IS_STRUCT)?);
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let mut by_id = Vec::new();
        for field in self.tables(table, slot::object::FIELDS)? {
            by_id.push((self.reader.scalar(field, slot::field::ID, 2)?, field));
        }
        by_id.sort_unstable();
        let mut fields = Vec::new();
        for (_, table) in by_id {
            let Some(field) = self.field(table, namespace, is_struct)? else { continue };
            fields.extend(field.tag(self.flag(table, slot::field::DEPRECATED)?));
            fields.push(field);
        }
        let mut names = HashSet::new();
        for (id, field) in fields.iter().enumerate() {
            let has_its_slot = is_struct || field.offset == FIRST_SLOT + SLOT_LEN * id;
            if !has_its_slot
                || field.name.as_str().contains('.')
                || !names.insert(field.name.as_str())
            {
                return Err(damaged("a field has a wrong slot or name"));
            }
        }
        let alignment =
            if is_struct { self.reader.scalar(table, slot::object::ALIGNMENT, 4)? } else { 1 };
        let alignment = constants::alignment(alignment.into()).map_err(damaged)?;
        Ok(Object::new(name, is_struct, fields, alignment))
    }

    /// It gives nothing for a union's tag, which follows from the union.
    fn field(&mut self, table: u64, namespace: &str, is_in_struct: bool) -> Result<Option<Field>> {
        let (kind, repeat, [base, element]) = self.type_at(table, slot::field::TYPE)?;
        if element == UNION_TAG {
            return Ok(None);
        }
        let offset = self.reader.scalar(table, slot::field::OFFSET, 2)? as usize;
        let mut field = Field::new(&self.name(table)?, kind, repeat, offset);
        field.is_key = self.flag(table, slot::field::KEY)?;
        if base == VECTOR_64 {
            (field.offset_len, field.length_len) = (8, 8);
        } else if self.flag(table, slot::field::OFFSET_64)? {
            field.offset_len = 8;
        }
        for attribute in self.tables(table, slot::field::ATTRIBUTES)? {
            let key = self.reader.text(attribute, slot::NAME)?;
            let value = self.reader.text(attribute, slot::VALUE)?;
            if key == "nested_flatbuffer" {
                field.nested = Some(self.table_named(namespace, &value)?);
            } else if key == "force_align" {
                field.alignment =
                    constants::alignment(value.parse().unwrap_or(0)).map_err(damaged)?;
            }
        }
        if !is_in_struct && !self.flag(table, slot::field::DEPRECATED)? {
            field.absent = self.absent(table, &field)?;
        }
        field.fault(is_in_struct).map_or(Ok(Some(field)), |fault| Err(damaged(fault)))
    }

    fn absent(&mut self, table: u64, field: &Field) -> Result<Absent> {
        if self.flag(table, slot::field::REQUIRED)? {
            return Ok(Absent::Error);
        } else if self.flag(table, slot::field::OPTIONAL)? {
            return Ok(Absent::Nothing);
        }
        let integer = self.reader.scalar(table, slot::field::INTEGER, 8)?;
        let real = f64::from_bits(self.reader.scalar(table, slot::field::REAL, 8)?);
        Ok(match (&field.kind, field.repeat) {
            (Type::Number(dtype), Repeat::One) if dtype.is_float() => Absent::real(*dtype, real),
            (Type::Number(DType::Bool), Repeat::One) => {
                Absent::number(DType::Bool, (integer != 0).into())
            }
            (Type::Number(dtype), Repeat::One) => Absent::number(*dtype, integer),
            // An old flatc calls nothing optional.
            _ if !self.has_long_defaults => Absent::Nothing,
            (_, Repeat::Vector) => Absent::EmptyVector,
            (Type::String, _) => Absent::UnknownDefault,
            _ => Absent::Nothing,
        })
    }

    /// The type in this slot, with the codes of all of it and of one element.
    fn type_at(&mut self, owner: u64, slot: u16) -> Result<(Type, Repeat, [u64; 2])> {
        let table = self.reader.table(owner, slot)?.ok_or_else(|| damaged("a type is missing"))?;
        let base = self.reader.scalar(table, slot::kind::BASE, 1)?;
        let repeat = match base {
            VECTOR | VECTOR_64 => Repeat::Vector,
            ARRAY => Repeat::Array(self.reader.scalar(table, slot::kind::LENGTH, 2)? as usize),
            _ => Repeat::One,
        };
        let element = match repeat {
            Repeat::One => base,
            _ => self.reader.scalar(table, slot::kind::ELEMENT, 1)?,
        };
        let index = self.reader.field(table, slot::kind::INDEX)?;
        let index = to_usize(index.map_or(Ok(u64::MAX), |index| self.reader.number(index, 4))?);
        let kind = match element {
            STRING => Some(Type::String),
            OBJECT => self.objects.get(index).cloned(),
            UNION => self.unions.get(&index).cloned(),
            code => NUMBERS.get(to_usize(code.wrapping_sub(UNION_TAG))).copied().map(Type::Number),
        };
        Ok((kind.ok_or_else(|| damaged("a type is unknown"))?, repeat, [base, element]))
    }

    fn table_named(&self, namespace: &str, name: &str) -> Result<usize> {
        let index = meanings(namespace, name).find_map(|name| self.by_name.get(&name));
        match index.and_then(|index| self.objects.get(*index)) {
            Some(Type::Table(index)) => Ok(*index),
            _ => Err(damaged("a root is no table of it")),
        }
    }

    /// The tables of a vector. Many vectors may share them, so each counts toward a limit.
    fn tables(&mut self, owner: u64, slot: u16) -> Result<Vec<u64>> {
        let vector = self.reader.vector_or_none(owner, slot, OFFSET_LEN as u64)?;
        self.reader.count(to_usize(vector.len).saturating_mul(size_of::<Field>()))?;
        vector.positions(OFFSET_LEN as u64).map(|offset| self.reader.follow(offset)).collect()
    }

    fn name(&mut self, table: u64) -> Result<String> {
        let name = self.reader.text(table, slot::NAME)?;
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
        if !is_plain || !(1..=2 * MAX_NAME_BYTES).contains(&name.len()) {
            return Err(damaged("a name is no identifier"));
        }
        Ok(name)
    }

    fn flag(&mut self, table: u64, slot: u16) -> Result<bool> {
        Ok(self.reader.scalar(table, slot, 1)? != 0)
    }
}
