//! A column that is fixed before its tensors come.

use super::Output;
use crate::base::{EncodeOptions, Result, Rows, error};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::Entry;

/// A column of an Arrow or Parquet schema that is fixed before any tensor is written. See
/// [`TensorWriter::with_columns`](crate::TensorWriter::with_columns).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    pub(crate) rows: Rows,
    /// `None` for an axis whose length differs among the rows.
    pub(crate) row_shape: Vec<Option<usize>>,
    /// One for each axis of a tensor, and empty for one without a name.
    pub(crate) dim_names: Vec<String>,
}

impl Column {
    /// A column of tensors whose first axis is the rows, and whose other axes are `row_shape`.
    pub fn first_axis(name: impl Into<String>, dtype: DType, row_shape: &[usize]) -> Self {
        let dim_names = vec![String::new(); 1 + row_shape.len()];
        let row_shape = row_shape.iter().copied().map(Some).collect();
        Self { name: name.into(), dtype, rows: Rows::FirstAxis, row_shape, dim_names }
    }

    /// A column with a row for each tensor. An axis that is `None` may have any length.
    pub fn tensors(name: impl Into<String>, dtype: DType, shape: &[Option<usize>]) -> Self {
        let dim_names = vec![String::new(); shape.len()];
        Self { name: name.into(), dtype, rows: Rows::Tensors, row_shape: shape.into(), dim_names }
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

    /// The rows that the tensor gives, if it fits.
    pub(crate) fn rows_of(&self, entry: &Entry) -> Result<usize> {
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
            _ => return Ok(rows),
        };
        let name = crate::base::Quoted(&self.name);
        Err(error!(InvalidArgument, "it doesn't have the {problem} of the column {name}"))
    }
}

pub(crate) type StartBatches =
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
