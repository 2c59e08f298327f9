use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Dependency::{ReadWrite, RealTime, WriteRead, WriteWrite};
use super::*;

/// Checks a history in shorthand.
///
/// `|` parts transactions that overlap, and `;` ends all those before it. A leading `!` is an
/// abort and `?` an unknown outcome. `x=1` writes, `x=` deletes, `x:1` and `x:` read, `x*` sees that
/// it exists, `l+1` appends, `l[1,2]` reads a list, `l#2` its length, and `a-c{a1,b2}` scans.
fn verdict(text: &str) -> Result<usize, Anomaly> {
    let mut history = Vec::new();
    for (time, group) in (0..).zip(text.split(';')) {
        for text in group.split('|').map(str::trim) {
            let outcome = match text.chars().next() {
                Some('!') => Outcome::Aborted,
                Some('?') => Outcome::Unknown,
                _ => Outcome::Committed,
            };
            let ops = text.trim_start_matches(['!', '?']).split(' ').map(op).collect();
            history.push(Transaction { start: time, end: time, outcome, ops });
        }
    }
    check(&history)
}

fn op(text: &str) -> Op {
    let (key, rest) = (text[..1].to_owned(), &text[2..]);
    let items = |text: &str| {
        text[..text.len() - 1].split_terminator(',').map(String::from).collect::<Vec<_>>()
    };
    match &text[1..2] {
        "=" => Op::Write(key, rest.parse().ok()),
        ":" => Op::Read(key, rest.parse().ok()),
        "*" => Op::Exists(key),
        "#" => Op::Length(key, rest.parse().unwrap()),
        "+" => Op::Append(key, rest.parse().unwrap()),
        "[" => Op::List(key, items(rest).iter().map(|item| item.parse().unwrap()).collect()),
        _ => {
            let entry = |item: &String| (item[..1].to_owned(), item[1..].parse().unwrap());
            let found = items(&rest[2..]).iter().map(entry).collect();
            Op::Scan { min: key, max: rest[..1].to_owned(), found }
        }
    }
}

/// Checks that a history has a cycle of exactly these dependencies.
#[track_caller]
fn assert_cycle(text: &str, expected: &[Dependency]) {
    let Err(Anomaly::Cycle(cycle)) = verdict(text) else { panic!("{:?}", verdict(text)) };
    let found: Vec<_> = cycle.iter().map(|&(_, dependency)| dependency).collect();
    let rotated = found.len() == expected.len()
        && found.repeat(2).windows(found.len()).any(|window| window == expected);
    assert!(rotated, "{cycle:?}");
}

#[test]
fn good_histories_pass() {
    for text in [
        "x: x=1 x:1; x:1 x=2; x:2 x= x:; x:",
        "l[1,2] | l[1] l+2 l[1,2] | l+1 | l[]; l[1,2]",
        "x=1 | x=2 | x:1 | x:2 | x:; x:1",
        "a-c{} | b=1 | a-c{b1} | b= | d=2; a-c{} a=3 a-d{a3,d2}",
        "x=1; x=; x=2; x= | x: | x:2; x:",
        // An aborted transaction's reads are provisional, and its writes are gone.
        "x=1 l+1; !x:7 l[] x=2 l+2; x:1 l[1]",
    ] {
        assert_eq!(verdict(text), Ok(0), "{text}");
    }
}

#[test]
fn a_lost_update_is_rejected() {
    assert_cycle("x=1; x:1 x=2 | x:1 x=3", &[ReadWrite, ReadWrite]);
    assert_cycle("l[] l+1 | l[] l+2; l[1,2]", &[WriteWrite, ReadWrite]);
    assert_eq!(verdict("l+1 | l+2 | l[1] | l[2]"), Err(Anomaly::Fork(3, "l".into())));
}

#[test]
fn write_skew_is_rejected() {
    assert_cycle("x=1 y=2; x:1 y:2 x=3 | x:1 y:2 y=4", &[ReadWrite, ReadWrite]);
    assert_cycle("l[] m+1 | m[] l+2", &[ReadWrite, ReadWrite]);
}

