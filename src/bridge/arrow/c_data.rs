//! Tensors from Arrow's C data interface, whose producer answers for its pointers. What they point to is
//! [not trusted](super::foreign).
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, Schema};

use super::foreign::Foreign;
use super::read::{InMemory, open_in_memory};
use super::{malformed, without_panic};
use crate::base::{DecodeOptions, Result, error};
use crate::codec::Tensors;

/// The tensors of an array: of its fields if it is a plain struct, and else of it as a column.
///
/// Numbers and binary elements share its buffers where they can, and show any later write to those. Bools,
/// strings and all else that has to be checked are copied first.
///
/// # Safety
///
/// The array has the schema's type, and nothing writes to its buffers while they are being read.
///
/// # Errors
///
/// As for [`from_c_stream`].
pub unsafe fn from_c_array(
    schema: &FFI_ArrowSchema,
    array: FFI_ArrowArray,
    options: &DecodeOptions,
) -> Result<Tensors<'static>> {
    if schema.release().is_none() || array.is_released() {
        return Err(error!(InvalidArgument, "the schema or the array was released before"));
    }
    let field = Field::try_from(schema).map_err(malformed)?;
    // SAFETY: the caller's promise.
    let data =
        unsafe { from_ffi_and_data_type(array, field.data_type().clone()) }.map_err(malformed)?;
    from_arrays(field, vec![data], options)
}

/// As [`from_c_array`], for all the arrays of a stream, joined.
///
/// # Errors
///
/// [`Malformed`](crate::ErrorKind::Malformed) if the stream fails. The iterator gives those of
/// [`from_column`](super::arrow_60::from_column).
pub fn from_c_stream(
    stream: FFI_ArrowArrayStream,
    options: &DecodeOptions,
) -> Result<Tensors<'static>> {
    let (field, arrays) = read_stream(stream).map_err(malformed)?;
    from_arrays(field, arrays, options)
}

fn from_arrays(
    field: Field,
    arrays: Vec<ArrayData>,
    options: &DecodeOptions,
) -> Result<Tensors<'static>> {
    let arrays: Vec<ArrayRef> = without_panic(|| Ok(arrays.into_iter().map(make_array).collect()))?;
    let is_table =
        matches!(field.data_type(), DataType::Struct(_)) && field.extension_type_name().is_none();
    if is_table && arrays.iter().any(|array| array.null_count() > 0) {
        return Err(error!(
            Unsupported,
            "the struct has null rows, and a tensor can't hold a null"
        ));
    }
    let schema = match field.data_type() {
        DataType::Struct(fields) if is_table => {
            Schema::new(fields.clone()).with_metadata(field.metadata().clone())
        }
        _ => Schema::new([Arc::new(field)]),
    };
    let columns =
        |array: ArrayRef| if is_table { array.as_struct().columns().into() } else { vec![array] };
    let table = InMemory::new(schema.fields(), arrays.into_iter().map(columns));
    Ok(Tensors::open(options, |reading| {
        open_in_memory(&schema, table.fields(), Foreign::new(table), reading)
    }))
}

/// arrow-rs's own reader of batches takes a struct's fields, and drops its nulls.
fn read_stream(mut stream: FFI_ArrowArrayStream) -> Result<(Field, Vec<ArrayData>), ArrowError> {
    let calls = stream.release().and(stream.get_schema().zip(stream.get_next()));
    let (get_schema, get_next) =
        calls.ok_or_else(|| ArrowError::CDataInterface("the stream was read before".into()))?;
    let (mut schema, mut arrays) = (FFI_ArrowSchema::empty(), Vec::new());
    // SAFETY: the stream is not released, and the call fills a schema that is.
    let code = unsafe { get_schema(&raw mut stream, &raw mut schema) };
    check(code, &mut stream)?;
    let field = Field::try_from(&schema)?;
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: as above, for an array.
        let code = unsafe { get_next(&raw mut stream, &raw mut array) };
        check(code, &mut stream)?;
        if array.is_released() {
            return Ok((field, arrays));
        }
        // SAFETY: the interface makes every array of a stream have the type of its schema.
        arrays.push(unsafe { from_ffi_and_data_type(array, field.data_type().clone()) }?);
    }
}

fn check(code: i32, stream: &mut FFI_ArrowArrayStream) -> Result<(), ArrowError> {
    if code == 0 {
        return Ok(());
    }
    // SAFETY: after a failure this gives null, or a string that lasts until the stream's next call.
    let message = stream.get_last_error().and_then(|get_last_error| unsafe {
        let message = get_last_error(stream);
        (!message.is_null()).then(|| CStr::from_ptr(message).to_string_lossy().into_owned())
    });
    Err(ArrowError::CDataInterface(
        message.unwrap_or_else(|| format!("the stream failed with {code}")),
    ))
}
