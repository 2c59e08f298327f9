//! Credentials, deletes and old versions, against services on loopback.
//!
//! Each client gets only the variables that its test names, a home folder of its own and no instance
//! metadata.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;
use tacit_harness::eventually;
use tacit_store::{CloudStore, Error, Result, Store};

/// A status, more headers, and a body.
type Answer = (u16, &'static str, String);

/// A server, and each request that it has had, whole.
struct Service {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Service {
    fn start(mut answer: impl FnMut(&str) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (mut stream, mut request) = (BufReader::new(stream), String::new());
                while stream.read_line(&mut request).is_ok_and(|bytes| bytes > 2) {}
                let length = request.lines().find_map(|it| it.strip_prefix("content-length: "));
                let length = length.map_or(0, |it| it.parse().expect("a length"));
                stream.by_ref().take(length).read_to_string(&mut request).ok();
                let (status, headers, body) = answer(&request);
                seen.lock().push(request);
                let head = "Connection: close\r\nETag: \"1\"\r\nLast-Modified: Tue, 01 Jan 2019 00:00:00 GMT";
                let length = body.len();
                let answer = format!(
                    "HTTP/1.1 {status} X\r\n{head}\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
                );
                stream.get_mut().write_all(answer.as_bytes()).ok();
            }
        });
        Self { url, requests }
    }

    /// One that serves anybody.
    fn open() -> Self {
        Self::start(|_| ok("data"))
    }

    fn count(&self, text: &str) -> usize {
        self.requests.lock().iter().filter(|it| it.contains(text)).count()
    }
}

fn ok(body: impl ToString) -> Answer {
    (200, "", body.to_string())
}

fn error(status: u16, code: &str) -> Answer {
    (status, "", format!("<Error><Code>{code}</Code><Message>{code}</Message></Error>"))
}

struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("a folder"))
    }

    fn write(&self, name: &str, text: impl ToString) -> String {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
        std::fs::write(&path, text.to_string()).expect("a file");
        path.display().to_string()
    }

    /// Makes the default profile run a script, which counts its runs.
    fn with_process(script: &str) -> Self {
        let home = Self::new();
        let path = home.write("script", format!("echo >> \"$0.runs\"\n{script}"));
        home.write(".aws/config", format!("[default]\ncredential_process = sh \"{path}\""));
        home
    }

    fn runs(&self) -> usize {
        std::fs::read(self.0.path().join("script.runs")).map_or(0, |runs| runs.len())
    }

    fn connect(&self, scheme: &str, more: &[(&str, &str)]) -> Result<CloudStore> {
        let usual = [
            ("HOME", self.0.path().to_str().expect("text")),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ALLOW_HTTP", "true"),
            ("GOOGLE_ALLOW_HTTP", "true"),
        ];
        let variables = usual.iter().chain(more).map(|(name, value)| (name.into(), value.into()));
        CloudStore::connect(scheme, "named", "prefix", variables)
    }

    fn s3(&self, service: &Service, more: &[(&str, &str)]) -> Result<CloudStore> {
        self.connect("s3", &[&[("AWS_ENDPOINT_URL", &service.url[..])], more].concat())
    }
}

const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "FIXED"), ("AWS_SECRET_ACCESS_KEY", "secret")];

fn s3(service: &Service) -> CloudStore {
    Home::new().s3(service, &KEYS).expect("a client")
}

fn gcs(service: &Service) -> CloudStore {
    let variables = [("GOOGLE_BASE_URL", &service.url[..]), ("GOOGLE_BEARER_TOKEN", "token")];
    Home::new().connect("gs", &variables).expect("a client")
}