#[test]
fn a_phantom_is_rejected() {
    assert_cycle("a-c{} a=1 | a-c{} b=2", &[ReadWrite, ReadWrite]);
    assert_cycle("a-c{} a-c{b1} | b=1", &[ReadWrite, WriteRead]);
    assert_eq!(verdict("a-c{} d=1 | a-c{} e=2"), Ok(0));
    // Each deletes a row, having seen that the other remains.
    assert_cycle("a=1 b=2; a-c{a1,b2} a= | a-c{a1,b2} b=", &[ReadWrite, ReadWrite]);
    // A row moves, and the scan finds it in neither place.
    assert!(matches!(verdict("a=1; a= b=2 | a-c{}"), Err(Anomaly::Cycle(_))));
}

#[test]
fn a_read_of_aborted_data_is_rejected() {
    for text in ["!x=1 | x:1", "!x+1 | x[1]", "!x=1 | a-z{x1}"] {
        assert_eq!(verdict(text), Err(Anomaly::AbortedRead(1, "x".into())), "{text}");
    }
    assert_cycle("x=1; !x= | x:", &[RealTime, ReadWrite]);
}

#[test]
fn a_read_of_an_intermediate_value_is_rejected() {
    for text in ["x=1 x=2 | x:1", "x=1 x= | a-z{x1}", "x+1 x+2 | x[1]", "x+1 x+2 | x[1,3,2] | x+3"]
    {
        assert_eq!(verdict(text), Err(Anomaly::IntermediateRead(1, "x".into())), "{text}");
    }
    assert_cycle("x=1; x= x=2 | x:", &[RealTime, ReadWrite]);
}

#[test]
fn a_lost_commit_is_rejected() {
    for text in
        ["x=1; x:", "l+1; l[]", "l+1; l+2; l[1]", "b=1; a-c{}", "x=1; x=2; x:1", "x=1; x=; x:1"]
    {
        assert_cycle(text, &[RealTime, ReadWrite]);
    }
    assert_cycle("l+1; l+2; l[2]", &[RealTime, WriteWrite]);
}

#[test]
fn circular_information_flow_and_a_long_fork_are_rejected() {
    assert_cycle("x=1 y:2 | y=2 x:1", &[WriteRead, WriteRead]);
    assert_cycle("l+1 m+1 | l+2 m+2 | l[1,2] m[2,1]", &[WriteWrite, WriteWrite]);
    assert_cycle("x=1 | y=2 | x:1 y: | x: y:2", &[WriteRead, ReadWrite, WriteRead, ReadWrite]);
}

#[test]
fn an_unknown_commit_takes_effect_whole_or_not_at_all() {
    assert_eq!(verdict("?x=1 l+1; x:1 l[1]"), Ok(1));
    assert_eq!(verdict("?x=1 l+1; x: l[]"), Ok(0));
    assert_eq!(verdict("x=1; ?x=; x:"), Ok(0));
    assert_eq!(verdict("?x=1; ?x:1 y=2; y:2"), Ok(2));
    assert_cycle("?x=1 l+1 | x:1 l[]", &[WriteRead, ReadWrite]);
    assert_cycle("?x=1; x:; x:1", &[RealTime, ReadWrite]);
    assert_eq!(verdict("!x=1 | ?x:1 y=2; y:2"), Err(Anomaly::AbortedRead(1, "x".into())));
}

#[test]
fn invented_values_and_forgotten_own_writes_are_rejected() {
    for text in ["x=1; x:2", "x+1; x[1,1]", "x=1; a-c{x1}", "x=1; a-z{x1,x1}"] {
        assert_eq!(verdict(text), Err(Anomaly::Garbage(1, "x".into())), "{text}");
    }
    for text in ["x=1 x:", "x=1 a-z{}", "x+1 x[]", "x:1 x=1"] {
        assert_eq!(verdict(text), Err(Anomaly::Internal(0, "x".into())), "{text}");
    }
}

#[test]
fn existence_and_lengths_count_as_reads() {
    assert_eq!(verdict("x=1 x* l+1 l#1; x* x= l#1 | x=2; x* l[1]"), Ok(0));
    assert_eq!(verdict("!x=1 | x*"), Err(Anomaly::Garbage(1, "x".into())));
    assert_cycle("x=1; x* x= | x* x=", &[ReadWrite, ReadWrite]);
    assert_cycle("l+1; l#0; l[1]", &[RealTime, ReadWrite]);
    assert_eq!(verdict("l+1 l#1 | l+2 l#1; l[1,2]"), Err(Anomaly::Internal(1, "l".into())));
}

