//! Casts between the real number types and bool.

use std::ops::Range;

use super::cast_marks::take_along;
use crate::base::{Error, MemoryOrder, Remedy, Result, error, resize};
use crate::dtype::{DType, Element};
use crate::kernels::cast::{Cast, Scratch};
use crate::kernels::gather::Strided;
use crate::kernels::number::CastMode;
use crate::lazy::{BLOCK_BYTES, Block, Cursor, LazyTensor, Marks, Source};
use crate::tensor::elements::Payload;
use crate::tensor::{Outgoing, ShownElement, Tensor};

impl Tensor<'_> {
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
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WouldLoseData`](crate::ErrorKind::WouldLoseData), with the first element and value that would
    /// change; [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for other dtypes;
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.cast_with(dtype, CastMode::Exact)
    }

    /// As [`cast`](Self::cast), in any mode.
    ///
    /// ```
    /// use tensorwire::{CastMode, DType, Tensor};
    ///
    /// let tensor = Tensor::from_vec(&[2], vec![2.5f32, 300.0])?;
    /// assert_eq!(tensor.cast_with(DType::I16, CastMode::Round)?.to_vec::<i16>()?, [2, 300]);
    /// assert_eq!(tensor.cast_with(DType::U8, CastMode::Saturate)?.to_vec::<u8>()?, [2, 255]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`cast`](Self::cast), for a value that the mode refuses. The remedy is the mode
    /// that would do.
    pub fn cast_with(&self, dtype: DType, mode: CastMode) -> Result<Self> {
        self.lazy().cast_with(dtype, mode)?.load()
    }

    /// Writes the values to a buffer of yours, as `T` and in row-major order. Any layout and any cast
    /// together take one pass.
    ///
    /// ```
    /// use tensorwire::{CastMode, Tensor};
    ///
    /// let pixels = Tensor::from_vec(&[1, 2, 3], vec![1u8, 2, 3, 4, 5, 6])?;
    /// let mut planes = [0f32; 6];
    /// pixels.transpose(&[2, 0, 1])?.cast_into(&mut planes, CastMode::Exact)?;
    /// assert_eq!(planes, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless the buffer has the tensor's number of
    /// elements, and those of [`cast_with`](Self::cast_with). The buffer may then be partly written.
    pub fn cast_into<T: Element>(&self, out: &mut [T], mode: CastMode) -> Result<()> {
        self.lazy().cast_into(out, mode)
    }
}

impl LazyTensor<'_> {
    /// Plans [`Tensor::cast`].
    ///
    /// # Errors
    ///
    /// As for [`cast_with`](Self::cast_with).
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.cast_with(dtype, CastMode::Exact)
    }

    /// As [`Tensor::cast_into`]. The elements are read on their way, and never held whole.
    ///
    /// # Errors
    ///
    /// The same as there, and those of [`load`](Self::load).
    pub fn cast_into<T: Element>(&self, out: &mut [T], mode: CastMode) -> Result<()> {
        if out.len() != self.len() {
            return Err(error!(
                InvalidArgument,
                "the buffer has {} elements, not {}",
                out.len(),
                self.len()
            ));
        }
        let cast = self.cast_with(T::DTYPE, mode)?;
        match T::as_plain_mut(out, crate::dtype::sealed::Private) {
            Some(bytes) => cast.element_bytes()?.copy_to_slice(bytes).map(drop),
            None => cast.load()?.into_vec().map(|bools| out.copy_from_slice(&bools)),
        }
    }

    /// Plans [`Tensor::cast_with`]. A value that the mode refuses shows when it is read.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless both dtypes are real or bool.
    pub fn cast_with(&self, dtype: DType, mode: CastMode) -> Result<Self> {
        let own = self.dtype();
        if dtype == own {
            return Ok(self.clone());
        }
        let refusal = || {
            error!(
                TypeMismatch,
                "{own} can't be cast to {dtype}: both must be real numbers or bool"
            )
        };
        let cast = Cast::new(own, dtype, mode).ok_or_else(refusal)?;
        self.check_size()?;
        let mut entry = self.entry().with_elements(dtype, self.shape())?;
        let marks = take_along(self.entry(), &mut entry, mode)?;
        Ok(self.derived(entry, Casting { from: self.clone(), dtype, mode, cast, marks }))
    }
}

struct Casting<'a> {
    from: LazyTensor<'a>,
    dtype: DType,
    mode: CastMode,
    cast: Cast,
    marks: Option<Marks>,
}

impl Source for Casting<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(CastCursor {
            casting: self,
            input: self.from.cursor()?,
            buffer: Vec::new(),
            filled: 0..0,
        }))
    }

    fn next_cut(&self, position: usize) -> Option<usize> {
        self.from.next_cut(position)
    }

    fn inputs(&self) -> &[LazyTensor<'_>] {
        std::slice::from_ref(&self.from)
    }

    fn cast_of(&self) -> Option<(&LazyTensor<'_>, CastMode)> {
        Some((&self.from, self.mode))
    }

    fn place_bytes(&self) -> usize {
        match self.from.place_bytes() {
            0 => 0,
            input => input + self.block_elements() * self.cast.widths[1],
        }
    }
}

