//! Encrypted connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use tacit_harness::{Client, PATIENCE};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::{Fixture, MIB, config, small};

type Stream = StreamOwned<ClientConnection, TcpStream>;

/// A server with a new certificate, and the settings of a client that trusts it.
fn start() -> (Fixture, Arc<ClientConfig>) {
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("a key");
    let server = Fixture::launch(small(), |folder| {
        // As an editor on Windows saves it.
        let pem = format!("\u{feff}{}{}", pair.cert.pem(), pair.signing_key.serialize_pem());
        std::fs::write(folder.join("both.pem"), pem.replace('\n', "\r\n")).expect("a file");
        config(folder, "[tls]\ncertificate = 'both.pem'\nkey = 'both.pem'")
    });
    let mut roots = RootCertStore::empty();
    roots.add(pair.cert.der().clone()).expect("a root");
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().expect("a version");
    (server, Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

fn connect(server: &Fixture, trust: Arc<ClientConfig>) -> Stream {
    let socket = TcpStream::connect(("127.0.0.1", server.port)).expect("a connection");
    socket.set_read_timeout(Some(PATIENCE)).expect("a socket option");
    let name = "localhost".try_into().expect("a name");
    StreamOwned::new(ClientConnection::new(trust, name).expect("a client"), socket)
}

#[test]
fn a_reply_larger_than_every_buffer_arrives_whole() {
    let (server, trust) = start();
    let (mut stream, text) = (connect(&server, trust), vec![b'x'; 20 * MIB]);
    stream.write_all(&Client::encode(&[&b"ECHO"[..], &text])).unwrap();
    stream.flush().unwrap();
    let expected = [format!("${}\r\n", text.len()).as_bytes(), &text, b"\r\n"].concat();
    let mut reply = vec![0; expected.len()];
    stream.read_exact(&mut reply).unwrap();
    assert!(reply == expected);
}

#[test]
fn commands_before_an_end_with_no_farewell_are_answered() {
    let (server, trust) = start();
    let mut stream = connect(&server, trust);
    stream.write_all(b"SET a 1\r\nGET a\r\nDEL a").unwrap();
    stream.sock.shutdown(Shutdown::Write).unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).unwrap();
    assert_eq!(replies, "+OK\r\n$1\r\n1\r\n");
}

#[test]
fn a_client_without_tls_runs_nothing_and_a_silent_one_holds_nobody_up() {
    let (server, trust) = start();
    let (_silent, mut plain) = (server.connect(), server.connect());
    plain.send(&["SET", "a", "1"]);
    assert!(plain.read().is_err());
    let (mut stream, mut replies) = (connect(&server, trust), String::new());
    stream.write_all(b"DBSIZE\r\nQUIT\r\n").unwrap();
    stream.read_to_string(&mut replies).unwrap();
    assert_eq!(replies, ":0\r\n+OK\r\n");
}
