//! What a tensor tells of itself.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null;
use std::sync::OnceLock;

use tensorwire::LazyTensor;
use tensorwire::options::Group;

use crate::arguments::{array_mut, check_array, given, settings, to_c};
use crate::errors::{Error, Failure, Result, guard, make, warn};

/// A dtype, a shape and elements, with names and metadata. Its elements never change.
pub struct Tensor {
    pub lazy: LazyTensor<'static>,
    // C gets pointers to these, so each is kept once it is asked for.
    labels: OnceLock<Labels>,
    metadata: OnceLock<Strings>,
    loaded: OnceLock<(tensorwire::Tensor<'static>, Vec<i64>)>,
}

struct Labels {
    name: CString,
    dtype: CString,
    shape: Vec<i64>,
    dim_names: Strings,
}

/// A list of C strings that ends in NULL.
pub struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let owned = Vec::from_iter(texts.map(to_c));
        Self {
            pointers: owned.iter().map(|text| text.as_ptr()).chain([null()]).collect(),
            _owned: owned,
        }
    }

    pub fn of_metadata(metadata: &BTreeMap<String, String>) -> Self {
        Self::new(metadata.iter().flat_map(|(key, value)| [key.as_str(), value]))
    }

    pub fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}

impl<T: Into<LazyTensor<'static>>> From<T> for Tensor {
    fn from(lazy: T) -> Self {
        Self {
            lazy: lazy.into(),
            labels: OnceLock::new(),
            metadata: OnceLock::new(),
            loaded: OnceLock::new(),
        }
    }
}

impl Tensor {
    fn labels(&self) -> &Labels {
        self.labels.get_or_init(|| Labels {
            name: to_c(self.lazy.name().unwrap_or_default()),
            dtype: to_c(self.lazy.dtype().name()),
            shape: self.lazy.shape().iter().map(|len| *len as i64).collect(),
            dim_names: Strings::new(self.lazy.dim_names().map(Option::unwrap_or_default)),
        })
    }

    /// The tensor in aligned memory, and its strides.
    pub fn loaded(&self) -> Result<&(tensorwire::Tensor<'static>, Vec<i64>)> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded);
        }
        let tensor = self.lazy.load()?;
        let tensor = if tensor.as_ptr().is_some() { tensor } else { tensor.contiguous()? };
        let strides = tensor.strides().into_iter().flatten().map(|bytes| bytes as i64).collect();
        Ok(self.loaded.get_or_init(|| (tensor, strides)))
    }
}

/// The name, which is "" if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_name(tensor: Option<&Tensor>) -> *const c_char {
    tensor.map_or(null(), |tensor| tensor.labels().name.as_ptr())
}

/// The dtype, such as "f32", "bf16" or "string".
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_dtype(tensor: Option<&Tensor>) -> *const c_char {
    tensor.map_or(null(), |tensor| tensor.labels().dtype.as_ptr())
}

/// The number of axes.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_rank(tensor: Option<&Tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.lazy.rank())
}

/// The length of each axis.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_shape(tensor: Option<&Tensor>) -> *const i64 {
    tensor.map_or(null(), |tensor| tensor.labels().shape.as_ptr())
}

/// The name of each axis, or "", and then NULL.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_dim_names(tensor: Option<&Tensor>) -> *const *const c_char {
    tensor.map_or(null(), |tensor| tensor.labels().dim_names.as_ptr())
}

/// The keys and values of the metadata in turn, and then NULL.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_metadata(tensor: Option<&Tensor>) -> *const *const c_char {
    tensor.map_or(null(), |tensor| {
        tensor.metadata.get_or_init(|| Strings::of_metadata(tensor.lazy.metadata())).as_ptr()
    })
}

/// The number of elements.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_len(tensor: Option<&Tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.lazy.len())
}

/// The bytes of all elements, or 0 if they vary in length. One narrower than a byte takes a byte.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_byte_len(tensor: Option<&Tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.lazy.len() * tensor.lazy.dtype().width().unwrap_or(0))
}

