//! DLPack and Arrow's C data interface.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};

use tensorwire::LazyTensor;
use tensorwire::bridge::arrow_60::arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use tensorwire::bridge::arrow_60::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use tensorwire::bridge::arrow_60::arrow_array::{Array, StructArray};
use tensorwire::bridge::arrow_60::{self};
use tensorwire::bridge::dlpack::{self, ManagedTensor};
use tensorwire::options::Group;

use crate::arguments::{given, settings};
use crate::errors::{Error, Failure, Result, guard, make, warn};
use crate::tensor::Tensor;
use crate::tensors::Tensors;

/// Takes a DLPack tensor, and calls its deleter once, also on an error. Unless `copy` is true, its elements
/// are shared, and must not change until then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_from_dlpack(
    managed: *mut ManagedTensor,
    copy: bool,
    out: Option<&mut MaybeUninit<*mut Tensor>>,
) -> Option<Box<Error>> {
    let mut managed = NonNull::new(managed);
    let import = if copy { dlpack::import } else { dlpack::import_shared };
    // SAFETY: the caller gives up a valid tensor, with the promise above.
    let error = make(&[], out, || Ok(unsafe { import(given(managed.take(), "managed")?) }?.into()));
    if let Some(managed) = managed {
        // SAFETY: the same, and it is still here only if `out` was NULL.
        unsafe { ManagedTensor::delete(managed) };
    }
    error
}

/// Gives a DLPack tensor, whose deleter you call. It has no names. Unless `copy` is true, it shares the
/// elements and is read-only, which PyTorch doesn't heed. A tensor with a reversed axis, or with misaligned
/// elements, is always copied, since PyTorch would crash on it.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_to_dlpack(
    tensor: Option<&Tensor>,
    copy: bool,
    out: Option<&mut MaybeUninit<*mut ManagedTensor>>,
) -> Option<Box<Error>> {
    guard(&[], || {
        let out = given(out, "out")?.write(null_mut());
        let tensor = given(tensor, "tensor")?.lazy.load()?;
        *out = if copy { dlpack::export_copy(&tensor) } else { dlpack::export(&tensor) }?.as_ptr();
        Ok(())
    })
}

fn collected(mut tensors: tensorwire::read::Tensors<'static>) -> Result<Tensors> {
    let all = tensors.by_ref().collect::<tensorwire::Result<Vec<_>>>()?;
    warn(tensors.warnings());
    Ok(Tensors::new(all, Default::default()))
}

/// Gives a tensor for each column of a record batch, which is a struct array, or those of one column. It moves
/// the array out of `array`, also on an error, and shares its buffers. The schema stays yours.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensors_from_arrow(
    schema: Option<&FFI_ArrowSchema>,
    array: Option<&mut FFI_ArrowArray>,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Tensors>>,
) -> Option<Box<Error>> {
    let array = array.map(|array| std::mem::replace(array, FFI_ArrowArray::empty()));
    // SAFETY: the header's rules, and those of Arrow's interface.
    make(&[Group::Reading], out, || unsafe {
        let options = settings(options, &[Group::Reading])?.decode_options();
        let (schema, array) = (given(schema, "schema")?, given(array, "array")?);
        collected(arrow_60::from_c_array(schema, array, &options)?)
    })
}

/// As `tw_tensors_from_arrow`, for all the arrays of a stream, joined. It moves the stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensors_from_arrow_stream(
    stream: Option<&mut FFI_ArrowArrayStream>,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Tensors>>,
) -> Option<Box<Error>> {
    let stream = stream.map(|stream| std::mem::replace(stream, FFI_ArrowArrayStream::empty()));
    make(&[Group::Reading], out, || {
        // SAFETY: the header's rules.
        let options = unsafe { settings(options, &[Group::Reading]) }?.decode_options();
        collected(arrow_60::from_c_stream(given(stream, "stream")?, &options)?)
    })
}

/// Fills in a record batch with a column for each tensor, which shares its elements where it can. You release
/// the schema and the array. After an error, both are marked as released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensors_to_arrow(
    tensors: Option<&Tensors>,
    options: *const *const c_char,
    schema: Option<&mut MaybeUninit<FFI_ArrowSchema>>,
    array: Option<&mut MaybeUninit<FFI_ArrowArray>>,
) -> Option<Box<Error>> {
    guard(&[Group::Writing], || {
        let schema = schema.map(|out| out.write(FFI_ArrowSchema::empty()));
        let array = array.map(|out| out.write(FFI_ArrowArray::empty()));
        let (schema, array) = (given(schema, "schema")?, given(array, "array")?);
        let tensors = given(tensors, "tensors")?;
        // SAFETY: the header's rules.
        let options = unsafe { tensors.settings(options, &[Group::Writing]) }?.encode_options();
        let tensors = LazyTensor::load_all(tensors.lazy().map(Ok))?;
        let batch = arrow_60::to_record_batch(&tensors, &options)?;
        let exported = FFI_ArrowSchema::try_from(batch.schema_ref().as_ref());
        *schema = exported.map_err(|cause| Failure::invalid(&cause.to_string()))?;
        *array = FFI_ArrowArray::new(&StructArray::from(batch).into_data());
        Ok(())
    })
}
