//! Messages in a buffer of the caller's, such as a slot of shared memory.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use tensorwire::Format;
use tensorwire::options::Group;

use crate::arguments::{Context, Owner, Release, array, array_mut, given, settings, text};
use crate::errors::{Error, guard, make, warn};
use crate::files::shared;
use crate::tensor::Tensor;
use crate::tensors::Tensors;

const WRITING: &[Group] = &[Group::Changing, Group::Writing];

/// Decodes the message that a larger buffer starts with, and gives its length: one tensor of "compact",
/// "arrow-tensor" or "flatbuffer", or all of a "flatbuffer-message". With NULL for `release`, the elements are
/// copied. Else they are shared, and must not change until `release` is called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_decode_first(
    data: *const c_void,
    size: usize,
    release: Release,
    context: *mut c_void,
    format: *const c_char,
    options: *const *const c_char,
    len: Option<&mut MaybeUninit<usize>>,
    out: Option<&mut MaybeUninit<*mut Tensors>>,
) -> Option<Box<Error>> {
    let owner = release.map(|release| Owner(release, Context(context)));
    // SAFETY: the header's rules, and the promise above.
    make(&[Group::Reading], out, || unsafe {
        let (len, bytes) = (given(len, "len")?.write(0), array(data.cast::<u8>(), size, "data")?);
        let format: Format = text(format, "format")?.parse()?;
        let options = settings(options, &[Group::Reading])?.decode_options();
        let tensors;
        (tensors, *len) = match owner {
            Some(owner) => format.decode_first(shared(bytes, owner), &options)?,
            None => format.decode_first(bytes, &options)?,
        };
        let owned = tensors.into_iter().map(tensorwire::Tensor::into_owned);
        Ok(Tensors::new(owned, Default::default()))
    })
}

/// As `tw_encode`, into `size` bytes of yours. Changes such as "cast" happen on the way, with no temporary.
/// `len` gets the message's bytes, also if they are too many; with NULL for `into`, that is all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_encode_into(
    tensors: Option<&Tensors>,
    format: *const c_char,
    options: *const *const c_char,
    into: *mut c_void,
    size: usize,
    len: Option<&mut MaybeUninit<usize>>,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    guard(WRITING, || unsafe {
        let (len, tensors) = (given(len, "len")?.write(0), given(tensors, "tensors")?);
        let format: Format = text(format, "format")?.parse()?;
        let settings = tensors.settings(options, WRITING)?;
        let changed = settings.apply(tensors.lazy())?;
        let frame = format.encode_lazy(&changed.tensors, &settings.encode_options())?;
        *len = frame.len();
        if !into.is_null() {
            frame.copy_to_slice(array_mut(into.cast(), size, "into")?)?;
            warn(&[&changed.warnings, frame.warnings()].concat());
        }
        Ok(())
    })
}

/// Writes all of a message but its elements into `size` bytes of yours. It gives the place of the elements, for
/// you to fill in row-major order, and the message's bytes. `like` has the dtype, the shape and the labels. Its
/// elements are not read, so all its strides may be 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_reserve(
    like: Option<&Tensor>,
    format: *const c_char,
    options: *const *const c_char,
    into: *mut c_void,
    size: usize,
    elements: Option<&mut MaybeUninit<*mut c_void>>,
    len: Option<&mut MaybeUninit<usize>>,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    guard(&[Group::Writing], || unsafe {
        let (elements, len) =
            (given(elements, "elements")?.write(null_mut()), given(len, "len")?.write(0));
        let format: Format = text(format, "format")?.parse()?;
        let options = settings(options, &[Group::Writing])?.encode_options();
        let buffer = array_mut(into.cast(), size, "into")?;
        let (place, message_len) =
            format.reserve::<u8>(&given(like, "like")?.lazy, &options, buffer)?;
        (*elements, *len) = (place.as_mut_ptr().cast(), message_len);
        Ok(())
    })
}
