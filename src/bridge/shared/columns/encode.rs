//! From tensors to an IPC stream or file whose frame still shares their cells.

use std::collections::BTreeMap;
use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_data::ArrayData;
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::ArrowError;
use bytes::Bytes;

use super::too_large;
use crate::base::error::Result;
use crate::base::options::EncodeOptions;
use crate::tensor::Tensor;
use crate::tensor::frame::{Frame, Part};

/// Copying less than this is cheaper than one more part.
const MIN_SHARED_BYTES: usize = 256;

pub(crate) enum Container {
    Stream,
    File,
}

pub(crate) fn encode<'a>(
    tensors: &[Tensor<'_>],
    container: Container,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    let batch = super::write(tensors, options)?;
    let mut out = Sharing { buffers: BTreeMap::new(), copied: Vec::new(), frame: Frame::new() };
    batch.columns().iter().for_each(|column| out.learn(&column.to_data()));
    write_ipc(&batch, container, &mut out).map_err(too_large)?;
    out.end_copied();
    Ok(out.frame)
}

fn write_ipc(batch: &RecordBatch, container: Container, out: impl Write) -> Result<(), ArrowError> {
    match container {
        Container::Stream => {
            let mut writer = StreamWriter::try_new(out, batch.schema_ref())?;
            writer.write(batch).and_then(|()| writer.finish())
        }
        Container::File => {
            let mut writer = FileWriter::try_new(out, batch.schema_ref())?;
            writer.write(batch).and_then(|()| writer.finish())
        }
    }
}

/// A writer that knows the batch's buffers by address, and keeps a share of what it would copy.
struct Sharing<'a> {
    buffers: BTreeMap<usize, Bytes>,
    copied: Vec<u8>,
    frame: Frame<'a>,
}

impl Sharing<'_> {
    fn learn(&mut self, data: &ArrayData) {
        let buffers = data.buffers().iter().filter(|buffer| buffer.len() >= MIN_SHARED_BYTES);
        self.buffers.extend(buffers.map(|buffer| (buffer.as_ptr().addr(), buffer.clone().into())));
        data.child_data().iter().for_each(|child| self.learn(child));
    }

    fn end_copied(&mut self) {
        self.frame.push(Part::Ready(std::mem::take(&mut self.copied).into()));
    }
}

impl Write for Sharing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let address = bytes.as_ptr().addr();
        let nearest = self.buffers.range(..=address).next_back();
        match nearest.filter(|(start, buffer)| address + bytes.len() <= *start + buffer.len()) {
            Some((_, buffer)) => {
                let shared = buffer.slice_ref(bytes);
                self.end_copied();
                self.frame.push(Part::Ready(shared.into()));
            }
            None => self.copied.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
