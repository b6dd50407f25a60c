//! Compiles the server's protobuf schema, with no protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "server")]
    {
        let mut compiler = protox::Compiler::new(["proto"])?;
        let descriptors =
            compiler.include_imports(true).open_file("calls.proto")?.encode_file_descriptor_set();
        std::fs::write(
            std::path::Path::new(&std::env::var("OUT_DIR")?).join("calls.bin"),
            descriptors,
        )?;
    }
    Ok(())
}
