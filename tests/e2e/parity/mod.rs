//! The same commands get the same replies from Tacit and from a real redis-server.

mod bits;
mod blocking;
mod databases;
mod differences;
mod dumps;
mod functions;
mod geo;
mod hashes;
mod hyperloglogs;
mod keys;
mod large_members;
mod lists;
mod notifications;
mod pubsub;
mod scenes;
mod scripts;
mod sets;
mod sorted_sets;
mod sorting;
mod streams;
mod tools;

use std::io::ErrorKind;
use std::mem::take;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_harness::{Client, Process, Tacit, redis_server};

use self::differences::{Differences, split_mark};

/// Inline commands, separated by `;` or a line break. See `differences` for the leading marks.
const SCRIPT: &str = r#"
PING; ping a; PING a b; ECHO "a\x00\r\n\xff"; ECHO 'it\'s'; ECHO a"b c"; ECHO ""
SELECT 0; SELECT 16; SELECT -1; SELECT x; SELECT 99999999999
nosuch; NoSuch a "b\r\nc" "d\x00e"; client|id; "" a
^HELLO; HELLO 1; HELLO 4; HELLO x; HELLO 3 nosuch; HELLO 3 AUTH a; HELLO 3 AUTH nobody x
AUTH x; AUTH default x; AUTH nobody x; AUTH a b c; ACL WHOAMI; ACL x; MULTI; AUTH default x; EXEC
HELLO 3 SETNAME "a b"; GET none; CLIENT GETNAME; CLIENT SETNAME me; CLIENT GETNAME
CLIENT SETNAME "a\nb"; CLIENT SETNAME ""; CLIENT GETNAME; ^CLIENT ID; CLIENT nosuch; CLIENT ID 1
CLIENT LIST x; CLIENT LIST TYPE x; CLIENT LIST TYPE pubsub; CLIENT LIST ID x; CLIENT LIST ID 9999
^CLIENT LIST; ^CLIENT INFO; ^CLIENT HELP; ^INFO; INFO nosuch; INFO cluster
CONFIG GET save; CONFIG GET DataBases; CONFIG GET databas* databases; CONFIG GET nosuch; CONFIG x
^COMMAND COUNT; COMMAND x; COMMAND INFO nosuch; COMMAND DOCS nosuch; ^COMMAND DOCS get
COMMAND GETKEYS MSET a 1 b 2; COMMAND GETKEYS rename a b; COMMAND GETKEYS nosuch a
COMMAND GETKEYS ECHO a; COMMAND GETKEYS GET a b; COMMAND GETKEYS GET; COMMAND GETKEYS
COMMAND LIST x; COMMAND LIST FILTERBY x y; COMMAND LIST FILTERBY MODULE x
%COMMAND LIST FILTERBY PATTERN INCR*; ^COMMAND LIST FILTERBY ACLCAT transaction

