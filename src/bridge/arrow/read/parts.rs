//! The files of a folder as one table. Only a few are open at a time: each of the others is kept as
//! its bytes and its rows, and opened again when they are read.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::ArrayRef;
use arrow_schema::{FieldRef, Fields};

use super::column_type::ColumnType;
use super::partition;
use super::structs::Flattening;
use super::table::{Batches, Chunks, Table, TableFile, TableReader};
use crate::base::{
    DecodeOptions, Quoted, Result, WarningKind, Warnings, check_interrupt, error, to_usize,
};
use crate::bridge::arrow::{NAME_COLUMN, UNSUPPORTED, types};
use crate::codec::{Container, Input, Reading, TablePart, keys, no_member};
use crate::store::{Ahead, Budget, Location, Region};
use crate::tensor::Metadata;

/// Columns that are read side by side are in the same few parts.
const MAX_OPEN_PARTS: usize = 8;

type Open = fn(Input<'static>, &mut Reading) -> Result<TableFile<'static>>;

/// A [`Tables::open_parts`](crate::codec::Tables::open_parts).
pub(in crate::bridge::arrow) fn open_parts<R: TableReader>(
    files: &[TablePart],
    reading: &mut Reading,
) -> Result<Option<Container<'static>>> {
    let has_partitions = files
        .iter()
        .flat_map(|part| &part.folders)
        .any(|folder| partition::column_of(folder).is_some());
    let (mut survey, mut parts, mut end) = (Survey::default(), Vec::new(), 0usize);
    let options = reading.options.clone();
    let bytes = Ahead::each(files.iter().map(|part| &part.file), move |file| {
        bytes_of(file, R::open, &options)
    });
    for (TablePart { file, folders }, bytes) in files.iter().zip(bytes) {
        check_interrupt()?;
        let partitions: Vec<_> =
            folders.iter().filter_map(|folder| partition::column_of(folder)).collect();
        let (bytes, name) = (bytes.map_err(|error| file.locate(error))?, file.to_string());
        let opened = OpenPart::new(R::open, &bytes, reading).map_err(|error| file.locate(error))?;
        if !has_partitions && opened.holds_whole_tensors() {
            return Ok(None);
        } else if opened.table.rows() == 0 {
            survey.of_empty.get_or_insert(opened.fields);
            continue;
        }
        end = end
            .checked_add(opened.table.rows())
            .ok_or_else(|| error!(Malformed, "the number of rows overflows"))?;
        survey.add(
            &opened,
            partitions.iter().map(|(field, _)| Arc::new(field.clone())),
            &name,
            reading,
        );
        if survey.common.as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(None);
        }
        let partitions =
            partitions.into_iter().map(|(field, value)| (field.name().clone(), value)).collect();
        parts.push(PartFile { name, bytes, rows: end - opened.table.rows()..end, partitions });
    }

    let sizes = survey.columns.iter().map(|column| column.sizes).collect();
    let fields: Fields = match survey.of_empty.filter(|_| parts.is_empty()) {
        Some(fields) => fields,
        None => survey.columns.iter().map(|column| column.field(&parts)).collect(),
    };
    let (options, budget, range) = (reading.options.clone(), reading.budget, 0..parts.len());
    let folder = Folder {
        open: R::open,
        fields: fields.clone(),
        parts,
        sizes,
        options,
        budget,
        recent: Mutex::default(),
    };
    let batches = Box::new(Parts { folder: Arc::new(folder), range });
    let metadata = survey.metadata.filter(|metadata| !metadata.is_empty()).map(Arc::new);
    Ok(Some(TableFile { metadata, fields, batches }.into_container()))
}

fn bytes_of(file: &Location, open: Open, options: &DecodeOptions) -> Result<Region<'static>> {
    let bytes = file.open()?;
    if !bytes.is_remote() {
        return Ok(bytes);
    }
    bytes
        .with_headers_kept(|bytes| OpenPart::new(open, bytes, &mut Reading::new(options)).map(drop))
}

struct OpenPart {
    fields: Fields,
    indexes: HashMap<String, usize>,
    table: Arc<dyn Table>,
    metadata: Option<Arc<Metadata>>,
}

impl OpenPart {
    fn new(open: Open, bytes: &Region<'static>, reading: &mut Reading) -> Result<Self> {
        let mut file = open(Input::whole(bytes.clone(), reading.options.limits)?, reading)?;
        let (fields, flattening) = Flattening::of(&file.fields);
        let indexes: HashMap<_, _> =
            fields.iter().map(|field| field.name().clone()).zip(0..).collect();
        if indexes.len() < fields.len() {
            return Err(error!(
                Unsupported,
                "two columns have one name, so it can't be a part of a table"
            ));
        }
        Ok(Self {
            fields,
            indexes,
            table: flattening.apply(file.batches.all(&[], reading)?),
            metadata: file.metadata,
        })
    }

