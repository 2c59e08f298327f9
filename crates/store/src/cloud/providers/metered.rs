//! An HTTP client that counts each request as its provider bills it.

use async_trait::async_trait;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
    ReqwestConnector,
};

use crate::billing::{Billed, Tally};

#[derive(Debug)]
pub struct MeteredConnector(pub Tally);

impl HttpConnector for MeteredConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Metered(ReqwestConnector::default().connect(options)?, self.0.clone())))
    }
}

#[derive(Debug)]
struct Metered(HttpClient, Tally);

/// What a request counts as. `None` if it asks for credentials, which go through the same client.
fn classify(request: &HttpRequest) -> Option<Billed> {
    let query = request.uri().query().unwrap_or_default();
    let has = |start: &str| query.split('&').any(|pair| pair.starts_with(start));
    if request.headers().keys().any(|name| name.as_str().contains("metadata")) {
        return None;
    }
    let (mut billed, body) = (Billed::default(), request.body());
    match *request.method() {
        Method::GET if has("list-type=") || has("comp=list") => billed.lists = 1,
        Method::GET | Method::HEAD => billed.reads = 1,
        Method::PUT => (billed.writes, billed.bytes_written) = (1, body.content_length() as u64),
        Method::DELETE => billed.deletes = 1,
        Method::POST if has("delete") => billed.deletes = 1,
        // Azure bills a batch, and each request in it.
        Method::POST if has("comp=batch") => {
            let parts =
                body.as_bytes().map(|it| memchr::memmem::find_iter(it, b"\nDELETE ").count());
            billed.deletes = 1 + parts.unwrap_or(0) as u64;
        }
        _ => return None,
    }
    Some(billed)
}

/// Counts a request when it is dropped, since the slower of two copies is billed too.
struct Sent<'a>(&'a Tally, Billed);

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        self.0.add(self.1);
    }
}

#[async_trait]
impl HttpService for Metered {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(billed) = classify(&request) else { return self.0.execute(request).await };
        let mut sent = Sent(&self.1, billed);
        let answer = self.0.execute(request).await;
        let is_free = |it: StatusCode| it.is_server_error() || it == StatusCode::TOO_MANY_REQUESTS;
        if answer.as_ref().ok().is_none_or(|answer| is_free(answer.status())) {
            sent.1 = Billed::default();
            return answer;
        }
        let tally = self.1.clone();
        Ok(answer?.map(|body| {
            HttpResponseBody::new(body.map_frame(move |frame| {
                tally.add_read_bytes(frame.data_ref().map_or(0, |data| data.len()));
                frame
            }))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_counts_in_its_class_and_those_for_credentials_in_none() {
        let batch = "--b\r\n\r\nDELETE /c/a HTTP/1.1\r\n--b\r\n\r\nDELETE /c/b HTTP/1.1\r\n";
        for (method, uri, header, body, counts) in [
            ("GET", "/b/log/1", "range", "", Some([1, 0, 0, 0, 0, 0])),
            ("HEAD", "/b/log/1?versionId=1", "host", "", Some([1, 0, 0, 0, 0, 0])),
            ("PUT", "/b/log/1", "if-none-match", "abc", Some([0, 1, 0, 0, 0, 3])),
            ("GET", "/b?continuation-token=x&list-type=2", "host", "", Some([0, 0, 1, 0, 0, 0])),
            ("GET", "/c?restype=container&comp=list", "host", "", Some([0, 0, 1, 0, 0, 0])),
            ("DELETE", "/b/log/1", "host", "", Some([0, 0, 0, 1, 0, 0])),
            ("POST", "/b?delete", "host", "<Delete/>", Some([0, 0, 0, 1, 0, 0])),
            ("POST", "/c?restype=container&comp=batch", "host", batch, Some([0, 0, 0, 3, 0, 0])),
            ("POST", "/token", "host", "grant", None),
            ("PUT", "/latest/api/token", "x-aws-ec2-metadata-token-ttl-seconds", "", None),
        ] {
            let request = http::Request::builder().method(method).uri(uri).header(header, "1");
            let request = request.body(body.to_owned().into()).unwrap();
            assert_eq!(classify(&request).map(Billed::counts), counts, "{method} {uri}");
        }
    }
}
