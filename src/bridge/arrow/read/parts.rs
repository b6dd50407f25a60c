//! The files of a folder as one table. Each is opened once, and keeps a few words for each of its column
//! chunks. What describes the columns is shared among them.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{Field, Fields};

use super::survey::{Place, Survey};
use super::table::{Batches, Chunks, Holder, Sizes, Table, TableFile, TableHead, TableReader};
use super::{WholeTable, partition};
use crate::base::{Error, Result, Warnings, check_cancelled, error};
use crate::bridge::arrow::NAME_COLUMN;
use crate::codec::{Container, Input, Reading, TablePart, keys, no_member};
use crate::store::{Ahead, Location};

/// A [`Tables::open_parts`](crate::codec::Tables::open_parts).
pub(in crate::bridge::arrow) fn open_parts<R: TableReader>(
    files: &[TablePart],
    reading: &mut Reading,
) -> Result<Option<Container<'static>>> {
    let partitions_of = |part: &TablePart| {
        Vec::from_iter(part.folders.iter().filter_map(|folder| partition::column_of(folder)))
    };
    let has_partitions = files.iter().any(|part| !partitions_of(part).is_empty());
    let parts = files.iter().zip(open_each::<R>(files, reading)).map(|(part, opened)| {
        let opened = opened.map_err(|error| part.file.locate(error))?;
        Ok(OpenPart { partitions: partitions_of(part), ..opened })
    });
    let Some((head, parts)) = joined(parts, has_partitions, reading)? else { return Ok(None) };
    Ok(Some(TableFile { head, batches: Box::new(parts) }.into_container()))
}

/// Tables that are open already as one, unless they are unrelated. Each comes with its name.
pub(in crate::bridge::arrow) fn concatenated(
    tables: Vec<(Arc<str>, WholeTable)>,
    reading: &mut Reading,
) -> Result<Option<WholeTable>> {
    let parts = tables.into_iter().map(|(name, WholeTable { head, table })| {
        let (head, partitions, warnings) =
            (TableHead::clone(&head), Vec::new(), Warnings::default());
        Ok(OpenPart { name, head, table, partitions, warnings })
    });
    let joined = joined(parts, false, reading)?;
    Ok(joined.map(|(head, parts)| WholeTable { head: Arc::new(head), table: Arc::new(parts) }))
}

fn joined(
    opened: impl Iterator<Item = Result<OpenPart>>,
    has_partitions: bool,
    reading: &mut Reading,
) -> Result<Option<(TableHead, Parts)>> {
    let (mut survey, mut parts, mut head_of_empty) = (Survey::default(), Vec::new(), None);
    let (mut end, mut nesting) = (0usize, None);
    for opened in opened {
        check_cancelled()?;
        let OpenPart { name, head, table, partitions, warnings } = opened?;
        reading.warnings.extend(warnings.as_slice());
        if !has_partitions && holds_whole_tensors(&head.fields) {
            return Ok(None);
        } else if table.rows() == 0 {
            head_of_empty.get_or_insert(head);
            continue;
        }
        let partition_fields = partitions.iter().map(|(field, _)| Arc::new(field.clone()));
        let has_common = survey.add(&head.fields, partition_fields, &name, reading);
        if !has_common.map_err(|error| error.in_file(Some(&name)))? {
            return Ok(None);
        }
        survey.add_metadata(&head, &mut reading.warnings);
        nesting.get_or_insert(head.nesting);

        let start = end;
        end = start
            .checked_add(table.rows())
            .ok_or_else(|| error!(Malformed, "the number of rows overflows"))?;
        let partitions =
            partitions.into_iter().map(|(field, value)| (field.name().clone(), value)).collect();
        parts.push(Part { name, table, rows: start..end, partitions });
    }

    let surveyed = survey.columns.iter().map(|column| {
        let lacking = parts.get(column.places.len()).map(|part| &*part.name);
        column.field(lacking, &mut reading.warnings)
    });
    let head = TableHead {
        fields: surveyed.collect(),
        metadata: survey.metadata.filter(|metadata| !metadata.is_empty()).map(Arc::new),
        descriptions: survey.descriptions.unwrap_or_default(),
        nesting: nesting.unwrap_or_default(),
    };
    let head = head_of_empty.filter(|_| parts.is_empty()).unwrap_or(head);
    let places = survey.columns.into_iter().map(|column| column.places).collect();
    let (range, folder) = (0..parts.len(), Folder { fields: head.fields.clone(), places, parts });
    Ok(Some((head, Parts { folder: Arc::new(folder), range })))
}