/// Copies the elements in row-major order. `size` must be that of `tw_tensor_byte_len`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_copy(
    tensor: Option<&Tensor>,
    into: *mut c_void,
    size: usize,
) -> Option<Box<Error>> {
    guard(&[], || {
        let elements = given(tensor, "tensor")?.lazy.element_bytes()?;
        if elements.len() != size {
            return Err(Failure::invalid(&format!(
                "the elements take {} bytes, not {size}",
                elements.len()
            )));
        } else if size > 0 {
            // SAFETY: the header's rules.
            elements.copy_to_slice(unsafe { array_mut(into.cast(), size, "into") }?)?;
        }
        Ok(())
    })
}

/// Gives the aligned elements where they lie, after reading them if they aren't in memory. `data` is the
/// element [0, 0, ...], and `strides` are in bytes and may be negative. Both are borrowed. With NULL for
/// `strides`, elements that are not row-major are an error.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_data(
    tensor: Option<&Tensor>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    strides: Option<&mut MaybeUninit<*const i64>>,
) -> Option<Box<Error>> {
    guard(&[], || {
        let (data, strides) =
            (given(data, "data")?.write(null()), strides.map(|out| out.write(null())));
        let (loaded, own_strides) = given(tensor, "tensor")?.loaded()?;
        // This has the error for elements that vary in length.
        drop(loaded.element_bytes()?);
        match strides {
            Some(strides) => *strides = own_strides.as_ptr(),
            None if loaded.as_bytes().is_some() => {}
            None => {
                return Err(Failure::invalid(
                    "the elements are not row-major; take the strides too, or use tw_tensor_copy",
                ));
            }
        }
        *data = loaded.as_ptr().unwrap_or_default().cast();
        Ok(())
    })
}

/// An element of a string, binary, image, audio or video tensor. Neither part ends in a NUL.
#[repr(C)]
pub struct Element {
    pub data: *const c_void,
    pub size: usize,
    /// Only media has a tag, such as "png".
    pub tag: *const c_char,
    pub tag_size: usize,
}

/// Lists elements of varying length in row-major order. `len` must be that of `tw_tensor_len`. Their
/// bytes are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_elements(
    tensor: Option<&Tensor>,
    into: *mut Element,
    len: usize,
) -> Option<Box<Error>> {
    guard(&[], || {
        let (loaded, _) = given(tensor, "tensor")?.loaded()?;
        if loaded.len() != len {
            return Err(Failure::invalid(&format!(
                "the tensor has {} elements, not {len}",
                loaded.len()
            )));
        }
        for (index, (tag, data)) in loaded.variable_elements()?.enumerate() {
            check_array(into, len, "into")?;
            let element = Element {
                data: data.as_ptr().cast(),
                size: data.len(),
                tag: tag.as_ptr().cast(),
                tag_size: tag.len(),
            };
            // SAFETY: the header's rules, and the index is under `len`.
            unsafe { into.add(index).write(element) };
        }
        Ok(())
    })
}

/// Gives a tensor of your own, with its elements in memory, and with the changes that the options ask for,
/// such as "slice", "transpose" and "cast". Of a tensor from `tw_open`, it reads only what those need.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensor_load(
    tensor: Option<&Tensor>,
    options: *const *const c_char,
    out: Option<&mut MaybeUninit<*mut Tensor>>,
) -> Option<Box<Error>> {
    make(&[Group::Changing], out, || {
        // SAFETY: the header's rules.
        let changed =
            unsafe { settings(options, &[Group::Changing]) }?
                .apply([given(tensor, "tensor")?.lazy.clone()])?;
        warn(&changed.warnings);
        match changed.tensors.as_slice() {
            [only] => Ok(only.load()?.into()),
            all => Err(Failure::invalid(&format!("the options make {} tensors of one", all.len()))),
        }
    })
}

/// Gives a tensor of your own that shares this one's elements, and reads none.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_clone(
    tensor: Option<&Tensor>,
    out: Option<&mut MaybeUninit<*mut Tensor>>,
) -> Option<Box<Error>> {
    make(&[], out, || Ok(given(tensor, "tensor")?.lazy.clone().into()))
}

/// Frees a tensor of your own. One from `tw_tensors_get` belongs to its list.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensor_free(tensor: Option<Box<Tensor>>) {
    drop(tensor);
}
