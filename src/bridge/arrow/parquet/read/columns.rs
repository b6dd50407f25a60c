//! From the footer's schema to the columns that are listed. Each is described by itself, so that one that
//! arrow-rs has no type for blocks no other, and the time to read one doesn't grow with the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{
    ColumnDescPtr, ColumnDescriptor, SchemaDescPtr, SchemaDescriptor, Type, TypePtr,
};

use super::super::{damaged, schema_of};
use super::footer::hash_path;
use crate::base::{Result, error};
use crate::bridge::arrow::read::structs::{self, FlatField};
use crate::bridge::arrow::{TYPE_LEFT_OUT, UNSUPPORTED, types, without_panic};
use crate::store::locked;
use crate::tensor::Metadata;

/// The parts of a table may give one name a few types, as when a column has only nulls in some.
const MAX_TYPES_A_NAME: usize = 4;
const INT96_BYTES: i32 = 12;

/// A stored column that is no struct, or a field of one that is.
#[derive(Clone)]
pub(in crate::bridge::arrow::parquet) struct Column {
    pub flat: FlatField,
    /// Whether the footer has an Arrow schema.
    pub has_hint: bool,
    /// The schema of a file that has only this column, and the field that the crate is to read it as.
    pub schema: SchemaDescPtr,
    pub read_as: FieldRef,
    /// The number of structs that it lies in.
    pub depth: usize,
    /// The [hash](hash_path) of each leaf's path.
    pub paths: Vec<u32>,
}

impl Column {
    pub fn leaves(&self) -> &[ColumnDescPtr] {
        self.schema.columns()
    }

    /// The same column, read within its structs and with its dictionaries.
    pub fn kept(&self) -> Self {
        Self { read_as: as_it_is_read(&self.flat.alone, true).into(), depth: 0, ..self.clone() }
    }

    /// As [`kept`](Self::kept), with each leaf read as its physical type. So no value is converted, whatever it means.
    pub fn physical(&self) -> Result<Self> {
        let schema = Arc::new(alone(&without_meaning(self.stored_type())?)?);
        let read_as = as_it_is_read(&self.physical_field(), true).into();
        Ok(Self { schema, read_as, depth: 0, ..self.clone() })
    }

    /// The field within its structs, with the types of [`physical`](Self::physical).
    pub fn physical_field(&self) -> Field {
        let mut leaves = self.leaves().iter();
        types::map_leaves(&self.flat.alone, &mut |field| {
            let Some(leaf) = leaves.next() else { return field.clone() };
            let data_type = match (leaf.physical_type(), field.data_type()) {
                (Physical::BOOLEAN, _) => DataType::Boolean,
                (Physical::INT32, _) => DataType::Int32,
                (Physical::INT64, _) => DataType::Int64,
                (Physical::FLOAT, _) => DataType::Float32,
                (Physical::DOUBLE, _) => DataType::Float64,
                (Physical::BYTE_ARRAY, DataType::Dictionary(keys, _)) => {
                    DataType::Dictionary(keys.clone(), DataType::Binary.into())
                }
                (Physical::BYTE_ARRAY, _) => DataType::Binary,
                (Physical::INT96, _) => DataType::FixedSizeBinary(INT96_BYTES),
                (Physical::FIXED_LEN_BYTE_ARRAY, _) => {
                    DataType::FixedSizeBinary(leaf.type_length())
                }
            };
            Field::new(field.name(), data_type, field.is_nullable())
        })
    }

    /// Its type in the file, within its structs.
    pub fn stored_type(&self) -> &Type {
        self.schema
            .root_schema()
            .get_fields()
            .first()
            .map_or(self.schema.root_schema(), Arc::as_ref)
    }
}

/// The stored columns that files have had so far, by their names.
#[derive(Default)]
pub(super) struct KnownColumns(Mutex<HashMap<String, Vec<Known>>>);

