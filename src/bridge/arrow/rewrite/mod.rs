//! A table to a table. The columns pass as Arrow arrays of any type, with their nulls, and only the elements of those
//! that change become tensors, a chunk at a time.
//!
//! [`plan`] decides what becomes of each column, and [`run`] gives the rows to a container's [`Rewriter`].

mod change;
mod descriptions;
mod fields;
mod plan;
mod rows;
mod run;
mod view;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, Schema};

use self::change::ColumnChange;
pub(crate) use self::descriptions::for_saved_dataset;
use self::rows::KeptRows;
pub(super) use self::rows::Window;
pub(super) use self::view::{Dictionary, Items, Values, View, misfit};
use super::ipc::rewrite::IpcRewriter;
pub(crate) use super::read::partition::NULL_PARTITION;
use super::read::{Holder, Table};
use super::{arrow_file, types};
use crate::base::{EncodeOptions, Limits, Result, check_cancelled};
use crate::codec::{Output, Spec};
use crate::ops::Cut;
use crate::store::Budget;
use crate::tensor::Metadata;

/// A conversion that is planned in full, but not yet written.
pub(crate) struct Rewrite {
    table: Arc<dyn Table>,
    /// What messages call the table.
    name: Option<Arc<str>>,
    pub(super) columns: Vec<KeptColumn>,
    metadata: Metadata,
    rows: KeptRows,
    /// What the slice takes of the rows, unless that is all.
    pub cut: Option<Cut>,
    /// The columns whose type only Parquet has, such as UUID.
    pub(super) parquet_types: Vec<String>,
    /// Whether [`pieces`](Self::pieces) of the rows can go to files of their own.
    can_be_parted: bool,
    /// About the bytes of a row, once it is decoded.
    row_bytes: usize,
    /// The bytes of the input, and those that a [`Meter`] has counted of the output.
    stored_len: usize,
    made_len: AtomicUsize,
    pub(super) limits: Limits,
    pub(super) budget: Budget,
}

/// A column of the output that is no struct, or a field of one that is.
pub(super) struct KeptColumn {
    /// Its number and its name in the input.
    source: usize,
    pub name: String,
    /// Its field within its structs, which have no other.
    pub field: Field,
    /// How many of those structs the column before it lies in too.
    pub shared_structs: usize,
    change: Option<ColumnChange>,
}

impl KeptColumn {
    pub fn is_changed(&self) -> bool {
        self.change.is_some()
    }
}

/// Gives the chunks of one column of a window to a function.
pub(super) type Feed<'f> = &'f mut dyn FnMut(&mut dyn FnMut(&ArrayRef) -> Result<()>) -> Result<()>;

/// What a container implements. Threads share it, and each encodes one column of one batch.
pub(super) trait Rewriter<'r>: Sized + Sync {
    /// What only the thread that writes has.
    type Writer;
    type Encoded: Send;

    fn start(
        rewrite: &'r Rewrite,
        options: &'r EncodeOptions,
        out: &mut Output<'_, '_>,
    ) -> Result<(Self, Self::Writer)>;

    /// The usual bytes of a batch.
    fn batch_bytes(&self) -> u64;

    /// Whether it can copy batches of this input, so that they had better stay as they are.
    fn keeps_batches(&self) -> bool {
        false
    }

    /// Whether it wants a column's values as Parquet stores them.
    fn is_physical(&self, _column: usize) -> bool {
        false
    }

    /// Whether it copies these rows of a column, and so needs none of them decoded.
    fn copies(&self, _column: usize, _rows: &Range<usize>) -> bool {
        false
    }

    fn encode(&self, column: usize, window: &Window, feed: Feed<'_>) -> Result<Self::Encoded>;

    /// Writes a batch. A column that it copies is `None`.
    fn write(
        &self,
        writer: &mut Self::Writer,
        window: &Window,
        columns: Vec<Option<Self::Encoded>>,
        out: &mut Output<'_, '_>,
    ) -> Result<()>;

    fn finish(&self, writer: Self::Writer, out: &mut Output<'_, '_>) -> Result<()>;
}

impl Rewrite {
    /// `spec` is a format of tables.
    pub fn write(
        &self,
        spec: &Spec,
        options: &EncodeOptions,
        out: &mut Output<'_, '_>,
    ) -> Result<()> {
        #[cfg(feature = "parquet")]
        if spec.name == super::parquet::SPEC.name {
            return self.run::<super::parquet::write::rewrite::ParquetRewriter<'_>>(options, out);
        }
        match spec.name == arrow_file::SPEC.name {
            true => self.run::<IpcRewriter<'_, true>>(options, out),
            false => self.run::<IpcRewriter<'_, false>>(options, out),
        }
    }

    /// The output's columns, and the fields of its structs: each by its name in the input and in the output.
    pub fn names(&self) -> impl Iterator<Item = [&str; 2]> {
        self.columns.iter().map(|column| [&*column.name, column.field.name()])
    }

