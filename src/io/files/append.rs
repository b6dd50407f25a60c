//! Rows that come batch by batch, and become one tensor for each name.

use super::TensorWriter;
use crate::base::{Quoted, Result, error};
use crate::codec::Count;
use crate::codec::names::or_unnamed;
use crate::ops::{Join, Joiner};
use crate::tensor::{Outgoing, Tensor};

impl TensorWriter<'_> {
    /// Adds rows along the first axis of each name's tensor, in any format. Every batch has the names of
    /// the first, and all its tensors have one number of rows. They are spooled, and written by
    /// [`finish`](Self::finish).
    ///
    /// ```
    /// use tensorwire::{DType, SaveOptions, Tensor};
    ///
    /// let path = tempfile::tempdir()?.keep().join("embeddings.npy");
    /// let mut writer = SaveOptions::new().create(&path)?;
    /// for rows in [10, 5] {
    ///     writer.append(&[Tensor::zeros(DType::F32, &[rows, 4])?])?;
    /// }
    /// writer.finish()?;
    /// assert_eq!(tensorwire::load(&path)?[0].shape(), [15, 4]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the batch is unlike the first, and those
    /// of [`write`](Self::write). A batch that is refused adds nothing.
    pub fn append(&mut self, batch: &[Tensor<'_>]) -> Result<()> {
        self.check_batch(batch)?;
        let spooled =
            batch.iter().map(|tensor| tensor.lazy().spooled()).collect::<Result<Vec<_>>>()?;
        if self.appended.is_empty() {
            self.appended =
                spooled.iter().map(|tensor| Joiner::new(tensor, Join::Concat, 0)).collect();
        }
        for joiner in &mut self.appended {
            if let Some(tensor) = spooled.iter().find(|tensor| tensor.name() == joiner.name()) {
                joiner.push(tensor)?;
            }
            joiner.compact()?;
        }
        Ok(())
    }

    fn check_batch(&mut self, batch: &[Tensor<'_>]) -> Result<()> {
        let rows = batch.first().and_then(|first| first.shape().first());
        for (index, tensor) in batch.iter().enumerate() {
            let name = Quoted(or_unnamed(tensor.name()));
            if rows.is_none() || tensor.shape().first() != rows {
                return Err(error!(
                    InvalidArgument,
                    "the tensors of a batch need one number of rows, and {name} has the shape {:?}",
                    tensor.shape()
                ));
            } else if batch[..index].iter().any(|other| other.name() == tensor.name()) {
                return Err(error!(InvalidArgument, "the batch has {name} twice"));
            }
            match self.appended.iter().find(|joiner| joiner.name() == tensor.name()) {
                Some(joiner) => joiner.check_alike(&tensor.lazy())?,
                None if self.appended.is_empty() => {
                    self.format
                        .spec()
                        .accept(tensor.entry(), &mut self.sink.warnings)
                        .map_err(|error| error.in_tensor(index, tensor.name()))?;
                }
                None => return Err(error!(InvalidArgument, "the first batch had no {name}")),
            }
        }
        let is_lacking = |joiner: &&Joiner<'_>| batch.iter().all(|own| own.name() != joiner.name());
        if let Some(joiner) = self.appended.iter().find(is_lacking) {
            let name = Quoted(or_unnamed(joiner.name()));
            return Err(error!(InvalidArgument, "the batch lacks {name}"));
        }
        let (format, len) = (self.format, batch.len());
        if format.spec().holds.tensors == Count::One && len > 1 {
            return Err(error!(
                WouldLoseData,
                "{format} holds one tensor, and the batch has {len}"
            ));
        }
        Ok(())
    }
}
