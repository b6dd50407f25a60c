//! What the command prints, as transcripts.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use tensorwire::*;

use crate::support::*;

pub fn tensorwire(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tensorwire"));
    command.current_dir(folder).args(arguments.split_whitespace()).env_remove("COLUMNS");
    command
}

/// A folder with the samples, and a few odd files.
pub fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    for name in ["matrix.tensor", "embeddings.arrow", "image.npy", "model.safetensors"] {
        write(name, &project_file(&format!("samples/{name}")));
    }
    let hostile =
        Tensor::from_strings(&["\u{1b}[2J"]).unwrap().with_name("宽\u{1b}[31m\u{9b}\u{202e}\n");
    let kinds = [DType::Bool, DType::Complex64, DType::Binary, DType::Image].map(sample);
    write(
        "odd.fb",
        &encode(
            Format::Flatbuffer,
            &[&kinds[..], &[hostile.with_dim_names(["\u{7}"]).unwrap()]].concat(),
        ),
    );
    write("MESSAGE.ARROW", &project_file("samples/matrix.tensor"));
    write("cut.compact", &[7, 0, 1, 1, 1, 2, 0]);
    write("empty.compact", &[]);
    write("unknown.bin", &[7, 0, 1]);
    folder
}

fn transcript(calls: &[&str]) -> String {
    let folder = folder();
    let run = |call: &&str| {
        let output = tensorwire(folder.path(), call).output().unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        let errors: String = errors.lines().map(|line| format!("! {line}\n")).collect();
        format!("$ tensorwire {call}\n{out}{errors}exit {}\n", output.status.code().unwrap())
    };
    calls.iter().map(run).collect::<Vec<_>>().join("\n")
}

#[test]
fn inspect() {
    insta::assert_snapshot!(transcript(&[
        "inspect matrix.tensor model.safetensors",
        "inspect embeddings.arrow --select embedding --select 0 --digest",
        "inspect odd.fb",
        "inspect odd.fb --json --digest",
        "inspect MESSAGE.ARROW empty.compact",
        "inspect unknown.bin --from COMPACT --json",
        "inspect cut.compact",
    ]));
}

#[test]
fn convert() {
    insta::assert_snapshot!(transcript(&[
        "convert matrix.tensor -o matrix.compact --drop-dim-names",
        "convert image.npy matrix.compact -o both.safetensors",
        "convert image.npy matrix.compact -o both.compact",
        "convert image.npy -o named.pb --dim-names N,,H,W --cast bf16",
        "convert model.safetensors -o model.compact --cast f32",
        "convert model.safetensors -o model.arrows --rows one",
        "inspect both.safetensors named.pb model.compact model.arrows",
        "convert odd.fb --select 3 -o image.compact",
        "convert image.compact -o prefixed.compact --media-tags prefixed",
        "convert prefixed.compact -o again.compact",
        "convert odd.fb --select 2 -o binary.pb",
    ]));
}

#[test]
fn diff() {
    insta::assert_snapshot!(transcript(&[
        "convert model.safetensors --select weight --select bias -o reordered.arrow",
        "diff model.safetensors reordered.arrow",
        "convert matrix.tensor -o matrix.npy --drop-dim-names",
        "diff matrix.tensor matrix.npy",
        "diff matrix.tensor matrix.npy --ignore-dim-names",
        "diff matrix.npy image.npy",
        "diff model.safetensors embeddings.arrow",
        "diff model.safetensors image.npy",
        "convert embeddings.arrow --select embedding -o embedding.npy",
        "diff matrix.npy embedding.npy",
        "diff matrix.npy cut.compact",
    ]));
}

#[test]
fn errors() {
    insta::assert_snapshot!(transcript(&[
        "convert matrix.tensor -o out.compact",
        "convert model.safetensors -o out.compact",
        "convert model.safetensors -o out.npy",
        "convert model.safetensors -o out.npy --select nope",
        "convert model.safetensors -o out.arrow --rows tensors",
        "convert embeddings.arrow -o out.npy --select embedding --cast i8",
        "convert odd.fb -o out.safetensors",
        "convert image.npy -o out.tensor --dim-names H,W",
        "convert image.npy -o out.tensor --max-tensor-bytes 10",
        "convert image.npy -o out.tensor --max-header-bytes 10B",
        "convert image.npy -o out.tensor --max-rank 3",
        "convert cut.compact -o out.tensor",
        "convert unknown.bin -o out.tensor",
        "convert image.npy -o out.bin",
        "convert image.npy -o out.npy --to tiff",
        "convert - - -o out.npy",
    ]));
}

#[test]
fn changes() {
    insta::assert_snapshot!(transcript(&[
        "convert matrix.tensor -o - --to json --slice ::-1,-2: --transpose column,0 --cast int64",
        "convert matrix.tensor matrix.tensor -o - --to json --stack --reshape -1,3 --dim-names N,,W",
        "convert matrix.tensor -o - --to json --unstack --rename =row --metadata k=a=b",
        "convert model.safetensors -o half.safetensors --cast-floats f8e5m2 --round --match *i*",
        "diff half.safetensors model.safetensors --atol 0 --all",
        "diff half.safetensors model.safetensors --rtol 0.13",
        "inspect embeddings.arrow --stats",
        "inspect image.npy --stats --json",
        "convert model.safetensors model.safetensors -o twice.npz",
        "convert matrix.tensor image.npy -o out.npy --concat",
        "convert matrix.tensor -o out.npy --reshape 6",
        "convert matrix.tensor -o out.npy --cast int2",
        "convert matrix.tensor -o out.npy --cast i4",
        "convert matrix.tensor -o out.npy --round",
        "convert matrix.tensor -o out.onnx",
        "convert matrix.tensor -o out.npy --to \u{1b}[2J --x\u{1b}",
        "convert --x\u{1b}[2J",
    ]));
}

#[test]
fn schemas_are_printed_and_written() {
    let folder = folder();
    assert_eq!(
        tensorwire(folder.path(), "schema").output().unwrap().stdout,
        project_file("schema/tensor.fbs")
    );
    assert!(tensorwire(folder.path(), "schema -o new/place").status().unwrap().success());
    assert_eq!(
        fs::read(folder.path().join("new/place/bundle.fbs")).unwrap(),
        project_file("schema/bundle.fbs")
    );
}

#[test]
fn help() {
    insta::assert_snapshot!(transcript(&["--help", "convert --help"]));
}

#[test]
fn completions_know_the_options_and_their_values() {
    for shell in ["bash", "zsh", "fish"] {
        let script = transcript(&[&format!("completions {shell}")]);
        assert!(
            script.contains("drop-dim-names")
                && script.contains("arrow-tensor")
                && script.ends_with("exit 0\n")
        );
    }
}
