//! An open file: what its footer says of the row groups, and a reader for each of their columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use parquet::schema::types::ColumnDescPtr;

use super::super::type_number;
use super::columns::Column;
use super::footer::{Chunk, Footer, Group, Reach};
use super::general::{BYTES_A_VALUE, General};
use super::lists::Lists;
use super::pages::Pages;
use crate::base::{Limits, Result, error, reserved_vec, to_usize};
use crate::bridge::arrow::read::{Prefetch, Sizes};
use crate::codec::{Reading, no_member};
use crate::store::{Budget, Region};

/// About the values of a chunk: few enough for them and their levels to stay in the cache.
const CHUNK_VALUES: usize = 64 << 10;
const CHUNK_BYTES: usize = 4 << 20;

/// A usual dictionary and a usual page, which any reading of a column starts with.
const FIRST_PAGES_BYTES: u64 = 3 << 20;

pub(in crate::bridge::arrow::parquet) struct File {
    /// All that lies before the footer.
    pub bytes: Region<'static>,
    /// The encoded footer, which is read again only when chunks are copied.
    pub footer: Region<'static>,
    pub prefetch: Prefetch,
    /// Each column, with the number of its first leaf.
    columns: Vec<(Arc<Column>, usize)>,
    /// The chunks of each group in turn, one for each leaf.
    chunks: Vec<Chunk>,
    leaves: usize,
    /// The row that each group starts at, and the end.
    starts: Vec<usize>,
    budget: Budget,
    limits: Limits,
}

/// A leaf column, and its chunk in one row group.
type Leaf<'f> = (&'f ColumnDescPtr, &'f Chunk);

impl File {
    pub(super) fn new(
        bytes: Region<'static>,
        encoded_footer: Region<'static>,
        prefetch: Prefetch,
        columns: Vec<Arc<Column>>,
        footer: Footer<'_>,
        reading: &Reading,
    ) -> Result<Self> {
        let Footer { rows, groups, mut chunks, .. } = footer;
        chunks.shrink_to_fit();
        check_groups(&groups, &chunks, &columns)?;
        let mut leaves = 0;
        let with_first_leaf = |column: Arc<Column>| {
            let first = leaves;
            leaves += column.leaves().len();
            (column, first)
        };
        Ok(Self {
            bytes,
            footer: encoded_footer,
            prefetch,
            columns: columns.into_iter().map(with_first_leaf).collect(),
            chunks,
            leaves,
            starts: starts_of(&groups, rows)?,
            budget: reading.budget,
            limits: reading.options.limits,
        })
    }

    pub fn groups(&self) -> Range<usize> {
        0..self.starts.len() - 1
    }

    pub fn group_of(&self, row: usize) -> usize {
        self.starts.partition_point(|start| *start <= row) - 1
    }

    pub fn start(&self, group: usize) -> usize {
        self.starts.get(group).copied().unwrap_or(0)
    }

    pub fn rows(&self, group: usize) -> Range<usize> {
        self.start(group)..self.start(group + 1)
    }

    pub fn column(&self, column: usize) -> Result<&Column> {
        self.columns.get(column).map(|(column, _)| column.as_ref()).ok_or_else(no_member)
    }

    /// The chunks of a column in a group, if they can be read. Each has its number among the file's, and its leaf's.
    pub fn chunks(&self, group: usize, column: usize) -> Result<Vec<(usize, usize, Chunk)>> {
        let (_, first) = self.columns.get(column).ok_or_else(no_member)?;
        let checked = |(own, leaf): (Leaf<'_>, usize)| {
            self.check_chunk(own, self.rows(group).len())?;
            Ok((group * self.leaves + leaf, leaf, *own.1))
        };
        self.leaves(group, column).zip(*first..).map(checked).collect()
    }

