//! The options: each one's name, value, help and effect.

use super::lists::List;
use super::values::{flag, memory, number, size, sized_names, threads, tolerance};
use super::{Effect, Group, Kind, Setting, Settings, put};
use crate::base::{Columns, Compression, Endian, MediaTags, OnDuplicate, Result, Rows};
use crate::bridge::flatbuffer_message::Schema;
use crate::dtype::DType;
use crate::io::Format;

macro_rules! names_of {
    ($choice:ty) => {
        || <$choice>::ALL.iter().map(|choice| choice.name()).collect()
    };
}

/// Every option that a front end has, in the order of the command's help.
#[rustfmt::skip]
pub static OPTIONS: &[Setting] = {
    use Group::{Changing, Comparing, Limits, Reading, Writing};
    use Kind::{Pairs, TwoValues};
    &[
        option(Reading, "from", "FORMAT",
            "The inputs' format [default: by signature, else by extension, else by content]",
            |s, v| set(&mut s.from, Some(v.parse()?))).of(names_of!(Format)).about_files(),
        repeated(Reading, "select", "NAME_OR_INDEX",
            "Take only this tensor or column; repeat it for more, in that order",
            |s, v| { s.decode.selection.select(v.selectors()); Ok(()) }),
        repeated(Reading, "match", "GLOB",
            "Take those whose names match; * matches dots too; repeatable",
            |s, v| { s.decode.selection.add_matching(v.texts()); Ok(()) }),
        repeated(Reading, "exclude", "GLOB",
            "Leave out those whose names match; repeatable",
            |s, v| add(&mut s.decode.selection.excluding, v)),
        switch(Reading, "skip-unsupported",
            "Leave out what is no tensor, such as a column of dates, with a warning")
            .then(|s, v| set(&mut s.decode.skip_unsupported, flag(v)?)),
        switch(Reading, "ragged", "Read a column of lists of any lengths as one tensor for each row")
            .then(|s, v| set(&mut s.decode.ragged, flag(v)?)),
        switch(Reading, "drop-nulls", "Drop each row of a table that has a null in a chosen column")
            .then(|s, v| flag(v).and_then(|drops| put(&mut s.decode, |d| d.drop_nulls(drops)))),
        option(Reading, "fill-null", "VALUE", "Put this value in a null element, or in all of a null row",
            |s, v| put(&mut s.decode, |d| d.fill_null(v))),
        switch(Reading, "ignore-extensions", "Read a column of an unknown Arrow extension as its storage")
            .then(|s, v| set(&mut s.decode.ignore_extensions, flag(v)?)),
        switch(Reading, "dequantize", "Apply the scales of quantized and packed tensors")
            .then(|s, v| set(&mut s.decode.dequantize, flag(v)?)),
        option(Reading, "input-dtype", "DTYPE",
            "What raw bytes hold, or an npy array of opaque ones, such as bf16 that was saved as V2",
            |s, v| set(&mut s.decode.input_dtype, Some(v.parse::<DType>()?.name()))),
        list(Reading, "input-shape", "-1,768", "The shape of raw bytes; one size may be -1 [default: -1]",
            |s, v| set(&mut s.decode.input_shape, Some(v.sizes()?))),
        option(Reading, "input-offset", "SIZE", "Pass over this many bytes before raw elements",
            |s, v| set(&mut s.decode.input_offset, size(v)?)),
        option(Reading, "input-endian", "ORDER", "The order of a raw number's bytes [default: little]",
            |s, v| set(&mut s.decode.input_endian, v.parse()?)).of(names_of!(Endian)),
        option(Reading, "input-media-tags", "DIALECT",
            "The media dialect of compact input, where it can't be told",
            |s, v| set(&mut s.decode.media_tags, Some(v.parse()?))).of(names_of!(MediaTags)),
        switch(Reading, "follow-links", "Let an index or a model name a link that leaves its folder")
            .about_files(),

        option(Group::Schema, "schema", "FILE", "The .fbs or .bfbs of a flatbuffer-message, or its text",
            |s, v| Schema::from_text_or_path(v).map(|schema| s.set_schema(&schema))).about_files(),
        option(Group::Schema, "input-root", "TYPE", "The input's root table [default: the root_type]",
            |s, v| put(&mut s.decode, |d| d.root(v.trim()))),
        option(Group::Schema, "root", "TYPE", "The output's root table [default: the root_type]",
            |s, v| put(&mut s.encode, |e| e.root(v.trim()))),
        switch(Group::Schema, "size-prefixed", "Any number of messages in a row, each after its size")
            .then(|s, v| flag(v).map(|is_on| s.set_size_prefixed(is_on))),

        #[cfg(feature = "remote")]
        switch(Group::Connecting, "anonymous", "Sign no request, as for a public bucket").about_files(),
        #[cfg(feature = "remote")]
        repeated(Group::Connecting, "header", "NAME: VALUE",
            "Send this with the requests for an HTTP URL, and to no other origin; repeatable",
            Settings::add_headers).about_files(),
        #[cfg(feature = "remote")]
        option(Group::Connecting, "absent-status", "403",
            "Take this answer of a web server for an absent Zarr chunk, as 404 is",
            Settings::set_absent_status).about_files(),
        #[cfg(feature = "remote")]
        option(Group::Connecting, "read-timeout", "SECONDS", "How long a server may be silent [default: 10]",
            Settings::set_read_timeout).about_files(),

        option(Limits, "threads", "N", "The most threads that compute [default: all processors in the command, else 1]",
            |s, v| threads(v).and_then(|count| put(&mut s.resources, |r| r.threads(count)))).about_files(),
        option(Limits, "memory", "SIZE", "The memory for elements on their way, from 16MiB [default: 128MiB]",
            |s, v| memory(v).and_then(|bytes| put(&mut s.resources, |r| r.memory(bytes)))).about_files(),
        option(Limits, "max-tensor-bytes", "SIZE", "The most bytes of one tensor [default: 256GiB]",
            |s, v| size(v).map(|bytes| s.limits = s.limits.tensor_bytes(bytes))),
        option(Limits, "max-header-bytes", "SIZE", "The most bytes of one header [default: 128MiB]",
            |s, v| size(v).map(|bytes| s.limits = s.limits.header_bytes(bytes))),
        option(Limits, "max-rank", "RANK", "The most axes of one tensor [default: 255]",
            |s, v| number::<u8>(v).map(|rank| s.limits = s.limits.rank(rank.into()))),
        option(Limits, "max-expansion-bytes", "SIZE",
            "The most bytes that zero strides, compression or padding may add [default: 4GiB]",
            |s, v| size(v).map(|bytes| s.limits = s.limits.expansion_bytes(bytes))),
        option(Limits, "max-tensors", "COUNT", "The most tensors to take from one input [default: any]",
            |s, v| number(v).map(|count| s.limits = s.limits.tensors(count))),
        option(Limits, "max-input-bytes", "SIZE", "The most bytes of one input [default: any]",
            |s, v| size(v).map(|bytes| s.limits = s.limits.input_bytes(bytes))),

        repeated(Changing, "only", "GLOB",
            "Slice, transpose, reshape, cast, fill and name the axes of only these, by their old names; repeatable",
            |s, v| add(s.changes.only.get_or_insert_default(), v)),
        repeated(Changing, "except", "GLOB", "Do that to all but these; repeatable",
            |s, v| add(&mut s.changes.except, v)),
        pairs(Changing, "rename", Pairs, "OLD=NEW",
            "Replace OLD at the start of a name; repeatable, and the first that fits counts",
            |s, old, new| s.change(|c| c.rename(old, new))),
        pairs(Changing, "rename-regex", TwoValues, "PATTERN REPLACEMENT",
            "Replace each match in a name, with $1 for a group; repeatable, and the first that fits counts",
            |s, pattern, new| s.changes.clone().rename_regex(pattern, new).map(|c| s.changes = c)),
        repeated(Changing, "drop-metadata", "GLOB", "Leave out these keys of the metadata, without a warning; repeatable",
            |s, v| add(&mut s.changes.drop_metadata, v)),
        list(Changing, "slice", "0:100,...,::-1", "Take a part, by numpy's basic indexing, or by axes' names as in time=2:7",
            |s, v| v.slice().and_then(|slice| s.change(|c| c.slice(slice)))),
        list(Changing, "transpose", "2,0,1", "Put the axes in this order, by number or by name",
            |s, v| v.axes().and_then(|axes| s.change(|c| c.transpose(axes)))),
        switch(Changing, "drop-dim-names",
            "Remove the dimension names, for a format that has no place for them"),
        list(Changing, "reshape", "-1,3",
            "Give the elements another shape, in row-major order; one size may be -1",
            |s, v| v.sizes().and_then(|sizes| s.change(|c| c.reshape(&sizes)))),
        option(Changing, "cast", "DTYPE", "Change every tensor's dtype; fail if any value would change",
            |s, v| v.parse().and_then(|dtype| s.change(|c| c.cast(dtype)))).of(names_of!(DType)),
        option(Changing, "cast-floats", "DTYPE", "Cast only the tensors of a floating-point dtype",
            |s, v| v.parse().and_then(|dtype| s.change(|c| c.cast_floats(dtype)))),
        switch(Changing, "round", "Let a cast round to nearest, ties to even"),
        switch(Changing, "saturate", "Round, and take the nearest finite value for one past the range"),
        pairs(Changing, "split", Pairs, "OLD=NEW[:SIZE],...",
            "Split the tensors that have OLD as a part of their names, as in qkv=q,k,v; repeatable",
            |s, old, parts| sized_names(parts).and_then(|parts| s.change(|c| c.split(old.trim(), parts)))),
        switch(Changing, "concat", "Join the tensors of each name, over all inputs, along their first axis"),
        switch(Changing, "stack", "Join them along a new first axis"),
        pairs(Changing, "fuse", Pairs, "NEW=OLD,OLD,...",
            "Join the tensors whose names differ only in these parts, in this order; repeatable",
            |s, new, olds| s.change(|c| c.fuse(new.trim(), olds.split(',').map(str::trim)))),
        switch(Changing, "unstack", "Give one tensor for each position of the first axis"),
        repeated(Changing, "axis", "[GLOB=]AXIS",
            "The axis for those, by number or by name; repeatable, and the first that fits counts [default: 0]",
            |s, v| v.texts().iter().try_for_each(|text| s.change(|c| match text.rsplit_once('=') {
                Some((glob, axis)) => c.axis_for(glob.trim(), axis.trim()),
                None => c.axis(text.trim()),
            }))),
        list(Changing, "dim-names", "N,C,H,W",
            "Name the axes of the result; an empty name leaves its axis unnamed",
            |s, v| v.names().and_then(|names| s.change(|c| c.dim_names(names)))),

        option(Writing, "to", "FORMAT", "The output's format [default: by its extension]",
            |s, v| set(&mut s.to, Some(v.parse()?))).of(names_of!(Format)).about_files(),
        pairs(Writing, "metadata", Pairs, "KEY=VALUE", "Set a key of the file's metadata; repeatable",
            |s, key, value| put(&mut s.encode, |e| e.metadata(key, value))),
        option(Writing, "on-duplicate", "CHOICE",
            "For a repeated name, where the format needs distinct ones [default: rename, with a warning]",
            |s, v| set(&mut s.encode.on_duplicate, Some(v.parse()?))).of(names_of!(OnDuplicate)),
        option(Writing, "compression", "CODEC", "Compress Arrow, Parquet, npz or Zarr",
            |s, v| set(&mut s.encode.compression, Some(v.parse()?))).of(names_of!(Compression)),
        option(Writing, "rows", "ROWS",
            "What a row of Arrow or Parquet is [default: the first of these that fits]",
            |s, v| set(&mut s.encode.rows, Some(v.parse()?))).of(names_of!(Rows)),
        option(Writing, "columns", "TYPE", "Arrow's tensor types, or nested lists [default: as a column was, else tensor]",
            |s, v| set(&mut s.encode.columns, Some(v.parse()?))).of(names_of!(Columns)),
        option(Writing, "label-columns", "BOOL",
            "Whether rows of different names or metadata get columns for those [default: true]",
            |s, v| flag(v).and_then(|has_them| put(&mut s.encode, |e| e.label_columns(has_them)))),
        option(Writing, "batch-bytes", "SIZE", "The most bytes of elements in a record batch or row group",
            |s, v| set(&mut s.encode.batch_bytes, Some(size(v)?))),
        list(Writing, "chunks", "1,256,256", "The shape of Zarr's chunks; -1 is all of an axis [default: as read, or rows of 4MiB]",
            |s, v| set(&mut s.encode.chunks, Some(v.sizes()?))).about_files(),
        list(Writing, "shards", "16,1024,1024", "Put Zarr's chunks into files of this shape",
            |s, v| set(&mut s.encode.shards, Some(v.sizes()?))).about_files(),
        option(Writing, "zarr-version", "2|3", "The version of Zarr to write [default: 3]",
            |s, v| set(&mut s.encode.zarr_version, v.parse()?)).about_files(),
        option(Writing, "max-shard-size", "SIZE", "Split safetensors into shards of this size, with an index",
            |s, v| set(&mut s.encode.max_shard_size, Some(size(v)?))).about_files(),
        option(Writing, "media-tags", "DIALECT",
            "The media dialect of compact output [default: that of a compact input, else fixed]",
            |s, v| set(&mut s.encode.media_tags, Some(v.parse()?))).of(names_of!(MediaTags)),
        switch(Writing, "overwrite", "Let an output that is a FOLDER/ replace an earlier one").about_files(),
        switch(Writing, "sync", "Wait until the output is on the disk").about_files(),

        switch(Comparing, "ignore-dim-names", "Don't compare dimension names"),
        switch(Comparing, "compare-metadata", "Compare all metadata, and not only what the numbers mean"),
        option(Comparing, "atol", "X",
            "Take numbers as equal if |a - b| <= X + Y * |b|; real dtypes may then differ",
            |s, v| set(&mut s.tolerance.0, tolerance(v)?)),
        option(Comparing, "rtol", "Y", "The relative part of that tolerance",
            |s, v| set(&mut s.tolerance.1, tolerance(v)?)),
        switch(Comparing, "all", "Report every tensor that differs, with the count and the largest error"),
    ]
};

