//! From inputs, through changes, to a writer.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::detect::is_table;
use super::{TensorFile, TensorFiles, TensorWriter};
use crate::base::{Limits, Result, Warnings};
use crate::codec::KeptRest;
use crate::io::Format;
use crate::lazy::LazyTensor;
use crate::ops::pass::Pass;
use crate::ops::{Changes, Join, Scope};
use crate::tensor::{Outgoing, metadata_of};

impl<'a> TensorWriter<'a> {
    /// Writes the tensors of an input with these changes, in bounded memory.
    ///
    /// The file's own metadata stays the file's if the format has such, and else goes onto each
    /// tensor. The input's warnings join those that [`finish`](Self::finish) gives. If the input and the output
    /// are tables and nothing else is written, all that the changes don't touch stays as it is.
    ///
    /// ```
    /// use tensorwire::{Changes, DType, SaveOptions};
    ///
    /// let path = tempfile::tempdir()?.keep().join("model.arrow");
    /// let mut writer = SaveOptions::new().create(&path)?;
    /// let model = tensorwire::open("samples/model.safetensors")?;
    /// writer.convert(model, &Changes::new().cast(DType::F32))?;
    /// writer.finish()?;
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of the input, of the changes and of [`write_lazy`](Self::write_lazy).
    pub fn convert<'i: 'a>(&mut self, input: TensorFile<'i>, changes: &Changes) -> Result<()> {
        self.convert_in(input, changes, &Scope::Whole)
    }

    pub(super) fn convert_in<'i: 'a>(
        &mut self,
        input: TensorFile<'i>,
        changes: &Changes,
        scope: &Scope,
    ) -> Result<()> {
        match self.keep_table(vec![input], changes, scope)? {
            Some(inputs) => self.convert_each(inputs.into_iter().map(Ok), false, changes, scope),
            None => Ok(()),
        }
    }

    /// As [`convert`](Self::convert), for any number of inputs. Of several, an unnamed tensor takes
    /// its file's stem as its name, unless tensors are joined.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn convert_all(&mut self, mut inputs: TensorFiles, changes: &Changes) -> Result<()> {
        // A name that is only a file's stem is no loss, and deserves no warning.
        let uses_stems =
            inputs.count > 1 && changes.join.is_none() && self.format.spec().holds.names;
        let (count, mut tables) = (inputs.count, Vec::new());
        let may_be_table =
            is_table(self.format) && (count == 1 || changes.join == Some(Join::Concat));
        let are_tables =
            |opened: &[TensorFile<'_>]| opened.last().is_none_or(|last| is_table(last.format()));
        while may_be_table && tables.len() < count && are_tables(&tables) {
            let Some(input) = inputs.next() else { break };
            tables.push(input?);
        }
        match self.keep_table(tables, changes, &Scope::Whole)? {
            Some(opened) => self.convert_each(
                opened.into_iter().map(Ok).chain(inputs),
                uses_stems,
                changes,
                &Scope::Whole,
            ),
            None => Ok(()),
        }
    }

