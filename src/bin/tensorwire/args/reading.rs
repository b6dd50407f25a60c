//! The options of every command that reads.

use std::path::Path;

use clap::Args;
use tensorwire::{DecodeOptions, Format, Limits, MediaTags, OpenOptions};

use super::values::{one_of, size};
use super::with;
use crate::report::WrongCall;

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// The inputs' format [default: by signature, else by extension, else by content]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = one_of(Format::ALL))]
    from: Option<Format>,
    /// Take only this tensor or column; repeat it for more, in that order
    #[arg(long, value_name = "NAME_OR_INDEX")]
    select: Vec<String>,
    /// Take those whose names match; * matches dots too; repeatable
    #[arg(long = "match", value_name = "GLOB")]
    matching: Vec<String>,
    /// Leave out those whose names match; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Leave out what is no tensor, such as a column of dates, with a warning
    #[arg(long)]
    skip_unsupported: bool,
    /// Read a column of lists of any lengths as one tensor for each row
    #[arg(long)]
    ragged: bool,
    /// The media dialect of compact input, where it can't be told
    #[arg(long, value_name = "DIALECT", ignore_case = true, value_parser = one_of(MediaTags::ALL))]
    input_media_tags: Option<MediaTags>,
    /// The most bytes of one tensor [default: 256GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_tensor_bytes: Option<u64>,
    /// The most bytes of one header [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_header_bytes: Option<u64>,
    /// The most axes of one tensor [default: 255]
    #[arg(long, value_name = "RANK", help_heading = "Limits")]
    max_rank: Option<u8>,
    /// The most bytes that zero strides, compression or padding may add [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_expansion_bytes: Option<u64>,
    /// The most tensors to take from one input [default: any]
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    max_tensors: Option<u64>,
    /// The most bytes of one input [default: any]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_input_bytes: Option<u64>,
}

impl Reading {
    pub fn options(&self, inputs: &[impl AsRef<Path>]) -> Result<OpenOptions, WrongCall> {
        if inputs.iter().filter(|path| path.as_ref() == Path::new("-")).count() > 1 {
            return Err(WrongCall("standard input can be read only once"));
        }
        let decode = DecodeOptions::new()
            .limits(self.limits())
            .select(&self.select)
            .matching(&self.matching)
            .excluding(&self.exclude);
        let decode = with(
            decode.skip_unsupported(self.skip_unsupported).ragged(self.ragged),
            self.input_media_tags,
            DecodeOptions::media_tags,
        );
        let options =
            OpenOptions::new().decode(decode).dash_is_stdin(true).follow_links(true).parallel(true);
        Ok(crate::system::mapping(with(options, self.from, OpenOptions::format)))
    }

    pub fn limits(&self) -> Limits {
        let limits = with(Limits::new(), self.max_tensor_bytes, Limits::tensor_bytes);
        let limits = with(limits, self.max_header_bytes, Limits::header_bytes);
        let limits = with(limits, self.max_rank.map(usize::from), Limits::rank);
        let limits = with(limits, self.max_expansion_bytes, Limits::expansion_bytes);
        with(
            with(limits, self.max_tensors, Limits::tensors),
            self.max_input_bytes,
            Limits::input_bytes,
        )
    }
}