    /// Whether we wrote it with a tensor in each row. Joining such files could only change those.
    fn holds_whole_tensors(&self) -> bool {
        self.indexes.contains_key(NAME_COLUMN)
            || self.fields.iter().any(|field| field.metadata().contains_key(keys::ROWS))
    }
}

/// What the parts with rows have shown so far.
#[derive(Default)]
struct Survey {
    columns: Vec<SurveyedColumn>,
    indexes: HashMap<String, usize>,
    parts: usize,
    /// The names of the stored columns that all of them have.
    common: Option<BTreeSet<String>>,
    metadata: Option<Metadata>,
    /// The columns of the first part without rows, in case there is no other.
    of_empty: Option<Fields>,
}

struct SurveyedColumn {
    field: FieldRef,
    /// The part that gave the field.
    file: String,
    /// The number of parts that have the column, from the first and up to one that lacks it.
    parts: usize,
    misfit: Option<String>,
    sizes: (usize, usize),
}

impl Survey {
    fn add(
        &mut self,
        part: &OpenPart,
        partitions: impl Iterator<Item = FieldRef>,
        file: &str,
        reading: &mut Reading,
    ) {
        let common = self.common.get_or_insert_with(|| part.indexes.keys().cloned().collect());
        common.retain(|name| part.indexes.contains_key(name));
        let own = part.metadata.as_deref().cloned().unwrap_or_default();
        let agreed = self.metadata.get_or_insert_with(|| own.clone());
        let differing =
            agreed.keys().chain(own.keys()).filter(|key| agreed.get(*key) != own.get(*key));
        reading.warnings.add_about(WarningKind::InputMetadataLeftOut, differing);
        agreed.retain(|key, value| own.get(key) == Some(value));

        // A column that is stored as well as in a folder's name has its own type there.
        let partitions = partitions.filter(|field| !part.indexes.contains_key(field.name()));
        for field in part.fields.iter().cloned().chain(partitions) {
            let index = *self.indexes.entry(field.name().clone()).or_insert(self.columns.len());
            if index == self.columns.len() {
                self.columns.push(SurveyedColumn {
                    field: Arc::clone(&field),
                    file: file.into(),
                    parts: 0,
                    misfit: None,
                    sizes: (0, 0),
                });
            }
            let sizes =
                part.indexes.get(field.name()).map_or(Ok((0, 0)), |index| part.table.sizes(*index));
            if let Some(column) = self.columns.get_mut(index) {
                column.parts += usize::from(column.parts == self.parts);
                column.add(field, sizes, file, reading.options.ignore_extensions);
            }
        }
        self.parts += 1;
    }
}

impl SurveyedColumn {
    fn add(
        &mut self,
        field: FieldRef,
        sizes: Result<(usize, usize)>,
        file: &str,
        ignore_extensions: bool,
    ) {
        // A writer gives this type to a column that has only nulls in its part.
        let is_all_null = |field: &FieldRef| {
            field.data_type().is_null() && !field.metadata().contains_key(UNSUPPORTED)
        };
        let type_of =
            |field| ColumnType::of(field, ignore_extensions, &mut Warnings::default()).ok();
        let is_like = || {
            type_of(&field)
                .zip(type_of(&self.field))
                .is_some_and(|(own, first)| own.is_like(&first))
        };
        if is_all_null(&self.field) {
            (self.field, self.file) = (field, file.into());
        } else if field != self.field && !is_all_null(&field) && !is_like() {
            let (first, own) = (self.field.data_type(), field.data_type());
            self.misfit.get_or_insert(format!(
                "its type in {}, {first}, is not like that in {file}, {own}",
                self.file
            ));
        }
        match sizes {
            Ok((stored, inflated)) => {
                self.sizes =
                    (self.sizes.0.saturating_add(stored), self.sizes.1.saturating_add(inflated))
            }
            Err(error) => _ = self.misfit.get_or_insert(format!("{file}: {}", error.reason())),
        }
    }

    /// A column that the parts can't give together is an error only if it is selected.
    fn field(&self, parts: &[PartFile]) -> FieldRef {
        let lacking = parts.get(self.parts).map(|part| {
            format!(
                "{} lacks the column {}, which {} has",
                part.name,
                Quoted(self.field.name()),
                self.file
            )
        });
        match lacking.as_ref().or(self.misfit.as_ref()) {
            Some(why) => Arc::new(types::with_key(&self.field, UNSUPPORTED, why)),
            None => Arc::clone(&self.field),
        }
    }
}

struct PartFile {
    name: String,
    bytes: Region<'static>,
    /// Its rows among the table's.
    rows: Range<usize>,
    partitions: Vec<(String, Option<String>)>,
}

