//! From the arrays of a file to lazy tensors.

use super::header::{self, ArrayHeader};
use super::text;
use crate::base::{DecodeOptions, Layout, Remedy, Result, error};
use crate::bridge::array_data::{ArrayData, numbers};
use crate::codec::{Container, Contents, Input, Member, Opened, Reading, no_member};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::Entry;

pub(super) fn open<'a>(input: Input<'a>, _: &mut Reading) -> Result<Container<'a>> {
    Ok(Container::new(NpyArrays { input, current: None, end: 0 }))
}

struct NpyArrays<'a> {
    input: Input<'a>,
    current: Option<ArrayHeader>,
    /// Where the current array ends.
    end: u64,
}

impl<'a> Contents<'a> for NpyArrays<'a> {
    fn next_member(&mut self, reading: &mut Reading) -> Result<Option<Member>> {
        self.input.skip(self.end - self.input.position())?;
        if self.end > 0 && self.input.is_at_end()? {
            return Ok(None);
        }
        let header = self.current.insert(header::read(&mut self.input, &reading.options.limits)?);
        self.end = self.input.position().saturating_add(header.data_len() as u64);
        Ok(Some(Member::default()))
    }

    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>> {
        let header = self.current.take().ok_or_else(no_member)?;
        let entry = header.entry(&reading.options)?;
        header.tensor(entry, self.input.take(header.data_len())?).map(Opened::Tensor)
    }
}

impl ArrayHeader {
    pub fn data_len(&self) -> usize {
        self.shape.iter().fold(self.descr.width(), |bytes, len| bytes.saturating_mul(*len))
    }

    fn dtype(&self, stated: Option<&str>) -> Result<DType> {
        let unsupported =
            || error!(Unsupported, "the numpy dtype '{}' is not supported", self.descr);
        if self.descr.letter != 'V' {
            return self.descr.dtype().ok_or_else(unsupported);
        }
        match stated.map(str::parse::<DType>).transpose()? {
            Some(dtype) if dtype.width() == Some(self.descr.width()) => Ok(dtype),
            Some(dtype) => Err(error!(
                InvalidArgument,
                "its elements have {} bytes, so they are not {dtype}",
                self.descr.width()
            )),
            None => Err(unsupported().with_remedy(Remedy::StateInputDType)),
        }
    }

    /// What the array is, if it is within the limits.
    pub fn entry(&self, options: &DecodeOptions) -> Result<Entry> {
        let (dtype, limits) = (self.dtype(options.input_dtype)?, &options.limits);
        let mut entry = Entry::new(dtype, self.shape.clone())?;
        if self.is_fortran {
            let reversed: Vec<usize> = (0..entry.rank()).rev().collect();
            let stored = self.shape.iter().copied().rev().collect();
            entry.layout = Layout::row_major(stored, entry.layout.width())?.permuted(&reversed)?;
        }
        limits.check_body(self.data_len())?;
        limits.check_layout(&entry.layout)?;
        if dtype.width().is_none() {
            limits.check_expansion(
                self.data_len(),
                entry.layout.element_count().saturating_mul(size_of::<i64>()),
            )?;
        }
        Ok(entry)
    }

    /// Checks the length of an array that is all that its container holds.
    pub fn check_fills(&self, data_len: usize) -> Result<()> {
        match self.data_len() {
            need if need == data_len => Ok(()),
            need => Err(error!(Malformed, "the array takes {need} bytes, not {data_len}")),
        }
    }

    pub(in crate::bridge) fn tensor<'a>(
        &self,
        entry: Entry,
        data: impl ArrayData<'a> + 'a,
    ) -> Result<LazyTensor<'a>> {
        let (dtype, width, is_big_endian) =
            (entry.dtype, self.descr.width(), self.descr.is_big_endian);
        if dtype.width().is_some() {
            return numbers(entry, data, is_big_endian);
        }
        let (data, layout) = (Box::new(data), entry.layout.clone());
        Ok(LazyTensor::computed(entry, text::Padded { data, width, dtype, is_big_endian, layout }))
    }
}
