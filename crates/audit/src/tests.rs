//! The audit against the simulator's own traces, whole and spoiled. The engine's are in `tacit-db`.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use crate::uniformity::UniformityTest;
use crate::*;

const INTERVAL: u64 = 10_000;

fn trace(records: u64, seed: u64) -> Vec<Line> {
    let shape = Shape {
        blocks: 4096,
        block_size: 128,
        period: 64,
        lag: 256,
        evictors: 2,
        base: 3,
        generation: 0,
        spread: 0,
        levels: vec![Level { shift: 2, slots: 500 }, Level { shift: 0, slots: 400 }],
        former: Vec::new(),
        pieces: 2,
        piece_room: 9000,
        piece_period: 300,
        has_pace: false,
    };
    let (open, objects, orphans) = Default::default();
    let unpacked = Some(Vec::new());
    let start = Start {
        shape,
        fence: 1,
        fences: 1,
        accesses: 0,
        evictions: 0,
        piece_due: 300,
        open,
        objects,
        orphans,
        unpacked,
        packs: Vec::new(),
    };
    let rung = Rung { read_batches: 2, read_batch: 20, write_batch: 10, interval: INTERVAL };
    simulate(&start, &Schedule { rungs: vec![rung], window: 1 }, records, seed).unwrap()
}

fn failures(lines: Vec<Line>) -> Vec<Check> {
    Audit::of(lines).unwrap().failures()
}

fn text(lines: &[Line]) -> String {
    lines.iter().map(|line| serde_json::to_string(line).unwrap() + "\n").collect()
}

fn audit_text(text: &[u8]) -> Result<Report, Error> {
    let mut audit = Audit::default();
    read_lines(text, |number, line| audit.take(number, line))?;
    audit.report()
}

#[test]
fn the_simulators_traces_pass() {
    for seed in 0..20 {
        let report = Audit::of(trace(400, seed)).unwrap();
        let skipped = report.findings.iter().filter(|one| one.verdict != Verdict::Pass);
        assert_eq!(skipped.map(|one| one.check).collect::<Vec<_>>(), [Check::Replay], "{report}");
    }
}

#[test]
fn no_request_can_be_changed_or_left_out() {
    let lines = trace(300, 1);
    for (index, line) in lines.iter().enumerate().take(500) {
        let Event::Request(request) = &line.event else { continue };
        let mut without = lines.clone();
        without.remove(index);
        assert_eq!(failures(without), [Check::Shape], "without {request}");
        let mut changed = request.clone();
        match &mut changed {
            Request::Create(_, size) | Request::Append(_, size) => *size += 1,
            Request::Trim(end) => *end += 1,
            Request::Get(names) | Request::Delete(names) => names[0].insert(7, '1'),
            Request::Ranges(batch) if !batch.is_empty() => batch[0].offsets[0] += 1,
            _ => continue,
        }
        let mut with = lines.clone();
        with[index].event = Event::Request(changed);
        assert_eq!(failures(with), [Check::Shape], "with another {request}");
    }
}

#[test]
fn an_opening_may_read_unlisted_buckets_only_in_the_order_of_their_names() {
    let failures_after = |names: [&str; 2]| {
        let mut lines = trace(50, 1);
        let gets = names.map(|name| Request::Get(vec![format!("bucket/{name}")]));
        let requests = [Request::List("piece".into())].into_iter().chain(gets);
        let at = lines[0].at;
        lines.splice(1..1, requests.map(|it| Line { at, event: Event::Request(it) }));
        failures(lines)
    };
    assert_eq!(failures_after(["1", "2"]), []);
    assert_eq!(failures_after(["2", "1"]), [Check::Shape]);
}

#[test]
fn a_smaller_batch_or_a_repeated_slot_fails() {
    let mut lines = trace(50, 1);
    let mut batches = lines.iter_mut().rev().filter_map(|line| match &mut line.event {
        Event::Request(Request::Ranges(batch)) => Some(batch),
        _ => None,
    });
    let root = batches.next().unwrap().iter_mut().find(|ranges| ranges.offsets.len() > 1).unwrap();
    root.offsets[1] = root.offsets[0];
    assert_eq!(failures(lines), [Check::NoRepeats]);

    let mut lines = trace(50, 1);
    let Event::Cue(Cue::Record(counts)) = &mut lines[3].event else { panic!("a record is first") };
    counts.batch.reads -= 1;
    assert_eq!(failures(lines), [Check::Shape]);
}

