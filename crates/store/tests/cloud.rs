//! The S3 client against a server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use tacit_store::*;

/// Returns a store, and the first line and the body of each request that the server gets.
fn serving(
    mut answer: impl FnMut(&[String]) -> String + Send + 'static,
    more: &[(&str, &str)],
) -> (Result<CloudStore>, Receiver<String>) {
    let ((store, listener), (tell, requests)) = (listening(more), channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(stream.try_clone().expect("a socket")).lines();
            let head: Vec<_> =
                lines.by_ref().map_while(|line| line.ok().filter(|it| !it.is_empty())).collect();
            let answer = answer(&head);
            // In two parts, as a large answer would come.
            let (first, last) = answer.as_bytes().split_at(answer.len() - 1);
            stream.write_all(first).ok();
            std::thread::sleep(Duration::from_millis(20));
            stream.write_all(last).and_then(|()| stream.shutdown(std::net::Shutdown::Write)).ok();
            let body: String = lines.map_while(std::io::Result::ok).collect();
            tell.send(head[0].clone() + &body).ok();
        }
    });
    (store, requests)
}

fn listening(more: &[(&str, &str)]) -> (Result<CloudStore>, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let endpoint = format!("http://{}", listener.local_addr().expect("an address"));
    let usual = [
        ("AWS_ENDPOINT_URL", &*endpoint),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];
    let variables = usual.iter().chain(more).map(|(name, value)| (name.into(), value.into()));
    (CloudStore::connect("s3", "named", "prefix", variables), listener)
}

fn answering(answer: String, more: &[(&str, &str)]) -> (Result<CloudStore>, Receiver<String>) {
    serving(move |_| answer.clone(), more)
}

const OBJECT: &str =
    "Connection: close\r\nETag: \"1\"\r\nLast-Modified: Tue, 01 Jan 2019 00:00:00 GMT";

