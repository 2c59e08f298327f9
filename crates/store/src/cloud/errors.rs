//! What a provider's errors mean for a store.

use object_store::Error as Cloud;

use crate::Error;

/// The codes for credentials that are no good at all, rather than short of a right.
const BAD_CREDENTIALS: [&str; 7] = [
    "AuthenticationFailed",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
];

/// What comes before the HTTP status in an error's text.
const STATUS: &str = "status code: ";
/// The characters that an error keeps before its status, and from there on.
const KEPT_CHARS: usize = 400;

/// An error with its root cause, on one line. It quotes the store, which must not steer a terminal.
pub fn describe(error: &Cloud) -> String {
    let mut text = error.to_string();
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    if let Some(root) = causes.last().map(ToString::to_string).filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    text.replace(char::is_control, " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Cuts a text that quotes the store. Its status stays, since that tells throttling from other failures.
fn shortened(text: &str) -> String {
    let (request, answer) = text.split_at(text.find(STATUS).unwrap_or(text.len()));
    request.chars().take(KEPT_CHARS).chain(answer.chars().take(KEPT_CHARS)).collect()
}

/// The sentence in a provider's XML error.
fn provider_message(text: &str) -> Option<&str> {
    Some(text.split_once("<Message>")?.1.split_once("</Message>")?.0)
}

/// The address of the request that failed, without a user or a query. `object_store` gives it only
/// as text, and not at all if it holds a credential.
fn requested_address(text: &str) -> Option<String> {
    let mut words = text.split("Error performing ").filter_map(|rest| rest.split(' ').nth(1));
    let uri = words.find(|word| word.starts_with("http"))?.parse::<http::Uri>().ok()?;
    let host = uri.authority()?.as_str().rsplit('@').next()?;
    Some(format!("{}://{host}{}", uri.scheme_str()?, uri.path()))
}

/// Lets an error that needs no translation pass through `object_store`.
pub fn carry(error: Error) -> Cloud {
    Cloud::Generic { store: "Tacit", source: Box::new(error) }
}

fn carried(error: &Cloud) -> Option<&Error> {
    let Cloud::Generic { source, .. } = error else { return None };
    source.downcast_ref()
}

/// The HTTP status of the answer, which `object_store` gives only as text.
pub fn status(error: &Cloud) -> Option<u16> {
    describe(error).split_once(STATUS)?.1.get(..3)?.parse().ok()
}

/// Whether the answer has one of these codes. Addresses and names do not count: a prefix can be any word.
fn mentions(error: &Cloud, codes: &[&str]) -> bool {
    let text = describe(error);
    let answer = text.split_once(STATUS).map_or(text.as_str(), |(_, answer)| answer);
    let words = answer.split([' ', '<', '>', '"']).filter(|word| !word.contains('/'));
    let text = words.collect::<Vec<_>>().join(" ");
    codes.iter().any(|code| text.contains(code))
}

/// Whether other credentials might be accepted.
pub fn is_refusal(error: &Cloud) -> bool {
    match error {
        Cloud::PermissionDenied { .. } | Cloud::Unauthenticated { .. } => true,
        Cloud::Generic { .. } => match status(error) {
            Some(400) => mentions(error, &BAD_CREDENTIALS),
            status => matches!(status, Some(401 | 403)),
        },
        _ => false,
    }
}

/// Whether the service would answer this request in the same way at any time.
pub fn rejects_request(error: &Cloud) -> bool {
    matches!(status(error), Some(400 | 403..=406 | 411..=422 | 501))
        && !mentions(error, &["RequestTimeout"])
}

/// What to report, if a delete failed because the bucket allows none.
pub fn delete_denial(error: &Cloud) -> Option<Error> {
    // S3 answers a bulk delete with 200, and a code for each object.
    let is_forbidden = matches!(error, Cloud::PermissionDenied { .. })
        || mentions(error, &["(code: AccessDenied)", "BlobImmutable"]);
    (is_forbidden && !mentions(error, &BAD_CREDENTIALS)).then(|| {
        let text = describe(error);
        Error::Refused(format!(
            "the bucket denies deletes, which Tacit needs to free space. Allow them under the \
             store's prefix (s3:DeleteObject on S3): {}",
            shortened(provider_message(&text).unwrap_or(&text))
        ))
    })
}

pub fn translate(name: &str, error: &Cloud) -> Error {
    if let Some(error) = carried(error) {
        return error.clone();
    }
    let text = describe(error);
    match error {
        // Only the provider's own code tells a missing bucket from a missing object.
        _ if mentions(error, &["NoSuchBucket", "ContainerNotFound"]) => {
            let asked = requested_address(&text);
            let asked = asked.map(|it| format!(" (the request was for {})", shortened(&it)));
            Error::Refused(format!(
                "the bucket or container does not exist{}. Check its name and the endpoint, or \
                 create it first",
                asked.unwrap_or_default()
            ))
        }
        _ if mentions(error, &["URL scheme is not allowed"]) => Error::Refused(
            "the endpoint has no TLS. Use https, or set AWS_ALLOW_HTTP=true (GOOGLE_ALLOW_HTTP, AZURE_ALLOW_HTTP)".to_owned(),
        ),
        // S3 answers 409 while another write of the name is under way, which may yet fail.
        _ if mentions(error, &["ConditionalRequestConflict", "OperationAborted"]) => {
            Error::Failed(shortened(&text))
        }
        _ if mentions(error, &["InvalidRange", "Range Not Satisfiable"]) => {
            Error::Damaged(format!("{name} is shorter than it was written"))
        }
        Cloud::NotFound { .. } => Error::NotFound(name.to_owned()),
        Cloud::AlreadyExists { .. } | Cloud::Precondition { .. } => Error::Exists(name.to_owned()),
        _ if is_refusal(error) => {
            let text = shortened(provider_message(&text).unwrap_or(&text));
            Error::Refused(format!("the store refused the credentials: {text}"))
        }
        Cloud::NotImplemented { .. } | Cloud::NotSupported { .. } => Error::Refused(shortened(&text)),
        _ => Error::Failed(shortened(&text)),
    }
}