#[test]
fn a_history_that_only_a_search_can_refute_is_rejected() {
    // Either order of x's writers, with either order of y's, makes a cycle through their readers.
    let writers = "x=1 a=1 | x=2 b=1 | y=1 c=1 | y=2 d=1";
    let readers = "x:1 c:1 d:1 | x:2 c:1 d:1 | y:1 a:1 b:1 | y:2 a:1";
    assert_eq!(verdict(&format!("{writers} | {readers}")), Ok(0));
    assert_eq!(verdict(&format!("{writers} | {readers} b:1")), Err(Anomaly::NoOrder));
}

/// A database that runs one operation at a time.
#[derive(Clone, Default)]
struct Model {
    registers: BTreeMap<String, u64>,
    lists: BTreeMap<String, Vec<u64>>,
}

impl Model {
    /// Returns the operation with what it saw here.
    fn run(&mut self, op: &Op) -> Op {
        let mut op = op.clone();
        match &mut op {
            Op::Write(key, Some(value)) => _ = self.registers.insert(key.clone(), *value),
            Op::Write(key, None) => _ = self.registers.remove(key),
            Op::Append(key, element) => self.lists.entry(key.clone()).or_default().push(*element),
            Op::Read(key, value) => *value = self.registers.get(key).copied(),
            Op::Exists(key) if self.registers.contains_key(key) => {}
            Op::Exists(key) => return Op::Read(key.clone(), None),
            Op::Length(key, len) => *len = self.lists.get(key).map_or(0, Vec::len),
            Op::List(key, list) => *list = self.lists.get(key).cloned().unwrap_or_default(),
            Op::Scan { min, max, found } => {
                let range = self.registers.range(min.clone()..=max.clone());
                *found = range.map(|(key, value)| (key.clone(), *value)).collect();
            }
        }
        op
    }

    /// Tries every order of `left` that real time allows.
    fn explains(&self, left: &[&Transaction]) -> bool {
        let first = |place| {
            let (mut model, mut rest) = (self.clone(), left.to_vec());
            let next = rest.remove(place);
            rest.iter().all(|other| other.end >= next.start)
                && next.ops.iter().all(|op| model.run(op) == *op)
                && model.explains(&rest)
        };
        left.is_empty() || (0..left.len()).any(first)
    }
}

/// Transactions that run in turn, of which a share `stale` read an old snapshot.
fn random_history(random: &mut ChaCha8Rng, count: u64, stale: f64) -> Vec<Transaction> {
    let (mut states, mut history) = (vec![Model::default()], Vec::new());
    for now in 0..count {
        let mut state = states[states.len() - 1].clone();
        let old = random.random_bool(stale).then(|| random.random_range(0..states.len()));
        let mut snapshot = old.map_or(&state, |old| &states[old]).clone();
        let ops = (0..random.random_range(1..5)).map(|step| {
            let (key, value) = (["a", "b", "c"][random.random_range(0..3)], now * 10 + step);
            let op = op(&match random.random_range(0..10) {
                0 | 1 => format!("{key}={value}"),
                2 => format!("{key}="),
                3 | 4 => format!("{key}:"),
                5 => format!("{key}-c{{}}"),
                6 => format!("l+{value}"),
                7 => format!("{key}*"),
                8 => "l#0".to_owned(),
                _ => "l[]".to_owned(),
            });
            state.run(&op);
            snapshot.run(&op)
        });
        let ops = ops.collect();
        let (start, end) =
            (now.saturating_sub(random.random_range(0..5)), now + random.random_range(0..5));
        history.push(Transaction { start, end, outcome: Outcome::Committed, ops });
        states.push(state);
    }
    // A length means something only if the whole list is read too.
    let ops = vec![states.pop().unwrap().run(&op("l[]"))];
    history.push(Transaction {
        start: 2 * count,
        end: 2 * count,
        outcome: Outcome::Committed,
        ops,
    });
    history.shuffle(random);
    history
}

#[test]
fn the_verdict_is_that_of_trying_every_order() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut good = 0;
    for _ in 0..4000 {
        let history = random_history(&mut random, 7, 0.8);
        let expected = Model::default().explains(&history.iter().collect::<Vec<_>>());
        assert_eq!(check(&history).is_ok(), expected, "{history:#?}");
        good += usize::from(expected);
    }
    assert!((1000..3000).contains(&good), "{good} of the histories are good");
}

#[test]
fn long_serial_histories_pass() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for _ in 0..10 {
        assert_eq!(check(&random_history(&mut random, 300, 0.0)), Ok(0));
    }
}
