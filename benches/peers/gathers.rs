//! Encoding every kind of layout to the compact format, whose elements start at odd addresses.

use std::hint::black_box;

use anyhow::{Result, ensure};
use tensorwire::bridge::compact;
use tensorwire::ndarray::{ArrayD, IxDyn, s};
use tensorwire::{Element, EncodeOptions, Tensor};

use crate::table::{Table, Target, memcpy, noise, race, repeated};

/// Elements of any value, in this physical shape, with the axes then put in this order.
fn permuted<T>(element: fn(u64) -> T, shape: &[usize], order: &[usize]) -> ArrayD<T> {
    let elements = (0..shape.iter().product()).map(|index| element(noise(index))).collect();
    ArrayD::from_shape_vec(shape, elements)
        .expect("one element an index")
        .permuted_axes(IxDyn(order))
}

pub fn run(table: &Table) -> Result<()> {
    let (float, byte) = (|bits| bits as f32, |bits| bits as u8);
    for (size, elements) in [("600 KB", 150_528), ("8 MB", 2_000_000), ("64 MiB", 1 << 24)] {
        row(table, &format!("row-major f32, {size}"), 1.1, 1, || {
            permuted(float, &[elements], &[0])
        })?;
    }
    for (threads, suffix, most) in [(1, "", 1.6), (2, ", two threads", 1.0)] {
        for [rows, columns] in [[4096, 4096], [4000, 3000], [4001, 2999]] {
            let work = format!("transposed f32 {rows}x{columns}{suffix}");
            row(table, &work, most, threads, || permuted(float, &[rows, columns], &[1, 0]))?;
        }
    }
    row(table, "transposed u8, 64 MiB", 3.0, 1, || permuted(byte, &[8192, 8192], &[1, 0]))?;
    // Compact has no f16, and the gather knows only an element's width.
    row(table, "transposed 16-bit elements (f16), 64 MiB", 3.0, 1, || {
        permuted(|bits| bits as u16, &[8192, 4096], &[1, 0])
    })?;
    row(table, "transposed f64, 64 MiB", 3.0, 1, || {
        permuted(|bits| bits as f64, &[4096, 2048], &[1, 0])
    })?;
    for channels in [3, 4] {
        let image = format!("u8 1080x1920x{channels}");
        row(table, &format!("{image}, HWC to CHW"), 1.3, 1, || {
            permuted(byte, &[1080, 1920, channels], &[2, 0, 1])
        })?;
        row(table, &format!("{image}, CHW to HWC"), 1.3, 1, || {
            permuted(byte, &[channels, 1080, 1920], &[1, 2, 0])
        })?;
    }
    row(table, "f32 32x3x224x224, NCHW to NHWC", 1.3, 1, || {
        permuted(float, &[32, 3, 224, 224], &[0, 2, 3, 1])
    })?;
    row(table, "f32 32x3x224x224, NHWC to NCHW", 1.3, 1, || {
        permuted(float, &[32, 224, 224, 3], &[0, 3, 1, 2])
    })?;
    let matrix = |columns| permuted(float, &[4096, columns], &[0, 1]);
    row(table, "f32, every second element, to 64 MiB", 1.4, 1, || {
        matrix(8192).slice_move(s![.., ..;2]).into_dyn()
    })?;
    row(table, "f32 4096x4096, rows in reverse order", 1.4, 1, || {
        matrix(4096).slice_move(s![..;-1, ..]).into_dyn()
    })?;
    row(table, "f32 4096x4096, each row reversed", 1.4, 1, || {
        matrix(4096).slice_move(s![.., ..;-1]).into_dyn()
    })
}

fn row<T: Element + PartialEq>(
    table: &Table,
    work: &str,
    most: f64,
    threads: usize,
    array: impl Fn() -> ArrayD<T>,
) -> Result<()> {
    if !table.wants(work) {
        return Ok(());
    }
    // An owned array keeps its gaps in the tensor, so that our gather is what is timed.
    let (tensors, array) = ([Tensor::try_from(array())?], array());
    let options = EncodeOptions::new().parallel(threads > 1);
    let mut buffer = vec![1; compact::encode(&tensors[0])?.len()];
    let encode = |buffer: &mut [u8]| {
        compact::encode_all(black_box(&tensors), &options)?.copy_to_slice(buffer)
    };
    encode(&mut buffer)?;
    ensure!(compact::decode(&buffer)?.to_array::<T>()? == array, "{work} is wrong");

    let mut assigned = array.as_standard_layout().into_owned();
    let (mut first_half, mut second_half) = (memcpy(buffer.len() / 2), memcpy(buffer.len() / 2));
    let other = || match threads {
        1 => black_box(&mut assigned).assign(&array),
        _ => _ = rayon::join(&mut first_half, &mut second_half),
    };
    let [ours, memcpy, other] =
        rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| {
            let mut memcpy = repeated(memcpy(tensors[0].byte_len()));
            race([
                &mut repeated(|| encode(black_box(&mut buffer))),
                &mut memcpy,
                &mut repeated(other),
            ])
        });
    let other_name = if threads == 1 { "ndarray's `assign`" } else { "memcpy on two threads" };
    table.row(
        work,
        "memcpy",
        Target::AtMost(most),
        [ours, memcpy],
        &format!("{other_name}: {:.1}", other / memcpy),
    );
    Ok(())
}
