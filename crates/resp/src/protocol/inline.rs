//! Splits an inline command, such as one typed into `nc`, into arguments.

use super::request::Request;

/// The line's arguments, or `None` if a quote is left open or is not followed by a space.
pub(crate) fn split(mut line: &[u8]) -> Option<Request> {
    let mut arguments = Request::new();
    loop {
        line = &line[line.iter().take_while(|byte| is_space(byte)).count()..];
        if line.is_empty() {
            return Some(arguments);
        }
        let bare = line.iter().take_while(|byte| !b" \t\r\n\"'".contains(byte)).count();
        let mut argument = line[..bare].to_vec();
        line = match &line[bare..] {
            [quote @ (b'"' | b'\''), rest @ ..] => unquote(*quote, rest, &mut argument)?,
            rest => rest,
        };
        arguments.push(argument.into());
    }
}

/// Appends the text up to the closing `quote` to `argument`, and returns what follows it.
fn unquote<'a>(quote: u8, mut text: &'a [u8], argument: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, width) = match (quote, text) {
            (_, []) => return None,
            (_, [first, rest @ ..]) if *first == quote => {
                return rest.first().is_none_or(is_space).then_some(rest);
            }
            (b'"', [b'\\', b'x', high, low, ..]) => hex(*high, *low).map_or((b'x', 2), |b| (b, 4)),
            (b'"', [b'\\', letter, ..]) => (unescape(*letter), 2),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [first, ..]) => (*first, 1),
        };
        argument.push(byte);
        text = &text[width..];
    }
}

fn hex(high: u8, low: u8) -> Option<u8> {
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes() {
        let line = br#" set	a"b c"  "\x41\xzz\n\"" 'it\'s \n' "" "#;
        assert_eq!(split(line).unwrap()[..], ["set", "ab c", "Axzz\n\"", r"it's \n", ""]);
    }

    #[test]
    fn unbalanced_quotes() {
        for line in [r#"get "a"#, "get 'a", r#"get "a"b"#, r#"get "a\""#, r#"get "a\"#] {
            assert!(split(line.as_bytes()).is_none(), "{line}");
        }
    }
}
