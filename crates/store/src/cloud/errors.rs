//! What a provider's errors mean for a store.

use crate::Error;

/// An error with its root cause, on one line.
pub fn describe(error: &object_store::Error) -> String {
    let mut text = error.to_string();
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    if let Some(root) = causes.last().map(ToString::to_string).filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The sentence in a provider's XML error.
fn provider_message(text: &str) -> Option<&str> {
    Some(text.split_once("<Message>")?.1.split_once("</Message>")?.0)
}

pub fn translate(name: &str, error: &object_store::Error) -> Error {
    use object_store::Error as Cloud;
    let text = describe(error);
    match error {
        // Only the provider's own code tells a missing bucket from a missing object.
        _ if text.contains("NoSuchBucket") || text.contains("ContainerNotFound") => {
            Error::Refused("the bucket or container does not exist. Create it first".to_owned())
        }
        _ if text.contains("URL scheme is not allowed") => Error::Refused(
            "the endpoint has no TLS. Use https, or set AWS_ALLOW_HTTP=true (GOOGLE_ALLOW_HTTP, AZURE_ALLOW_HTTP)".to_owned(),
        ),
        // S3 answers 409 while another write of the name is under way, which may yet fail.
        _ if text.contains("ConditionalRequestConflict") || text.contains("OperationAborted") => {
            Error::Failed(text)
        }
        _ if text.contains("InvalidRange") || text.contains("Range Not Satisfiable") => {
            Error::Damaged(format!("{name} is shorter than it was written"))
        }
        Cloud::NotFound { .. } => Error::NotFound(name.to_owned()),
        Cloud::AlreadyExists { .. } | Cloud::Precondition { .. } => Error::Exists(name.to_owned()),
        Cloud::PermissionDenied { .. } | Cloud::Unauthenticated { .. } => {
            let text = provider_message(&text).unwrap_or(&text);
            Error::Refused(format!("the store refused the credentials: {text}"))
        }
        Cloud::NotImplemented { .. } | Cloud::NotSupported { .. } => Error::Refused(text),
        _ => Error::Failed(text),
    }
}