type Text = &'static str;
type Set = fn(&mut Settings, &str) -> Result<()>;
type SetList = fn(&mut Settings, List<'_>) -> Result<()>;
type SetPair = fn(&mut Settings, &str, &str) -> Result<()>;

/// A flag, which [`Settings`] only remembers unless it is given an effect with `then`.
const fn switch(group: Group, name: Text, help: Text) -> Setting {
    Setting {
        name,
        group,
        kind: Kind::Flag,
        value_name: "",
        help,
        choices: Vec::new,
        is_about_files: false,
        effect: Effect::Value(|_, _| Ok(())),
    }
}

const fn option(group: Group, name: Text, value_name: Text, help: Text, set: Set) -> Setting {
    Setting { kind: Kind::Value, value_name, ..switch(group, name, help).then(set) }
}

const fn list(group: Group, name: Text, value_name: Text, help: Text, set: SetList) -> Setting {
    Setting { kind: Kind::List, value_name, effect: Effect::List(set), ..switch(group, name, help) }
}

const fn repeated(group: Group, name: Text, value_name: Text, help: Text, add: SetList) -> Setting {
    Setting { kind: Kind::Repeated, ..list(group, name, value_name, help, add) }
}

const fn pairs(
    group: Group,
    name: Text,
    kind: Kind,
    value_name: Text,
    help: Text,
    add: SetPair,
) -> Setting {
    Setting { kind, value_name, effect: Effect::Pair(add), ..switch(group, name, help) }
}

impl Setting {
    const fn then(self, set: Set) -> Self {
        Self { effect: Effect::Value(set), ..self }
    }

    const fn of(self, choices: fn() -> Vec<&'static str>) -> Self {
        Self { choices, ..self }
    }

    const fn about_files(self) -> Self {
        Self { is_about_files: true, ..self }
    }
}

fn set<T>(field: &mut T, value: T) -> Result<()> {
    *field = value;
    Ok(())
}

fn add(list: &mut Vec<String>, more: List<'_>) -> Result<()> {
    list.extend(more.texts());
    Ok(())
}