fn profile(name: &str, key: &str) -> String {
    format!("[{name}]\naws_access_key_id = {key}\naws_secret_access_key = secret\n")
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

#[track_caller]
fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

#[test]
fn a_profile_gives_keys_and_a_region_and_variables_come_first() {
    let (home, own, other) = (Home::new(), Service::open(), Service::open());
    home.write(".aws/credentials", profile("default", "USUAL") + &profile("work", "WORK"));
    let config = format!("[profile work]\nregion = eu-west-3\nendpoint_url = {}", own.url);
    home.write(".aws/config", config);
    let work = ("AWS_PROFILE", "work");
    for (variables, key, region) in [
        (&[][..], "USUAL", "us-east-1"),
        (&[work], "WORK", "eu-west-3"),
        (&[work, ("AWS_REGION", "ap-east-1")], "WORK", "ap-east-1"),
        (&[work, KEYS[0], KEYS[1]], "FIXED", "us-east-1"),
        (&[("AWS_PROFILE", "absent"), KEYS[0], KEYS[1]], "FIXED", "us-east-1"),
    ] {
        assert_eq!(home.s3(&other, variables).unwrap().get("a").unwrap(), b"data");
        let request = other.requests.lock().pop().unwrap();
        assert!(request.contains(&format!("Credential={key}/")), "{request}");
        assert!(request.contains(&format!("/{region}/s3/")), "{request}");
    }
    assert_eq!(own.count(""), 0);
}

#[test]
fn a_profile_that_cannot_be_used_is_reported_and_nothing_is_sent() {
    let (home, service) = (Home::new(), Service::open());
    assert!(message(home.s3(&service, &[])).contains("no AWS credentials"));
    assert!(message(home.s3(&service, &[("AWS_PROFILE", "wrok")])).contains("wrok"));
    for (config, cause) in [
        ("[default]\naws_access_key_id = HALF", "no complete credentials"),
        ("[default]\nregion = eu-west-1\nrole_arn = arn", "requires source_profile"),
        ("[default]\ncredential_process = /no/such/program", "cannot run /no/such/program"),
        (&profile("default", "\u{7}"), "cannot be sent"),
        ("[default\naws_secret_access_key = hidden", "cannot read the AWS profile"),
    ] {
        home.write(".aws/config", config);
        let said = message(home.s3(&service, &[]).and_then(|store| store.get("a")));
        assert!(said.contains(cause) && !said.contains("hidden"), "{said}");
    }
    assert_eq!(service.count(""), 0);
}

#[test]
fn after_a_refusal_the_profile_is_read_again() {
    for (status, code) in [(400, "ExpiredToken"), (403, "InvalidAccessKeyId")] {
        let service = Service::start(move |request| match request {
            _ if !request.contains("Credential=NEW/") => error(status, code),
            _ if request.contains("list-type") => ok("<ListBucketResult></ListBucketResult>"),
            _ if request.starts_with("POST") => ok(DELETED),
            _ => ok(""),
        });
        let requests: [fn(&CloudStore) -> Result<()>; 4] = [
            |store| store.get("a").map(drop),
            |store| store.create("a", Bytes::from("sealed")),
            |store| store.list("log").map(drop),
            |store| store.delete(&names(&["a"])),
        ];
        for request in requests {
            let home = Home::new();
            home.write(".aws/credentials", profile("default", "OLD"));
            let store = home.s3(&service, &[]).unwrap();
            let refused = Error::Refused(format!("the store refused the credentials: {code}"));
            assert_eq!(request(&store), Err(refused));
            assert!(!store.retention().denies_deletes);
            home.write(".aws/credentials", profile("default", "NEW"));
            eventually("the new keys", || request(&store).ok());
        }
    }
}

fn process_output(expiration: &str) -> String {
    format!(
        r#"echo "{{\"Version\": 1, \"AccessKeyId\": \"RUN$(($(wc -l < "$0.runs")))\",
        \"SecretAccessKey\": \"secret\", \"SessionToken\": \"token\", \"Expiration\": \"{expiration}\"}}""#
    )
}

#[test]
fn a_process_runs_once_for_many_requests_and_again_unnoticed_when_its_keys_are_revoked() {
    let is_revoked = Arc::new(AtomicBool::new(false));
    let revoked = Arc::clone(&is_revoked);
    let service = Service::start(move |request| match request.contains("Credential=RUN1/") {
        true if revoked.load(Relaxed) => error(400, "ExpiredToken"),
        _ => ok("data"),
    });
    let home = Home::with_process(&process_output("2999-01-01T00:00:00Z"));
    let (store, many) = (home.s3(&service, &[]).unwrap(), names(&["a"; 40]));
    assert_eq!(store.get_all(&many).unwrap().len(), 40);
    assert_eq!((home.runs(), service.count("x-amz-security-token: token") >= 40), (1, true));
    std::thread::sleep(Duration::from_secs(1));
    is_revoked.store(true, Relaxed);
    assert_eq!(store.get_all(&many).unwrap().len(), 40);
    assert_eq!(home.runs(), 2);
}

#[test]
fn keys_that_have_expired_are_replaced_with_no_refusal() {
    let (home, service) =
        (Home::with_process(&process_output("2001-01-01T00:00:00Z")), Service::open());
    let store = home.s3(&service, &[]).unwrap();
    eventually("new keys", || store.get("a").ok().filter(|_| service.count("=RUN2/") > 0));
}

#[test]
fn what_a_failing_process_prints_is_not_repeated() {
    for (script, cause) in [
        ("echo hidden; echo hidden >&2; exit 3", "status 3"),
        (r#"echo '"hidden"'"#, "failed to parse"),
    ] {
        let (home, service) = (Home::with_process(script), Service::open());
        let said = message(home.s3(&service, &[]).unwrap().get("a"));
        assert!(said.contains(cause) && !said.contains("hidden"), "{said}");
        assert!(home.runs() < 6 && service.count("") == 0);
    }
}

#[test]
fn sso_asks_for_a_login_and_works_once_there_has_been_one() {
    let keys = json!({"roleCredentials": {"accessKeyId": "SSO", "secretAccessKey": "secret",
        "sessionToken": "token", "expiration": 32_000_000_000_000_u64}});
    let (home, service, portal) =
        (Home::new(), Service::open(), Service::start(move |_| ok(&keys)));
    let config = format!(
        "[default]\nsso_session = corp\nsso_account_id = 111122223333\nsso_role_name = Tacit\n\
         [sso-session corp]\nsso_region = eu-west-1\nsso_start_url = {}",
        portal.url
    );
    home.write(".aws/config", config);
    let store = home.s3(&service, &[("AWS_SSO_ENDPOINT", &portal.url)]).unwrap();
    assert!(message(store.get("a")).contains("sso login"));

    // With no refresh token in it, nothing but the portal can be asked.
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA1_FOR_LEGACY_USE_ONLY, b"corp");
    let hash: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let token = json!({"accessToken": "login", "expiresAt": "2999-01-01T00:00:00Z"});
    home.write(&format!(".aws/sso/cache/{hash}.json"), token);
    eventually("the login", || store.get("a").ok());
    assert_eq!(portal.count("x-amz-sso_bearer_token: login"), 1);
    assert_eq!(portal.count("role_name=Tacit&account_id=111122223333"), 1);
    assert_eq!(service.count("Credential=SSO/"), 1);
}

#[test]
fn an_external_account_is_exchanged_for_a_token_and_again_after_a_refusal() {
    let exchange = Service::start(|request| {
        let token = if request.contains("second") { "new" } else { "old" };
        ok(json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600}))
    });
    let service = Service::start(|request| match request.contains("Bearer new") {
        true => ok("data"),
        false => error(401, "AuthenticationRequired"),
    });
    let home = Home::new();
    let account = json!({"type": "external_account", "audience": "pool", "token_url": exchange.url,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "credential_source": {"file": home.write("subject", "first"), "format": {"type": "text"}}});
    let path = home.write("account.json", account);
    let variables = [("GOOGLE_BASE_URL", &*service.url), ("GOOGLE_APPLICATION_CREDENTIALS", &path)];
    let store = home.connect("gs", &variables).unwrap();
    assert!(message(store.get("a")).contains("refused the credentials"));
    assert!(service.count("Bearer old") > 0);
    home.write("subject", "second");
    assert_eq!(eventually("a new token", || store.get("a").ok()), b"data");

    let (exchanges, given) = (exchange.count(""), ("GOOGLE_BEARER_TOKEN", "new"));
    let store = home.connect("gs", &[variables[0], variables[1], given]).unwrap();
    assert_eq!((store.get("a").unwrap().len(), exchange.count("")), (4, exchanges));
}

