//! The options of `convert` for its output.

use clap::Args;
use tensorwire::{
    Columns, Compression, EncodeOptions, Format, Limits, MediaTags, OnDuplicate, Rows, SaveOptions,
};

use super::values::{one_of, pair, size};
use super::with;

#[derive(Args)]
#[command(next_help_heading = "Writing")]
pub struct Writing {
    /// The output's format [default: by its extension]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = one_of(Format::ALL))]
    pub to: Option<Format>,
    /// Set a key of the file's metadata; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    metadata: Vec<(String, String)>,
    /// For a repeated name, where the format needs distinct ones [default: rename, with a warning]
    #[arg(long, value_name = "CHOICE", ignore_case = true, value_parser = one_of(OnDuplicate::ALL))]
    on_duplicate: Option<OnDuplicate>,
    /// Compress Arrow, Parquet or npz
    #[arg(long, value_name = "CODEC", ignore_case = true, value_parser = one_of(Compression::ALL))]
    compression: Option<Compression>,
    /// What a row of Arrow or Parquet is [default: the first of these that fits]
    #[arg(long, ignore_case = true, value_parser = one_of(Rows::ALL))]
    rows: Option<Rows>,
    /// Arrow's tensor types, or nested lists [default: tensor]
    #[arg(long, value_name = "TYPE", ignore_case = true, value_parser = one_of(Columns::ALL))]
    columns: Option<Columns>,
    /// The most bytes of cells in a record batch or row group
    #[arg(long, value_name = "SIZE", value_parser = size)]
    batch_bytes: Option<u64>,
    /// Split safetensors into shards of this size, with an index
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_shard_size: Option<u64>,
    /// The media dialect of compact output [default: that of a compact input, else fixed]
    #[arg(long, value_name = "DIALECT", ignore_case = true, value_parser = one_of(MediaTags::ALL))]
    media_tags: Option<MediaTags>,
    /// Wait until the output is on the disk
    #[arg(long)]
    sync: bool,
}

impl Writing {
    pub fn options(&self, limits: Limits) -> SaveOptions {
        let encode = EncodeOptions::new()
            .limits(limits)
            .parallel(true)
            .columns(self.columns.unwrap_or_default());
        let encode =
            self.metadata.iter().fold(encode, |encode, (key, value)| encode.metadata(key, value));
        let encode = with(encode, self.on_duplicate, EncodeOptions::on_duplicate);
        let encode = with(encode, self.compression, EncodeOptions::compression);
        let encode = with(encode, self.rows, EncodeOptions::rows);
        let encode = with(encode, self.batch_bytes, EncodeOptions::batch_bytes);
        let encode = with(encode, self.media_tags, EncodeOptions::media_tags);
        let options = SaveOptions::new().encode(encode).dash_is_stdout(true).sync(self.sync);
        with(
            with(options, self.to, SaveOptions::format),
            self.max_shard_size,
            SaveOptions::max_shard_size,
        )
    }
}