/// Whether we wrote it with a tensor in each row. Joining such files could only change those.
pub(in crate::bridge::arrow) fn holds_whole_tensors(fields: &Fields) -> bool {
    fields
        .iter()
        .any(|field| field.name() == NAME_COLUMN || field.metadata().contains_key(keys::ROWS))
}

/// Remote parts are opened many at a time, so each has a reading of its own.
fn open_each<R: TableReader>(files: &[TablePart], reading: &Reading) -> Ahead<OpenPart> {
    let (reader, options) = (Arc::new(R::default()), Arc::new(reading.options.clone()));
    let (expansion, budget) = (reading.expansion.clone(), reading.budget);
    Ahead::each(files.iter().map(|part| &part.file), move |file| {
        let own = Reading { expansion: expansion.clone(), budget, ..Reading::new(&options) };
        OpenPart::new(reader.as_ref(), file, own)
    })
}

struct OpenPart {
    name: Arc<str>,
    head: TableHead,
    table: Arc<dyn Table>,
    partitions: Vec<(Field, Option<String>)>,
    warnings: Warnings,
}

impl OpenPart {
    fn new(reader: &impl TableReader, file: &Location, mut reading: Reading) -> Result<Self> {
        let input = Input::whole(file.open()?, reading.options.limits)?;
        let TableFile { head, mut batches } = reader.open(input, &mut reading)?;
        let (name, table) = (file.to_string().into(), batches.all(&[], &mut reading)?);
        Ok(Self { name, head, table, partitions: Vec::new(), warnings: reading.warnings })
    }
}

struct Folder {
    fields: Fields,
    /// For each column, where each part has it.
    places: Vec<Vec<Place>>,
    parts: Vec<Part>,
}

struct Part {
    name: Arc<str>,
    table: Arc<dyn Table>,
    /// Its rows among the folder's.
    rows: Range<usize>,
    partitions: Vec<(String, Option<String>)>,
}

impl Part {
    fn locate(&self, error: Error) -> Error {
        error.within(&self.name)
    }
}

impl Folder {
    /// The number of the part that has this row.
    fn part_of(&self, row: usize) -> usize {
        self.parts.partition_point(|part| part.rows.end <= row)
    }

    /// These parts, each with the place of a column.
    fn places(&self, column: usize, parts: Range<usize>) -> impl Iterator<Item = (&Part, Place)> {
        let places = self.places.get(column).and_then(|places| places.get(parts.clone()));
        let parts = self.parts.get(parts).unwrap_or_default();
        parts.iter().zip(places.unwrap_or_default().iter().copied())
    }
}

/// Some parts of a folder. As batches, they come one part at a time.
#[derive(Clone)]
struct Parts {
    folder: Arc<Folder>,
    range: Range<usize>,
}

impl Parts {
    fn parts(&self) -> &[Part] {
        self.folder.parts.get(self.range.clone()).unwrap_or_default()
    }

    fn first_row(&self) -> usize {
        self.parts().first().map_or(0, |part| part.rows.start)
    }
}

