//! Casts between the real number types and bool.

use super::Tensor;
use super::number::RealCells;
use super::show::ShownCell;
use crate::base::error::{Result, error};
use crate::base::layout::Layout;
use crate::base::storage::Storage;
use crate::dtype::DType;
use crate::kernels::gather::Strided;
use crate::tensor::cells::Payload;

/// Few enough for their `Number`s to stay in the first-level cache.
const CELLS_A_RUN: usize = 1024;
const BYTES_A_BLOCK: usize = 4 << 20;

impl<'a> Tensor<'a> {
    /// The same values in another dtype, with the same names and metadata.
    ///
    /// Casts go between the integers, the floats and bool, which is 0 or 1. NaN stays NaN between
    /// floats, and -0.0 may become the integer 0. A cast to the tensor's own dtype, whichever that
    /// is, copies nothing.
    ///
    /// ```
    /// use tensorwire::{DType, Tensor, ndarray::array};
    ///
    /// let tensor = Tensor::try_from(array![1.0f32, 300.0])?;
    /// assert_eq!(tensor.cast(DType::I16)?, Tensor::try_from(array![1i16, 300])?);
    /// assert_eq!(tensor.cast(DType::U8).unwrap_err().cell(), Some(&[1][..]));
    /// assert_eq!(tensor.cast_lossy(DType::U8)?, Tensor::try_from(array![1u8, 255])?);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WouldLoseData`](crate::ErrorKind::WouldLoseData), with the first cell and value that would
    /// change; [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for other dtypes;
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.cast_cells(dtype, true)
    }

    /// As [`cast`](Self::cast), but a value that the dtype lacks becomes the nearest one it has.
    ///
    /// Rounding is to nearest, ties to even (up, for f8e8m0). A finite value past the range
    /// saturates, and so does an infinity that the dtype lacks. NaN becomes the integer 0. For
    /// bool, all but zero is true.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless both dtypes are real or bool;
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn cast_lossy(&self, dtype: DType) -> Result<Self> {
        self.cast_cells(dtype, false)
    }

    fn cast_cells(&self, dtype: DType, exact: bool) -> Result<Self> {
        if dtype == self.dtype {
            return Ok(self.clone());
        }
        let (Some(from), Some(to), Payload::Fixed(storage)) =
            (RealCells::of(self.dtype), RealCells::of(dtype), self.payload())
        else {
            let own = self.dtype;
            return Err(error!(
                TypeMismatch,
                "{own} can't be cast to {dtype}: both must be real numbers or bool"
            ));
        };
        let layout = Layout::row_major(self.shape().into(), to.width)?;
        let cast = Storage::filled(layout.byte_len(), |out| {
            let (mut scratch, mut numbers, mut done) = (Vec::new(), Vec::new(), 0);
            for block in Strided::new(storage.bytes(), &self.layout).blocks(BYTES_A_BLOCK) {
                for run in block.row_major(&mut scratch).chunks(CELLS_A_RUN * from.width) {
                    numbers.clear();
                    (from.read)(run, &mut numbers);
                    if let Some(at) = (to.write)(&numbers, &mut out[done * to.width..], exact) {
                        let value =
                            ShownCell::fixed(self.dtype, &run[at * from.width..][..from.width]);
                        let error = error!(WouldLoseData, "{dtype} has no value {value}");
                        return Err(error.at_cell(layout.index_of(done + at)));
                    }
                    done += numbers.len();
                }
            }
            Ok(())
        })?;
        Ok(Self::fixed(dtype, layout, cast)?.with_labels(self.labels.clone()))
    }
}