const DELETED: &str = "<DeleteResult><Deleted><Key>prefix/a</Key></Deleted></DeleteResult>";

#[test]
fn a_service_that_rejects_a_bulk_delete_gets_single_ones_from_then_on() {
    for (status, code) in [
        (400, "InvalidArgument"),
        (403, "SignatureDoesNotMatch"),
        (405, "MethodNotAllowed"),
        (501, "NotImplemented"),
    ] {
        let service = Service::start(move |request| match request.contains("x-amz-checksum") {
            true => error(status, code),
            false => (204, "", String::new()),
        });
        let store = s3(&service);
        store.delete(&names(&["a", "b", "c"])).unwrap();
        store.trim(1..4, &[2]).unwrap();
        assert_eq!((service.count("POST /"), service.count("DELETE /named/prefix/")), (1, 5));
    }
}

#[test]
fn a_passing_error_does_not_end_bulk_deletes() {
    let mut answers = [error(503, "SlowDown"), error(400, "RequestTimeout")].into_iter();
    let service = Service::start(move |_| answers.next().unwrap_or(ok(DELETED)));
    s3(&service).delete(&names(&["a"])).unwrap();
    assert_eq!((service.count("POST /"), service.count("DELETE /")), (3, 0));
}

#[test]
fn denied_deletes_are_noticed_until_one_in_that_folder_works() {
    let each = "<DeleteResult><Error><Key>prefix/log/a</Key><Code>AccessDenied</Code>\
        <Message>No</Message></Error></DeleteResult>";
    for denial in [ok(each), error(403, "AccessDenied")] {
        let is_allowed = Arc::new(AtomicBool::new(false));
        let allowed = Arc::clone(&is_allowed);
        let service = Service::start(move |request| match request.contains("prefix/log/") {
            true if !allowed.load(Relaxed) => denial.clone(),
            _ => ok(DELETED),
        });
        let store = s3(&service);
        assert!(message(store.delete(&names(&["log/a"]))).contains("denies deletes"));
        store.delete(&names(&["call/a"])).unwrap();
        assert!(store.retention().denies_deletes);
        is_allowed.store(true, Relaxed);
        store.delete(&names(&["log/a"])).unwrap();
        assert!(!store.retention().denies_deletes);
    }
}

