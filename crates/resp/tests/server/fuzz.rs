//! Every command gets hostile arguments. Each must get one reply, and the server must live on.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_db::MAX_KEY_BYTES;
use tacit_harness::{Client, Value, fuzz_seeds};

use crate::{Fixture, read, run};

/// The pipelines that each command gets for one seed, and its calls in each.
const PIPELINES: usize = 6;
const CALLS: usize = 24;

/// Makes a key of each type, named after the category of its commands.
const SETUP: &[&str] = &[
    "FLUSHALL",
    "MSET string 10 word abc",
    "HSET hash a 1 b x c 9223372036854775807 1 1e308",
    "RPUSH list a b a c 1",
    "SADD set a b c 1",
    "ZADD sortedset -inf a 0 b 0 1 inf c",
    "XADD stream 1 a b",
    "XADD stream 2 a b",
    "XGROUP CREATE stream a 0",
    "XREADGROUP GROUP a b COUNT 1 STREAMS stream >",
    "GEOADD geo 1 2 a 1 3 b",
    "PFADD hyperloglog a b",
];
const KEYS: &[&str] = &[
    "string",
    "hash",
    "list",
    "set",
    "sortedset",
    "stream",
    "geo",
    "hyperloglog",
    "word",
    "absent",
    "",
];
const PLAIN: &[&str] = &["0", "1", "1", "2", "3", "-1", "-2", "a", "b"];
#[rustfmt::skip]
const EXTREME: &[&str] = &[
    "9223372036854775807", "9223372036854775806", "-9223372036854775808", "-9223372036854775807",
    "9223372036854775808", "18446744073709551615", "4611686018427387904", "-4611686018427387904",
    "9223372036854775", "9007199254740993", "4294967295", "4294967296", "-4294967296", "2147483647",
    "-2147483648", "inf", "-inf", "nan", "1e308", "-1e308", "1e4932", "5e-324", "-0", "0.5", "1e19",
];
#[rustfmt::skip]
const ODD: &[&str] = &[
    "", " ", "\0", "\r\n+OK\r\n", "é\u{202e}", "0x10", "01", "1e", "(", "(1", "(inf", "(nan", "[",
    "[a", "(b", "-", "+", "*", "[^", "\\", "*a*a*a*a*b", "%s%n", "return {1,{err=''}}", "error()",
    "return redis.call(unpack(ARGV))", "\x1bLua", "default", "get",
];
/// Each `#` stands for a random argument.
#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "NX", "XX", "GT", "LT", "CH", "INCR", "GET", "KEEPTTL", "PERSIST", "EX #", "PX #", "EXAT #",
    "PXAT #", "COUNT #", "MATCH #", "TYPE #", "LIMIT #", "LIMIT # #", "REV", "BYSCORE", "BYLEX",
    "WITHSCORES", "WITHVALUES", "WEIGHTS # #", "AGGREGATE MIN", "RANK #", "MAXLEN #", "LEFT", "RIGHT",
    "BEFORE", "AFTER", "MIN", "MAX", "ASYNC", "AUTH # #", "SETNAME #", "ID #", "FILTERBY PATTERN #",
    "BIT", "BY #", "GET #", "ALPHA", "STORE #", "DB #", "REPLACE", "IDX", "MINID #", "IDLE #", "FORCE",
    "JUSTID", "FULL COUNT #", "ENTRIESREAD #", "ENTRIESADDED #", "RETRYCOUNT #", "WITHDIST", "ANY",
];
/// Calls whose syntax chance would seldom find. They get one argument replaced.
const EXAMPLES: &[&str] = &[
    "bitfield string OVERFLOW SAT INCRBY i64 1 1 SET u63 #1 1 GET i8 0",
    "bitop xor word string string",
    "blmove list list LEFT RIGHT 0",
    "blmpop 0 1 list LEFT COUNT 2",
    "bzmpop 0 1 sortedset MIN COUNT 2",
    "client setinfo lib-name a",
    "georadius geo 1 2 500 km WITHCOORD COUNT 2",
    "georadius_ro geo 1 2 500 km WITHHASH",
    "georadiusbymember geo a 500 km STOREDIST word",
    "georadiusbymember_ro geo a 500 km WITHDIST",
    "geosearch geo FROMLONLAT 1 2 BYBOX 500 500 km ASC",
    "geosearchstore word geo FROMMEMBER a BYRADIUS 500 km",
    "sort list BY * LIMIT 1 2 GET hash*->a ALPHA",
    "xadd stream MAXLEN ~ 1 LIMIT 1 * a b",
    "xautoclaim stream a c 0 0 COUNT 2",
    "xclaim stream a c 0 1 2 IDLE 1 RETRYCOUNT 1 LASTID 1 FORCE",
    "xgroup create stream b $ ENTRIESREAD 1",
    "xpending stream a IDLE 0 - + 2 b",
    "xread COUNT 1 BLOCK 1 STREAMS stream 0",
    "xreadgroup GROUP a b COUNT 1 STREAMS stream >",
    "xsetid stream 3 ENTRIESADDED 3 MAXDELETEDID 1",
    "xtrim stream MINID 2",
    "eval return{KEYS,ARGV} 1 string a",
    "eval_ro return{KEYS,ARGV} 1 string a",
    "hscan hash 0 MATCH * COUNT 2",
    "linsert list BEFORE a b",
    "lmove list list LEFT RIGHT",
    "lmpop 2 absent list LEFT COUNT 2",
    "lpos list a RANK -1 COUNT 2 MAXLEN 3",
    "sintercard 2 set set LIMIT 1",
    "zinter 2 sortedset set WEIGHTS 1 2 AGGREGATE SUM WITHSCORES",
    "zlexcount sortedset [a +",
    "zmpop 2 absent sortedset MAX COUNT 2",
    "zrandmember sortedset -2 WITHSCORES",
    "zrange sortedset +inf (0 BYSCORE REV LIMIT 1 2",
    "zrangebylex sortedset - (c LIMIT 1 2",
    "zrangestore hash sortedset 0 1 BYSCORE LIMIT 1 2",
    "zremrangebylex sortedset [a (c",
    "zrevrangebylex sortedset + [a LIMIT 1 2",
    "zunionstore list 2 sortedset set WEIGHTS 1 2",
];

