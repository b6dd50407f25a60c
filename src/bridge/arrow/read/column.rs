//! One column of a table, and the way from some of its rows to their shape and their elements.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int32Type, Int64Type, UInt64Type};
use arrow_schema::DataType;

use super::allowance::Allowance;
use super::column_type::{ColumnType, Kind};
use super::fill::filled;
use super::leaf::Leaf;
use super::lists::{Descent, in_row, refuse_nulls};
use super::nulls::whole_items;
use super::table::{Chunks, Sizes, Table};
use crate::base::{
    Columns, Error, Expansion, Layout, Nulls, PerAxis, Result, error, locked, stated_shape,
};
use crate::bridge::arrow::in_column;
use crate::codec::Reading;
use crate::store::Region;
use crate::tensor::{Entry, Labels, WasColumn};

pub(in crate::bridge::arrow) struct Column {
    pub table: Arc<dyn Table>,
    index: usize,
    name: String,
    pub column_type: ColumnType,
    /// The expansion counts bytes that views repeat, and the allowance those that decompression makes.
    pub expansion: Expansion,
    pub allowance: Arc<Allowance>,
    has_views: bool,
    /// What to put in the place of a null.
    pub fill: Option<String>,
    count: Mutex<RowCount>,
}

/// The elements that a column has given, so that a second reading of them doesn't count again.
#[derive(Default)]
struct RowCount {
    rows: usize,
    bytes: usize,
    /// What the input stores, and what has been counted already.
    allowed: usize,
}

impl Column {
    pub fn open(
        table: Arc<dyn Table>,
        allowance: Arc<Allowance>,
        index: usize,
        name: &str,
        column_type: ColumnType,
        is_filled: bool,
        Reading { expansion, options, .. }: &Reading,
    ) -> Result<Self> {
        let fill = match &options.nulls {
            Nulls::Fill(value) if is_filled => Some(value.clone()),
            _ => None,
        };
        let Sizes { stored, inflated, has_views } = table.sizes(index)?;
        allowance.add(stored, inflated)?;
        let count = Mutex::new(RowCount { allowed: stored.max(inflated), ..RowCount::default() });
        Ok(Self {
            table,
            index,
            name: name.into(),
            column_type,
            expansion: expansion.clone(),
            allowance,
            has_views,
            fill,
            count,
        })
    }

    pub fn chunks(&self) -> Box<dyn Chunks> {
        Arc::clone(&self.table).chunks(self.index)
    }

    pub fn will_read(&self, rows: Range<usize>) {
        self.table.will_read(self.index, rows);
    }