struct Known {
    stored: TypePtr,
    hint: Option<FieldRef>,
    columns: Vec<Arc<Column>>,
}

impl KnownColumns {
    /// `hints` are the fields of the footer's Arrow schema, if it has one.
    pub fn columns(&self, stored: &[TypePtr], hints: &[FieldRef]) -> Result<Vec<Arc<Column>>> {
        let (mut known, mut all) = (locked(&self.0), Vec::new());
        for (index, stored) in stored.iter().enumerate() {
            let (hint, of_name) =
                (hints.get(index), known.entry(stored.name().into()).or_default());
            let is_same = |other: &&Known| other.stored == *stored && other.hint.as_ref() == hint;
            if let Some(same) = of_name.iter().find(is_same) {
                all.extend_from_slice(&same.columns);
                continue;
            }
            let columns = without_panic(|| columns_of(stored, hint))?;
            all.extend_from_slice(&columns);
            of_name.truncate(MAX_TYPES_A_NAME - 1);
            of_name.insert(0, Known { stored: Arc::clone(stored), hint: hint.cloned(), columns });
        }
        all.shrink_to_fit();
        Ok(all)
    }
}

fn columns_of(stored: &TypePtr, hint: Option<&FieldRef>) -> Result<Vec<Arc<Column>>> {
    let field = without_panic(|| field_of(stored, hint)).unwrap_or_else(|error| {
        let why = Metadata::from([(UNSUPPORTED.into(), error.reason())]);
        Arc::new(Field::new(stored.name(), DataType::Null, true).with_metadata(why))
    });
    let column = |(mut flat, stored): (FlatField, TypePtr)| {
        let (schema, depth) = (Arc::new(alone(&stored)?), flat.path.len());
        let hash = |leaf: &ColumnDescPtr| {
            leaf.path().parts().iter().fold(0, |parent, name| hash_path(parent, name.as_bytes()))
        };
        if has_lost_type(&stored) {
            flat.field = Arc::new(types::with_key(&flat.field, TYPE_LEFT_OUT, ""));
        }
        let (read_as, paths) =
            (as_it_is_read(&flat.alone, false).into(), schema.columns().iter().map(hash).collect());
        Ok(Arc::new(Column { flat, has_hint: hint.is_some(), schema, read_as, depth, paths }))
    };
    structs::flatten(&field).into_iter().zip(each_field_alone(stored, &field)).map(column).collect()
}

fn field_of(stored: &TypePtr, hint: Option<&FieldRef>) -> Result<FieldRef> {
    if let Some(why) = hint.and_then(|hint| hint.metadata().get(UNSUPPORTED)) {
        return Err(error!(Unsupported, "{why}"));
    }
    let schema = alone(stored)?;
    let mut leaves = schema.columns().iter();
    let entries = hint.map(|hint| {
        let hint = types::map_leaves(hint, &mut |field| match leaves.next() {
            Some(leaf) => as_stored(field, leaf),
            None => field.clone(),
        });
        vec![KeyValue::new(
            ARROW_SCHEMA_META_KEY.into(),
            encode_arrow_schema(&Schema::new(vec![hint])),
        )]
    });
    let schema = parquet_to_arrow_schema(&schema, entries.as_ref()).map_err(damaged)?;
    let field = schema.fields().first().cloned();
    field.ok_or_else(|| error!(Unsupported, "it is a group without columns"))
}