    fn leaves(&self, group: usize, column: usize) -> impl Iterator<Item = Leaf<'_>> {
        self.columns.get(column).into_iter().flat_map(move |(column, first)| {
            let chunks = self.chunks.get(group * self.leaves + first..).unwrap_or_default();
            column.leaves().iter().zip(chunks)
        })
    }

    /// The bytes of these groups' chunks, which don't overlap.
    pub fn stored_len(&self, groups: Range<usize>) -> usize {
        let chunks = self.chunks.get(groups.start * self.leaves..groups.end * self.leaves);
        let is_here =
            |chunk: &&Chunk| chunk.reach == Reach::Here && chunk.extent().end <= self.bytes.len();
        to_usize(
            chunks.into_iter().flatten().filter(is_here).map(|chunk| chunk.stored_len).sum::<u64>(),
        )
    }

    /// Only the pages tell where a row lies, so rows are taken to be of one size.
    pub fn will_read(&self, column: usize, rows: Range<usize>) {
        let groups = (self.group_of(rows.start)..self.groups().end)
            .take_while(|group| self.start(*group) < rows.end);
        for group in groups.take_while(|_| self.prefetch.is_remote()) {
            let own = self.rows(group);
            for (_, chunk) in self.leaves(group, column) {
                let offset_of = |row: usize| {
                    let before = (row.clamp(own.start, own.end) - own.start) as u128;
                    chunk.start
                        + (before * u128::from(chunk.stored_len) / own.len().max(1) as u128) as u64
                };
                self.prefetch.will_read(column, offset_of(rows.start)..offset_of(rows.end));
            }
        }
    }

    fn pages(&self, (leaf, chunk): Leaf<'_>) -> Result<Pages> {
        self.bytes.will_read(chunk.start..chunk.start + chunk.stored_len.min(FIRST_PAGES_BYTES));
        Pages::new(&self.bytes, chunk, Arc::clone(leaf), self.limits, self.budget)
    }

    fn inflated_len(&self, (leaf, chunk): Leaf<'_>) -> Result<usize> {
        if chunk.inflated_len > 0 {
            Ok(chunk.inflated_len)
        } else {
            Ok(self.pages((leaf, chunk))?.bytes_left())
        }
    }

    /// The bytes of a column in one group, if its chunks there can be read.
    pub fn sizes(&self, group: usize, column: usize) -> Result<Sizes> {
        let sizes = |(leaf, chunk): Leaf<'_>| {
            self.check_chunk((leaf, chunk), self.rows(group).len())?;
            let (stored, inflated) =
                (to_usize(chunk.stored_len), self.inflated_len((leaf, chunk))?);
            // Strings stay in their pages, so a few rows may hold all of those.
            self.limits.check_inflation(stored, inflated)?;
            // Every value takes time to decode, even a null or an empty list.
            Ok(Sizes { stored, inflated: inflated.max(chunk.values), has_views: false })
        };
        self.leaves(group, column).map(sizes).sum()
    }

    fn check_chunk(&self, (leaf, chunk): Leaf<'_>, rows: usize) -> Result<()> {
        let has_lists = leaf.max_rep_level() > 0;
        Err(match chunk.reach {
            Reach::Encrypted => error!(Unsupported, "it is encrypted"),
            Reach::InAnotherFile => error!(
                Unsupported,
                "it lies in another file. This one only describes a table's parts, so name their folder"
            ),
            Reach::Here if chunk.extent().end > self.bytes.len() => {
                error!(Malformed, "it lies past the end of the file")
            }
            Reach::Here if chunk.values < rows || (chunk.values > rows && !has_lists) => {
                error!(Malformed, "it has {} values for {rows} rows", chunk.values)
            }
            Reach::Here => match chunk.physical_type {
                Some(own) if own != type_number(leaf.physical_type()) => {
                    error!(Malformed, "it has another type than the schema gives it")
                }
                _ => return Ok(()),
            },
        })
    }

    /// The values and the bytes of a usual row, for a decoder that holds this many bytes for each value.
    fn row_size(&self, group: usize, column: usize, value_bytes: usize) -> Result<(usize, usize)> {
        let a_row = |all: usize| all.div_ceil(self.rows(group).len().max(1));
        let (mut values, mut bytes) = (0usize, 0usize);
        for (leaf, chunk) in self.leaves(group, column) {
            // A dictionary holds a value of a fixed length once, however often it is decoded.
            let fixed_len = leaf.type_length().max(0) as usize;
            let decoded =
                self.inflated_len((leaf, chunk))?.max(chunk.values.saturating_mul(fixed_len));
            let long_row = self.long_row((leaf, chunk), value_bytes.max(fixed_len))?;
            values = values.saturating_add(long_row.unwrap_or(a_row(chunk.values)));
            bytes = bytes.saturating_add(a_row(decoded));
        }
        Ok((values.max(1), bytes.max(1)))
    }

    /// A row is decoded whole, and a few bytes of levels can give it billions of values. So if all the
    /// chunk's values are too many to hold, this finds those of its longest row, which must not be.
    fn long_row(&self, (leaf, chunk): Leaf<'_>, value_bytes: usize) -> Result<Option<usize>> {
        let (stored, depth) = (to_usize(chunk.stored_len), leaf.max_rep_level() as usize);
        let most =
            chunk.values.saturating_mul(value_bytes + depth.saturating_sub(1) * size_of::<i64>());
        if depth == 0 || self.limits.check_inflation(stored, most).is_ok() {
            return Ok(None);
        }
        let (values, bytes) = self.pages((leaf, chunk))?.longest_row(value_bytes)?;
        self.limits.check_inflation(stored, bytes).map(|()| Some(values))
    }

    /// How many rows of this size to decode at a time.
    fn chunk_rows(&self, group: usize, (values, bytes): (usize, usize)) -> usize {
        (CHUNK_VALUES / values).min(CHUNK_BYTES / bytes).clamp(1, self.rows(group).len().max(1))
    }

    fn all_pages(&self, group: usize, column: usize) -> Result<Vec<Pages>> {
        self.leaves(group, column).map(|leaf| self.pages(leaf)).collect()
    }

    /// The quickest reader for the type that `form` gives the column.
    pub(super) fn reader(&self, group: usize, column: usize, form: &Column) -> Result<ChunkReader> {
        let (data_type, pages) = (form.read_as.data_type(), self.all_pages(group, column)?);
        let Some(lists) = Lists::new(data_type, pages, self.budget) else {
            return self.general_reader(group, column, form);
        };
        let row_size = self.row_size(group, column, lists.value_bytes())?;
        Ok(ChunkReader::Lists(lists, self.chunk_rows(group, row_size)))
    }

    pub(super) fn general_reader(
        &self,
        group: usize,
        column: usize,
        form: &Column,
    ) -> Result<ChunkReader> {
        let (values, bytes) = self.row_size(group, column, BYTES_A_VALUE)?;
        if values > CHUNK_VALUES {
            // The crate would abort if it got no memory.
            reserved_vec::<[u8; BYTES_A_VALUE / 2]>(values)?;
        }
        let (rows, chunk_rows) = (self.rows(group).len(), self.chunk_rows(group, (values, bytes)));
        General::new(form, self.all_pages(group, column)?, rows, chunk_rows)
            .map(ChunkReader::General)
    }
}

