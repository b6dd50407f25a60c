//! Compiles the schemas into `OUT_DIR`: with flatc if the right one is at hand, else from
//! flatc's checked-in output, provided that it was made from the present ones.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// That of the `flatbuffers` crate, for which the code is generated.
const FLATC_VERSION: &str = "25.12.19";
/// The stem of each schema that is compiled, and the stems of those that it includes.
const SCHEMAS: &[(&str, &[&str])] =
    &[("bundle", &["tensor"]), ("arrow_ipc", &[]), ("executorch", &[]), ("tflite", &[])];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=schema");
    println!("cargo::rerun-if-env-changed=TENSORWIRE_FLATC");
    // Older Rust has no AVX-512.
    if rustversion::cfg!(since(1.89)) && env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        println!("cargo::rustc-cfg=tensorwire_avx512");
    }
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let flatc = find_flatc();
    for (stem, included) in SCHEMAS {
        let (stamp, generated) = (stamp(stem, included)?, format!("{stem}_generated.rs"));
        let code = match &flatc {
            Some(flatc) => {
                compile(flatc, stem, &out_dir)?;
                format!("{stamp}\n{}", fs::read_to_string(out_dir.join(&generated))?)
            }
            None => checked_in(&generated, &stamp)?,
        };
        fs::write(out_dir.join(generated), code)?;
    }
    // scripts/schema reads this to be sure that flatc ran.
    fs::write(out_dir.join("origin"), if flatc.is_some() { "flatc" } else { "checked-in" })?;
    Ok(())
}

/// The first line of the generated code, with an FNV-1a hash of the schemas, line ends aside.
fn stamp(stem: &str, included: &[&str]) -> Result<String> {
    let mut schema = Vec::new();
    for path in included.iter().chain([&stem]).map(|stem| format!("schema/{stem}.fbs")) {
        schema.extend(fs::read(&path).context(path)?);
    }
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = schema.iter().filter(|byte| **byte != b'\r').fold(0xcbf2_9ce4_8422_2325, mix);
    Ok(format!("// From schema/{stem}.fbs (hash {hash:016x}) by flatc {FLATC_VERSION}."))
}

fn find_flatc() -> Option<OsString> {
    let named = env::var_os("TENSORWIRE_FLATC");
    let flatc = named.clone().unwrap_or_else(|| "flatc".into());
    let matches = Command::new(&flatc).arg("--version").output().is_ok_and(|output| {
        String::from_utf8_lossy(&output.stdout).split_whitespace().last() == Some(FLATC_VERSION)
    });
    if !matches && named.is_some() {
        println!(
            "cargo::warning=TENSORWIRE_FLATC is not flatc {FLATC_VERSION}; using its checked-in output"
        );
    }
    matches.then_some(flatc)
}

fn compile(flatc: &OsString, stem: &str, out_dir: &Path) -> Result<()> {
    let schema = format!("schema/{stem}.fbs");
    let mut command = Command::new(flatc);
    let status = command.args(["--rust", "--gen-all", "-o"]).arg(out_dir).arg(&schema).status()?;
    ensure!(status.success(), "flatc could not compile {schema}");
    Ok(())
}

fn checked_in(generated: &str, stamp: &str) -> Result<String> {
    let code = fs::read_to_string(format!("schema/{generated}")).unwrap_or_default();
    ensure!(
        code.lines().next() == Some(stamp),
        "schema/{generated} was not made from the present schema. Install flatc {FLATC_VERSION} \
         (conda-forge's `flatbuffers`), put it on PATH or in TENSORWIRE_FLATC, and run \
         `scripts/schema update`"
    );
    Ok(code)
}