/// Corrects a field of the footer's Arrow schema, which describes the table as it was before it was written.
fn as_stored(hint: &Field, leaf: &ColumnDescriptor) -> Field {
    let stored_unit = match (leaf.converted_type(), leaf.logical_type_ref()) {
        (ConvertedType::TIMESTAMP_MILLIS, _) => Some(TimeUnit::Millisecond),
        (ConvertedType::TIMESTAMP_MICROS, _) => Some(TimeUnit::Microsecond),
        (_, Some(LogicalType::Timestamp { .. })) => Some(TimeUnit::Nanosecond),
        _ => None,
    };
    let data_type = match (types::value_type(hint.data_type()), stored_unit) {
        // The crate would pass over a hint of another unit, and so lose its zone.
        (DataType::Timestamp(unit, zone), Some(stored)) if *unit != stored => {
            DataType::Timestamp(stored, zone.clone())
        }
        // The crate keeps the order of a dictionary only for strings. Other categories would get a false one.
        (values, _)
            if hint.dict_is_ordered() == Some(true) && !types::is_text_or_binary(values) =>
        {
            values.clone()
        }
        _ => return hint.clone(),
    };
    hint.clone().with_data_type(data_type)
}

/// As [`structs::flatten`], for the stored type of this field.
fn each_field_alone(stored: &TypePtr, field: &Field) -> Vec<TypePtr> {
    let (Some(children), Type::GroupType { basic_info, fields }) =
        (structs::plain_children(field), stored.as_ref())
    else {
        return vec![Arc::clone(stored)];
    };
    let mut all = Vec::new();
    // The crate has no field for a group without leaves.
    for (stored, child) in fields.iter().filter(|stored| has_leaves(stored)).zip(children) {
        all.extend(each_field_alone(stored, child).into_iter().map(|only| {
            Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields: vec![only] })
        }));
    }
    all
}

fn has_leaves(stored: &Type) -> bool {
    stored.is_primitive() || stored.get_fields().iter().any(|child| has_leaves(child))
}

/// Whether it has a logical type that the crate drops.
fn has_lost_type(stored: &Type) -> bool {
    use LogicalType::*;
    !matches!(
        stored.get_basic_info().logical_type_ref(),
        None | Some(List | Map | String | Float16 | Integer { .. } | Unknown)
            | Some(Decimal { .. } | Date | Time { .. } | Timestamp { .. })
    ) || (stored.is_group() && stored.get_fields().iter().any(|child| has_lost_type(child)))
}

/// The schema of a file that has only this column.
fn alone(column: &TypePtr) -> Result<SchemaDescriptor> {
    schema_of(vec![Arc::clone(column)]).map_err(damaged)
}

/// The same type without what annotates its leaves. An INT96 is encoded as any twelve bytes are.
fn without_meaning(stored: &Type) -> Result<TypePtr> {
    Ok(Arc::new(match stored {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(|field| without_meaning(field)).collect::<Result<_>>()?,
        },
        Type::PrimitiveType { basic_info, physical_type, type_length, .. } => {
            let (physical_type, len) = match physical_type {
                Physical::INT96 => (Physical::FIXED_LEN_BYTE_ARRAY, INT96_BYTES),
                other => (*other, *type_length),
            };
            let leaf = Type::primitive_type_builder(stored.name(), physical_type).with_length(len);
            leaf.with_repetition(basic_info.repetition()).build().map_err(damaged)?
        }
    }))
}

/// The field with plain lists, whose lengths we check, and with views, so that a dictionary's strings are not copied
/// before their total is known.
fn as_it_is_read(field: &Field, keeps_dictionaries: bool) -> Field {
    use DataType::*;
    let child = |child: &Field| as_it_is_read(child, keeps_dictionaries);
    let with_type = |data_type| Field::new(field.name(), data_type, field.is_nullable());
    let dictionary = |values: DataType| Dictionary(Int32.into(), values.into());
    with_type(match (field.data_type(), types::item_of(field.data_type())) {
        (_, Some(item)) => LargeList(child(item).into()),
        (Dictionary(_, values), _) if keeps_dictionaries && types::is_text_or_binary(values) => {
            dictionary(if values.is_string() { Utf8 } else { Binary })
        }
        (Dictionary(_, values), _) => return child(&with_type(DataType::clone(values))),
        (Utf8 | LargeUtf8, _) => Utf8View,
        (Binary | LargeBinary, _) => BinaryView,
        (other, _) => types::map_children(other, child),
    })
}
