//! Generates the gRPC client and server of the one call, whose messages are opaque bytes.

use tonic_build::manual::{Builder, Method, Service};

fn main() {
    let call = Method::builder()
        .name("work")
        .route_name("Work")
        .client_streaming()
        .server_streaming()
        .input_type("bytes::Bytes")
        .output_type("bytes::Bytes")
        .codec_path("tonic_prost::ProstCodec");
    let service = Service::builder().package("tacit.workers.v1").name("Proxy").method(call.build());
    Builder::new().build_transport(false).compile(&[service.build()]);
    println!("cargo::rerun-if-changed=build.rs");
}
