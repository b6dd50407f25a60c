//! `tensorwire inspect`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tensorwire::{DType, Media, MemoryOrder, Tensor};
use unicode_width::UnicodeWidthStr;

use crate::args::Inspect;
use crate::input::{Input, refuse_stdin_twice};
use crate::progress::Progress;
use crate::report::{escaped, is_unsafe};

/// The rows whose columns line up; an endless stream gets a table for each so many.
const PAGE_ROWS: usize = 1000;
const MAX_FIELD_CHARS: usize = 120;

pub fn run(args: &Inspect) -> Result<()> {
    refuse_stdin_twice(args.inputs.iter().map(PathBuf::as_path))?;
    let mut out = io::stdout().lock();
    for (position, path) in args.inputs.iter().enumerate() {
        let input = Input::open(path, &args.reading)?;
        if args.json {
            print_json(input, args.digest, &mut out)?;
        } else {
            let gap = if position > 0 { "\n" } else { "" };
            writeln!(out, "{gap}{} ({})", escaped(&input.name), input.format)?;
            print_table(input, args.digest, &mut out)?;
        }
    }
    Ok(())
}

fn print_json(input: Input, with_digest: bool, out: &mut dyn Write) -> Result<()> {
    let (file, format) = (input.name.clone(), input.format.name());
    for (index, tensor) in input.enumerate() {
        let tensor = tensor?;
        let mut object = json!({
            "file": file,
            "format": format,
            "index": index,
            "name": tensor.name(),
            "dtype": tensor.dtype().name(),
            "shape": tensor.shape(),
            "dim_names": tensor.dim_names().collect::<Vec<_>>(),
            "layout": layout(&tensor),
            "bytes": tensor.byte_len(),
            "metadata": tensor.metadata(),
        });
        if with_digest {
            object["sha256"] = digest(&tensor)?.into();
        }
        // JSON itself lets some control characters through.
        let mut line = String::new();
        for character in object.to_string().chars() {
            match is_unsafe(character) {
                true => line += &format!("\\u{:04x}", u32::from(character)),
                false => line.push(character),
            }
        }
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn print_table(input: Input, with_digest: bool, out: &mut dyn Write) -> Result<()> {
    let mut heading =
        Vec::from(["#", "name", "dtype", "shape", "layout", "size"].map(String::from));
    heading.extend(with_digest.then(|| "sha256".into()));
    heading.push("values".into());

    let mut rows =
        input.enumerate().map(|(index, tensor)| row(index, &tensor?, with_digest)).peekable();
    if rows.peek().is_none() {
        writeln!(out, "no tensors")?;
    }
    while rows.peek().is_some() {
        let mut page = vec![heading.clone()];
        // The tensors before a damaged one are still worth showing.
        let outcome =
            rows.by_ref().take(PAGE_ROWS).try_for_each(|row| row.map(|row| page.push(row)));
        if page.len() > 1 {
            print_aligned(&page, out)?;
        }
        outcome?;
    }
    Ok(())
}

fn row(index: usize, tensor: &Tensor<'_>, with_digest: bool) -> Result<Vec<String>> {
    let axes = tensor.shape().iter().zip(tensor.dim_names()).map(|(len, name)| match name {
        Some(name) => format!("{}={len}", shortened(name)),
        None => len.to_string(),
    });
    let mut row = vec![
        index.to_string(),
        shortened(tensor.name().unwrap_or("-")),
        tensor.dtype().to_string(),
        format!("[{}]", axes.collect::<Vec<_>>().join(", ")),
        layout(tensor).into(),
        ByteSize(tensor.byte_len() as u64).to_string(),
    ];
    row.extend(with_digest.then(|| digest(tensor)).transpose()?);
    row.push(shortened(&tensor.preview()));
    Ok(row)
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_FIELD_CHARS) {
        Some((end, _)) => escaped(&text[..end]) + "…",
        None => escaped(text),
    }
}

fn print_aligned(rows: &[Vec<String>], out: &mut dyn Write) -> io::Result<()> {
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(widest).collect();
    for row in rows {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(field, width)| field.clone() + &" ".repeat(width - field.width()));
        writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

fn layout(tensor: &Tensor<'_>) -> &'static str {
    match tensor.memory_order() {
        MemoryOrder::RowMajor => "row-major",
        MemoryOrder::ColumnMajor => "column-major",
        MemoryOrder::Permuted => "permuted",
        _ => "strided",
    }
}

/// docs/command.md defines it.
fn digest(tensor: &Tensor<'_>) -> Result<String> {
    let mut hasher = Hasher(Sha256::new());
    match tensor.dtype() {
        DType::String => tensor.to_array::<&str>()?.for_each(|cell| hasher.framed(cell.as_bytes())),
        DType::Binary => tensor.to_array::<&[u8]>()?.for_each(|cell| hasher.framed(cell)),
        dtype if dtype.is_media() => tensor.to_array::<Media<'_>>()?.for_each(|cell| {
            hasher.framed(cell.tag().as_bytes());
            hasher.framed(cell.payload());
        }),
        _ => tensor
            .cell_bytes()?
            .write_to(Progress::new(&mut hasher, Some(tensor.byte_len() as u64)))?,
    }
    Ok(hex::encode(hasher.0.finalize()))
}

struct Hasher(Sha256);

impl Hasher {
    fn framed(&mut self, bytes: &[u8]) {
        self.0.update((bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // In steps, so that the progress bar moves.
        let step = &bytes[..bytes.len().min(4 << 20)];
        self.0.update(step);
        Ok(step.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
