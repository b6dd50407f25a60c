//! A table that goes to a table keeps what no tensor can hold: its other columns, its nulls and its structs.

use super::{TensorFile, TensorWriter};
use crate::base::{EncodeOptions, Result, Warnings};
use crate::bridge::Rewrite;
use crate::ops::{Changes, Scope};

/// Converts the same inputs as tensors.
type AsTensors<'a> = Box<dyn FnOnce(&mut TensorWriter<'a>) -> Result<()> + Send + 'a>;

/// A table that is written at the end, unless other tensors have come by then to join its columns.
pub(super) struct KeptTable<'a> {
    pub rewrite: Rewrite,
    pub as_tensors: AsTensors<'a>,
    pub warnings: Warnings,
}

impl TensorFile<'_> {
    /// The rows that it stores, if it is a table that can stay one.
    #[doc(hidden)]
    pub fn table_rows(&mut self) -> Result<Option<usize>> {
        let _entered = self.selected.reading.options.resources.enter();
        let none = Scope::Part { among: None, piece: Some(0..0) };
        let planned =
            plan(std::slice::from_mut(self), &Changes::new(), &none, &EncodeOptions::new());
        Ok(planned?.map(|(rewrite, _)| rewrite.input_rows()))
    }
}

impl<'a> TensorWriter<'a> {
    /// As [`convert`](Self::convert), for some of those rows.
    #[doc(hidden)]
    pub fn convert_rows<'i: 'a>(
        &mut self,
        table: TensorFile<'i>,
        rows: std::ops::Range<usize>,
    ) -> Result<()> {
        self.convert_in(table, &Changes::new(), &Scope::Part { among: None, piece: Some(rows) })
    }
}

/// Plans to write these inputs as one table, and gives the warnings of that. It gives `None` if they are no tables, or
/// if the changes need their columns as tensors.
pub(super) fn plan(
    inputs: &mut [TensorFile<'_>],
    changes: &Changes,
    scope: &Scope,
    options: &EncodeOptions,
) -> Result<Option<(Rewrite, Warnings)>> {
    let (mut tables, mut warnings) = (Vec::new(), Warnings::default());
    for input in inputs.iter_mut() {
        let name = input.selected.origin.file.clone();
        let Some((contents, reading)) = input.selected.untouched() else { return Ok(None) };
        if !Rewrite::fits(changes, reading, options) {
            return Ok(None);
        }
        reading.choice = changes.choice()?;
        let table =
            contents.whole_table(reading).map_err(|error| error.in_file(name.as_deref()))?;
        let Some(table) = table else { return Ok(None) };
        tables.push((name, table));
        warnings.extend(reading.warnings.as_slice());
    }
    let Some(first) = inputs.first_mut() else { return Ok(None) };
    // The input keeps its own warnings, in case it is converted as tensors after all.
    let reading = &mut first.selected.reading;
    std::mem::swap(&mut reading.warnings, &mut warnings);
    let rewrite = Rewrite::plan(tables, changes, scope, options, reading);
    std::mem::swap(&mut reading.warnings, &mut warnings);
    let pass = changes.start(options.limits)?;
    Ok(rewrite?.map(|rewrite| (rewrite, pass.without_dropped_keys(warnings.as_slice()))))
}