    /// If the inputs can stay one table, it plans that for `finish` to write. Otherwise it gives them back.
    #[cfg(feature = "arrow-60-core")]
    fn keep_table<'i: 'a>(
        &mut self,
        mut inputs: Vec<TensorFile<'i>>,
        changes: &Changes,
        scope: &Scope,
    ) -> Result<Option<Vec<TensorFile<'i>>>> {
        let _entered = self.options.resources.enter();
        let may_be_table = is_table(self.format) && self.is_empty();
        let plan =
            may_be_table.then(|| super::table::plan(&mut inputs, changes, scope, &self.options));
        let Some((rewrite, warnings)) = plan.transpose()?.flatten() else {
            if matches!(
                scope,
                Scope::Part { among: Some(_), .. } | Scope::Part { piece: Some(_), .. }
            ) {
                let error = crate::base::error!(
                    InvalidArgument,
                    "its rows can't be sliced as those of the other parts are"
                );
                return Err(error.in_file(inputs.first().and_then(TensorFile::name)));
            }
            return Ok(Some(inputs));
        };
        inputs.iter_mut().for_each(|input| self.note_source(input));
        let (changes, scope) = (changes.clone(), scope.clone());
        let as_tensors = Box::new(move |writer: &mut Self| {
            writer.convert_each(inputs.into_iter().map(Ok), false, &changes, &scope)
        });
        self.table = Some(super::table::KeptTable { rewrite, as_tensors, warnings });
        Ok(None)
    }

    #[cfg(not(feature = "arrow-60-core"))]
    fn keep_table<'i>(
        &mut self,
        inputs: Vec<TensorFile<'i>>,
        _: &Changes,
        _: &Scope,
    ) -> Result<Option<Vec<TensorFile<'i>>>> {
        Ok(Some(inputs))
    }

    /// Converts a table that was kept for the end as tensors after all, since other tensors are joining it.
    pub(super) fn give_up_table(&mut self) -> Result<()> {
        #[cfg(feature = "arrow-60-core")]
        if let Some(table) = self.table.take() {
            return (table.as_tensors)(self);
        }
        Ok(())
    }

    fn note_source(&mut self, input: &mut TensorFile<'_>) {
        if let Some(mut opened) = input.selected.origin.input.take() {
            // The conversion passes on those of the input's warnings that still apply to the output.
            Arc::make_mut(&mut opened).warnings = Warnings::default();
            self.sources.add(&opened);
        }
    }

    /// As [`convert`](Self::convert), for tensors that are at hand and the metadata of their file.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn convert_tensors(
        &mut self,
        tensors: impl IntoIterator<Item = LazyTensor<'a>>,
        metadata: &BTreeMap<String, String>,
        changes: &Changes,
    ) -> Result<()> {
        self.give_up_table()?;
        let mut tensors = tensors.into_iter().peekable();
        // A checkpoint's tensors share their file's map, which the encoder knows by its address.
        let shared = tensors.peek().and_then(|first| first.entry().shared_metadata().cloned());
        let shared = shared.filter(|shared| **shared == *metadata);
        let _entered = self.options.resources.enter();
        let mut pass =
            changes.start(self.options.limits)?.for_output(self.format.spec(), &Scope::Whole);
        let metadata = shared.or_else(|| metadata_of(metadata.iter()));
        self.encoder.inherit(pass.kept_metadata(metadata.as_ref()).as_ref());
        for tensor in tensors {
            pass.take_from_any_input(tensor, &mut |tensor| self.write_lazy(tensor))?;
        }
        let warnings = pass.finish(&mut |tensor| self.write_lazy(tensor))?;
        self.sink.warnings.extend(warnings.as_slice());
        Ok(())
    }

    fn convert_each<'i: 'a>(
        &mut self,
        inputs: impl Iterator<Item = Result<TensorFile<'i>>>,
        uses_stems: bool,
        changes: &Changes,
        scope: &Scope,
    ) -> Result<()> {
        let _entered = self.options.resources.enter();
        self.give_up_table()?;
        let mut pass = changes.start(self.options.limits)?.for_output(self.format.spec(), scope);
        let choice = changes.choice()?;
        for input in inputs {
            let mut input = input?;
            pass.next_input(input.name());
            let metadata = input.metadata_for(self.format, &mut pass, &mut self.sink.warnings);
            self.encoder.inherit(metadata.as_ref());
            if input.format().spec().rest_needs_names {
                let selects = input.selected.reading.options.selection.takes_only_listed;
                input.keep_rest_if(
                    !selects && changes.keeps_names() && input.format() == self.format,
                );
            }
            self.note_source(&mut input);
            input.selected.reading.choice.clone_from(&choice);
            let gives_rows = input.stacks_for(changes);
            let keeps_messages = [input.format(), self.format] == [Format::FlatbufferMessage; 2]
                && self.options.message.is_size_prefixed
                && changes.join.is_none();
            let mut last_message = None;
            while let Some(mut tensor) = input.next().transpose()? {
                let message = input.selected.message;
                if keeps_messages && last_message.replace(message) != Some(message) {
                    self.end_message()?;
                }
                if let Some(stem) =
                    input.stem.as_ref().filter(|_| uses_stems && tensor.name().is_none())
                {
                    tensor = tensor.with_name(stem);
                }
                let take = if gives_rows { Pass::take_rows } else { Pass::take };
                take(&mut pass, tensor, &mut |tensor| self.write_lazy(tensor))?;
                // On a live pipe, the next message may be long in coming.
                if keeps_messages && input.selected.is_between_messages() {
                    self.end_message()?;
                }
                if input.is_live && self.sink.is_live() {
                    self.flush()?;
                }
            }
            if !input.selected.has_members() {
                pass.forget_input();
            }
            let mut warnings = pass.without_dropped_keys(input.warnings());
            let takes_rest = input.format() == self.format
                || input.format().spec().rest_also_for == self.format.name();
            if let Some(rest) = input.rest.take().filter(|_| takes_rest) {
                let takes_all = input.selected.reading.options.takes_all();
                let dropped_keys = Arc::clone(&pass.dropped_keys);
                self.encoder.rests.push(KeptRest { rest, takes_all, dropped_keys });
                if let Some(kind) = self.format.spec().rest_warning {
                    warnings.remove(kind);
                }
            }
            self.sink.warnings.extend(warnings.as_slice());
        }
        let warnings = pass.finish(&mut |tensor| self.write_lazy(tensor))?;
        self.sink.warnings.extend(warnings.as_slice());
        Ok(())
    }
}

impl Format {
    /// As [`Changes::apply`], for tensors that go into this format, which may keep a step counter wide.
    ///
    /// # Errors
    ///
    /// The same as there.
    #[doc(hidden)]
    pub fn planned<'a>(
        self,
        tensors: impl IntoIterator<Item = LazyTensor<'a>>,
        changes: &Changes,
    ) -> Result<Vec<LazyTensor<'a>>> {
        let pass = changes.start(Limits::new())?.for_output(self.spec(), &Scope::Whole);
        pass.apply(tensors.into_iter().map(Ok)).map(|(changed, _)| changed)
    }
}