impl Batches for Parts {
    fn all(&mut self, _: &[(usize, usize)], _: &mut Reading) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self.clone()))
    }

    fn next(&mut self, _: &mut Reading) -> Result<Option<Arc<dyn Table>>> {
        let last = self.range.start.checked_sub(1).and_then(|last| self.folder.parts.get(last));
        if let Some(last) = last {
            last.table.release();
        }
        Ok(self.range.next().map(|part| {
            Arc::new(Self { folder: Arc::clone(&self.folder), range: part..part + 1 }) as _
        }))
    }

    fn has_rows(&mut self, rows: usize, _: &mut Reading) -> Result<bool> {
        Ok(self.rows() == rows)
    }
}

impl Table for Parts {
    fn rows(&self) -> usize {
        self.parts().last().map_or(0, |part| part.rows.end) - self.first_row()
    }

    fn stored_len(&self) -> usize {
        self.parts().iter().map(|part| part.table.stored_len()).fold(0, usize::saturating_add)
    }

    fn sizes(&self, column: usize) -> Result<Sizes> {
        for (part, place) in self.folder.places(column, self.range.clone()) {
            if let Place::Stored(own) = place {
                part.table.will_measure(own as usize);
            }
        }
        let sizes = |(part, place): (&Part, Place)| match place {
            Place::Stored(own) => {
                part.table.sizes(own as usize).map_err(|error| part.locate(error))
            }
            // A part may state any number of rows, and each gets this value. So the part's bytes must justify them.
            Place::Partition => Ok(Sizes {
                stored: part.table.stored_len(),
                inflated: part.rows.len(),
                has_views: false,
            }),
        };
        self.folder.places(column, self.range.clone()).map(sizes).sum()
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        // The reading of the part that was read last, with that part's number.
        let mut current = None::<(usize, Box<dyn Chunks>)>;
        Box::new(move |row| {
            let (folder, before) = (&self.folder, self.first_row());
            let number = folder.part_of(before + row);
            let (part, place) =
                folder.places(column, number..number + 1).next().ok_or_else(no_member)?;
            let Place::Stored(own) = place else {
                let name = folder.fields.get(column).ok_or_else(no_member)?.name();
                let (_, value) =
                    part.partitions.iter().rfind(|(key, _)| key == name).ok_or_else(no_member)?;
                return Ok((row, partition::chunk(value.as_deref(), part.rows.end - before - row)));
            };
            current.take_if(|(last, _)| *last != number);
            let (_, chunks) = current
                .get_or_insert_with(|| (number, Arc::clone(&part.table).chunks(own as usize)));
            let start = part.rows.start - before;
            let (first, chunk) =
                chunks.containing(row - start).map_err(|error| part.locate(error))?;
            Ok((start + first, chunk))
        })
    }

    fn holder(self: Arc<Self>, column: usize, row: usize) -> Option<Holder> {
        let number = self.folder.part_of(self.first_row() + row);
        let (part, Place::Stored(own)) = self.folder.places(column, number..number + 1).next()?
        else {
            return None;
        };
        let start = part.rows.start - self.first_row();
        let holder = Arc::clone(&part.table).holder(own as usize, row - start)?;
        let name = holder.name.or_else(|| Some(Arc::clone(&part.name)));
        Some(Holder { rows: start + holder.rows.start..start + holder.rows.end, name, ..holder })
    }

    fn next_cut(&self, row: usize) -> Option<usize> {
        let own = self.first_row() + row;
        let Some(part) = self.folder.parts.get(self.folder.part_of(own)) else { return Some(row) };
        Some(part.rows.start + part.table.next_cut(own - part.rows.start)? - self.first_row())
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        let (start, end) = (self.first_row() + rows.start, self.first_row() + rows.end);
        let parts = self.folder.places(column, self.folder.part_of(start)..self.range.end);
        for (part, place) in parts.take_while(|(part, _)| part.rows.start < end) {
            if let Place::Stored(own) = place {
                let within =
                    |row: usize| row.clamp(part.rows.start, part.rows.end) - part.rows.start;
                part.table.will_read(own as usize, within(start)..within(end));
            }
        }
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }
}