struct CastCursor<'c, 'a> {
    casting: &'c Casting<'a>,
    input: Box<dyn Cursor + 'c>,
    buffer: Vec<u8>,
    filled: Range<usize>,
}

impl Cursor for CastCursor<'_, '_> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        let [from, to] = self.casting.cast.widths;
        if !self.filled.contains(&elements.start) {
            // Asking for all lets a gather take long runs, of which the next blocks come too.
            let block = self.input.block(elements.clone())?;
            let len = block.len().min(self.casting.block_elements());
            self.filled = 0..0;
            resize(&mut self.buffer, len * to)?;
            self.casting.run(&block.bytes()[..len * from], elements.start, &mut self.buffer)?;
            self.filled = elements.start..elements.start + len;
        }
        Ok(Block::within(&self.buffer, to, self.filled.start, elements))
    }

    fn copy(&mut self, elements: Range<usize>, out: &mut [u8]) -> Result<()> {
        if elements.len() == self.casting.from.len() && self.casting.tile_by_tile(out) {
            return Ok(());
        }
        let (mut done, to) = (0, self.casting.cast.widths[1]);
        self.input.for_each(elements.clone(), |block| {
            self.casting.run(
                block.bytes(),
                elements.start + done,
                &mut out[done * to..][..block.len() * to],
            )?;
            done += block.len();
            Ok(())
        })
    }
}

impl Casting<'_> {
    /// Gathers and casts all the elements in one pass, if they are in memory in another order. It
    /// tells whether it did. It gives up at an element that is refused, since that may not be the first.
    fn tile_by_tile(&self, out: &mut [u8]) -> bool {
        let is_worth_it = self.from.memory_order() != MemoryOrder::RowMajor && self.marks.is_none();
        let Some(tensor) = self.from.ready().filter(|_| is_worth_it) else { return false };
        let Payload::Fixed(storage) = tensor.payload() else { return false };
        let (source, [from, to], mut scratch) =
            (Strided::new(storage.bytes(), tensor.layout()), self.cast.widths, Scratch::new());
        self.cast.prepare_for(tensor.byte_len());
        let cast = |position: usize, run: &[u8]| {
            self.cast.run(run, &mut out[position * to..][..run.len() / from * to], &mut scratch)
        };
        source.for_each_run(cast).is_ok()
    }

    fn block_elements(&self) -> usize {
        BLOCK_BYTES / self.cast.widths[1]
    }

    fn run(&self, elements: &[u8], position: usize, out: &mut [u8]) -> Result<()> {
        let (width, mut room) = (self.cast.widths[0], Vec::new());
        let values = self.without_marks(elements, &mut room)?;
        let cast = self.cast.run_once(values, out);
        cast.map_err(|at| self.refusal(&elements[at * width..][..width], position + at))?;
        let Some(at) = self.marks.as_ref().and_then(|marks| marks.restore(elements, out)) else {
            return Ok(());
        };
        let value = ShownElement::fixed(self.from.dtype(), &elements[at * width..][..width]);
        let error = error!(
            WouldLoseData,
            "in {}, {value} would become the mark of a missing value", self.dtype
        );
        Err(error
            .at_element(self.from.layout().index_of(position + at))
            .with_remedy(Remedy::Unpack))
    }

    fn without_marks<'b>(&self, elements: &'b [u8], room: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        self.marks.as_ref().map_or(Ok(elements), |marks| marks.hide(elements, room))
    }

    fn refusal(&self, element: &[u8], position: usize) -> Error {
        let (dtype, value) = (self.dtype, ShownElement::fixed(self.from.dtype(), element));
        let error = error!(WouldLoseData, "{dtype} has no value {value}")
            .at_element(self.from.layout().index_of(position));
        let mut modes =
            [(CastMode::Round, Remedy::Round), (CastMode::Saturate, Remedy::Saturate)].into_iter();
        match modes.find(|(mode, _)| self.would_do(*mode, position)) {
            Some((_, remedy)) => error.with_remedy(remedy),
            None => error,
        }
    }

    /// Whether this other mode would take every element from this one on.
    fn would_do(&self, mode: CastMode, position: usize) -> bool {
        /// The advice isn't worth a long wait.
        const MAX_ELEMENTS: usize = 1 << 28;
        let Some(cast) = Cast::new(self.from.dtype(), self.dtype, mode) else { return false };
        let ([from, to], mut room, mut out) = (cast.widths, Vec::new(), vec![0; BLOCK_BYTES]);
        let try_block = |block: &Block<'_>| {
            let values = self.without_marks(block.bytes(), &mut room)?;
            for run in values.chunks(self.block_elements() * from) {
                cast.run_once(run, &mut out[..run.len() / from * to])
                    .map_err(|_| error!(WouldLoseData, "the mode refuses an element"))?;
            }
            Ok(())
        };
        let end = self.from.len().min(position.saturating_add(MAX_ELEMENTS));
        self.from.cursor().and_then(|mut cursor| cursor.for_each(position..end, try_block)).is_ok()
    }
}
