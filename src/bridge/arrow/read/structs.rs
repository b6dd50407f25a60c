//! The fields of a struct column as columns of their own, named `COLUMN.FIELD`.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Fields};

use super::column_type::is_spark_vector;
use super::table::{Chunks, Table};
use crate::base::{Result, error};
use crate::bridge::arrow::{STRUCT_COLUMN, malformed, types};
use crate::codec::no_member;
use crate::store::Region;

/// For each column that is listed: the stored column, and the children that lead down from it.
pub(super) struct Flattening(Vec<(usize, Vec<usize>)>);

impl Flattening {
    pub fn of(stored: &Fields) -> (Fields, Arc<Self>) {
        let (mut fields, mut places) = (Vec::new(), Vec::new());
        for (index, column) in stored.iter().enumerate() {
            let mut to_come = vec![(Arc::clone(column), Vec::new())];
            while let Some((field, path)) = to_come.pop() {
                let Some(children) = plain_children(&field) else {
                    fields.push(field);
                    places.push((index, path));
                    continue;
                };
                to_come.extend(children.iter().enumerate().rev().map(|(number, child)| {
                    let child = types::with_key(child, STRUCT_COLUMN, column.name());
                    let name = format!("{}.{}", field.name(), child.name());
                    (Arc::new(child.with_name(name)), [path.as_slice(), &[number]].concat())
                }));
            }
        }
        (fields.into(), Arc::new(Self(places)))
    }

    /// The stored column that is all of this one, unless that is a struct.
    pub fn stored_index(&self, column: usize) -> Option<usize> {
        self.0.get(column).filter(|(_, path)| path.is_empty()).map(|(index, _)| *index)
    }

    pub fn apply(self: &Arc<Self>, stored: Arc<dyn Table>) -> Arc<dyn Table> {
        if self.0.iter().all(|(_, path)| path.is_empty()) {
            return stored;
        }
        let is_counted = self.0.iter().map(|_| AtomicBool::new(false)).collect();
        Arc::new(Flattened { stored, places: Arc::clone(self), is_counted })
    }
}

/// The fields of a struct that is no tensor type.
fn plain_children(field: &Field) -> Option<&Fields> {
    let DataType::Struct(children) = field.data_type() else { return None };
    let is_tensor = field.extension_type_name().is_some() || is_spark_vector(field.data_type());
    (!is_tensor && !children.is_empty()).then_some(children)
}

struct Flattened {
    stored: Arc<dyn Table>,
    places: Arc<Flattening>,
    /// Whether a stored struct's expansion has been given, which its fields must not count again.
    is_counted: Vec<AtomicBool>,
}

impl Table for Flattened {
    fn rows(&self) -> usize {
        self.stored.rows()
    }

    fn sizes(&self, column: usize) -> Result<(usize, usize)> {
        let (index, path) = self.places.0.get(column).ok_or_else(no_member)?;
        let (stored, inflated) = self.stored.sizes(*index)?;
        let is_counted = self
            .is_counted
            .get(*index)
            .is_some_and(|counted| counted.swap(true, Ordering::Relaxed));
        Ok((if is_counted && !path.is_empty() { inflated } else { stored }, inflated))
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        let (index, path) = self.places.0.get(column).cloned().unwrap_or_default();
        Box::new(FieldChunks { of_struct: Arc::clone(&self.stored).chunks(index), path })
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        if let Some((index, _)) = self.places.0.get(column) {
            self.stored.will_read(*index, rows);
        }
    }

    fn stored_values(&self, column: usize) -> Option<Region<'static>> {
        self.stored.stored_values(self.places.stored_index(column)?)
    }

    fn is_in_memory(&self) -> bool {
        self.stored.is_in_memory()
    }

    fn is_slow_to_read(&self) -> bool {
        self.stored.is_slow_to_read()
    }
}

struct FieldChunks {
    of_struct: Box<dyn Chunks>,
    path: Vec<usize>,
}

impl Chunks for FieldChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let (first, chunk) = self.of_struct.containing(row)?;
        Ok((first, self.path.iter().try_fold(chunk, |parent, number| child(&parent, *number))?))
    }
}

/// A field is null wherever its struct is.
fn child(parent: &ArrayRef, number: usize) -> Result<ArrayRef> {
    let child = parent.as_struct_opt().and_then(|parent| parent.columns().get(number));
    let child = child.ok_or_else(|| error!(Malformed, "the struct lacks a field"))?;
    if parent.null_count() == 0 || child.data_type().is_null() {
        return Ok(Arc::clone(child));
    }
    let nulls = NullBuffer::union(parent.nulls(), child.nulls());
    Ok(make_array(child.to_data().into_builder().nulls(nulls).build().map_err(malformed)?))
}
