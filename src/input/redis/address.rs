//! The address of a Redis server. Its password must reach no message.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use redis::{Client, Connection, ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisError};

use crate::input::one_line;

const SCHEMES: [&str; 4] = ["redis", "rediss", "valkey", "valkeys"];
/// `redis-cli` reads it too. It keeps the password out of the list of processes.
const PASSWORD_VARIABLE: &str = "REDISCLI_AUTH";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A server is silent while it encodes a large collection.
const REPLY_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Address {
    scheme: String,
    info: ConnectionInfo,
    /// The one database to read, if it names one.
    pub database: Option<u64>,
}

impl Address {
    /// Whether it is meant as an address, even if it is not a sound one.
    pub fn is_meant(text: &str) -> bool {
        let scheme = text.split_once(":/").map(|(scheme, _)| scheme.trim().to_ascii_lowercase());
        scheme.is_some_and(|scheme| SCHEMES.iter().any(|known| scheme.starts_with(known)))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            // What looks like a host before a `?` or a `#` may be the start of a password.
            let url = redis::parse_redis_url(text).filter(|_| !text.contains(['?', '#']))?;
            let scheme = Some(url.scheme()).filter(|it| SCHEMES.contains(it))?.to_owned();
            let database = match url.path().trim_matches('/') {
                "" => None,
                number => Some(number.parse().ok()?),
            };
            Some(Self { scheme, database, info: url.into_connection_info().ok()? })
        };
        parse().context(
            "write the address as redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or with rediss:// \
             for TLS. Percent-encode any / ? # or % in the password",
        )
    }

    /// Connects and logs in.
    pub fn connect(&self) -> Result<Connection> {
        let mut settings = self.info.redis_settings().clone();
        if settings.password().is_none()
            && let Ok(password) = std::env::var(PASSWORD_VARIABLE)
            && !password.is_empty()
        {
            settings = settings.set_password(password);
        }
        let connect = || {
            let client = Client::open(self.info.clone().set_redis_settings(settings))?;
            let connection = client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
            connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
            connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
            Ok(connection)
        };
        connect().map_err(explain)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.info.addr())?;
        self.database.map_or(Ok(()), |database| write!(f, "/{database}"))
    }
}

/// A server may repeat a command's arguments in its error, so those are left out.
pub fn explain(error: RedisError) -> anyhow::Error {
    if error.kind() == ErrorKind::AuthenticationFailed {
        return anyhow!("the server refused the user's name or password");
    }
    let text = error.to_string();
    if error.code() == Some("NOAUTH") || text.contains("Authentication required") {
        return anyhow!(
            "the server needs a password. Give it in the address or {PASSWORD_VARIABLE}"
        );
    }
    if error.is_timeout() {
        return anyhow!("the server did not answer in time. If it needs TLS, write rediss://");
    }
    anyhow!(one_line(text.split(", with args").next().unwrap_or_default()))
}
