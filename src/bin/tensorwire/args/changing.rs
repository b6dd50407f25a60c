//! The options of `convert` that change tensors.

use clap::{ArgGroup, Args};
use tensorwire::{CastMode, Changes, DType, Join, Slice};

use super::values::{DTypeParser, entries, pair, sizes};
use super::with;

#[derive(Args)]
#[command(next_help_heading = "Changing tensors, in this order")]
#[command(group = ArgGroup::new("casts").multiple(true))]
pub struct Changing {
    /// Replace OLD at the start of a name; repeatable, and the first that fits counts
    #[arg(long, value_name = "OLD=NEW", allow_hyphen_values = true, value_parser = pair)]
    rename: Vec<(String, String)>,
    /// Take a part, by numpy's basic indexing
    #[arg(long, value_name = "0:100,...,::-1", allow_hyphen_values = true)]
    slice: Option<Slice>,
    /// Put the axes in this order, by number or by name
    #[arg(long, value_name = "2,0,1", allow_hyphen_values = true)]
    transpose: Option<String>,
    /// Remove the dimension names, for a format that has no place for them
    #[arg(long)]
    drop_dim_names: bool,
    /// Give the cells another shape, in row-major order; one size may be -1
    #[arg(long, value_name = "-1,3", allow_hyphen_values = true, value_parser = sizes)]
    reshape: Option<Box<[isize]>>,
    /// Change every tensor's dtype; fail if any value would change
    #[arg(long, value_name = "DTYPE", group = "casts", value_parser = DTypeParser)]
    cast: Option<DType>,
    /// As --cast, for only the tensors of a floating-point dtype
    #[arg(long, value_name = "DTYPE", group = "casts")]
    #[arg(hide_possible_values = true, value_parser = DTypeParser)]
    cast_floats: Option<DType>,
    /// Let a cast round to nearest, ties to even
    #[arg(long, requires = "casts")]
    round: bool,
    /// As --round, and take the nearest finite value for one past the range
    #[arg(long, requires = "casts")]
    saturate: bool,
    /// Join the tensors of each name, over all inputs, along their first axis
    #[arg(long, conflicts_with = "stack")]
    concat: bool,
    /// As --concat, along a new first axis
    #[arg(long)]
    stack: bool,
    /// Give one tensor for each position of the first axis
    #[arg(long)]
    unstack: bool,
    /// Name the axes of the result; an empty name leaves its axis unnamed
    #[arg(long, value_name = "N,C,H,W", conflicts_with = "drop_dim_names")]
    dim_names: Option<String>,
}

impl Changing {
    pub fn changes(&self) -> Changes {
        let mode = match (self.saturate, self.round) {
            (true, _) => CastMode::Saturate,
            (_, true) => CastMode::Round,
            _ => CastMode::Exact,
        };
        let changes = Changes::new()
            .drop_dim_names(self.drop_dim_names)
            .cast_mode(mode)
            .unstack(self.unstack);
        let changes =
            self.rename.iter().fold(changes, |changes, (old, new)| changes.rename(old, new));
        let changes = with(changes, self.slice.clone(), Changes::slice);
        let changes = with(changes, self.transpose.as_deref().map(entries), Changes::transpose);
        let changes = with(changes, self.reshape.as_deref(), Changes::reshape);
        let changes =
            with(with(changes, self.cast, Changes::cast), self.cast_floats, Changes::cast_floats);
        let changes = with(
            changes,
            self.concat.then_some(Join::Concat).or(self.stack.then_some(Join::Stack)),
            Changes::join,
        );
        with(
            changes,
            self.dim_names.as_ref().map(|names| names.split(',').map(str::trim)),
            Changes::dim_names,
        )
    }
}