GET a; SET a 1; GET a; SET a 2 NX; SET a 2 XX; SET b 2 XX; SET b 2 nx get; SET b 3 NX GET
SET c 1 XX GET; SET a 3 GET GET; SET a 1 NX XX; SET a 1 x; SET a 1 EX; SET a 1 EX x; SET a 1 EX 0
SET a 1 PX -1; SET a 1 EX 1 PX 1; SET a 1 EX 1 KEEPTTL; SET a 1 KEEPTTL EX 1; SET a 1 PERSIST
SET a 1 EX 9223372036854775807; SET a 1 PX 9223372036854775807; SET a 1 EXAT 9223372036854776
SET a 1 EX 5 EX 1000; ~TTL a; SET a 2 KEEPTTL; ~TTL a; INCR a; APPEND a 1; ~TTL a; SET a 3; TTL a
SET a 1 PX 900000; ~PTTL a; SET a 1 PXAT 9223372036854775807; PEXPIRETIME a; SET a 1 EXAT 1; GET a
SETEX a 1000 x; ~TTL a; PSETEX a 900000 y; ~TTL a; SETEX a 0 x; PSETEX a -1 x; SETEX a x x
GETSET a z; TTL a; GETSET new 1; SETNX a 1; SETNX newer 1; GETDEL newer; GETDEL newer
GETEX a; GETEX a EX 1000; ~TTL a; GETEX a PX 900000; ~TTL a; GETEX a PERSIST; TTL a; GETEX a EX 0
GETEX a NX; GETEX a GET; GETEX a KEEPTTL; GETEX a PERSIST EX 1; GETEX none EX 0; GETEX none x
GETEX a PXAT 1; EXISTS a; SET "" ""; GET ""; STRLEN ""; SET "\x00\xff" "\r\n"; GET "\x00\xff"
MSET a 1 b 2 a 3; MSET a 1 b; MGET a none b a; MSETNX x 1 a 2; MSETNX x 1 y 2 x 3; MSETNX p 1 q
SET n 9223372036854775806; INCR n; INCR n; DECRBY n -1; DECRBY n -9223372036854775808
SET n -9223372036854775807; DECR n; DECR n; INCRBY n +1; INCRBY n 01; SET n " 1"; INCR n
INCRBYFLOAT f 0.1; INCRBYFLOAT f 0.2; INCRBYFLOAT f -0.3; SET f 10.50; INCRBYFLOAT f 0.1
SET f 5.0e3; INCRBYFLOAT f 2.0E2; INCRBYFLOAT f x; INCRBYFLOAT f inf; INCRBYFLOAT f nan
INCRBYFLOAT f ""; INCRBYFLOAT f " 1"; INCRBYFLOAT f 1e; INCRBYFLOAT f 1e5000; INCRBYFLOAT n 1
INCRBYFLOAT g 1e20; INCRBYFLOAT h -1e-30; INCRBYFLOAT h +.5; INCRBYFLOAT h 1.
APPEND e ""; EXISTS e; APPEND e hello; GETRANGE e 0 -1; GETRANGE e -100 -200; GETRANGE e 0 -100
GETRANGE e 9 99; GETRANGE e -9223372036854775808 9223372036854775807; GETRANGE e x 1
SETRANGE s 5 ""; EXISTS s; SETRANGE s 3 ab; GET s; SETRANGE s 1 x; SETRANGE s -1 x; SETRANGE s x x
SETRANGE s 536870912 x; SETRANGE s 536870912 ""; SETRANGE s 9223372036854775807 x; GET s

TYPE s; TYPE none; EXISTS s s none; RENAME none x; RENAME s s; RENAMENX s s; RENAMENX s e
RENAMENX none x; EXPIRE s 1000; RENAME s e; ~TTL e; RENAMENX e s; DEL s s none; UNLINK x y
EXPIRE none 1; EXPIRE a x; EXPIRE a x y; EXPIRE a 1 NX XX; EXPIRE a 1 GT LT; EXPIRE a 1 NX GT
EXPIRE a 9223372036854775807; EXPIRE a -9223372036854775807; PEXPIRE a 9223372036854775807
EXPIREAT a 9223372036854776; EXPIRE a 1000 XX; EXPIRE a 1000 GT; EXPIRE a 1000 lt; EXPIRE a 500 NX
PEXPIRE a 2000000 GT XX; ~TTL a; PEXPIREAT a 99999999999500; EXPIRETIME a; PERSIST a; PERSIST a
EXPIRETIME a; PEXPIRETIME none; PTTL a; PTTL none; EXPIRE a 0; PEXPIREAT b -5; MGET a b
DBSIZE; %KEYS *; %KEYS **; KEYS ""; %KEYS [f-h]; %KEYS [^f-h]; %SCAN 0 COUNT 999
%SCAN 0 MATCH n* COUNT 999 TYPE STRING; SCAN 0 TYPE hash COUNT 999; SCAN x; SCAN 0 COUNT 0
SCAN 0 COUNT x; SCAN 0 MATCH; SCAN 0 x y; SCAN 18446744073709551616
FLUSHDB x; FLUSHALL SYNC x; FLUSHDB ASYNC; DBSIZE; SCAN 0; SET a 1; FLUSHALL sync; GET a