struct Folder {
    open: Open,
    fields: Fields,
    parts: Vec<PartFile>,
    sizes: Vec<(usize, usize)>,
    options: DecodeOptions,
    budget: Budget,
    recent: Mutex<VecDeque<(usize, Arc<OpenPart>)>>,
}

impl Folder {
    fn open(&self, number: usize, part: &PartFile) -> Result<Arc<OpenPart>> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, opened)) = recent.iter().find(|(own, _)| *own == number) {
            return Ok(Arc::clone(opened));
        }
        // The first opening has given the warnings, and counted the expansion.
        let mut reading = Reading { budget: self.budget, ..Reading::new(&self.options) };
        let opened = Arc::new(OpenPart::new(self.open, &part.bytes, &mut reading)?);
        recent.truncate(MAX_OPEN_PARTS - 1);
        recent.push_front((number, Arc::clone(&opened)));
        Ok(opened)
    }
}

/// Some parts of a folder. As batches, they come one part at a time.
#[derive(Clone)]
struct Parts {
    folder: Arc<Folder>,
    range: Range<usize>,
}

impl Parts {
    fn files(&self) -> &[PartFile] {
        self.folder.parts.get(self.range.clone()).unwrap_or_default()
    }

    fn first_row(&self) -> usize {
        self.files().first().map_or(0, |part| part.rows.start)
    }
}

impl Batches for Parts {
    fn all(&mut self, _: &[(usize, usize)], _: &mut Reading) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self.clone()))
    }

    fn next(&mut self, _: &mut Reading) -> Result<Option<Arc<dyn Table>>> {
        Ok(self.range.next().map(|part| {
            Arc::new(Self { folder: Arc::clone(&self.folder), range: part..part + 1 }) as _
        }))
    }
}

impl Table for Parts {
    fn rows(&self) -> usize {
        self.files().last().map_or(0, |part| part.rows.end) - self.first_row()
    }

    fn sizes(&self, column: usize) -> Result<(usize, usize)> {
        let name = self.folder.fields.get(column).ok_or_else(no_member)?.name();
        let sizes = match self.files() {
            [only] => {
                let part = self.folder.open(self.range.start, only)?;
                part.indexes.get(name).map(|index| part.table.sizes(*index)).transpose()?
            }
            _ => self.folder.sizes.get(column).copied(),
        };
        // A folder's name stands for as many rows as its files have bytes for.
        let all = || self.files().iter().map(|part| to_usize(part.bytes.len())).sum();
        Ok(sizes.filter(|sizes| *sizes != (0, 0)).unwrap_or_else(|| (all(), self.rows())))
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        Box::new(PartChunks { parts: self, column, current: None })
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        let (folder, rows) =
            (&self.folder, self.first_row() + rows.start..self.first_row() + rows.end);
        let parts = folder
            .parts
            .iter()
            .enumerate()
            .skip(folder.parts.partition_point(|part| part.rows.end <= rows.start));
        for (number, part) in
            parts.take_while(|(_, part)| part.rows.start < rows.end && part.bytes.is_remote())
        {
            // Reading the part tells of a failure to open it.
            if let Ok(opened) = folder.open(number, part)
                && let Some(index) =
                    folder.fields.get(column).and_then(|field| opened.indexes.get(field.name()))
            {
                let own = |row: usize| row.clamp(part.rows.start, part.rows.end) - part.rows.start;
                opened.table.will_read(*index, own(rows.start)..own(rows.end));
            }
        }
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }
}

struct PartChunks {
    parts: Arc<Parts>,
    column: usize,
    /// The reading of the part that was read last, under that part's number.
    current: Option<(usize, Box<dyn Chunks>)>,
}

impl Chunks for PartChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let (folder, before) = (&self.parts.folder, self.parts.first_row());
        let number = folder.parts.partition_point(|part| part.rows.end <= before + row);
        let (part, field) =
            folder.parts.get(number).zip(folder.fields.get(self.column)).ok_or_else(no_member)?;
        let (start, in_file) =
            (part.rows.start - before, |error: crate::base::Error| error.within(&part.name));
        let chunks = match self.current.take().filter(|(current, _)| *current == number) {
            Some((_, chunks)) => chunks,
            None => {
                let opened = folder.open(number, part).map_err(in_file)?;
                let Some(index) = opened.indexes.get(field.name()) else {
                    let (_, value) = part
                        .partitions
                        .iter()
                        .rfind(|(key, _)| key == field.name())
                        .ok_or_else(no_member)?;
                    return Ok((
                        row,
                        partition::chunk(value.as_deref(), part.rows.end - before - row),
                    ));
                };
                Arc::clone(&opened.table).chunks(*index)
            }
        };
        let (first, chunk) =
            self.current.insert((number, chunks)).1.containing(row - start).map_err(in_file)?;
        Ok((start + first, chunk))
    }
}
