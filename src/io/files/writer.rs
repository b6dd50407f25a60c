//! Writes any format, tensor by tensor.

use std::fmt;
use std::io::{BufWriter, Write};

use super::own_input::Sources;
use crate::base::{EncodeOptions, Resources, Result, Warning, Warnings, error};
use crate::codec::{BatchWriter, Column, Encoder, Output};
use crate::io::Format;
use crate::lazy::LazyTensor;
use crate::ops::Joiner;
use crate::store::{Destination, Transaction};
use crate::tensor::{Outgoing, Tensor};

const BUFFER_BYTES: usize = 128 << 10;
/// Up to this size a tensor is made before any of it is written, so that a refusal writes nothing.
const SMALL_BYTES: usize = 1 << 20;

/// Writes tensors one by one in any format, in bounded memory. [`SaveOptions::create`] gives one for
/// a file.
///
/// A format whose header lists all its tensors is written by [`finish`](Self::finish). After a
/// refusal the next tensor can be written; after a failure in the middle of one, nothing can.
///
/// ```
/// use tensorwire::{EncodeOptions, Format, Tensor, TensorWriter};
///
/// let mut bytes = Vec::new();
/// let mut writer = TensorWriter::new(&mut bytes, Format::Compact, &EncodeOptions::new())?;
/// writer.write(&Tensor::scalar(5u8)?)?;
/// writer.finish()?;
/// assert_eq!(bytes, [7, 0, 5]);
/// # Ok::<(), tensorwire::Error>(())
/// ```
///
/// [`SaveOptions::create`]: crate::SaveOptions::create
#[must_use]
pub struct TensorWriter<'a> {
    pub(super) format: Format,
    pub(super) options: EncodeOptions,
    pub(super) encoder: Encoder<'a>,
    batches: Option<FixedSchema<'a>>,
    pub(super) sink: BufferedOutput<'a>,
    pub(super) sources: Sources,
    count: usize,
    /// The rows that have been appended, for each name.
    pub(super) appended: Vec<Joiner<'a>>,
    #[cfg(feature = "arrow-60-core")]
    pub(super) table: Option<super::table::KeptTable<'a>>,
}

pub(super) struct BufferedOutput<'a> {
    out: BufWriter<Destination<'a>>,
    /// A pipe and a caller's writer have no transaction.
    transaction: Option<Transaction>,
    scratch: Vec<u8>,
    pub warnings: Warnings,
    has_failed: bool,
}

/// A fixed schema, and the tensors that have come of its next batch.
struct FixedSchema<'a> {
    columns: Vec<Column>,
    writer: Box<dyn BatchWriter>,
    tensors: Vec<LazyTensor<'a>>,
    rows: usize,
}

impl BufferedOutput<'_> {
    fn with_output<'t, T>(
        &mut self,
        write: impl FnOnce(&mut Output<'_, 't>) -> Result<T>,
    ) -> Result<T> {
        if self.has_failed {
            return Err(error!(InvalidArgument, "the output can't go on after a failure"));
        }
        let mut out = Output::to_writer(&mut self.out, &mut self.scratch);
        out.transaction = self.transaction.as_mut();
        let outcome = write(&mut out);
        self.has_failed =
            outcome.as_ref().is_err_and(|error| out.len() > 0 || error.is_failed_work());
        self.warnings.extend(out.warnings.as_slice());
        outcome
    }

    /// Whether someone may be waiting for what is written.
    pub fn is_live(&self) -> bool {
        self.transaction.is_none()
    }
}

impl<'a> TensorWriter<'a> {
    /// A writer to any `Write`, such as a socket or `&mut Vec<u8>`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the options don't fit the format.
    pub fn new(
        writer: impl Write + Send + 'a,
        format: Format,
        options: &EncodeOptions,
    ) -> Result<Self> {
        Self::to(Destination::of_writer(writer), None, format, options)
    }

    /// Fixes the schema of Arrow or Parquet output, and writes it. The tensors then go to the columns
    /// in turn, and each time that every column has one, they are written as a record batch.
    ///
    /// ```
    /// use tensorwire::{Column, DType, EncodeOptions, Format, Tensor, TensorWriter};
    ///
    /// let mut stream = Vec::new();
    /// let columns = [Column::first_axis("embedding", DType::F32, &[4])];
    /// let mut writer = TensorWriter::new(&mut stream, Format::ArrowStream, &EncodeOptions::new())?
    ///     .with_columns(&columns)?;
    /// writer.write(&Tensor::zeros(DType::F32, &[10, 4])?)?;
    /// writer.write(&Tensor::zeros(DType::F32, &[5, 4])?)?;
    /// writer.finish()?;
    /// assert_eq!(Format::ArrowStream.decode(stream)?.shape(), [15, 4]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for another format, for names that
    /// repeat, or once anything has been written.
    pub fn with_columns(mut self, columns: &[Column]) -> Result<Self> {
        let _entered = self.options.resources.enter();
        self.give_up_table()?;
        let tables = self.format.spec().tables.as_ref();
        let start = tables
            .map(|tables| tables.start_batches)
            .ok_or_else(|| error!(InvalidArgument, "{} has no columns", self.format))?;
        if self.count > 0 || self.batches.is_some() || columns.is_empty() {
            return Err(error!(InvalidArgument, "a schema needs a column, and must come first"));
        }
        let writer = self.sink.with_output(|out| start(columns, &self.options, out))?;
        self.batches =
            Some(FixedSchema { columns: columns.into(), writer, tensors: Vec::new(), rows: 0 });
        Ok(self)
    }

