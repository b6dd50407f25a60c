//! From paths to a path, as the command converts.

use std::path::Path;

use super::to_folder::{FolderPlan, Target};
use super::{OpenOptions, SaveOptions};
use crate::base::{Result, Warning};
use crate::ops::Changes;

/// Converts files or folders with these changes, in bounded memory, and gives what there is to tell.
///
/// If the output ends with a slash it is a folder, to which each file goes under its own relative path. It appears
/// whole or not at all.
///
/// ```
/// use tensorwire::{CastMode, Changes, DType, OpenOptions, SaveOptions};
///
/// let folder = tempfile::tempdir()?.keep().join("half/");
/// let halve = Changes::new().cast_floats(DType::BF16).cast_mode(CastMode::Round);
/// tensorwire::convert(["samples/model.safetensors"], &folder, &OpenOptions::new(), &halve, &SaveOptions::new())?;
/// assert_eq!(tensorwire::load(folder.join("model.safetensors"))?[0].dtype(), DType::BF16);
/// # Ok::<(), tensorwire::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`OpenOptions::open_all`], of [`SaveOptions::create`] and of the changes.
pub fn convert(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    output: impl AsRef<Path>,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<Vec<Warning>> {
    let (output, _entered) = (output.as_ref(), save.encode.resources.enter());
    let open = open.clone().except(output);
    let named = open.named(inputs);
    match Target::of(&named, output, &open, save)? {
        Target::Folder(save) => {
            let plan = FolderPlan::new(&named, output, &open, changes, &save)?;
            save.expected.tell(plan.stored_len());
            plan.write(&open, changes, &save)
        }
        Target::One(save) => {
            let inputs = super::TensorFiles::open(named, None, open)?;
            if save.expected.0.is_some()
                && let Some(bytes) = inputs.stored_len()
            {
                save.expected.tell(bytes);
            }
            let mut writer = save.create(output)?;
            writer.convert_all(inputs, changes)?;
            writer.finish()
        }
    }
}
