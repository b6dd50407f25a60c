//! Compiles the schemas into `OUT_DIR`: with flatc if the right one is at hand, else from
//! flatc's checked-in output, provided that it was made from the present ones.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Generated code only builds against the `flatbuffers` crate of the same version.
const FLATC_VERSION: &str = "25.12.19";
/// It includes the other.
const SCHEMA: &str = "schema/bundle.fbs";
const INCLUDED: &str = "schema/tensor.fbs";
const CHECKED_IN: &str = "schema/bundle_generated.rs";
const GENERATED: &str = "bundle_generated.rs";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=schema");
    println!("cargo::rerun-if-env-changed=TENSORWIRE_FLATC");
    // Older Rust has no AVX-512.
    if rustversion::cfg!(since(1.89)) && env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        println!("cargo::rustc-cfg=tensorwire_avx512");
    }
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let stamp =
        stamp(&[fs::read(INCLUDED).context(INCLUDED)?, fs::read(SCHEMA).context(SCHEMA)?].concat());

    let (code, origin) = match find_flatc() {
        Some(flatc) => (format!("{stamp}\n{}", compile(flatc, &out_dir)?), "flatc"),
        None => (checked_in(&stamp)?, "checked-in"),
    };
    fs::write(out_dir.join(GENERATED), code)?;
    // scripts/schema reads this to be sure that flatc ran.
    fs::write(out_dir.join("origin"), origin)?;
    Ok(())
}

/// The first line of the generated code, with an FNV-1a hash of the schemas, line ends aside.
fn stamp(schema: &[u8]) -> String {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = schema.iter().filter(|byte| **byte != b'\r').fold(0xcbf2_9ce4_8422_2325, mix);
    format!("// From {SCHEMA} (hash {hash:016x}) by flatc {FLATC_VERSION}.")
}

fn find_flatc() -> Option<OsString> {
    let named = env::var_os("TENSORWIRE_FLATC");
    let flatc = named.clone().unwrap_or_else(|| "flatc".into());
    let matches = Command::new(&flatc).arg("--version").output().is_ok_and(|output| {
        String::from_utf8_lossy(&output.stdout).split_whitespace().last() == Some(FLATC_VERSION)
    });
    if !matches && named.is_some() {
        println!(
            "cargo::warning=TENSORWIRE_FLATC is not flatc {FLATC_VERSION}; using {CHECKED_IN}"
        );
    }
    matches.then_some(flatc)
}

fn compile(flatc: OsString, out_dir: &Path) -> Result<String> {
    let status = Command::new(flatc)
        .args(["--rust", "--gen-all", "-o"])
        .arg(out_dir)
        .arg(SCHEMA)
        .status()?;
    ensure!(status.success(), "flatc could not compile {SCHEMA}");
    Ok(fs::read_to_string(out_dir.join(GENERATED))?)
}

fn checked_in(stamp: &str) -> Result<String> {
    let code = fs::read_to_string(CHECKED_IN).unwrap_or_default();
    ensure!(
        code.lines().next() == Some(stamp),
        "{CHECKED_IN} was not made from the present {SCHEMA}. Install flatc {FLATC_VERSION} \
         (conda-forge's `flatbuffers`), put it on PATH or in TENSORWIRE_FLATC, and run \
         `scripts/schema update`"
    );
    Ok(code)
}
