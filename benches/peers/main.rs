//! The library beside its peers, as ratios measured side by side. Each result is checked before it
//! is timed. `cargo bench --bench peers -- WORD` runs only the rows whose name has the word.

mod elements;
mod gathers;
mod headers;
mod layouts;
mod messages;
mod operations;
mod table;

fn main() -> anyhow::Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let table = table::Table::new(filter.unwrap_or_default());
    messages::run(&table)?;
    headers::run(&table)?;
    gathers::run(&table)?;
    elements::run(&table)?;
    layouts::run(&table)?;
    operations::run(&table)
}
