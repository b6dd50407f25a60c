//! A column that is fixed before its tensors come.

use super::{Container, Frames, Output, Reading};
use crate::base::{Columns, EncodeOptions, Result, Rows, error};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::Location;
use crate::tensor::{Entry, Outgoing};

/// A column of an Arrow or Parquet schema that is fixed before any tensor is written. See
/// [`TensorWriter::with_columns`](crate::TensorWriter::with_columns).
///
/// ```
/// use tensorwire::{Column, DType};
///
/// let ids = Column::first_axis("id", DType::I64, &[]);
/// let images = Column::tensors("image", DType::U8, &[None, None, Some(3)]);
/// assert!(images.with_dim_names(["H", "W", "C"]).is_ok() && ids.with_dim_names(["N"]).is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    pub(crate) rows: Rows,
    /// `None` for an axis whose length differs among the rows.
    pub(crate) row_shape: Vec<Option<usize>>,
    /// One for each axis of a tensor, and empty for one without a name.
    pub(crate) dim_names: Vec<String>,
    /// The type that it has unless the options choose one.
    pub(crate) style: Columns,
}

impl Column {
    /// A column of tensors whose first axis is the rows, and whose other axes are `row_shape`.
    pub fn first_axis(name: impl Into<String>, dtype: DType, row_shape: &[usize]) -> Self {
        let dim_names = vec![String::new(); 1 + row_shape.len()];
        let row_shape = row_shape.iter().copied().map(Some).collect();
        Self {
            name: name.into(),
            dtype,
            rows: Rows::FirstAxis,
            row_shape,
            dim_names,
            style: Columns::Tensor,
        }
    }

    /// A column with a row for each tensor. An axis that is `None` may have any length.
    pub fn tensors(name: impl Into<String>, dtype: DType, shape: &[Option<usize>]) -> Self {
        let dim_names = vec![String::new(); shape.len()];
        Self {
            name: name.into(),
            dtype,
            rows: Rows::Tensors,
            row_shape: shape.into(),
            dim_names,
            style: Columns::Tensor,
        }
    }

    /// As [`first_axis`](Self::first_axis), but an axis that is `None` may have another length in
    /// each batch. If one is, each row is stored with its shape, and is read as a tensor of its own.
    pub fn batches(name: impl Into<String>, dtype: DType, row_shape: &[Option<usize>]) -> Self {
        let dim_names = vec![String::new(); 1 + row_shape.len()];
        Self {
            name: name.into(),
            dtype,
            rows: Rows::FirstAxis,
            row_shape: row_shape.into(),
            dim_names,
            style: Columns::Tensor,
        }
    }

    /// Names the axes that its tensors have. An empty name leaves its axis unnamed.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless there is one name an axis.
    pub fn with_dim_names(
        self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        let dim_names: Vec<String> = names.into_iter().map(Into::into).collect();
        let (names, axes) = (dim_names.len(), self.dim_names.len());
        if names != axes {
            return Err(error!(
                InvalidArgument,
                "{names} dimension names are given for {axes} axes"
            ));
        }
        Ok(Self { dim_names, ..self })
    }

    /// The number of rows that a tensor for each of the first columns gives, if all fit and agree.
    pub(crate) fn rows_of_batch(columns: &[Self], tensors: &[LazyTensor<'_>]) -> Result<usize> {
        let mut rows = None;
        for (index, (column, tensor)) in columns.iter().zip(tensors).enumerate() {
            let own = column.rows_of(tensor.entry(), rows);
            rows = Some(own.map_err(|error| tensor.locate_as(index, error))?);
        }
        Ok(rows.unwrap_or(0))
    }

    /// The rows that the tensor gives, if it fits this column and the rows of its batch.
    pub(crate) fn rows_of(&self, entry: &Entry, batch_rows: Option<usize>) -> Result<usize> {
        let names = entry.dim_names().map(Option::unwrap_or_default);
        let (rows, row) = match entry.shape().split_first() {
            Some((rows, row)) if self.rows == Rows::FirstAxis => (*rows, row),
            _ => (1, entry.shape()),
        };
        let fits = self
            .row_shape
            .iter()
            .zip(row)
            .all(|(fixed, len)| fixed.is_none_or(|fixed| fixed == *len));
        let problem = match () {
            _ if entry.dtype != self.dtype => "dtype",
            _ if !fits || entry.rank() != self.dim_names.len() => "shape",
            _ if !names.eq(&self.dim_names) => "dimension names",
            _ => match batch_rows.filter(|expected| *expected != rows) {
                Some(expected) => {
                    return Err(error!(
                        InvalidArgument,
                        "it has {rows} rows, and its batch {expected}"
                    ));
                }
                None => return Ok(rows),
            },
        };
        let name = crate::base::Quoted(&self.name);
        Err(error!(InvalidArgument, "it doesn't have the {problem} of the column {name}"))
    }
}

/// A file of a folder that is one table.
#[derive(Clone)]
pub(crate) struct TablePart {
    pub file: Location,
    /// The names of the folders between the table's and the file.
    pub folders: Vec<String>,
}

/// The other ways in which a format of columns is read and written.
pub(crate) struct Tables {
    /// Opens files as one table, unless they are unrelated.
    pub open_parts: fn(&[TablePart], &mut Reading) -> Result<Option<Container<'static>>>,
    /// Writes a schema that the caller has fixed.
    pub start_batches: StartBatches,
    pub write_frames: for<'a> fn(Frames<'a>, &EncodeOptions, &mut Output<'_, 'a>) -> Result<()>,
}

type StartBatches =
    fn(&[Column], &EncodeOptions, &mut Output<'_, '_>) -> Result<Box<dyn BatchWriter>>;

/// An output whose schema has been written.
pub(crate) trait BatchWriter: Send {
    /// Takes a tensor for each column, each of which fits it with these `rows`.
    fn write<'a>(
        &mut self,
        tensors: &[LazyTensor<'a>],
        rows: usize,
        out: &mut Output<'_, 'a>,
    ) -> Result<()>;

    fn finish(self: Box<Self>, out: &mut Output<'_, '_>) -> Result<()>;
}
