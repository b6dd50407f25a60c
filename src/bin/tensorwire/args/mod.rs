//! The command line's grammar and help.

mod changing;
mod reading;
mod values;
mod writing;

use std::path::PathBuf;

use changing::Changing;
use clap::{Args, Parser, Subcommand, ValueHint};
pub use reading::Reading;
use tensorwire::DiffOptions;
pub use values::format_list;
use writing::Writing;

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
    Convert(Box<Convert>),
    /// List the tensors of the inputs
    #[command(after_help = "\
Examples:
  tensorwire inspect model.safetensors --match '*.bias' --stats
  tensorwire inspect frames.compact --json --digest")]
    Inspect(Inspect),
    /// Compare two inputs of any formats; exit with 0 if the same, 1 if different, 2 on trouble
    #[command(after_help = "\
Examples:
  tensorwire diff model.safetensors model.arrow
  tensorwire diff half.safetensors model.safetensors --rtol 0.004 --all")]
    Diff(Diff),
    /// Print or write the FlatBuffers schemas, for including in your own
    #[command(after_help = "\
Examples:
  tensorwire schema bundle.fbs
  tensorwire schema -o schemas/")]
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
    /// The file to write; - is standard output
    #[arg(short, long, value_hint = ValueHint::FilePath)]
    pub output: PathBuf,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub writing: Writing,
}

#[derive(Args)]
pub struct Inspect {
    /// Files or folders to read; - is standard input
    #[arg(required = true, value_name = "INPUT", value_hint = ValueHint::AnyPath)]
    pub inputs: Vec<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Add the SHA-256 of the cells, which is the same in every format and layout
    #[arg(long)]
    pub digest: bool,
    /// Add the range, mean and deviation of real numbers, and their NaNs, infinities and zeros
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct Diff {
    /// The first file or folder; - is standard input
    #[arg(value_hint = ValueHint::AnyPath)]
    pub a: PathBuf,
    /// The second
    #[arg(value_hint = ValueHint::AnyPath)]
    pub b: PathBuf,
    /// Don't compare dimension names
    #[arg(long)]
    ignore_dim_names: bool,
    /// Take numbers as equal if |a - b| <= X + Y * |b|; real dtypes may then differ
    #[arg(long, value_name = "X", allow_hyphen_values = true, value_parser = values::tolerance)]
    atol: Option<f64>,
    /// The relative part of that tolerance
    #[arg(long, value_name = "Y", allow_hyphen_values = true, value_parser = values::tolerance)]
    rtol: Option<f64>,
    /// Report every tensor that differs, with the count and the largest error
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    pub reading: Reading,
}

impl Diff {
    pub fn options(&self) -> DiffOptions {
        let options = DiffOptions::new().ignore_dim_names(self.ignore_dim_names).all(self.all);
        match (self.atol, self.rtol) {
            (None, None) => options,
            (atol, rtol) => options.tolerance(atol.unwrap_or(0.0), rtol.unwrap_or(0.0)),
        }
    }
}

#[derive(Args)]
pub struct Schema {
    /// The schema [default: tensor.fbs, or both with --output]
    #[arg(ignore_case = true, value_parser = values::schema())]
    pub file: Option<(&'static str, &'static str)>,
    /// Write to this folder, instead of printing
    #[arg(short, long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub output: Option<PathBuf>,
}

/// Applies a builder method if its flag was given.
fn with<B, T>(builder: B, flag: Option<T>, method: fn(B, T) -> B) -> B {
    match flag {
        Some(value) => method(builder, value),
        None => builder,
    }
}
