//! Where a format writes: to a frame, which shares the payloads, or straight to a writer.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use super::Globs;
use crate::base::{EncodeOptions, MemoryOrder, Rest, Result, Warnings, reserve, threads};
use crate::lazy::{Cursor, JoinedCursor};
use crate::store::Transaction;
use crate::tensor::{Body, Frame, Outgoing, Part};

pub(crate) struct Output<'o, 'a> {
    target: Target<'o, 'a>,
    len: usize,
    pub warnings: Warnings,
    /// The way to other files beside the output. A frame, a pipe and a caller's writer have none.
    pub transaction: Option<&'o mut Transaction>,
    /// What surrounded the tensors in the inputs of the same format.
    pub rests: Vec<KeptRest>,
}

/// An input's [`Rest`], and what the caller has asked to leave out of it.
pub(crate) struct KeptRest {
    pub rest: Rest,
    /// Whether no tensor of the input was left out by its name.
    pub takes_all: bool,
    pub dropped_keys: Arc<DroppedKeys>,
}

/// The keys of metadata that the caller has asked to leave out.
pub(crate) struct DroppedKeys(pub Globs);

impl DroppedKeys {
    /// A group's key may have the group's path before it. A glob may match it with or without that.
    pub fn has(&self, key: &str) -> bool {
        let own = key.rsplit('/').next().unwrap_or(key);
        [key, own].iter().any(|text| self.0.matching(text).next().is_some())
    }
}

enum Target<'o, 'a> {
    /// A frame, and the loose bytes that follow it.
    Frame(Box<Frame<'a>>, Vec<u8>),
    /// A writer, and a buffer for gathers.
    Writer(&'o mut (dyn Write + Send), &'o mut Vec<u8>),
}

impl<'o, 'a> Output<'o, 'a> {
    pub fn to_frame() -> Self {
        Self::new(Target::Frame(Box::new(Frame::new()), Vec::new()))
    }

    pub fn to_writer(writer: &'o mut (dyn Write + Send), scratch: &'o mut Vec<u8>) -> Self {
        Self::new(Target::Writer(writer, scratch))
    }

    fn new(target: Target<'o, 'a>) -> Self {
        Self { target, len: 0, warnings: Warnings::default(), transaction: None, rests: Vec::new() }
    }

    /// Whether all of the output is to be in memory.
    pub fn is_frame(&self) -> bool {
        matches!(self.target, Target::Frame(..))
    }

    /// The bytes that were put here.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn put_frame(&mut self, mut frame: Frame<'a>) -> Result<()> {
        self.len = self.len.saturating_add(frame.len());
        self.warnings.extend(std::mem::take(frame.warnings_mut()).as_slice());
        match &mut self.target {
            Target::Frame(all, loose) => {
                all.push(Part::Ready(std::mem::take(loose).into()));
                all.append(frame);
                Ok(())
            }
            Target::Writer(writer, scratch) => frame.write_through(writer, scratch),
        }
    }

    pub fn put(&mut self, part: Part<'a>) -> Result<()> {
        self.put_frame(Frame::of(part))
    }

    /// Puts fixed-width elements in row-major order, shared where they lie so.
    pub fn put_elements(
        &mut self,
        tensors: &mut JoinedCursor<'_, 'a>,
        mut elements: Range<usize>,
        options: &EncodeOptions,
    ) -> Result<()> {
        while !elements.is_empty() {
            let (tensor, own) = tensors.locate(&elements)?;
            let run = elements.start..elements.start + own.len();
            let is_row_major = tensor.layout().order() == MemoryOrder::RowMajor;
            let materialized = tensor.ready().filter(|_| is_row_major || own.len() == tensor.len());
            let width = tensor.layout().width();
            match materialized.map(|tensor| tensor.body(false, options)).transpose()? {
                Some(Body::Fixed(Part::Ready(all))) => {
                    self.put(Part::Ready(all.slice(own.start * width, own.len() * width)?))?;
                }
                Some(Body::Fixed(all)) => self.put(all)?,
                _ if threads() > 1 && tensor.is_cut_around(&own) => {
                    tensor.for_each_run(own, &mut |bytes| Ok(self.write_all(bytes)?))?;
                }
                _ => {
                    let cursor: &mut dyn Cursor = tensors;
                    cursor.for_each(run.clone(), |block| Ok(self.write_all(block.bytes())?))?;
                }
            }
            elements.start = run.end;
        }
        Ok(())
    }

    /// What was put, with the warnings; nothing, if it went to a writer.
    pub fn into_frame(self) -> Frame<'a> {
        let mut frame = match self.target {
            Target::Frame(mut frame, loose) => {
                frame.push(Part::Ready(loose.into()));
                *frame
            }
            Target::Writer(..) => Frame::new(),
        };
        *frame.warnings_mut() = self.warnings;
        frame
    }
}

impl Write for Output<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.target {
            Target::Frame(_, loose) => {
                reserve(loose, bytes.len())?;
                loose.write(bytes)?
            }
            Target::Writer(writer, _) => writer.write(bytes)?,
        };
        self.len += written;
        Ok(written)
    }

    /// Whoever owns the writer flushes it.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
