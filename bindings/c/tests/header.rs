//! The checked-in header is the one that the source gives. `UPDATE_HEADER=1` rewrites it.

use std::path::Path;

#[test]
fn the_header_is_current() {
    let (folder, mut made) = (Path::new(env!("CARGO_MANIFEST_DIR")), Vec::new());
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(folder.join("src/lib.rs"));
    builder.generate().unwrap().write(&mut made);
    let header = folder.join("include/tensorwire.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&header, &made).unwrap();
    }
    assert!(std::fs::read(header).unwrap() == made, "run this test with UPDATE_HEADER=1");
}
