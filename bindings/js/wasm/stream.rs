//! The decoder of a `DecodeStream`, which has this instance of the module to itself.

use std::cell::RefCell;

use tensorwire::options::Group;
use tensorwire::store::Blob;
use tensorwire::stream::Decoder;

use crate::calls::{emit_tensors, warn};
use crate::host::File;
use crate::options::{Options, settings};
use crate::{Error, Result};

const PIECE_BYTES: u64 = 1 << 20;

thread_local! {
    static DECODER: RefCell<Option<Decoder>> = const { RefCell::new(None) };
}

pub fn start(format: &str, options: &Options) -> Result<()> {
    let options = settings(options, &[Group::Reading])?.decode_options();
    DECODER.set(Some(Decoder::new(format.parse()?, &options)?));
    Ok(())
}

/// Emits each tensor that these bytes complete, also those before an error.
pub fn push(bytes: &File) -> Result<()> {
    with_decoder(|decoder| {
        for start in (0..bytes.len()).step_by(PIECE_BYTES as usize) {
            let mut piece = vec![0; PIECE_BYTES.min(bytes.len() - start) as usize];
            bytes.read_at(start, &mut piece)?;
            let mut rest = piece.as_slice();
            while let Some(tensor) = decoder.push(&mut rest)? {
                emit_tensors(&[tensor.into()], true)?;
            }
        }
        Ok(())
    })
}

pub fn finish() -> Result<()> {
    with_decoder(|decoder| {
        warn(decoder.warnings());
        Ok(decoder.finish()?)
    })
}

fn with_decoder(work: impl FnOnce(&mut Decoder) -> Result<()>) -> Result<()> {
    let unstarted = || Error::Invalid("the stream has not started".into());
    DECODER.with_borrow_mut(|decoder| work(decoder.as_mut().ok_or_else(unstarted)?))
}