    /// Writes a tensor. Where it has to wait for others, its elements are spooled: to memory while they
    /// are few, and else to a temporary file.
    ///
    /// # Errors
    ///
    /// Those of [encoding](crate::bridge#errors), and [`Io`](crate::ErrorKind::Io).
    pub fn write(&mut self, tensor: &Tensor<'_>) -> Result<()> {
        let _entered = self.options.resources.enter();
        self.give_up_table()?;
        if self.batches.is_some() {
            return self.write_lazy(tensor.lazy().spooled()?);
        }
        self.sink.with_output(|out| {
            self.encoder.write_or_keep(tensor.lazy(), out, |tensor| tensor.spooled())
        })?;
        self.count += 1;
        Ok(())
    }

    /// Writes a lazy tensor. Where it has to wait for others, it is kept as it is.
    ///
    /// # Errors
    ///
    /// Those of [`write`](Self::write) and of [`LazyTensor::load`].
    pub fn write_lazy(&mut self, mut tensor: LazyTensor<'a>) -> Result<()> {
        let _entered = self.options.resources.enter();
        self.give_up_table()?;
        if let Some(input) = tensor.origin().and_then(|origin| origin.input.as_ref()) {
            self.sources.add(input);
        }
        if let Some(batches) = &mut self.batches {
            let accepted = batches.accept(&tensor, &self.options);
            accepted.map_err(|error| tensor.locate_as(self.count, error))?;
            batches.tensors.push(tensor);
            if batches.tensors.len() == batches.columns.len() {
                let tensors = std::mem::take(&mut batches.tensors);
                self.sink.with_output(|out| batches.writer.write(&tensors, batches.rows, out))?;
            }
        } else {
            let is_small =
                tensor.dtype().width().is_some() && tensor.layout().byte_len() <= SMALL_BYTES;
            if is_small && !self.encoder.holds_tensors() && !tensor.is_valid_unread() {
                tensor = tensor.load()?.lazy().with_origin(tensor.origin().cloned());
            }
            self.sink.with_output(|out| self.encoder.write(tensor, out))?;
        }
        self.count += 1;
        Ok(())
    }

    /// Passes on all that has been encoded so far.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io).
    pub fn flush(&mut self) -> Result<()> {
        let _entered = self.options.resources.enter();
        Ok(self.sink.out.flush()?)
    }

    /// Writes what is left, gives a file its name, and gives what there is to tell. A writer that is
    /// dropped without this leaves no file.
    ///
    /// # Errors
    ///
    /// Those of [`write_lazy`](Self::write_lazy), for any tensor that has waited.
    pub fn finish(self) -> Result<Vec<Warning>> {
        let _entered = self.options.resources.enter();
        let name = self.sink.out.get_ref().name.clone();
        self.write_rest().map_err(|error| error.in_file(name.as_deref()))
    }

    /// Whether it has been given nothing yet.
    #[cfg(feature = "arrow-60-core")]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
            && self.batches.is_none()
            && self.appended.is_empty()
            && self.table.is_none()
    }

    /// Closes a message of a log, so that no later tensor joins it.
    pub(super) fn end_message(&mut self) -> Result<()> {
        self.sink.with_output(|out| self.encoder.end_message(out))
    }

    fn write_rest(mut self) -> Result<Vec<Warning>> {
        for joiner in std::mem::take(&mut self.appended) {
            let joined = joiner.finish(&mut self.sink.warnings)?;
            self.write_lazy(joined)?;
        }
        match self.batches {
            Some(batches) if !batches.tensors.is_empty() => {
                return Err(error!(
                    InvalidArgument,
                    "the last batch has tensors for only {} of its columns",
                    batches.tensors.len()
                ));
            }
            Some(batches) => self.sink.with_output(|out| batches.writer.finish(out))?,
            #[cfg(feature = "arrow-60-core")]
            None if self.table.is_some() => {
                if let Some(table) = &self.table {
                    self.sink.warnings.extend(table.warnings.as_slice());
                    self.sink.with_output(|out| {
                        table.rewrite.write(self.format.spec(), &self.options, out)
                    })?;
                }
            }
            None => self.sink.with_output(|out| self.encoder.finish(out))?,
        }
        self.sink.out.flush()?;
        let warnings = self.sink.warnings.as_slice();
        if let Some(transaction) = self.sink.transaction {
            let output = transaction.location().clone();
            transaction.commit(|replaced| self.sources.approve(&output, replaced, warnings))?;
        }
        Ok(warnings.into())
    }

    pub(super) fn to(
        destination: Destination<'a>,
        transaction: Option<Transaction>,
        format: Format,
        options: &EncodeOptions,
    ) -> Result<Self> {
        let out = BufWriter::with_capacity(BUFFER_BYTES, destination);
        let sink = BufferedOutput {
            out,
            transaction,
            scratch: Vec::new(),
            warnings: Warnings::default(),
            has_failed: false,
        };
        let encoder = Encoder::new(format.spec(), options)?;
        Ok(Self {
            format,
            // The output was begun under these, and so its cancellation is theirs.
            options: options.clone().resources(&options.resources.or(&Resources::current())),
            encoder,
            batches: None,
            sink,
            sources: Sources::default(),
            count: 0,
            appended: Vec::new(),
            #[cfg(feature = "arrow-60-core")]
            table: None,
        })
    }
}

impl FixedSchema<'_> {
    fn accept(&mut self, tensor: &LazyTensor<'_>, options: &EncodeOptions) -> Result<()> {
        options.limits.check_expansion(tensor.layout().span(), tensor.layout().byte_len())?;
        let batch_rows = (!self.tensors.is_empty()).then_some(self.rows);
        self.rows = self.columns[self.tensors.len()].rows_of(tensor.entry(), batch_rows)?;
        Ok(())
    }
}

impl fmt::Debug for TensorWriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorWriter").field("format", &self.format).finish_non_exhaustive()
    }
}
