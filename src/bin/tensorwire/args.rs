//! The command line's grammar and help.

use std::path::PathBuf;
use std::str::FromStr;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueHint};
use tensorwire::{DType, DecodeOptions, EncodeOptions, Format, Limits, MediaTags, Rows};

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
  tensorwire convert named.tensor -o plain.compact --drop-dim-names
  tensorwire convert a.npy b.npy -o both.safetensors
  tensorwire convert table.arrow --select embedding --cast f32 -o embedding.npy
  producer | tensorwire convert - --from compact -o - --to arrow-tensor | consumer")]
    Convert(Convert),
    /// List the tensors of the inputs
    #[command(after_help = "\
Examples:
  tensorwire inspect model.safetensors
  tensorwire inspect frames.compact --json --digest")]
    Inspect(Inspect),
    /// Compare two inputs of any formats; exit with 0 if the same, 1 if different, 2 on trouble
    #[command(after_help = "\
Examples:
  tensorwire diff model.safetensors model.arrow
  tensorwire diff named.tensor plain.compact --ignore-dim-names")]
    Diff(Diff),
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
    /// Files to read; - is standard input
    #[arg(required = true, value_name = "INPUT", value_hint = ValueHint::FilePath)]
    pub inputs: Vec<PathBuf>,
    /// The file to write; - is standard output
    #[arg(short, long, value_hint = ValueHint::FilePath)]
    pub output: PathBuf,
    /// The output's format [default: by its extension]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = format())]
    pub to: Option<Format>,
    /// Name the axes; an empty name leaves its axis unnamed
    #[arg(long, value_name = "N,C,H,W", conflicts_with = "drop_dim_names")]
    pub dim_names: Option<String>,
    /// Remove the dimension names, for a format that has no place for them
    #[arg(long)]
    pub drop_dim_names: bool,
    /// Change every tensor's dtype; fail if any value would change
    #[arg(long, value_name = "DTYPE", ignore_case = true, value_parser = dtype())]
    pub cast: Option<DType>,
    /// The media dialect of compact output [default: that of a compact input, else fixed]
    #[arg(long, value_name = "DIALECT", ignore_case = true, value_parser = one_of(MEDIA_TAGS))]
    media_tags: Option<MediaTags>,
    /// What a row of Arrow columns is [default: the first of these that fits]
    #[arg(long, ignore_case = true, value_parser = one_of(ROWS))]
    rows: Option<Rows>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct Inspect {
    /// Files to read; - is standard input
    #[arg(required = true, value_name = "INPUT", value_hint = ValueHint::FilePath)]
    pub inputs: Vec<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Add the SHA-256 of the cells, which is the same in every format and layout
    #[arg(long)]
    pub digest: bool,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct Diff {
    /// The first file; - is standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub a: PathBuf,
    /// The second file
    #[arg(value_hint = ValueHint::FilePath)]
    pub b: PathBuf,
    /// Don't compare dimension names
    #[arg(long)]
    pub ignore_dim_names: bool,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// The inputs' format [default: by signature, else by extension]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = format())]
    pub from: Option<Format>,
    /// Take only this tensor or column of each input; repeat it for more, in that order
    #[arg(long, value_name = "NAME_OR_INDEX")]
    select: Vec<String>,
    /// The media dialect of compact input, where it can't be told
    #[arg(long, value_name = "DIALECT", ignore_case = true, value_parser = one_of(MEDIA_TAGS))]
    input_media_tags: Option<MediaTags>,
    /// The most bytes of one tensor [default: 256GiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_tensor_bytes: Option<ByteSize>,
    /// The most bytes of one header [default: 128MiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_header_bytes: Option<ByteSize>,
    /// The most axes of one tensor [default: 255]
    #[arg(long, value_name = "RANK", help_heading = "Limits")]
    max_rank: Option<u8>,
    /// The most bytes that zero strides, compression or padding may add [default: 4GiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_expansion_bytes: Option<ByteSize>,
}

/// Applies a builder method if its flag was given.
fn with<B, T>(builder: B, flag: Option<T>, method: fn(B, T) -> B) -> B {
    match flag {
        Some(value) => method(builder, value),
        None => builder,
    }
}

impl Reading {
    pub fn options(&self) -> DecodeOptions {
        let options = DecodeOptions::new().limits(self.limits()).select(&self.select);
        with(options, self.input_media_tags, DecodeOptions::media_tags)
    }

    fn limits(&self) -> Limits {
        let bytes = |size: Option<ByteSize>| size.map(|size| size.as_u64());
        let limits = with(Limits::new(), bytes(self.max_tensor_bytes), Limits::tensor_bytes);
        let limits = with(limits, bytes(self.max_header_bytes), Limits::header_bytes);
        let limits = with(limits, self.max_rank.map(usize::from), Limits::rank);
        with(limits, bytes(self.max_expansion_bytes), Limits::expansion_bytes)
    }
}

impl Convert {
    pub fn options(&self) -> EncodeOptions {
        let options = EncodeOptions::new().limits(self.reading.limits()).parallel(true);
        with(
            with(options, self.rows, EncodeOptions::rows),
            self.media_tags,
            EncodeOptions::media_tags,
        )
    }
}

const MEDIA_TAGS: &[(&str, MediaTags)] =
    &[("fixed", MediaTags::Fixed), ("prefixed", MediaTags::Prefixed)];
const ROWS: &[(&str, Rows)] =
    &[("tensors", Rows::Tensors), ("first-axis", Rows::FirstAxis), ("one", Rows::One)];

fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).try_map(|given| {
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        chosen.map(|(_, value)| *value).ok_or("unknown value")
    })
}

fn format() -> impl TypedValueParser<Value = Format> {
    let names = Format::ALL.iter().map(|format| format.name());
    PossibleValuesParser::new(names).try_map(|name| Format::from_str(&name))
}

fn dtype() -> impl TypedValueParser<Value = DType> {
    let names = DType::ALL.iter().map(|dtype| dtype.name());
    PossibleValuesParser::new(names).try_map(|name| DType::from_str(&name))
}

/// Every format, with its extensions.
pub fn format_list() -> String {
    let entry = |format: &Format| format!("{format} (.{})", format.extensions().join(", ."));
    Format::ALL.iter().map(entry).collect::<Vec<_>>().join(", ")
}
