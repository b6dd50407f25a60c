//! Tensors from bytes that come in pieces.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use tensorwire::options::Group;

use crate::arguments::{array, given, settings, text};
use crate::errors::{Error, guard, make, warn};
use crate::tensor::Tensor;

/// Decodes a stream. It holds one tensor at a time, or one message.
pub struct Decoder(tensorwire::stream::Decoder);

/// A decoder for "compact", "arrow-tensor" or "flatbuffer", or for "flatbuffer-message" with "size-prefixed".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_decoder_new(
    format: *const c_char,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Decoder>>,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    make(&[Group::Reading], out, || unsafe {
        let options = settings(options, &[Group::Reading])?.decode_options();
        Ok(Decoder(tensorwire::stream::Decoder::new(text(format, "format")?.parse()?, &options)?))
    })
}

/// Takes bytes up to the end of the next tensor, and gives that and the number of bytes that it has used. Call it
/// with the rest, also if that is empty, until `out` is NULL: then it needs more. After an error it can't go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_decoder_push(
    decoder: Option<&mut Decoder>,
    data: *const c_void,
    size: usize,
    used: Option<&mut MaybeUninit<usize>>,
    out: Option<&mut MaybeUninit<*mut Tensor>>,
) -> Option<Box<Error>> {
    guard(&[Group::Reading], || {
        let (out, used) = (given(out, "out")?.write(null_mut()), given(used, "used")?.write(0));
        // SAFETY: the header's rules.
        let mut rest = unsafe { array(data.cast::<u8>(), size, "data") }?;
        let tensor = given(decoder, "decoder")?.0.push(&mut rest)?;
        *used = size - rest.len();
        *out = tensor.map_or(null_mut(), |tensor| Box::into_raw(Box::new(tensor.into())));
        Ok(())
    })
}

/// Checks that the stream may end here, and gives its warnings to the handler.
#[unsafe(no_mangle)]
pub extern "C" fn tw_decoder_finish(decoder: Option<&Decoder>) -> Option<Box<Error>> {
    guard(&[], || {
        let Decoder(decoder) = given(decoder, "decoder")?;
        warn(decoder.warnings());
        Ok(decoder.finish()?)
    })
}

/// Frees a decoder. Its tensors stay good.
#[unsafe(no_mangle)]
pub extern "C" fn tw_decoder_free(decoder: Option<Box<Decoder>>) {
    drop(decoder);
}
