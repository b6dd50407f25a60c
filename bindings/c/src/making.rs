//! Tensors from the caller's memory, and their labels.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use tensorwire::LazyTensor;
use tensorwire::bridge::dlpack;

use crate::arguments::{Context, Owner, Release, array, given, text};
use crate::errors::{Error, Failure, Result, guard, make};
use crate::tensor::{Element, Tensor};

/// The bytes of one element of a dtype; 0 if elements vary in length, or if there is no such dtype.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_dtype_width(dtype: *const c_char) -> usize {
    // SAFETY: the header's rules.
    let dtype = unsafe { text(dtype, "dtype") }.ok().and_then(|name| name.parse().ok());
    dtype.and_then(tensorwire::DType::width).unwrap_or(0)
}

/// Makes a tensor of elements of a fixed width. `data` is the element [0, 0, ...], and `strides` are in
/// bytes, or NULL for row-major. With NULL for `release`, the elements are copied. Else they are shared
/// where they can be, and must not change until `release` is called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_new(
    dtype: *const c_char,
    rank: usize,
    shape: *const i64,
    strides: *const i64,
    data: *const c_void,
    release: Release,
    context: *mut c_void,
    out: Option<&mut MaybeUninit<*mut Tensor>>,
) -> Option<Box<Error>> {
    let owner = release.map(|release| Box::new(Owner(release, Context(context))) as Box<dyn Send>);
    // SAFETY: the header's rules, and the promise above.
    make(&[], out, || unsafe {
        let (dtype, shape) = (text(dtype, "dtype")?.parse()?, array(shape, rank, "shape")?);
        let strides = (!strides.is_null()).then(|| array(strides, rank, "strides")).transpose()?;
        Ok(dlpack::import_parts(dtype, shape, strides, data.cast(), owner)?.into())
    })
}

/// Makes a tensor of strings, binary or media from a copy of its `len` elements, in row-major order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_from_elements(
    dtype: *const c_char,
    rank: usize,
    shape: *const i64,
    elements: *const Element,
    len: usize,
    out: Option<&mut MaybeUninit<*mut Tensor>>,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    make(&[], out, || unsafe {
        let size =
            |size: &i64| usize::try_from(*size).map_err(|_| Failure::invalid("a size is negative"));
        let shape = array(shape, rank, "shape")?.iter().map(size).collect::<Result<Vec<_>>>()?;
        let parts = |one: &Element| {
            Ok((
                array(one.tag.cast(), one.tag_size, "a tag")?,
                array(one.data.cast(), one.size, "an element's data")?,
            ))
        };
        let elements =
            array(elements, len, "elements")?.iter().map(parts).collect::<Result<Vec<_>>>()?;
        let dtype = text(dtype, "dtype")?.parse()?;
        Ok(tensorwire::Tensor::from_variable_elements(dtype, &shape, elements.into_iter())?
            .into_owned()
            .into())
    })
}

fn relabel(
    tensor: Option<&mut Tensor>,
    change: impl FnOnce(LazyTensor<'static>) -> Result<LazyTensor<'static>>,
) -> Option<Box<Error>> {
    guard(&[], || {
        let tensor = given(tensor, "tensor")?;
        *tensor = change(tensor.lazy.clone())?.into();
        Ok(())
    })
}

/// Sets the name; "" removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_set_name(
    tensor: Option<&mut Tensor>,
    name: *const c_char,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    relabel(tensor, |tensor| Ok(tensor.with_name(unsafe { text(name, "name") }?)))
}

/// Sets the names of the axes. `rank` must be the tensor's, and "" leaves an axis unnamed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_set_dim_names(
    tensor: Option<&mut Tensor>,
    names: *const *const c_char,
    rank: usize,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    relabel(tensor, |tensor| unsafe {
        let names = array(names, rank, "names")?.iter().map(|name| text(*name, "a name"));
        Ok(tensor.with_dim_names(names.collect::<Result<Vec<_>>>()?)?)
    })
}

/// Sets a key of the metadata.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_set_metadata(
    tensor: Option<&mut Tensor>,
    key: *const c_char,
    value: *const c_char,
) -> Option<Box<Error>> {
    // SAFETY: the header's rules.
    relabel(tensor, |tensor| unsafe {
        Ok(tensor.with_metadata(text(key, "key")?, text(value, "value")?)?)
    })
}
