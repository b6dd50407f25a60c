//! The tensors that a request is about.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use serde::Deserialize;
use tensorwire::options::{Group, Listed};
use tensorwire::store::Blob;
use tensorwire::{DType, LazyTensor, Tensor};

use crate::host::{self, File, Files};
use crate::options::{Options, settings};
use crate::survey::{self, Survey};
use crate::{Error, Result};

/// A comparison has two inputs, and a few more spare their headers being read again.
const KEPT_LISTINGS: usize = 8;
const MAX_MESSAGE_BYTES: u64 = 64 << 10;

pub type Listing = (Listed<'static>, Survey);

thread_local! {
    static LISTINGS: RefCell<VecDeque<(u32, Rc<Listing>)>> = const { RefCell::new(VecDeque::new()) };
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    pub source: u32,
    /// Where to start in the source. Without a path, its first file is the input.
    path: Option<String>,
    /// Whether to list it as the viewer does.
    #[serde(default)]
    is_survey: bool,
    #[serde(default)]
    is_remote: bool,
    /// Whether more calls may come about this source, with these options.
    #[serde(default)]
    is_open: bool,
    #[serde(default)]
    options: Options,
    /// If these are given, each file of the source has the elements of one.
    tensors: Option<Vec<Header>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    dtype: String,
    shape: Vec<usize>,
    dim_names: Vec<Option<String>>,
    name: Option<String>,
    metadata: BTreeMap<String, String>,
}

impl Input {
    pub fn listing(self) -> Result<Rc<Listing>> {
        let (source, is_open) = (self.source, self.is_open);
        let kept =
            LISTINGS.with_borrow(|all| all.iter().find(|(kept, _)| *kept == source).cloned());
        if let Some((_, listed)) = kept {
            return Ok(listed);
        }
        let listed = Rc::new(self.list()?);
        if is_open && !host::has_failed() {
            LISTINGS.with_borrow_mut(|all| {
                all.push_front((source, Rc::clone(&listed)));
                all.truncate(KEPT_LISTINGS);
            });
        }
        Ok(listed)
    }

    pub fn file(&self, file: u32) -> File {
        File { source: self.source, file, is_remote: self.is_remote }
    }

    fn list(self) -> Result<Listing> {
        let Self { source, is_remote, .. } = self;
        let settings = settings(&self.options, &[Group::Reading, Group::Changing])?;
        let open = || settings.open_options().store(Arc::new(Files { source, is_remote }));
        let is_plain = !self.is_open && self.options.keys().all(|key| key == "from");
        let file = |file| File { source, file, is_remote };
        let listed = match (self.tensors, self.path) {
            (Some(headers), _) => {
                let tensors =
                    headers.into_iter().zip(0..).map(|(header, index)| header.tensor(file(index)));
                settings.apply(tensors.collect::<Result<Vec<_>>>()?)?
            }
            (_, Some(path)) if self.is_survey => {
                return survey::list(|dequantizes| {
                    let decode = settings.decode_options().list_quantized(true);
                    let decode = if dequantizes { decode.dequantize(true) } else { decode };
                    Ok(open().decode(decode).open_all([&path])?)
                });
            }
            (_, Some(path)) => settings.list(open().open_all([path])?)?,
            // Reading a short message in parts, and a pass with no changes, would take longer than decoding it.
            _ if is_plain && file(0).len() <= MAX_MESSAGE_BYTES => {
                let mut bytes = vec![0; file(0).len() as usize];
                file(0).read_at(0, &mut bytes)?;
                let mut message = settings.open_options().open_bytes(bytes)?;
                let mut listed = Listed::default();
                listed.tensors = message.by_ref().collect::<tensorwire::Result<_>>()?;
                listed.warnings = message.warnings().into();
                listed
            }
            _ => settings.list([open().open_blob(Arc::new(file(0)))])?,
        };
        Ok((listed, Survey::default()))
    }
}

impl Header {
    fn tensor(self, file: File) -> Result<LazyTensor<'static>> {
        let dtype: DType = self.dtype.parse()?;
        let tensor = if dtype.width().is_some() {
            LazyTensor::from_element_blob(dtype, &self.shape, Arc::new(file))?
        } else {
            let mut packed = vec![0; file.len() as usize];
            file.read_at(0, &mut packed)?;
            let elements = unpack(&packed)
                .ok_or_else(|| Error::Invalid("the elements are cut short".into()))?;
            Tensor::from_variable_elements(dtype, &self.shape, elements.into_iter())?
                .into_owned()
                .into()
        };
        let tensor =
            tensor.with_dim_names(self.dim_names.into_iter().map(Option::unwrap_or_default))?;
        let tensor = tensor.with_name(self.name.unwrap_or_default());
        Ok(self
            .metadata
            .into_iter()
            .try_fold(tensor, |tensor, (key, value)| tensor.with_metadata(key, value))?)
    }
}

/// Elements of varying length pass as a tag and their bytes, each after its length as a u32.
fn unpack(mut packed: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    fn part<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..len as usize)
    }
    let mut elements = Vec::new();
    while !packed.is_empty() {
        elements.push((part(&mut packed)?, part(&mut packed)?));
    }
    Some(elements)
}
