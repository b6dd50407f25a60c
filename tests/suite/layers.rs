//! A folder of `src/` uses only those before it, and names them by their own path.

use std::path::{Path, PathBuf};

const LAYERS: &[&str] =
    &["base", "dtype", "kernels", "tensor", "store", "lazy", "codec", "ops", "bridge", "io"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|own| own == "rs")).collect()
}

#[test]
fn no_import_goes_up_or_through_the_root_and_only_the_store_has_files() {
    let mut faults = Vec::new();
    for (level, layer) in LAYERS.iter().enumerate() {
        for path in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)) {
            let text = std::fs::read_to_string(&path).unwrap();
            // Links in the documentation may point anywhere.
            let is_code = |line: &&str| !line.trim().starts_with("//") && !line.contains("#[doc");
            // A macro's paths are for the place where it is used.
            for line in text.lines().filter(is_code).map(|line| line.replace("$crate::", "")) {
                let is_below =
                    |path: &str| LAYERS[..=level].iter().any(|own| path.starts_with(own));
                let uses_files = *layer != "store" && line.contains("std::fs");
                if uses_files || !line.split("crate::").skip(1).all(is_below) {
                    faults.push(format!("{}: {line}", path.display()));
                }
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}