    /// The name of a column that the plan for one `part` would write otherwise than this plan for the whole table does.
    /// `fills` tells whether a column's nulls are to be filled.
    pub fn unlike_column<'p>(
        &self,
        part: &'p Self,
        fills: impl Fn(&str) -> bool,
    ) -> Option<&'p str> {
        let own =
            HashMap::<_, _>::from_iter(self.columns.iter().map(|column| (&column.name, column)));
        let is_unlike = |other: &&KeptColumn| match own.get(&other.name) {
            Some(own) if other.field.data_type().is_null() => {
                fills(&own.name) && !own.field.data_type().is_null()
            }
            Some(own) => own.is_changed() && !types::are_alike(&own.field, &other.field),
            None => true,
        };
        part.columns.iter().find(is_unlike).map(|column| &*column.name)
    }

    /// The rows of the input, before any are left out.
    pub fn input_rows(&self) -> usize {
        self.table.rows()
    }

    /// Cuts the input's rows into at most `count` runs of about one length. None starts within a batch.
    pub fn pieces(&self, count: usize) -> Vec<Range<usize>> {
        let rows = self.table.rows();
        let step = rows.div_ceil(if self.can_be_parted { count.max(1) } else { 1 });
        let piece_from = |start: usize| start..self.batch_end((start + step).min(rows) - 1);
        let first = (rows > 0).then(|| piece_from(0));
        std::iter::successors(first, |last| (last.end < rows).then(|| piece_from(last.end)))
            .collect()
    }

    /// The file that stores a row of one of the output's columns.
    pub(super) fn holder(&self, column: usize, row: usize) -> Option<Holder> {
        Arc::clone(&self.table).holder(self.columns.get(column)?.source, row)
    }

    fn batch_end(&self, row: usize) -> usize {
        let holder = (0..self.columns.len()).find_map(|column| self.holder(column, row));
        holder.map_or(row + 1, |own| own.rows.start + own.file.batch_end(row - own.rows.start))
    }

    /// The schema of the output, if its columns have these fields.
    pub(super) fn schema(&self, fields: Vec<Field>) -> Schema {
        let only_child = |field: &Field| {
            types::children(field.data_type()).first().map_or(field, |child| child).clone()
        };
        let with_children = |field: &Field, children: Vec<Field>| {
            field.clone().with_data_type(DataType::Struct(children.into()))
        };
        Schema::new_with_metadata(
            self.nested(fields, &only_child, &with_children),
            self.metadata.clone(),
        )
    }

    /// Puts the fields of each struct together again. `alone` has the type of each column within its structs.
    pub(super) fn nested<T: Clone>(
        &self,
        alone: Vec<T>,
        only_child: &dyn Fn(&T) -> T,
        with_children: &dyn Fn(&T, Vec<T>) -> T,
    ) -> Vec<T> {
        let shared = self.columns.iter().map(|column| column.shared_structs);
        nested(&Vec::from_iter(alone.into_iter().zip(shared)), only_child, with_children)
    }

    pub(super) fn meter(&self) -> Meter<'_> {
        Meter { rewrite: self, uncounted: 0 }
    }
}

fn nested<T: Clone>(
    columns: &[(T, usize)],
    only_child: &dyn Fn(&T) -> T,
    with_children: &dyn Fn(&T, Vec<T>) -> T,
) -> Vec<T> {
    let together = |group: &[(T, usize)]| {
        let (first, _) = group.first()?;
        if group.len() == 1 {
            return Some(first.clone());
        }
        let within = group.iter().map(|(own, shared)| (only_child(own), shared.saturating_sub(1)));
        Some(with_children(first, nested(&Vec::from_iter(within), only_child, with_children)))
    };
    columns.chunk_by(|_, (_, shared)| *shared > 0).filter_map(together).collect()
}

/// Holds the output against the limits before it is made, since a small dictionary, view or run of nulls can stand for
/// any number of bytes.
pub(super) struct Meter<'r> {
    rewrite: &'r Rewrite,
    uncounted: usize,
}

impl Meter<'_> {
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        const STEP_BYTES: usize = 1 << 20;
        self.uncounted = self.uncounted.saturating_add(bytes);
        if self.uncounted < STEP_BYTES { Ok(()) } else { self.settle() }
    }

    pub fn settle(&mut self) -> Result<()> {
        let Rewrite { limits, stored_len, made_len, .. } = self.rewrite;
        let more = std::mem::take(&mut self.uncounted);
        // The first check keeps the sum from wrapping around.
        limits.check_inflation(*stored_len, more)?;
        let before = made_len.fetch_add(more, Ordering::Relaxed);
        limits.check_inflation(*stored_len, before.saturating_add(more))?;
        check_cancelled()
    }
}