type Call = Vec<String>;

fn words(text: &str) -> Call {
    text.split([' ', '|']).map(String::from).collect()
}

/// A row of COMMAND.
struct Command {
    name: String,
    arity: i64,
    first_key: i64,
    last_key: i64,
    /// The key that holds the type which it works on.
    own_key: &'static str,
    blocks: bool,
}

impl Command {
    /// The commands in a reply to COMMAND, and their subcommands.
    fn all(rows: &Value) -> Vec<Command> {
        let with_children = |row: &Value| {
            let row = row.items();
            let number = |place: usize| row[place].text().parse().expect("a number");
            let is = |category| row[6].items().contains(&Value::Text(format!("@{category}")));
            let command = Command {
                name: row[0].text().to_owned(),
                arity: number(1),
                first_key: number(3),
                last_key: number(4),
                own_key: KEYS.iter().find(|key| is(**key)).unwrap_or(&KEYS[0]),
                blocks: is("blocking"),
            };
            [command].into_iter().chain(Command::all(&row[9]))
        };
        rows.items().iter().flat_map(with_children).collect()
    }

    fn call(&self, random: &mut ChaCha8Rng) -> Call {
        let mut call = words(&self.name);
        let example = EXAMPLES.iter().map(|text| words(text)).find(|text| text.starts_with(&call));
        if let Some(mut example) = example.filter(|_| random.random()) {
            let place = random.random_range(1..example.len());
            example[place] = argument(random);
            return example;
        }
        let extra = if self.arity < 0 { random.random_range(-3..4).max(0) } else { 0 };
        let len = self.arity.abs() + extra;
        let keys = self.first_key..=self.last_key.rem_euclid(len);
        while let place = call.len() as i64
            && place < len
        {
            let (is_key, required) = (keys.contains(&place), place < self.arity.abs());
            match random.random_range(0..10) {
                0..7 if is_key => call.push(self.own_key.to_owned()),
                7..9 if is_key => call.push(pick(KEYS, random)),
                chance if chance < if required { 1 } else { 6 } => {
                    let option = words(&pick(OPTIONS, random)).into_iter();
                    call.extend(
                        option.map(|word| if word == "#" { argument(random) } else { word }),
                    );
                }
                _ => call.push(argument(random)),
            }
        }
        if random.random_ratio(1, 30) {
            call.truncate(random.random_range(1..=call.len()));
        }
        call
    }

