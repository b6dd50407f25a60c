//! From the footer's schema to the columns that are listed. Each is described by itself, so that one that
//! arrow-rs has no type for blocks no other, and the time to read one doesn't grow with the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::LogicalType;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::super::damaged;
use super::footer::hash_path;
use crate::base::{Result, error};
use crate::bridge::arrow::read::structs::{self, FlatField};
use crate::bridge::arrow::{TYPE_LEFT_OUT, UNSUPPORTED, types, without_panic};
use crate::store::locked;
use crate::tensor::Metadata;

/// The parts of a table may give one name a few types, as when a column has only nulls in some.
const MAX_TYPES_A_NAME: usize = 4;

/// A stored column that is no struct, or a field of one that is.
pub(super) struct Column {
    pub field: FieldRef,
    /// The schema of a file that has nothing else, and the type that the crate is to read from that.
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
    let column = |(flat, stored): (FlatField, TypePtr)| {
        let (schema, depth) = (Arc::new(alone(&stored)?), flat.path.len());
        let hash = |leaf: &ColumnDescPtr| {
            leaf.path().parts().iter().fold(0, |parent, name| hash_path(parent, name.as_bytes()))
        };
        let field = match has_lost_type(&stored) {
            true => Arc::new(types::with_key(&flat.field, TYPE_LEFT_OUT, "")),
            false => flat.field,
        };
        let (read_as, paths) =
            (as_it_is_read(&flat.alone), schema.columns().iter().map(hash).collect());
        Ok(Arc::new(Column { field, schema, read_as, depth, paths }))
    };
    structs::flatten(&field).into_iter().zip(each_field_alone(stored, &field)).map(column).collect()
}

fn field_of(stored: &TypePtr, hint: Option<&FieldRef>) -> Result<FieldRef> {
    if let Some(why) = hint.and_then(|hint| hint.metadata().get(UNSUPPORTED)) {
        return Err(error!(Unsupported, "{why}"));
    }
    let hint = hint.map(|hint| encode_arrow_schema(&Schema::new([Arc::clone(hint)])));
    let entries = hint.map(|hint| vec![KeyValue::new(ARROW_SCHEMA_META_KEY.into(), hint)]);
    let schema = parquet_to_arrow_schema(&alone(stored)?, entries.as_ref()).map_err(damaged)?;
    let field = schema.fields().first().cloned();
    field.ok_or_else(|| error!(Unsupported, "it is a group without columns"))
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
    use LogicalType::{Float16, Integer, List, Map, String};
    !matches!(
        stored.get_basic_info().logical_type_ref(),
        None | Some(List | Map | String | Float16 | Integer { .. })
    ) || (stored.is_group() && stored.get_fields().iter().any(|child| has_lost_type(child)))
}

/// The schema of a file that has only this column.
fn alone(column: &TypePtr) -> Result<SchemaDescriptor> {
    let root = Type::group_type_builder("schema").with_fields(vec![Arc::clone(column)]).build();
    Ok(SchemaDescriptor::new(root.map_err(damaged)?.into()))
}

/// Plain lists, whose lengths we check; and views, so that a dictionary's strings are not copied
/// before their total is known.
fn as_it_is_read(field: &FieldRef) -> FieldRef {
    fn read_type(data_type: &DataType) -> DataType {
        match (data_type, types::item_of(data_type)) {
            (_, Some(item)) => DataType::LargeList(as_it_is_read(item)),
            (DataType::Struct(children), _) => {
                DataType::Struct(children.iter().map(as_it_is_read).collect())
            }
            (DataType::Dictionary(_, values), _) => read_type(values),
            (DataType::Utf8 | DataType::LargeUtf8, _) => DataType::Utf8View,
            (DataType::Binary | DataType::LargeBinary, _) => DataType::BinaryView,
            (other, _) => other.clone(),
        }
    }
    Arc::new(Field::new(field.name(), read_type(field.data_type()), field.is_nullable()))
}
