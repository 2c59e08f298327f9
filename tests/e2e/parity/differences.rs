//! When two replies agree, and a report of all those that do not.
//!
//! Replies must be equal, unless the command starts with one of these marks:
//!
//! - `^` Each server describes itself, so only the type is the same.
//! - `%` The order is not defined.
//! - `~` The reply is the time left of a long expiry, read at two moments.
//! - `#` The replies differ only in their digits.
//! - `?` The reply describes a stream. Times and the sizes of Redis's radix tree are left out.

use std::collections::BTreeSet;

/// The most differences that a report shows.
const SHOWN: usize = 48;
/// After this many in one random sequence, the servers no longer hold the same data.
const FOR_EACH_SEQUENCE: usize = 5;
const LINE_END: &str = r"\r\n";

/// A command's mark, which may be empty, and the rest of it.
pub fn split_mark(command: &str) -> (&str, &str) {
    command.split_at(usize::from(command.starts_with(['^', '%', '~', '#', '?'])))
}

/// The distinct differences that a test has found.
#[derive(Default)]
pub struct Differences {
    reports: Vec<String>,
    seen: BTreeSet<String>,
    by_command_name: bool,
    run: String,
    found_in_run: usize,
}

impl Differences {
    /// For random sequences: keeps the first few of each run, and one for each command's name.
    pub fn by_command_name() -> Self {
        let mut differences = Self::default();
        differences.by_command_name = true;
        differences
    }

    /// Names the run in which the next differences are found.
    pub fn begin(&mut self, run: String) {
        (self.run, self.found_in_run) = (run, 0);
    }

    /// As `begin`, for a run in which the same commands meet other data.
    pub fn begin_afresh(&mut self, run: String) {
        self.seen.clear();
        self.begin(run);
    }

    /// Notes the replies of Redis and of Tacit, unless they are as near as `mark` asks.
    pub fn compare(&mut self, command: &str, mark: &str, [redis, tacit]: &[String; 2]) {
        if agree(mark, redis, tacit) {
            return;
        }
        let is_new = if self.by_command_name {
            let name = command.split(' ').next().unwrap_or_default();
            self.found_in_run < FOR_EACH_SEQUENCE && self.seen.insert(name.to_owned())
        } else {
            self.seen.insert(command.to_owned())
        };
        if is_new {
            let [command, redis, tacit] = [command, redis, tacit].map(abridge);
            let same = redis.bytes().zip(tacit.bytes()).take_while(|(a, b)| a == b).count();
            let from = if mark.is_empty() { same.saturating_sub(200) } else { 0 };
            let (gap, redis, tacit) =
                (if from > 0 { "…" } else { "" }, &redis[from..], &tacit[from..]);
            self.reports.push(format!(
                "{mark}{command:.300}  ({})\n redis {gap}{redis:.600}\n tacit {gap}{tacit:.600}",
                self.run
            ));
            self.found_in_run += 1;
        }
    }

    #[track_caller]
    pub fn assert_none(self) {
        assert!(self.reports.is_empty(), "{} replies differ", self.reports.len());
    }
}

/// The report is printed here, so that a test which loses its connection shows it too.
impl Drop for Differences {
    fn drop(&mut self) {
        self.reports.iter().take(SHOWN).for_each(|report| println!("{report}"));
    }
}

/// Writes a long run of one byte as that byte and a count.
fn abridge(text: &str) -> String {
    let runs = text.as_bytes().chunk_by(u8::eq).map(|run| match run.len() {
        ..24 => String::from_utf8_lossy(run).replace(|c: char| !c.is_ascii(), "?"),
        len => format!("{}{{{len}}}", run[0].escape_ascii()),
    });
    runs.collect()
}

fn agree(mark: &str, redis: &str, tacit: &str) -> bool {
    let replies = [redis, tacit];
    // A mark on an EXEC of one command applies to that command's reply.
    let inner = match replies.map(|reply| reply.strip_prefix(r"*1\r\n")) {
        [Some(redis), Some(tacit)] => [redis, tacit],
        _ => replies,
    };
    match mark {
        _ if redis == tacit => true,
        "^" => inner[0].get(..1) == inner[1].get(..1),
        "%" => sorted_lines(redis) == sorted_lines(tacit),
        "#" => without_digits(redis) == without_digits(tacit),
        "?" => without_times(redis) == without_times(tacit),
        "~" => match inner.map(integer) {
            [Some(redis), Some(tacit)] => redis.abs_diff(tacit) < redis / 10,
            _ => false,
        },
        _ => false,
    }
}

fn integer(line: &str) -> Option<u64> {
    line.strip_prefix(':')?.trim_end_matches(LINE_END).parse().ok()
}

fn sorted_lines(reply: &str) -> Vec<&str> {
    let mut lines: Vec<_> = reply.split(LINE_END).collect();
    lines.sort_unstable();
    lines
}

fn without_digits(reply: &str) -> Vec<u8> {
    let mask = |byte: u8| if byte.is_ascii_digit() { b'0' } else { byte };
    let mut masked: Vec<_> = reply.bytes().map(mask).collect();
    masked.dedup_by(|a, b| (*a, *b) == (b'0', b'0'));
    masked
}

fn without_times(reply: &str) -> Vec<&str> {
    let lines: Vec<_> = reply.split(LINE_END).collect();
    let masked = lines.iter().enumerate().map(|(at, &line)| {
        let before = |distance| at.checked_sub(distance).map_or("", |at| lines[at]);
        let is_named =
            ["idle", "seen-time", "radix-tree-keys", "radix-tree-nodes"].contains(&before(1));
        // A pending entry is its id, perhaps its consumer, a time and a count of deliveries.
        let is_pending = (before(5) == "*4" && before(3).contains('-'))
            || (before(3) == "*3" && before(1).contains('-'));
        if (is_named || is_pending) && integer(line).is_some() { ":" } else { line }
    });
    masked.collect()
}

#[test]
fn each_mark_forgives_only_what_it_should() {
    let pending = |idle, count| format!("*1 *4 $3 1-0 $1 c :{idle} :{count} ");
    for (mark, redis, near, far) in [
        ("", ":1 ", ":1 ", ":2 "),
        ("^", "*1 :1 ", "*1 :20 ", "*1 -ERR "),
        ("%", "*2 :1 :2 ", "*2 :2 :1 ", "*2 :1 :1 "),
        ("~", ":1000 ", ":999 ", ":-1 "),
        ("#", "$3 1-0 ", "$5 123-4 ", "$3 1.0 "),
        ("?", "$4 idle :5 $3 lag :1 ", "$4 idle :9 $3 lag :1 ", "$4 idle :5 $3 lag :2 "),
        ("?", &pending(5, 1), &pending(70, 1), &pending(5, 2)),
    ] {
        let [redis, near, far] = [redis, near, far].map(|reply| reply.replace(' ', LINE_END));
        assert!(agree(mark, &redis, &near) && !agree(mark, &redis, &far), "{mark}{redis}");
    }
}
