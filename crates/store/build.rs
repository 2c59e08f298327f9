//! Generates the gRPC client and server for the messages in `src/remote/wire.rs`.

fn main() {
    #[cfg(feature = "daemon")]
    {
        use tonic_build::manual::{Builder, Method, Service};

        let call = Method::builder()
            .name("ask")
            .route_name("Ask")
            .input_type("super::StoreRequest")
            .output_type("super::StoreResponse")
            .codec_path("tonic_prost::ProstCodec");
        let service =
            Service::builder().package("tacit.store.v1").name("Store").method(call.build());
        Builder::new().build_transport(false).compile(&[service.build()]);
    }
    println!("cargo::rerun-if-changed=build.rs");
}
