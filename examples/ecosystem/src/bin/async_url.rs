//! Opens a URL from async code.

use anyhow::{Context, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).context("usage: async_url URL")?;

    // Opening and loading both wait for the network, so both belong on a thread that may block.
    // The tensors borrow nothing, and can move to any task.
    let tensors = tokio::task::spawn_blocking(move || tensorwire::open(url)?.load()).await??;
    for tensor in tensors {
        println!("{:?} {:?}", tensor.name(), tensor.shape());
    }
    Ok(())
}
