//! Snapshot tests of a tensor and of its conversion, with `insta`.
//!
//!     cargo test --example snapshot

use tensorwire::{Result, Tensor};

fn channels_first() -> Result<Tensor<'static>> {
    let pixels = Tensor::from_vec(&[1, 2, 3], vec![10u8, 20, 30, 11, 21, 31])?;
    pixels.with_dim_names(["H", "W", "C"])?.transpose(&[2, 0, 1])
}

fn main() -> Result<()> {
    print!("{}", channels_first()?.snapshot());
    Ok(())
}

#[test]
fn the_channels_come_first() -> Result<()> {
    insta::assert_snapshot!(channels_first()?.snapshot(), @r#"
    u8 [3, 1, 2] ["C", "H", "W"]
    [0, 0, :] 10, 11
    [1, 0, :] 20, 21
    [2, 0, :] 30, 31
    checksum 525739752b01016a
    "#);
    Ok(())
}

#[test]
fn the_bytes_on_the_wire_stay_the_same() -> Result<()> {
    let frame = tensorwire::bridge::compact::encode(&channels_first()?.without_dim_names())?;
    insta::assert_snapshot!(frame.snapshot()?, @"
    11 bytes, checksum 82cdeb35a0aeda64
    000000  07 03 03 01 02 0a 0b 14 15 1e 1f                 ...........
    ");
    Ok(())
}