fn error(status: &str, code: &str) -> String {
    let body = format!("<Error><Code>{code}</Code></Error>");
    format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

#[test]
fn no_variable_chooses_another_bucket_than_the_address() {
    let missing = error("404 Not Found", "NoSuchKey");
    let (store, requests) = answering(missing.clone(), &[("AWS_BUCKET", "other")]);
    assert_eq!(store.unwrap().get("store"), Err(Error::NotFound("store".into())));
    assert_eq!(requests.recv().unwrap(), "GET /named/prefix/store HTTP/1.1");
    let (store, _) = answering(missing, &[("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true")]);
    assert!(matches!(store, Err(Error::Refused(_))));
}

#[test]
fn each_answer_is_the_right_kind_of_error() {
    let store = |answer| answering(answer, &[]).0.unwrap();
    let create = |status, code| store(error(status, code)).create("a", Bytes::new());
    assert!(matches!(create("412 Failed", "PreconditionFailed"), Err(Error::Exists(_))));
    assert!(matches!(create("409 Conflict", "ConditionalRequestConflict"), Err(Error::Failed(_))));

    let past_the_end = [Ranges { name: "a".into(), len: 2, offsets: vec![256] }];
    let read = store(error("416 Unsatisfiable", "InvalidRange")).read_ranges(&past_the_end);
    assert!(matches!(read, Err(Error::Damaged(_))), "{read:?}");
    let deleted = store(error("404 Not Found", "NoSuchBucket")).delete(&["a".into()]);
    assert!(matches!(deleted, Err(Error::Refused(_))), "{deleted:?}");

    let head = format!("HTTP/1.1 200 OK\r\n{OBJECT}");
    let claim = store(format!("{head}\r\nContent-Length: {}\r\n\r\nshort", 1_u64 << 50)).get("a");
    assert!(matches!(claim, Err(Error::Failed(_))), "{claim:?}");
}

#[test]
fn a_missing_bucket_is_named_with_its_endpoint() {
    let store = answering(error("404 Not Found", "NoSuchBucket"), &[]).0.unwrap();
    let said = store.get("store").unwrap_err().to_string();
    assert!(said.contains("for http://127.0.0.1:"), "{said}");
    assert!(said.contains("/named/prefix/store)"), "{said}");
}

#[test]
fn an_error_has_none_of_the_control_characters_in_an_answer() {
    let store = answering(error("403 Forbidden", "Denied\u{1b}[2J"), &[]).0.unwrap();
    let said = store.get("store").unwrap_err().to_string();
    assert!(said.contains("Denied") && !said.contains(char::is_control), "{said:?}");
}

#[test]
fn a_long_answer_is_cut_and_keeps_its_status() {
    let store = answering(error("403 Forbidden", &"long ".repeat(2000)), &[]).0.unwrap();
    let said = store.get(&"a".repeat(500)).unwrap_err().to_string();
    assert!(said.len() < 1000 && said.contains("status code: 403"), "{said}");
}

#[test]
fn a_name_is_not_taken_for_the_code_of_an_error() {
    let answer = error("404 Not Found", "NoSuchKey</Code><Code>prefix/NoSuchBucket/InvalidRange");
    let name = "NoSuchBucket/InvalidRange";
    assert_eq!(answering(answer, &[]).0.unwrap().get(name), Err(Error::NotFound(name.into())));
}

#[test]
fn ranges_that_have_arrived_are_not_sent_again_even_when_their_batch_is() {
    // Whether the last range fails, and the ranges that were asked for.
    let state = Arc::new(Mutex::new((true, Vec::new())));
    let shared = Arc::clone(&state);
    let answer = move |head: &[String]| {
        let range = head.iter().find_map(|line| line.strip_prefix("range: bytes=")).unwrap();
        let (fails, asked) = &mut *shared.lock().unwrap();
        asked.push(range.to_owned());
        let length = format!("Content-Range: bytes {range}/99\r\nContent-Length: 1");
        match range {
            "3-3" if *fails => error("500 Internal", "InternalError"),
            _ => format!("HTTP/1.1 206 Partial\r\n{OBJECT}\r\n{length}\r\n\r\n{}", &range[..1]),
        }
    };
    let store = serving(answer, &[]).0.unwrap();
    let batch = [Ranges { name: "a".into(), len: 1, offsets: (0..4).collect() }];
    assert!(matches!(store.read_ranges(&batch), Err(Error::Failed(_))));
    *state.lock().unwrap() = (false, Vec::new());
    assert_eq!(store.read_ranges(&batch).unwrap(), b"0123");
    state.lock().unwrap().1.dedup();
    assert_eq!(state.lock().unwrap().1, ["3-3"]);
}

#[test]
fn a_late_record_is_sent_again_with_the_same_bytes() {
    let (store, listener) = listening(&[]);
    let append = std::thread::spawn(move || store.unwrap().append(1, Bytes::from("sealed")));
    let mut copies = listener.incoming().flatten().take(2).map(|stream| {
        let mut request = BufReader::new(stream);
        let head: Vec<_> =
            (&mut request).lines().map_while(|it| it.ok().filter(|it| !it.is_empty())).collect();
        assert_eq!(head[0], "PUT /named/prefix/log/0000000000000001 HTTP/1.1");
        let mut body = [0; 6];
        request.read_exact(&mut body).unwrap();
        assert!(head.contains(&"if-none-match: *".to_owned()) && body == *b"sealed");
        request.into_inner()
    });
    let (_unanswered, mut second) = (copies.next().unwrap(), copies.next().unwrap());
    write!(second, "HTTP/1.1 200 OK\r\n{OBJECT}\r\nContent-Length: 0\r\n\r\n").unwrap();
    assert_eq!(append.join().unwrap(), Ok(()));
}

/// It fails if the HTTP client stops holding the parts of a body as `cloud::upload` expects.
#[test]
fn an_upload_shows_its_progress_before_it_ends() {
    const PART: usize = 16 << 20;
    let (store, listener) = listening(&[]);
    let store = Arc::new(store.unwrap());
    let writer = Arc::clone(&store);
    let create = std::thread::spawn(move || writer.create("a", vec![7; 4 * PART].into()));
    let mut request = BufReader::new(listener.accept().unwrap().0);
    (&mut request).lines().find(|line| line.as_ref().unwrap().is_empty());
    let mut part = vec![0; PART];
    for parts in 1..=4 {
        request.read_exact(&mut part).unwrap();
        assert!(part.iter().all(|&byte| byte == 7));
        // Later parts may be in the kernel's buffers, where they cannot be seen.
        if parts == 1 {
            tacit_harness::eventually("progress", || {
                (store.moved() > PART as u64 / 2).then_some(())
            });
        }
    }
    write!(request.get_mut(), "HTTP/1.1 200 OK\r\n{OBJECT}\r\nContent-Length: 0\r\n\r\n").unwrap();
    assert_eq!(create.join().unwrap(), Ok(()));
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the test is of real pauses")]
fn an_outage_is_reported_with_its_cause_after_one_round_of_identical_tries() {
    let (store, requests) = answering(error("503 Unavailable", "SlowDown"), &[]);
    let (store, start) = (store.unwrap(), std::time::Instant::now());
    let created = store.create("a", Bytes::from("sealed"));
    assert!(start.elapsed() < Duration::from_millis(3500));
    assert!(matches!(&created, Err(Error::Failed(why)) if why.contains("SlowDown")), "{created:?}");
    let seen = std::iter::from_fn(|| requests.recv_timeout(Duration::from_secs(1)).ok());
    assert_eq!(seen.collect::<Vec<_>>(), ["PUT /named/prefix/a HTTP/1.1sealed"; 8]);
}