EXEC; DISCARD; MULTI; EXEC; MULTI; MULTI; WATCH a; PING; UNWATCH; EXEC; EXEC x
MULTI; SET a x; INCR a; ECHO b; APPEND a y; MSET a 1 b; KEYS *; DBSIZE; GET a; EXEC
MULTI; SET a 1; DISCARD; MULTI; SET a 2; GET; SET a 3; EXEC; MULTI; nosuch; EXEC
MULTI; SET a 4; EXEC x; EXEC; GET a
WATCH a; MULTI; GET a; EXEC; WATCH a b; SET b 1; MULTI; CLIENT SETNAME no; EXEC; CLIENT GETNAME
WATCH a; SET a 1; UNWATCH; MULTI; GET a; EXEC; WATCH a; SET a 1; MULTI; UNWATCH; EXEC
WATCH a; SET a 1; MULTI; DISCARD; MULTI; EXEC; WATCH none; DEL none; FLUSHDB; MULTI; EXEC
SET a 1; WATCH a; FLUSHDB; MULTI; EXEC; WATCH a; SET a 1; DEL a; MULTI; EXEC
SET a 1; WATCH a; GETEX a PERSIST; PERSIST a; SETNX a 2; RENAME a a; MULTI; EXEC
WATCH a; EXPIRE a 1000; MULTI; EXEC; WATCH z; RENAME a z; MULTI; EXEC
^HELLO 3 AUTH default x SETNAME me; GET none; CLIENT GETNAME; ^HELLO 2; GET none
MULTI; GET none; ^HELLO 3; GET none; ^EXEC; GET none; MULTI; RESET; EXEC; GET none; CLIENT GETNAME
"#;

/// Commands for random sequences. `K`, `V`, `N`, `F` and `T` are drawn from the lists in `draw`,
/// and `S`, `G` and `E` stand for a few options of SET, GETEX and EXPIRE.
const TEMPLATES: &str = "GET K; SET K V; SET K V S; SET K V S S; SET K N; MGET K K K; MSET K V K V
    MSETNX K V K V; SETNX K V; GETSET K V; GETDEL K; GETEX K G; APPEND K V; STRLEN K; INCR K; DECR K
    GETRANGE K N N; SETRANGE K N V; INCRBY K N; DECRBY K N; INCRBYFLOAT float F; DEL K K; UNLINK K
    EXISTS K K; TYPE K; RENAME K K; RENAMENX K K; DBSIZE; EXPIREAT K T E; PEXPIREAT K T000 E E
    EXPIRE K -1 E; EXPIRETIME K; PEXPIRETIME K; PERSIST K; MULTI; EXEC; EXEC; WATCH K K; PING";

/// Tacit's own commands, and one that is newer than the reference.
const NOT_IN_REDIS: [&str; 13] = [
    "grant",
    "revoke",
    "begin",
    "commit",
    "rollback",
    "range",
    "client|setinfo",
    "txn",
    "txn|begin",
    "txn|run",
    "txn|commit",
    "txn|rollback",
    "txn|help",
];

