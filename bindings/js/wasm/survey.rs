//! An input as the viewer lists it: with its quantized tensors, and with the reason for each that can't be read.

use serde_json::{Value, json};
use tensorwire::options::Listed;
use tensorwire::read::TensorFiles;
use tensorwire::{ErrorKind, LazyTensor};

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
    let (mut listed, survey) = list_once(open(false)?)?;
    if survey.places.iter().any(|(_, quantized)| quantized.is_some()) {
        let (dequantized, _) = list_once(open(true)?)?;
        for (tensor, values) in listed.tensors.iter_mut().zip(dequantized.tensors) {
            if tensor.quantized().is_some() && tensor.name() == values.name() {
                *tensor = values;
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
        if survey.files.is_empty() {
            (listed.format, listed.metadata) = (Some(file.format()), file.metadata().clone());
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