#[test]
fn nothing_more_can_be_sent_often_and_no_batch_can_be_left_out() {
    let lines = trace(100, 1);
    let is_append = |line: &Line| matches!(line.event, Event::Request(Request::Append(..)));
    let extras: [fn(&Line) -> Event; 2] =
        [|append| append.event.clone(), |_| Event::Request(Request::List("hold".into()))];
    for extra in extras {
        let with_extras = lines.iter().flat_map(|line| {
            let added = [extra(line), Event::Answer].map(|event| Line { at: line.at, event });
            let added = std::iter::repeat_n(added, if is_append(line) { 3 } else { 0 });
            [line.clone()].into_iter().chain(added.flatten())
        });
        assert_eq!(failures(with_extras.collect()), [Check::Shape]);
    }

    let mut idle = lines[..3].to_vec();
    let shape = |line: &Line| {
        if let Event::Start(start) = &line.event { Some(start.shape.clone()) } else { None }
    };
    for record in [2, 3] {
        let at = (record - 1) * INTERVAL;
        let counts = Counts { tick: Some((at, 0)), ..Counts::default() };
        let append = Request::Append(
            record,
            shape(&lines[1]).unwrap().record_bytes(BatchSize::default(), counts, false, &[]),
        );
        let events = [
            Event::Cue(Cue::Record(counts)),
            Event::Request(append),
            Event::Answer,
            Event::Cue(Cue::Durable),
        ];
        idle.extend(events.map(|event| Line { at, event }));
        assert_eq!(failures(idle.clone()).is_empty(), record == 2);
    }
}

#[test]
fn a_stall_before_the_reads_is_not_blamed_on_the_store() {
    let mut lines = trace(10, 1);
    let last = lines.iter().rposition(|line| line.event == Event::Cue(Cue::Durable)).unwrap();
    lines[last..].iter_mut().for_each(|line| line.at += 600_000);
    assert_eq!(failures(lines), [Check::Timing]);
}

#[test]
fn timing_excuses_a_hiccup_and_nothing_more() {
    let delayed = |every: usize, delay: i64| {
        let mut lines = trace(100, 1);
        let is_append =
            |line: &&mut Line| matches!(line.event, Event::Request(Request::Append(..)));
        let appends = lines.iter_mut().filter(is_append).step_by(every);
        appends.for_each(|line| line.at = line.at.saturating_add_signed(delay));
        failures(lines)
    };
    assert_eq!((delayed(1, 5000), delayed(50, 100_000)), (vec![], vec![]));
    for (every, delay) in [(1, 30_000), (100, 600_000), (100, -1)] {
        assert_eq!(delayed(every, delay), [Check::Timing], "{every} {delay}");
    }
}

#[test]
fn a_test_rejects_uniform_cells_no_more_often_than_villes_bound() {
    let mut rng = ChaCha20Rng::seed_from_u64(1);
    let mut best = |skew: f64, draws| {
        let mut test = UniformityTest::new(8);
        for _ in 0..draws {
            test.score_and_learn(if rng.random_bool(skew) { 0 } else { rng.random_range(0..8) });
            test.rejects();
        }
        test.best
    };
    let lucky = (0..2000).filter(|_| best(0.0, 200) >= 10.0).count();
    assert!((1..=200).contains(&lucky), "{lucky}");
    assert!(best(0.02, 40_000) > 1e10, "a skew of 2% goes unseen");
}

#[test]
fn a_file_from_windows_reads_the_same_and_a_damaged_one_names_the_cause() {
    let whole = text(&trace(20, 1));
    let windows = format!("\u{feff}{}\r\n", whole.replace('\n', "\r\n"));
    let shown = |text: &str| audit_text(text.as_bytes()).unwrap().to_string();
    assert_eq!(shown(&windows), shown(&whole));
    for (damaged, cause) in [
        ("", "it is empty"),
        (&whole[..whole.len() - 5], "is cut short"),
        ("name,age\n", "line 1 is not JSON"),
        ("{\"time\":1}", "line 1 is not an event"),
        (whole.split_once('\n').unwrap().1, "line 1 is not how a trace starts"),
        (&whole.replace("\"open\":1", "\"open\":2"), "another version"),
        (&whole.replace("\"base\":3", "\"base\":0"), "line 2 describes an impossible store"),
        (&whole.replace("\"window\":1", "\"window\":0"), "line 3 describes an impossible pace"),
        (&whole.repeat(2), "another store"),
    ] {
        let error = audit_text(damaged.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn no_number_in_a_trace_causes_a_panic() {
    let (whole, mut rng) = (text(&trace(30, 1)), ChaCha20Rng::seed_from_u64(1));
    let is_digit = |at: usize| whole.as_bytes()[at].is_ascii_digit();
    let starts: Vec<_> = (1..whole.len()).filter(|&at| is_digit(at) && !is_digit(at - 1)).collect();
    let mut noticed = 0;
    for round in 0..3000 {
        // The parameters come first, and matter most.
        let among = if round % 2 == 0 { 40 } else { starts.len() as u32 };
        let start = starts[rng.random_range(0..among) as usize];
        let end = (start..).find(|&at| !is_digit(at)).unwrap();
        let number = u64::MAX.checked_shr(rng.random_range(0..17) * 4).unwrap_or(0);
        let damaged = format!("{}{number}{}", &whole[..start], &whole[end..]);
        noticed += usize::from(
            !audit_text(damaged.as_bytes()).is_ok_and(|report| report.failures().is_empty()),
        );
    }
    assert!(noticed > 1500, "{noticed}");
}

#[test]
fn a_fuzzed_trace_gets_a_report_or_a_one_line_error() {
    tacit_harness::fuzz(&[text(&trace(12, 1))], 2000, |bytes| {
        assert!(audit_text(bytes).err().is_none_or(|error| !error.to_string().contains('\n')));
    });
}