fn draw(word: &str, random: &mut ChaCha8Rng) -> String {
    let (long_key, long_value) = ("k".repeat(200), "v".repeat(3000));
    let choices: &[&str] = match word {
        "K" => &["a", "b", "c", "d", r#""""#, r#""\x00\xff""#, &long_key],
        "V" => &[r#""""#, "x", "7", "-12", r#""a\r\nb""#, "9223372036854775807", &long_value],
        "N" => &["0", "1", "2", "5", "-1", "-3", "-100", "1500", "x"],
        "F" => &["0.5", "-1.25", "3", "1e3", "x"],
        "T" => &["1", "8000000000", "8000000001", "9000000000"],
        "T000" => return draw("T", random) + "000",
        "S" => &["NX", "XX", "GET", "KEEPTTL", "EXAT 8000000000", "PXAT 8000000000500", "EX 0"],
        "G" => &["", "PERSIST", "EXAT 1", "PXAT 9000000000499", "PX x"],
        "E" => &["", "", "NX", "XX", "GT", "LT"],
        _ => &[word],
    };
    choices.choose(random).expect("a choice").to_string()
}

fn commands(script: &str) -> Vec<&str> {
    script.split([';', '\n']).map(str::trim).filter(|command| !command.is_empty()).collect()
}

/// Both servers, started empty.
struct Pair {
    servers: [Process; 2],
    _store: Tacit,
}

impl Pair {
    fn start() -> Pair {
        let store = Tacit::new(env!("CARGO_BIN_EXE_tacit"));
        tacit_harness::run(store.command("init").args(["--capacity", "16MiB"]));
        let redis = redis_server(&[]);
        Pair { servers: [redis, store.serve(&[])], _store: store }
    }

    fn connect(&self, protocol: &str) -> [Client; 2] {
        self.servers.each_ref().map(|server| {
            let mut client = Client::connect(server.port());
            client.call(&["HELLO", protocol]);
            assert_eq!(client.call(&["FLUSHALL"]), b"+OK\r\n");
            client
        })
    }
}

/// Sends `commands` to both servers in pipelines of `depth`, and compares the replies.
fn compare(clients: &mut [Client; 2], commands: &[impl AsRef<str>], depth: usize) {
    let mut differences = Differences::default();
    collect(&mut differences, clients, commands, depth);
    differences.assert_none();
}

/// As `compare`, but adds to `differences` and goes on.
fn collect(
    differences: &mut Differences,
    clients: &mut [Client; 2],
    commands: &[impl AsRef<str>],
    depth: usize,
) {
    let mut queued = Vec::new();
    for pipeline in commands.chunks(depth) {
        let request: String = pipeline.iter().map(|command| inline(command.as_ref())).collect();
        clients.iter_mut().for_each(|client| client.send_raw(request.as_bytes()));
        for command in pipeline.iter().map(AsRef::as_ref) {
            let replies = clients.each_mut().map(|client| {
                read(client).unwrap_or_else(|error| panic!("no reply to {command:.200}: {error}"))
            });
            let (mark, line) = split_mark(command);
            if replies[0] == r"+QUEUED\r\n" {
                queued.push(line);
            }
            // A difference in the reply to EXEC goes by the name of what it ran.
            let ran = if ["EXEC", "DISCARD"].contains(&line) { take(&mut queued) } else { vec![] };
            let name = if ran.is_empty() { line.to_owned() } else { ran.join("; ") };
            differences.compare(&name, mark, &replies);
        }
    }
}

/// A command as it is sent.
fn inline(command: &str) -> String {
    format!("{}\r\n", split_mark(command).1)
}

/// Compares a script in both protocols, a command at a time and pipelined.
fn compare_script(script: &str) {
    let (pair, mut differences) = (Pair::start(), Differences::default());
    for (protocol, depth) in [("2", 1), ("3", 1), ("2", 1000), ("3", 1000)] {
        differences.begin(format!("RESP{protocol}, pipelines of {depth}"));
        collect(&mut differences, &mut pair.connect(protocol), &commands(script), depth);
    }
    differences.assert_none();
}

/// Compares a script in both protocols, and then with each command in a MULTI of its own.
fn compare_also_in_multi(script: &str) {
    let (pair, mut differences) = (Pair::start(), Differences::default());
    let plain: Vec<_> = commands(script).into_iter().map(String::from).collect();
    let (mut wrapped, mut is_in_transaction) = (Vec::new(), false);
    for command in &plain {
        let (mark, line) = split_mark(command);
        is_in_transaction |= line == "MULTI" || line.starts_with("WATCH");
        if is_in_transaction {
            wrapped.push(command.clone());
        } else {
            wrapped.extend(["MULTI".to_owned(), line.to_owned(), format!("{mark}EXEC")]);
        }
        is_in_transaction &= !["EXEC", "DISCARD"].contains(&line);
    }
    for (protocol, depth, sequence, manner) in [
        ("2", 1, &plain, "one at a time"),
        ("3", 25, &plain, "pipelined"),
        ("2", 75, &wrapped, "in MULTI"),
        ("3", 75, &wrapped, "in MULTI"),
    ] {
        differences.begin(format!("RESP{protocol}, {manner}"));
        collect(&mut differences, &mut pair.connect(protocol), sequence, depth);
    }
    differences.assert_none();
}

/// Compares sequences of templates, in which each word becomes one of its `choices`.
///
/// Tacit runs the last two in interactive transactions, which must not change a reply.
fn compare_random<'a>(templates: &'a str, choices: impl Fn(&'a str) -> Vec<&'a str>) {
    let (pair, mut differences) = (Pair::start(), Differences::by_command_name());
    for seed in 0..6 {
        let sequence = random_sequence(seed, 2000, templates, &choices);
        let clients = &mut pair.connect(["2", "3"][seed as usize % 2]);
        let depth = [1, 7, 500][seed as usize % 3];
        differences.begin(format!("seed {seed}"));
        if seed < 4 {
            collect(&mut differences, clients, &sequence, depth);
        } else {
            collect_interactively(&mut differences, clients, sequence, depth);
        }
    }
    differences.assert_none();
}

/// As `compare_random`, with fewer commands, and pipelines short enough for large arguments.
fn compare_briefly<'a>(templates: &'a str, choices: impl Fn(&'a str) -> Vec<&'a str>) {
    let (pair, mut differences) = (Pair::start(), Differences::by_command_name());
    for (seed, len, depth) in [(0, 200, 1), (1, 600, 25), (2, 600, 25), (3, 200, 7)] {
        let sequence = random_sequence(seed, len, templates, &choices);
        let clients = &mut pair.connect(["2", "3"][seed as usize % 2]);
        differences.begin(format!("seed {seed}"));
        if seed < 3 {
            collect(&mut differences, clients, &sequence, depth);
        } else {
            collect_interactively(&mut differences, clients, sequence, depth);
        }
    }
    differences.assert_none();
}

fn random_sequence<'a>(
    seed: u64,
    len: usize,
    templates: &'a str,
    choices: impl Fn(&'a str) -> Vec<&'a str>,
) -> Vec<String> {
    let (templates, random) = (commands(templates), &mut ChaCha8Rng::seed_from_u64(seed));
    let command = |_| {
        let words = templates.choose(random).expect("a template").split(' ');
        let drawn = words.map(|word| *choices(word).choose(random).expect("a choice"));
        drawn.collect::<Vec<_>>().join(" ")
    };
    (0..len).map(command).collect()
}

/// Has Tacit run a sequence between BEGIN and COMMIT, some commands at a time.
fn collect_interactively(
    differences: &mut Differences,
    clients: &mut [Client; 2],
    mut sequence: Vec<String>,
    depth: usize,
) {
    let len = sequence.len();
    // An error would abort the transaction. In Redis it changes nothing, so those are left out.
    sequence.retain(|command| {
        let line = inline(command);
        !["WATCH", "MULTI", "EXEC", "DISCARD"].iter().any(|name| line.starts_with(name)) && {
            clients[0].send_raw(line.as_bytes());
            !read(&mut clients[0]).expect("a reply").starts_with('-')
        }
    });
    assert!(sequence.len() > len / 4 && clients[0].call(&["FLUSHALL"]) == b"+OK\r\n");
    for steps in sequence.chunks(40) {
        assert_eq!(clients[1].call(&["BEGIN"]), b"+OK\r\n");
        collect(differences, clients, steps, depth);
        let committed = read_after(&mut clients[1], &["COMMIT"]);
        differences.compare("COMMIT", "", &[r"+OK\r\n".to_owned(), committed]);
    }
}

fn read(client: &mut Client) -> std::io::Result<String> {
    Ok(client.read()?.escape_ascii().to_string())
}

#[test]
fn every_command_option_and_error() {
    compare_script(SCRIPT);
}

#[test]
fn random_sequences() {
    let (pair, templates) = (Pair::start(), commands(TEMPLATES));
    for seed in 0..12 {
        println!("seed {seed}");
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut sequence = Vec::new();
        for _ in 0..1500 {
            let words = templates.choose(&mut random).unwrap().split(' ');
            sequence.push(words.map(|word| draw(word, &mut random)).collect::<Vec<_>>().join(" "));
        }
        let protocol = ["2", "3"][seed as usize % 2];
        compare(&mut pair.connect(protocol), &sequence, [1, 7, 500][seed as usize % 3]);
    }
}

#[test]
fn random_patterns() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut word = |letters: &[u8], longest| -> String {
        let len = random.random_range(0..=longest);
        (0..len).map(|_| format!(r"\x{:02x}", letters.choose(&mut random).unwrap())).collect()
    };
    let mut sequence: Vec<_> =
        (0..80).map(|_| format!(r#"SET "{}" 1"#, word(br"aabbc-]^\*", 3))).collect();
    sequence.extend((0..3000).map(|_| format!(r#"%KEYS "{}""#, word(br"abc**?[[]]^-\", 7))));
    compare(&mut Pair::start().connect("2"), &sequence, 100);
}

/// Elsewhere Redis has a `long double` of another width.
#[cfg(target_arch = "x86_64")]
#[test]
fn random_floats() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut sequence = Vec::new();
    for index in 0..4000 {
        let reach = [2, 6, 25, 4900][index % 4];
        let digits = random.random_range(-99_999..99_999);
        let exponent = random.random_range(-reach..reach);
        sequence.push(format!("INCRBYFLOAT {}:{} {digits}e{exponent}", index / 20, index % 4));
    }
    compare(&mut Pair::start().connect("2"), &sequence, 100);
}

#[test]
fn the_table_has_the_arities_flags_and_key_positions_of_redis() {
    let pair = Pair::start();
    let mut clients = pair.connect("3");
    let list = read_after(&mut clients[1], &["COMMAND", "LIST"]);
    let names: Vec<&str> = list.split(r"\r\n").skip(2).step_by(2).collect();
    assert!(names.len() > 60);
    let mut differences = Differences::default();
    for name in names.into_iter().filter(|name| !NOT_IN_REDIS.contains(name)) {
        let replies = clients.each_mut().map(|client| {
            let info = read_after(client, &["COMMAND", "INFO", name]);
            // The second set is the ACL categories.
            info.split('~').take(2).collect::<String>()
        });
        differences.compare(name, "", &replies);
    }
    differences.assert_none();
}

fn read_after(client: &mut Client, command: &[&str]) -> String {
    client.send(command);
    read(client).expect("a reply")
}

#[test]
fn every_arity_error() {
    let pair = Pair::start();
    let mut clients = pair.connect("2");
    let list = read_after(&mut clients[1], &["COMMAND", "LIST"]);
    let mut sequence = Vec::new();
    for name in list.split(r"\r\n").skip(2).step_by(2).filter(|name| !NOT_IN_REDIS.contains(name)) {
        let info = read_after(&mut clients[0], &["COMMAND", "INFO", name]);
        let arity: i64 = info.split(r"\r\n").nth(4).unwrap()[1..].parse().unwrap();
        let own_words = name.split('|').count() as i64;
        let too_few = Some(arity.abs() - 1).filter(|&words| words >= own_words);
        for words in too_few.into_iter().chain((arity > 0).then_some(arity + 1)) {
            sequence.push(name.replace('|', " ") + &" x".repeat((words - own_words) as usize));
        }
    }
    sequence.push(format!("{} {}", "n".repeat(200), "argument ".repeat(30)));
    compare(&mut clients, &sequence, 10);
}

#[test]
fn what_closes_a_connection() {
    let pair = Pair::start();
    for request in [
        "QUIT\r\nPING\r\n",
        "MULTI\r\nQUIT\r\n",
        "\r\n*0\r\n*-1\r\nPING\n*x\r\n",
        "*1\r\n+PING\r\n",
        "*1\r\n$-1\r\n",
        "*1\r\n$x\r\n",
        "*9999999999\r\n",
        "GET \"a\r\n",
        "GET 'a'b\r\n",
        "POST / HTTP/1.1\r\nPING\r\n",
        "Host: localhost\r\nPING\r\n",
    ] {
        let [redis, tacit] = pair.connect("2").map(|mut client| {
            client.send_raw(request.as_bytes());
            let mut replies = String::new();
            loop {
                match read(&mut client) {
                    Ok(reply) => replies += &reply,
                    Err(error) if error.kind() == ErrorKind::UnexpectedEof => return replies,
                    Err(error) => panic!("{request:?}: {error}"),
                }
            }
        });
        assert_eq!(tacit, redis, "{request:?}");
    }
}
