//! An input as the viewer lists it: with its quantized tensors, and with the reason for each that can't be read.

use serde_json::{Value, json};
use tensorwire::options::Listed;
use tensorwire::read::TensorFiles;
use tensorwire::{DType, ErrorKind, LazyTensor};

use crate::{Result, refusal};

/// The file that has a tensor, and its type and bytes if it is quantized.
type Place = (usize, Option<(&'static str, usize)>);

/// What there is to tell besides the tensors of a [`Listed`].
#[derive(Default)]
pub struct Survey {
    places: Vec<Place>,
    files: Vec<String>,
    refused: Vec<Value>,
}

/// `open` is told whether to dequantize. Only quantized tensors are taken so, since it would also change packed ones.
pub fn list(open: impl Fn(bool) -> Result<TensorFiles>) -> Result<(Listed<'static>, Survey)> {
    let (mut listed, mut survey) = list_once(open(false)?)?;
    let quantized = |tensor: &LazyTensor<'_>| {
        let is_f8 = tensor.dtype().is_float() && tensor.dtype().bits() == Some(8);
        tensor.quantized().or(is_f8.then(|| (tensor.dtype().name(), tensor.len())))
    };
    // A scheme that we can't dequantize leaves the numbers as they are stored.
    if listed.tensors.iter().any(|tensor| quantized(tensor).is_some())
        && let Ok((dequantized, _)) = list_once(open(true)?)
    {
        // These lack the scales, and what is refused.
        let mut all = dequantized.tensors.into_iter().peekable();
        for (tensor, (_, stored)) in listed.tensors.iter_mut().zip(&mut survey.places) {
            if let Some(values) = all.next_if(|values| values.name() == tensor.name())
                && values.dtype() == DType::F32
                && quantized(tensor).is_some()
            {
                (*stored, *tensor) = (quantized(tensor), values);
            }
        }
    }
    Ok((listed, survey))
}

fn list_once(files: TensorFiles) -> Result<(Listed<'static>, Survey)> {
    let (mut listed, mut survey) = (Listed::default(), Survey::default());
    for file in files {
        let mut file = file?;
        for tensor in file.by_ref() {
            match tensor {
                Ok(tensor) => {
                    survey.places.push((survey.files.len(), tensor.quantized()));
                    listed.tensors.push(tensor);
                }
                // The tensors before a damaged one are still worth showing.
                Err(error)
                    if error.kind() == ErrorKind::Unsupported || !listed.tensors.is_empty() =>
                {
                    survey
                        .refused
                        .push(json!({ "name": error.name(), "refusal": refusal(&error) }));
                }
                Err(error) => return Err(error.into()),
            }
        }
        listed.format.get_or_insert(file.format());
        for (key, value) in file.metadata() {
            if listed.metadata.entry(key.clone()).or_insert_with(|| value.clone()) != value {
                let key = format!("{key}, in file {}", survey.files.len() + 1);
                listed.metadata.insert(key, value.clone());
            }
        }
        survey.files.push(file.name().unwrap_or_default().into());
        listed.warnings.extend_from_slice(file.warnings());
    }
    Ok((listed, survey))
}

impl Survey {
    pub fn describe(&self, listed: &Listed<'_>) -> Value {
        let describe = |(tensor, (file, quantized)): (&LazyTensor<'_>, &Place)| {
            let bytes = tensor.dtype().width().map(|width| width * tensor.len());
            let is_own =
                |(key, value): &(&String, &String)| listed.metadata.get(*key) != Some(value);
            json!([
                tensor.name(),
                tensor.dtype().name(),
                tensor.shape(),
                Vec::from_iter(tensor.dim_names()),
                Vec::from_iter(tensor.metadata().iter().filter(is_own)),
                quantized.map(|(_, bytes)| bytes).or(bytes),
                quantized.map(|(name, _)| name),
                file,
            ])
        };
        let mut all = json!({
            "format": listed.format.map(|format| format.name()),
            "metadata": Vec::from_iter(&listed.metadata),
            "files": self.files,
            "refused": self.refused,
        });
        all["tensors"] = listed.tensors.iter().zip(&self.places).map(describe).collect();
        all
    }
}