/// The row that each group starts at, and the end.
fn starts_of(groups: &[Group], stated_rows: usize) -> Result<Vec<usize>> {
    let (mut starts, mut rows) = (vec![0], 0usize);
    for group in groups {
        rows = rows
            .checked_add(group.rows)
            .ok_or_else(|| error!(Malformed, "the number of rows overflows"))?;
        starts.push(rows);
    }
    if stated_rows != rows && stated_rows != 0 {
        return Err(error!(
            Malformed,
            "the footer states {stated_rows} rows, and its groups {rows}"
        ));
    }
    Ok(starts)
}

/// Chunks are told apart by their order, so each group must have those of the schema in its order.
fn check_groups(groups: &[Group], mut chunks: &[Chunk], columns: &[Arc<Column>]) -> Result<()> {
    let paths = Vec::from_iter(columns.iter().flat_map(|column| column.paths.iter().copied()));
    let sum = |paths: &mut dyn Iterator<Item = u32>| paths.map(u64::from).sum::<u64>();
    for (number, group) in groups.iter().enumerate() {
        let wrong = |what| Err(error!(Malformed, "row group {number} {what}"));
        let Some(own) = chunks.split_off(..group.chunks).filter(|own| own.len() == paths.len())
        else {
            return wrong("doesn't have the columns of the schema");
        };
        // Some writers spell a path in another way than their schema does. So the order is wrong only if the paths are
        // the schema's, which the sum of their hashes tells.
        let own_paths = own.iter().map(|chunk| chunk.path);
        if !own_paths.clone().eq(paths.iter().copied())
            && sum(&mut own_paths.clone()) == sum(&mut paths.iter().copied())
        {
            return wrong("has its columns in another order than the schema");
        } else if group.rows == 0 && own.iter().any(|chunk| chunk.values > 0) {
            return wrong("has values, but no rows");
        }
    }
    Ok(())
}

pub(super) enum ChunkReader {
    /// With the rows to decode at a time.
    Lists(Lists, usize),
    General(General),
}

impl ChunkReader {
    /// `None` is the end of a general reader. Of lists, it means that they are not regular after all.
    pub fn next_chunk(&mut self) -> Result<Option<ArrayRef>> {
        match self {
            Self::Lists(lists, rows) => lists.next_chunk(*rows),
            Self::General(general) => general.next_chunk(),
        }
    }

    /// Reads on to see that the pages have no more rows.
    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(match self.next_chunk()? {
            Some(chunk) => chunk.is_empty(),
            None => matches!(self, Self::General(_)),
        })
    }
}
