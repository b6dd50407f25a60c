//! From a column's lists to pages of levels and values. A page ends with a row, unless the row
//! is much longer than a page.

use arrow_schema::{DataType, Field};
use parquet::basic::Encoding;

use super::chunk::{ChunkWriter, Page};
use super::levels::LevelWriter;
use super::values::PageValues;
use crate::base::{Result, error};
use crate::bridge::arrow::types::Node;
use crate::bridge::arrow::write::Buffer;
use crate::lazy::Cursor;
use crate::store::Budget;

const PAGE_BYTES: usize = 1 << 20;
const MAX_PAGE_BYTES: usize = 2 * PAGE_BYTES;
/// This bounds a page whose values take little room or none.
const PAGE_LEVELS: usize = 1 << 20;

/// One of the flat columns that Parquet stores, with the lists around its values.
pub(super) struct ListLeaf<'a> {
    lists: Vec<List>,
    /// The definition level of a value.
    defined: u8,
    pub values: PageValues<'a>,
}

#[derive(Clone)]
struct List {
    lens: Lens,
    /// The definition level of a list without items.
    empty: u8,
}

#[derive(Clone)]
enum Lens {
    Fixed(usize),
    /// Where the list of each row starts, and where the last ends.
    Offsets(Vec<i32>),
}

impl ListLeaf<'_> {
    pub fn is_flat(&self) -> bool {
        self.defined == 0
    }
}

/// `nodes` are the arrays of one batch of the field.
pub(super) fn leaves<'a>(field: &Field, nodes: Vec<Node<Buffer<'a>>>) -> Result<Vec<ListLeaf<'a>>> {
    let mut leaves = Vec::new();
    add_leaves(field, Vec::new(), 0, &mut nodes.into_iter(), &mut leaves).map(|()| leaves)
}

fn add_leaves<'a>(
    field: &Field,
    mut lists: Vec<List>,
    defined: u8,
    nodes: &mut dyn Iterator<Item = Node<Buffer<'a>>>,
    leaves: &mut Vec<ListLeaf<'a>>,
) -> Result<()> {
    let mut node = nodes.next().ok_or_else(|| error!(Malformed, "an array is missing"))?;
    let defined = defined + u8::from(field.is_nullable());
    let (item, lens) = match (field.data_type(), node.buffers.pop()) {
        (DataType::Struct(children), _) => {
            return children
                .iter()
                .try_for_each(|child| add_leaves(child, lists.clone(), defined, nodes, leaves));
        }
        (DataType::FixedSizeList(item, size), _) => (item, Lens::Fixed(*size as usize)),
        (DataType::List(item), Some(Buffer::Computed(offsets))) => {
            (item, Lens::Offsets(bytemuck::pod_collect_to_vec(offsets.into_storage()?.bytes())))
        }
        (data_type, last) => {
            leaves.push(ListLeaf {
                lists,
                defined,
                values: PageValues::new(data_type, node.len, node.buffers.pop(), last)?,
            });
            return Ok(());
        }
    };
    lists.push(List { lens, empty: defined });
    add_leaves(item, lists, defined + 1, nodes, leaves)
}

/// `cursor` has the column's elements.
pub(super) fn write(
    leaf: ListLeaf<'_>,
    rows: usize,
    cursor: &mut dyn Cursor,
    chunk: &mut ChunkWriter<'_>,
) -> Result<()> {
    let ListLeaf { lists, defined, mut values } = leaf;
    if let Some(entries) = values.use_dictionary() {
        let body = bytes::Bytes::copy_from_slice(bytemuck::cast_slice(&entries));
        chunk.push(Page {
            is_dictionary: true,
            count: entries.len(),
            encoding: Encoding::PLAIN,
            body,
        })?;
    }
    let levels = [lists.len() as u8, defined].map(LevelWriter::new);
    let mut pages = PageWriter { values, cursor, chunk, levels, count: 0, in_page: 0, defined };
    if lists.is_empty() {
        pages.add_values(0, rows)?;
        return pages.flush();
    }
    for row in 0..rows {
        if pages.values.byte_len(pages.in_page) >= PAGE_BYTES {
            pages.flush()?;
        }
        pages.add_list(&lists, row, 0, 1)?;
    }
    pages.flush()
}

struct PageWriter<'p, 'w, 'a> {
    values: PageValues<'a>,
    cursor: &'p mut dyn Cursor,
    chunk: &'p mut ChunkWriter<'w>,
    /// The repetition levels and the definition levels of the present page, and their number.
    levels: [LevelWriter; 2],
    count: usize,
    /// How many of the next values are on the present page.
    in_page: usize,
    defined: u8,
}

impl PageWriter<'_, '_, '_> {
    /// Adds one list, whose first entry has the repetition level `first`, and the others `depth`.
    fn add_list(&mut self, lists: &[List], row: usize, first: u8, depth: u8) -> Result<()> {
        let Some((list, inner)) = lists.split_first() else { return self.add_values(first, 1) };
        let len = match &list.lens {
            Lens::Fixed(len) => *len,
            Lens::Offsets(offsets) => offsets
                .get(row)
                .zip(offsets.get(row + 1))
                .map_or(0, |(start, end)| (end - start) as usize),
        };
        if len == 0 {
            return self.add_levels([first, list.empty], 1);
        }
        self.add_list(inner, row, first, depth + 1)?;
        if inner.is_empty() {
            return self.add_values(depth, len - 1);
        }
        (1..len).try_for_each(|_| self.add_list(inner, row, depth, depth + 1))
    }

    fn add_values(&mut self, repetition: u8, mut left: usize) -> Result<()> {
        while left > 0 {
            let fitting = self.values.fitting(self.in_page, left, MAX_PAGE_BYTES).min(PAGE_LEVELS);
            if fitting == 0 && self.in_page > 0 {
                self.flush()?;
                continue;
            }
            // A value that is longer than any page has one to itself.
            let count = fitting.max(1);
            (self.in_page, left) = (self.in_page + count, left - count);
            self.add_levels([repetition, self.defined], count)?;
        }
        Ok(())
    }

    fn add_levels(&mut self, levels: [u8; 2], count: usize) -> Result<()> {
        self.levels.iter_mut().zip(levels).for_each(|(all, level)| all.push(level, count));
        self.count += count;
        if self.count >= 2 * PAGE_LEVELS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (count, values) = (std::mem::take(&mut self.count), std::mem::take(&mut self.in_page));
        if count == 0 {
            return Ok(());
        }
        let mut head = Vec::new();
        self.levels.iter_mut().for_each(|levels| levels.drain_to(&mut head));
        let len = self.values.byte_len(values);
        let mut fill = |body: &mut [u8]| {
            let (levels, plain) = body.split_at_mut(head.len());
            levels.copy_from_slice(&head);
            self.values.take_plain(values, self.cursor, plain)
        };
        let body = if len > MAX_PAGE_BYTES {
            Budget::Bounded.filled(head.len() + len, fill)?.into_bytes()
        } else {
            let mut body = self.chunk.body(head.len() + len)?;
            fill(&mut body).map(|()| body.into())?
        };
        self.chunk.push(Page {
            is_dictionary: false,
            count,
            encoding: self.values.encoding(),
            body,
        })
    }
}
