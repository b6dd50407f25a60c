//! Folders on the disk.

mod converting;
mod reading;
mod replacing;

use std::fs;
use std::path::{Path, PathBuf};

use tensorwire::*;

use crate::support::*;

struct Folder(tempfile::TempDir);

impl Folder {
    /// Each file has one tensor, `x`, whose one element is the file's place in this list. A name that tells no format
    /// gets a few bytes of text.
    fn with(names: &[&str]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (place, name) in names.iter().enumerate() {
            let extension = Path::new(name).extension().and_then(|extension| extension.to_str());
            match extension
                .and_then(Format::from_extension)
                .filter(|format| *format != Format::Json && format.is_writable())
            {
                Some(format) => folder.put(name, encode(format, &[x(&[place as u8])])),
                None => folder.put(name, "{}"),
            }
        }
        folder
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), bytes).unwrap();
    }

    /// All the elements, and the subjects of the warnings.
    fn read(&self, name: &str, options: OpenOptions) -> Result<(Vec<u8>, Vec<String>)> {
        let mut inputs = options.open_all([self.at(name)])?;
        let tensors = LazyTensor::load_all(inputs.tensors())?;
        let values = tensors.iter().flat_map(|tensor| tensor.to_vec::<u8>().unwrap_or_default());
        Ok((
            values.collect(),
            inputs.warnings().iter().flat_map(|one| one.subjects().to_vec()).collect(),
        ))
    }

    fn assert_gives(&self, values: &[u8], named: &[&str]) {
        let (own_values, own_named) = self.read("", OpenOptions::new()).unwrap();
        assert_eq!(
            (own_values, own_named),
            (values.into(), named.iter().map(|name| name.to_string()).collect())
        );
    }

    fn refusal(&self, name: &str) -> String {
        self.read(name, OpenOptions::new()).unwrap_err().to_string()
    }

    fn convert(&self, inputs: &[&str], output: &str, options: SaveOptions) -> Result<Vec<Warning>> {
        let inputs = OpenOptions::new().open_all(inputs.iter().map(|name| self.at(name)))?;
        let mut writer = options.create(self.at(output))?;
        writer.convert_all(inputs, &Changes::new())?;
        writer.finish()
    }

    fn save_zarr(&self, values: &[u8]) -> Result<Vec<Warning>> {
        SaveOptions::new()
            .encode(EncodeOptions::new().chunks(&[1]))
            .save(self.at("a.zarr"), &[x(values)])
    }
}

fn x(values: &[u8]) -> Tensor<'static> {
    Tensor::from_vec(&[values.len()], values.to_vec()).unwrap().with_name("x")
}
