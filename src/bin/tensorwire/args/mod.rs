//! The command line's grammar and help.

mod options;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueHint};
use options::flags;
pub use options::{as_flag, open_options, settings};
use tensorwire::Format;
use tensorwire::bridge::flatbuffer_bundle::{HELPERS, SCHEMAS};
use tensorwire::internal::{Row, TensorRow};
use tensorwire::ops::Difference;
use tensorwire::options::Group;

/// Moves tensors losslessly between formats: the exact tensor, or a clear refusal
#[derive(Parser)]
#[command(name = "tensorwire", version, max_term_width = 100, after_help = format!("\
Formats: {}

Examples:
  tensorwire inspect model.safetensors
  tensorwire convert image.npy -o image.arrow --dim-names N,C,H,W
  tensorwire diff image.npy image.arrow --ignore-dim-names", format_list()))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write the tensors of the inputs in another format
    #[command(after_help = "\
Examples:
  tensorwire convert a.npy b.npy -o both.safetensors
  tensorwire convert model.onnx -o half.safetensors --cast-floats bf16 --round
  tensorwire convert parts/ --select embedding --concat -o all.npy
  tensorwire convert image.npy --transpose 2,0,1 -o chw.npy
  producer | tensorwire convert - --from compact -o - --to arrow-tensor | consumer")]
    #[command(args = flags(&[Group::Changing, Group::Writing]))]
    Convert(Convert),
    /// List the tensors of the inputs
    #[command(after_help = "\
Examples:
  tensorwire inspect model.safetensors --match '*.bias' --stats
  tensorwire inspect model.safetensors --group 2 --sort bytes
  tensorwire inspect frames.compact --json --digest")]
    #[command(args = flags(&[]))]
    Inspect(Inspect),
    /// Compare two inputs of any formats; exit with 0 if the same, 1 if different, 2 on trouble
    #[command(after_help = "\
Examples:
  tensorwire diff model.safetensors model.arrow
  tensorwire diff half.safetensors model.safetensors --rtol 0.004 --all
  tensorwire diff base.safetensors tuned.safetensors --atol 0 --json --sort relative-error")]
    #[command(args = flags(&[Group::Comparing]))]
    Diff(Diff),
    /// Print or write the FlatBuffers schemas, for including in your own
    #[command(after_help = "\
Examples:
  tensorwire schema bundle.fbs
  tensorwire schema --lang python -o schemas/")]
    Schema(Schema),
    /// Print a completion script for a shell
    #[command(after_help = "\
Example:
  source <(tensorwire completions bash)")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Convert {
    /// Files or folders to read; - is standard input
    #[arg(required = true, value_name = "INPUT", value_hint = ValueHint::AnyPath)]
    pub inputs: Vec<PathBuf>,
    /// The file to write, or FOLDER/ for each file under its own name; - is standard output
    #[arg(short, long, value_hint = ValueHint::FilePath)]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Inspect {
    /// Files or folders to read; - is standard input
    #[arg(required = true, value_name = "INPUT", value_hint = ValueHint::AnyPath)]
    pub inputs: Vec<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Add the SHA-256 of the elements, which is the same in every format and layout
    #[arg(long)]
    pub digest: bool,
    /// Add the range, mean and deviation of real numbers, and their NaNs, infinities and zeros
    #[arg(long)]
    pub stats: bool,
    /// Give a row for each first N parts of a name, which dots and slashes divide
    #[arg(long, value_name = "N", conflicts_with = "digest")]
    pub group: Option<NonZeroUsize>,
    /// Sort by name, or largest first by tensors, elements, bytes, min, max, mean, std, nan, inf or zeros
    #[arg(long, value_name = "KEY", value_parser = TensorRow::key)]
    pub sort: Option<&'static str>,
}

#[derive(Args)]
pub struct Diff {
    /// The first file or folder; - is standard input
    #[arg(value_hint = ValueHint::AnyPath)]
    pub a: PathBuf,
    /// The second
    #[arg(value_hint = ValueHint::AnyPath)]
    pub b: PathBuf,
    /// Print a JSON object for each tensor that differs
    #[arg(long)]
    pub json: bool,
    /// Sort those tensors by name, or largest first by differing, not-finite, max-error or relative-error
    #[arg(long, value_name = "KEY", value_parser = Difference::key)]
    pub sort: Option<&'static str>,
}

#[derive(Args)]
pub struct Schema {
    /// The schema [default: tensor.fbs, or both with --output]
    #[arg(ignore_case = true, value_parser = schema())]
    pub file: Option<(&'static str, &'static str)>,
    /// Also write a helper that adds and reads tensors in this language; repeatable
    #[arg(long, value_name = "LANGUAGE", ignore_case = true, requires = "output", value_parser = helper())]
    pub lang: Vec<(&'static str, &'static str)>,
    /// Write to this folder, instead of printing
    #[arg(short, long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub output: Option<PathBuf>,
}

/// A schema by its name, with or without the extension.
fn schema() -> impl TypedValueParser<Value = (&'static str, &'static str)> {
    let names = SCHEMAS
        .iter()
        .map(|(name, _)| PossibleValue::new(name).alias(name.trim_end_matches(".fbs")));
    PossibleValuesParser::new(names).try_map(|given| {
        SCHEMAS
            .iter()
            .copied()
            .find(|(name, _)| name.starts_with(&given.to_lowercase()))
            .ok_or("unknown schema")
    })
}

/// A helper by its language.
fn helper() -> impl TypedValueParser<Value = (&'static str, &'static str)> {
    PossibleValuesParser::new(HELPERS.iter().map(|(language, _)| language)).try_map(|given| {
        let found = HELPERS.iter().find(|(language, _)| language.eq_ignore_ascii_case(&given));
        found.map(|(_, file)| *file).ok_or("unknown language")
    })
}

/// Every format, with its extensions.
pub fn format_list() -> String {
    let entry = |format: &Format| match format.extensions() {
        [] => format.to_string(),
        extensions => format!("{format} (.{})", extensions.join(", .")),
    };
    Format::ALL.iter().map(entry).collect::<Vec<_>>().join(", ")
}