    /// The bytes of all its elements, if they are of a fixed width and need no decoding.
    pub fn stored_values(&self) -> Option<Region<'static>> {
        self.column_type.dtype.width().and_then(|_| self.table.stored_values(self.index))
    }

    pub fn locate(&self, error: Error) -> Error {
        in_column(error, &self.name)
    }

    /// Counts the bytes that these rows take as elements, and gives those of all rows so far.
    pub fn count(&self, rows: Range<usize>, bytes: usize) -> Result<usize> {
        let mut count = locked(&self.count);
        if rows.start < count.rows {
            match self.has_views {
                true => self.expansion.limits.check_expansion(count.allowed, bytes)?,
                false => self.allowance.check(count.allowed, bytes)?,
            }
            return Ok(bytes);
        }
        let bytes = count.bytes.saturating_add(bytes);
        match self.has_views {
            true => self.expansion.add(count.allowed, bytes)?,
            false => self.allowance.add(count.allowed, bytes)?,
        }
        *count = RowCount { rows: rows.end, bytes, allowed: count.allowed.max(bytes) };
        Ok(bytes)
    }

    /// A descent that knows what the column's type and metadata tell.
    pub fn descent(&self) -> Descent {
        let ColumnType { kind, extension, lists, .. } = &self.column_type;
        let elements = extension.shape.iter().flatten().copied().fold(1, usize::saturating_mul);
        let lens = match (kind, &extension.uniform_shape) {
            (Kind::Nested, Some(sizes)) if sizes.len() == lists.len() => sizes.clone(),
            (Kind::FixedShape, _) if lists == &[None] => vec![Some(elements)],
            _ => lists.clone(),
        };
        let is_stated = !matches!(kind, Kind::Plain | Kind::SparkVector);
        Descent { lens, is_stated, takes_null_elements: false, limits: self.expansion.limits }
    }

    /// The elements of these rows, the first of which has this number. They count from position 0.
    pub fn leaf(&self, rows: &ArrayRef, first_row: usize, descent: &mut Descent) -> Result<Leaf> {
        let lists = match self.column_type.kind {
            Kind::VariableShape => child(rows, "data", first_row)?,
            Kind::SparkVector => dense_values(rows, first_row)?,
            _ => rows,
        };
        let dtype = self.column_type.dtype;
        let array = match self.fill.as_ref().filter(|_| whole_items(lists).is_some()) {
            Some(value) => filled(lists, first_row, descent, dtype, value)?,
            None => descent.leaf(lists, first_row)?,
        };
        Ok(Leaf { array, dtype, first: 0 })
    }

    /// A descent that knows the lengths of the first lists that are not null, if there are any.
    pub fn learned_descent(&self) -> Result<Descent> {
        let (mut descent, mut chunks, mut row) = (self.descent(), self.chunks(), 0);
        while row < self.table.rows() && !descent.is_known() {
            let (first, chunk) = chunks.containing(row)?;
            let of_vectors = chunk.as_struct_opt().and_then(|spark| spark.column_by_name("values"));
            descent.learn(of_vectors.unwrap_or(&chunk));
            row = first + chunk.len();
        }
        Ok(descent)
    }

    /// The shape in which a row's elements lie, once a descent has found its lists. A variable-shape
    /// column needs the `row` itself.
    pub fn row_shape(
        &self,
        descent: &Descent,
        row: Option<&ArrayRef>,
        number: usize,
    ) -> Result<Vec<usize>> {
        let shape = match (self.column_type.kind, row) {
            (Kind::VariableShape, Some(row)) => self.stated_shape(row, number)?,
            (Kind::FixedShape, _) => (self.column_type.extension.shape.clone())
                .ok_or_else(|| error!(Malformed, "the tensor metadata has no shape"))?,
            _ => return Ok(descent.shape()),
        };
        let elements = Layout::row_major(shape.as_slice().into(), 1)?.element_count();
        let stored = descent.shape().into_iter().fold(1, usize::saturating_mul);
        // Lists that have no rows have no length.
        if stored != elements && (self.table.rows() > 0 || stored > 0) {
            let error = error!(
                Malformed,
                "the shape {shape:?} has {elements} elements, but the list has {stored}"
            );
            return Err(in_row(error, number));
        }
        Ok(shape)
    }

    fn stated_shape(&self, row: &ArrayRef, number: usize) -> Result<Vec<usize>> {
        let sizes = Descent { lens: vec![None], ..self.descent() }
            .leaf(child(row, "shape", number)?, number)?;
        let shape = match sizes.data_type() {
            DataType::Int32 => {
                stated_shape(sizes.as_primitive::<Int32Type>().values().iter().copied())
            }
            DataType::UInt64 => {
                stated_shape(sizes.as_primitive::<UInt64Type>().values().iter().copied())
            }
            _ => stated_shape(sizes.as_primitive::<Int64Type>().values().iter().copied()),
        };
        shape.map(PerAxis::into_vec).map_err(|error| in_row(error, number))
    }

    /// A tensor whose rows have this physical shape. `first_axis` is the number of rows and the
    /// name of their axis, unless it is one row.
    pub fn entry(
        &self,
        first_axis: Option<(usize, &str)>,
        row_shape: &[usize],
        mut labels: Labels,
    ) -> Result<Entry> {
        let ColumnType { extension, dtype, .. } = &self.column_type;
        let (order, leading) = (extension.order(row_shape)?, usize::from(first_axis.is_some()));
        let is_tensor_type =
            matches!(self.column_type.kind, Kind::FixedShape | Kind::VariableShape);
        let style = if is_tensor_type { Columns::Tensor } else { Columns::List };
        labels.column = Some(WasColumn { style, rows: first_axis.map(|(rows, _)| rows) });
        let names = order.iter().map(|axis| extension.dim_name(*axis));
        labels.dim_names = first_axis.map(|(_, name)| name).into_iter().chain(names).collect();
        let shape = first_axis.map(|(rows, _)| rows).into_iter().chain(row_shape.iter().copied());
        let order: PerAxis<usize> =
            (0..leading).chain(order.iter().map(|axis| axis + leading)).collect();
        let layout = Entry::new(*dtype, shape.collect())?.layout.permuted(&order)?;
        Ok(Entry { dtype: *dtype, layout, labels: labels.shared() })
    }
}

fn child<'r>(rows: &'r ArrayRef, name: &str, first_row: usize) -> Result<&'r ArrayRef> {
    refuse_nulls(rows).map_err(|(error, row)| in_row(error, first_row + row))?;
    let child = rows.as_struct_opt().and_then(|rows| rows.column_by_name(name));
    child.ok_or_else(|| error!(Malformed, "the rows have no {name}"))
}

fn dense_values(vectors: &ArrayRef, first_row: usize) -> Result<&ArrayRef> {
    const DENSE: i8 = 1;
    let kinds = child(vectors, "type", first_row)?.as_primitive::<Int8Type>();
    match kinds.iter().position(|kind| kind != Some(DENSE)) {
        Some(row) => {
            Err(in_row(error!(Unsupported, "the Spark vector is sparse"), first_row + row))
        }
        None => child(vectors, "values", first_row),
    }
}