    /// Calls on their own, inside MULTI, inside BEGIN or from scripts.
    fn pipeline(&self, round: usize, random: &mut ChaCha8Rng) -> Vec<Call> {
        let calls = (0..CALLS).map(|_| self.call(random));
        let between = |first, last, calls| [vec![words(first)], calls, vec![words(last)]].concat();
        let script = ["EVAL", "return redis.pcall(unpack(ARGV))", "0"].map(String::from);
        match round {
            0 => between("MULTI", "EXEC", calls.collect()),
            1 => between("BEGIN", "COMMIT", calls.collect()),
            2 => calls.map(|call| [&script[..], &call].concat()).collect(),
            // Nothing blocks inside BEGIN, so no time-out is waited for.
            _ if self.blocks => between("BEGIN", "ROLLBACK", calls.collect()),
            3 => between("HELLO 3", "HELLO 2", calls.collect()),
            _ => calls.collect(),
        }
    }
}

fn pick(from: &[&str], random: &mut ChaCha8Rng) -> String {
    (*from.choose(random).expect("a choice")).to_owned()
}

fn argument(random: &mut ChaCha8Rng) -> String {
    match random.random_range(0..100) {
        0..42 => pick(PLAIN, random),
        42..76 => pick(EXTREME, random),
        76..90 => pick(ODD, random),
        90..98 => pick(KEYS, random),
        _ => "9".repeat(MAX_KEY_BYTES + random.random_range(0..2)),
    }
}

/// Sends calls in one write, and returns their replies.
fn exchange(client: &mut Client, calls: &[Call]) -> std::io::Result<Vec<Vec<u8>>> {
    client.try_send_raw(&calls.iter().flat_map(|call| Client::encode(call)).collect::<Vec<_>>())?;
    calls.iter().map(|_| client.read()).collect()
}

#[test]
fn no_arguments_harm_the_connection_or_the_server() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let mut commands = Command::all(&Value::parse(&client.call(&["COMMAND"])));
    // These end the connection, or give other than one reply, whatever their arguments are.
    let is_apart = |name: &str| name.ends_with("subscribe") || ["quit", "monitor"].contains(&name);
    commands.retain(|command| !is_apart(&command.name));
    let setup: Vec<_> = SETUP.iter().map(|text| words(text)).collect();
    let probe = ["RESET", "SET probe alive", "GET probe"].map(words);

    for seed in fuzz_seeds() {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut never_accepted = Vec::new();
        for command in &commands {
            let mut accepted = false;
            for round in 0..PIPELINES {
                let calls = command.pipeline(round, random);
                let replies = exchange(client, &[&setup[..], &calls, &probe].concat());
                let replies = replies.unwrap_or_else(|error| panic!("{error} after {calls:?}"));
                let (before, rest) = replies.split_at(setup.len());
                let (during, after) = rest.split_at(calls.len());
                assert!(!before.iter().any(|reply| reply.starts_with(b"-")), "{before:?}");
                assert_eq!(after.concat(), b"+RESET\r\n+OK\r\n$5\r\nalive\r\n", "after {calls:?}");
                accepted |= calls.iter().zip(during).any(|(call, reply)| {
                    command.name.starts_with(&call[0])
                        && !reply.starts_with(b"-")
                        && reply != b"+QUEUED\r\n"
                });
            }
            never_accepted.extend((!accepted).then_some(&command.name));
        }
        // The arguments must get past the first checks, or little is tested.
        println!("never accepted: {never_accepted:?}");
        assert!(never_accepted.len() < commands.len() / 8);
    }
}

#[test]
fn no_time_out_harms_a_blocked_connection() {
    let server = Fixture::start();
    let (waiter, pusher) = (&mut server.connect(), &mut server.connect());
    for timeout in EXTREME.iter().chain(ODD) {
        waiter.send(&["BLPOP", "jobs", timeout]);
        // The first round trip lets the waiter block.
        run(pusher, "GET absent");
        run(pusher, "RPUSH jobs a");
        let reply = read(waiter);
        assert!(
            reply == "*2 $4 jobs $1 a" || reply == "*-1" || reply.starts_with("-ERR timeout"),
            "{reply}"
        );
        run(waiter, "DEL jobs");
    }
}
