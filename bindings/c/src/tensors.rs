//! A list of tensors.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr::null;
use std::sync::OnceLock;

use tensorwire::LazyTensor;
use tensorwire::options::{Group, Settings};

use crate::arguments::{as_option, given, settings_over, text};
use crate::errors::{Error, Result, guard};
use crate::tensor::{Strings, Tensor};

/// Tensors in their order, and the metadata of their file.
#[derive(Default)]
pub struct Tensors {
    /// The boxes keep each tensor in its place while the list grows.
    #[expect(clippy::vec_box)]
    tensors: Vec<Box<Tensor>>,
    pub metadata: BTreeMap<String, String>,
    c_metadata: OnceLock<Strings>,
}

impl Tensors {
    pub fn new(
        tensors: impl IntoIterator<Item: Into<Tensor>>,
        metadata: BTreeMap<String, String>,
    ) -> Self {
        let tensors = tensors.into_iter().map(|tensor| Box::new(tensor.into())).collect();
        Self { tensors, metadata, c_metadata: OnceLock::new() }
    }

    /// The options of a call that writes these tensors, on top of their file's metadata.
    pub unsafe fn settings(
        &self,
        options: *const *const c_char,
        groups: &[Group],
    ) -> Result<Settings> {
        let mut of_file = Settings::new(as_option);
        for (key, value) in &self.metadata {
            of_file.set_pair("metadata", key, value)?;
        }
        // SAFETY: the header's rules.
        unsafe { settings_over(of_file, options, groups) }
    }

    pub fn lazy(&self) -> impl Iterator<Item = LazyTensor<'static>> {
        self.tensors.iter().map(|tensor| tensor.lazy.clone())
    }
}

/// An empty list of your own.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensors_new() -> Box<Tensors> {
    Box::default()
}

/// Adds a tensor that shares this one's elements. You still own what you pass, and what you have borrowed
/// from the list stays good.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensors_push(
    tensors: Option<&mut Tensors>,
    tensor: Option<&Tensor>,
) -> Option<Box<Error>> {
    guard(&[], || {
        let tensor = Box::new(given(tensor, "tensor")?.lazy.clone().into());
        given(tensors, "tensors")?.tensors.push(tensor);
        Ok(())
    })
}

/// The number of tensors.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensors_len(tensors: Option<&Tensors>) -> usize {
    tensors.map_or(0, |tensors| tensors.tensors.len())
}

/// A tensor, or NULL past the end.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensors_get(tensors: Option<&Tensors>, index: usize) -> Option<&Tensor> {
    tensors?.tensors.get(index).map(Box::as_ref)
}

/// The tensor of this name, or NULL if none has it, or several.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_tensors_find(
    tensors: Option<&Tensors>,
    name: *const c_char,
) -> Option<&Tensor> {
    // SAFETY: the header's rules.
    let name = unsafe { text(name, "name") }.ok()?;
    let mut found = tensors?.tensors.iter().filter(|tensor| tensor.lazy.name() == Some(&name));
    found.next().filter(|_| found.next().is_none()).map(Box::as_ref)
}

/// The keys and values of the file's own metadata in turn, and then NULL.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensors_metadata(tensors: Option<&Tensors>) -> *const *const c_char {
    tensors.map_or(null(), |tensors| {
        tensors.c_metadata.get_or_init(|| Strings::of_metadata(&tensors.metadata)).as_ptr()
    })
}

/// Frees a list with its tensors.
#[unsafe(no_mangle)]
pub extern "C" fn tw_tensors_free(tensors: Option<Box<Tensors>>) {
    drop(tensors);
}