#[test]
fn a_bucket_keeps_versions_only_if_one_outlives_its_object() {
    const S3: &str = "x-amz-version-id: 7\r\n";
    const GCS: &str = "x-goog-generation: 7\r\n";
    for (version, old, is_kept, heads) in [
        ("", 200, false, 0),
        ("x-amz-version-id: null\r\n", 200, false, 0),
        (S3, 200, true, 2),
        (S3, 403, true, 2),
        (S3, 501, false, 2),
        (GCS, 200, true, 2),
        (GCS, 404, false, 2),
    ] {
        let service = Service::start(move |request| match request {
            _ if request.starts_with("HEAD") && request.contains("=7 ") => (old, "", String::new()),
            _ if request.starts_with("POST") => ok(DELETED),
            _ => (200, version, String::new()),
        });
        let store = if version == GCS { gcs(&service) } else { s3(&service) };
        store.create("a", Bytes::new()).unwrap();
        store.delete(&names(&["a"])).unwrap();
        store.delete(&names(&["b", "c"])).unwrap();
        let found = (store.retention().keeps_versions, service.count("HEAD /"));
        assert_eq!(found, (is_kept, heads), "{version} {old}");
    }
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the test is of real pauses")]
fn on_gcs_an_object_is_not_deleted_within_a_second_of_being_written_or_first_seen() {
    let mut last = None::<Instant>;
    let service = Service::start(move |request| match last.replace(Instant::now()) {
        Some(at) if request.starts_with("DELETE") && at.elapsed().as_secs() < 1 => {
            error(429, "SlowDown")
        }
        _ => ok(""),
    });
    let store = gcs(&service);
    store.create("own", Bytes::new()).unwrap();
    store.delete(&names(&["own"])).unwrap();
    store.get("another's").unwrap();
    store.delete(&names(&["another's"])).unwrap();
    assert_eq!(service.count("DELETE /"), 2);
}
