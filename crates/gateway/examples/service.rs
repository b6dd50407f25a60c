//! A service of your own: it takes tensors in any format, and answers with each one's transpose.
//!
//!     cargo run -p tensorwire-gateway --example service [ADDRESS]

use axum::routing::post;
use axum::{Extension, Router};
use tensorwire::Tensor;
use tensorwire_gateway::{Bounds, Error, Reply, Tensors};

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8080".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let bounds = Bounds::new().request_bytes(8 << 20);
    axum::serve(
        listener,
        Router::new().route("/transpose", post(transpose)).layer(Extension(bounds)),
    )
    .await
}

async fn transpose(request: Tensors) -> Result<Reply, Error> {
    let reversed =
        |tensor: &Tensor<'static>| tensor.transpose(&Vec::from_iter((0..tensor.rank()).rev()));
    request.answer(move |tensors| tensors.iter().map(reversed).collect()).await
}
