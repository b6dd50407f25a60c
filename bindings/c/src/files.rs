//! Files and bytes, in and out.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null;

use tensorwire::bytes::Bytes;
use tensorwire::options::{Group, Listed, Settings};
use tensorwire::read::Storage;
use tensorwire::{LazyTensor, TensorWriter};

use crate::arguments::{self, Context, Owner, Release, array, given, list, settings, text};
use crate::errors::{Error, Result, guard, make, warn};
use crate::tensors::Tensors;

const READING: &[Group] = &[Group::Reading, Group::Changing, Group::Connecting];
const WRITING: &[Group] = &[Group::Changing, Group::Writing, Group::Connecting];
const CONVERTING: &[Group] = &[Group::Reading, Group::Changing, Group::Writing, Group::Connecting];

unsafe fn open(path: *const c_char, options: *const *const c_char) -> Result<Listed<'static>> {
    // SAFETY: the header's rules.
    let (path, settings) = unsafe { (arguments::path(path, "path")?, settings(options, READING)?) };
    Ok(settings.list(settings.open_options().open_all([path])?)?)
}

fn loaded(listed: Listed<'_>) -> Result<Tensors> {
    let tensors = LazyTensor::load_all(listed.tensors.into_iter().map(Ok))?;
    warn(&listed.warnings);
    Ok(Tensors::new(tensors.into_iter().map(tensorwire::Tensor::into_owned), listed.metadata))
}

/// Reads the tensors of a file, a folder or a URL into memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_load(
    path: *const c_char,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Tensors>>,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    make(READING, out, || loaded(unsafe { open(path, options) }?))
}

/// As `tw_load`, but it reads only headers. A tensor's elements are read when they are asked for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_open(
    path: *const c_char,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Tensors>>,
) -> Option<Box<Error>> {
    make(READING, out, || {
        // SAFETY: the header's rules.
        let listed = unsafe { open(path, options) }?;
        warn(&listed.warnings);
        Ok(Tensors::new(listed.tensors, listed.metadata))
    })
}

unsafe fn decode(
    bytes: Storage<'_>,
    format: *const c_char,
    options: *const *const c_char,
) -> Result<Tensors> {
    // SAFETY: the header's rules.
    let mut settings = unsafe { settings(options, READING) }?;
    if !format.is_null() {
        // SAFETY: the header's rules.
        settings.set("from", &unsafe { text(format, "format") }?)?;
    }
    loaded(settings.list([settings.open_options().open_bytes(bytes)])?)
}

/// Decodes bytes, and copies the elements out of them. With NULL for `format`, their content tells it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_decode(
    data: *const c_void,
    size: usize,
    format: *const c_char,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Tensors>>,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    make(READING, out, || unsafe {
        decode(array(data.cast::<u8>(), size, "data")?.into(), format, options)
    })
}

/// The address, the length and the owner of a caller's bytes. A reference would claim to outlive the owner.
struct Shared(usize, usize, #[expect(dead_code)] Owner);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: these are the parts of a slice, which stays as it is while the owner lives.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.0), self.1) }
    }
}

/// The bytes must stay as they are while the owner lives.
pub unsafe fn shared(bytes: &[u8], owner: Owner) -> Bytes {
    Bytes::from_owner(Shared(bytes.as_ptr().expose_provenance(), bytes.len(), owner))
}

/// As `tw_decode`, but the tensors share the bytes, which must not change until `release` is called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_decode_shared(
    data: *const c_void,
    size: usize,
    release: Release,
    context: *mut c_void,
    format: *const c_char,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Tensors>>,
) -> Option<Box<Error>> {
    let owner = release.map(|release| Owner(release, Context(context)));
    // SAFETY: the header's rules, and the promise above.
    make(READING, out, || unsafe {
        let bytes = shared(array(data.cast(), size, "data")?, given(owner, "release")?);
        decode(bytes.into(), format, options)
    })
}

fn write(mut writer: TensorWriter<'_>, tensors: &Tensors, settings: &Settings) -> Result<()> {
    writer.convert_tensors(
        tensors.lazy().map(|tensor| tensor as LazyTensor<'_>),
        &tensors.metadata,
        &settings.changes(),
    )?;
    warn(&writer.finish()?);
    Ok(())
}

/// Writes a file or a URL in the format of its extension, or of the option "to". It appears whole or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_save(
    path: *const c_char,
    tensors: Option<&Tensors>,
    options: *const *const c_char,
) -> Option<Box<Error>> {
    guard(WRITING, || {
        // SAFETY: the header's rules.
        let (path, settings) =
            unsafe { (arguments::path(path, "path")?, settings(options, WRITING)?) };
        let tensors = given(tensors, "tensors")?;
        write(settings.save_options().create(path)?, tensors, &settings)
    })
}

/// The bytes that `tw_encode` has made.
pub struct Encoded(Vec<u8>);

/// Encodes tensors in a format, such as "arrow-stream" or "safetensors".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_encode(
    tensors: Option<&Tensors>,
    format: *const c_char,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Encoded>>,
) -> Option<Box<Error>> {
    make(WRITING, out, || {
        // SAFETY: the header's rules.
        let (format, settings) =
            unsafe { (text(format, "format")?.parse()?, settings(options, WRITING)?) };
        let mut bytes = Encoded(Vec::new());
        let writer = settings.save_options().format(format).create_in(&mut bytes)?;
        write(writer, given(tensors, "tensors")?, &settings)?;
        Ok(bytes)
    })
}

/// Unlike a vector's, these writes fail when there is no memory, and don't abort.
impl std::io::Write for Encoded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The first byte.
#[unsafe(no_mangle)]
pub extern "C" fn tw_bytes_data(bytes: Option<&Encoded>) -> *const u8 {
    bytes.map_or(null(), |bytes| bytes.0.as_ptr())
}

/// The number of bytes.
#[unsafe(no_mangle)]
pub extern "C" fn tw_bytes_len(bytes: Option<&Encoded>) -> usize {
    bytes.map_or(0, |bytes| bytes.0.len())
}

/// Frees the bytes.
#[unsafe(no_mangle)]
pub extern "C" fn tw_bytes_free(bytes: Option<Box<Encoded>>) {
    drop(bytes);
}

/// Does what `tensorwire convert` does, in bounded memory. `inputs` ends in NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_convert(
    inputs: *const *const c_char,
    output: *const c_char,
    options: *const *const c_char,
) -> Option<Box<Error>> {
    guard(CONVERTING, || {
        // SAFETY: the header's rules.
        let (inputs, output, settings) = unsafe {
            let inputs = list(inputs).into_iter().map(|input| arguments::path(input, "an input"));
            (
                inputs.collect::<Result<Vec<_>>>()?,
                arguments::path(output, "output")?,
                settings(options, CONVERTING)?,
            )
        };
        given(inputs.first(), "the first input")?;
        let (open, save) = (settings.open_options(), settings.save_options());
        warn(&tensorwire::convert(inputs, output, &open, &settings.changes(), &save)?);
        Ok(())
    })
}
