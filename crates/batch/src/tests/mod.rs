use std::collections::HashMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_oblivious::{Lane, Rows};

use crate::clear::{self, Action, Response};
use crate::{
    Admission, Backlog, Client, Count, Deferral, Epoch, Error, Head, Intake, Pipeline, Rights,
    Router, Shape, Table, bound,
};

mod commands;

const ADMIN: Rights = Rights { reads: true, writes: true, administers: true, has_grants: false };
type Calls<'a> = [(u32, Action<'a>)];
type Answer = Response<Vec<u8>>;

fn bytes(rows: &Rows) -> Vec<u8> {
    let mut bytes = Vec::new();
    rows.declassify(0..rows.len(), &mut bytes);
    bytes
}

fn found(value: &[u8]) -> Answer {
    Response::Found(value.to_vec())
}

/// A balancer and its shards, each with a log.
struct Cluster {
    records: u64,
    shape: Shape,
    router: Router,
    tables: Vec<Table>,
    logs: Vec<Vec<(Vec<u8>, Vec<u8>)>>,
}

impl Cluster {
    /// Has `bins` in each shard, however few the records are.
    fn new(records: usize, shards: usize, bins: usize) -> Self {
        let shape = Shape::new(records, 40, shards);
        let shape = Shape { bins, bin_rows: bound(shape.capacity, bins), ..shape };
        let tables = (0..shards).map(|shard| Table::empty(shape, shard)).collect();
        let router = Router::new(&[1; 32], &[2; 32]);
        Self { records: records as u64, shape, router, tables, logs: vec![Vec::new(); shards] }
    }

    fn round(&mut self, frames: Rows) -> Rows {
        if frames.is_empty() {
            return frames;
        }
        let (epoch, batches) = Epoch::new(frames, self.shape.shards).unwrap();
        let (size, mut responses) = (epoch.batch_size(), Rows::zeroed(self.shape.width, 0));
        for (shard, table) in self.tables.iter_mut().enumerate() {
            let mut batch = Rows::zeroed(self.shape.width, 0);
            batch.extend(batches.slice(shard * size..(shard + 1) * size));
            let answers = table.answer(batch.clone()).unwrap();
            self.logs[shard].push((bytes(&batch), bytes(&answers)));
            responses.extend(answers.slice(0..size));
        }
        epoch.finish(responses)
    }

    fn raw(&mut self, bundles: &[(&str, Rights, Vec<u8>)]) -> Vec<u8> {
        let mut intake = Intake::new(self.shape.width, 0);
        for (name, rights, frames) in bundles {
            let client = Client { tag: clear::tag(name.as_bytes()), rights: *rights };
            intake.add(&self.router, client, frames).unwrap();
        }
        let grants = self.round(intake.lookups(&self.router));
        let mut frames = intake.authorize(&grants);
        let admission = Admission::new(&mut frames, self.room());
        let mut replies = self.round(frames);
        admission.finish(&mut replies, self.room());
        bytes(&replies)
    }

    fn room(&self) -> Count {
        let reported = |table: &Table| Count::from_bytes(&table.records().to_bytes()).unwrap();
        Count::room(self.records, self.tables.iter().map(reported))
    }

    fn frames(&self, calls: &[(u32, Action)]) -> Vec<u8> {
        let mut frames = Vec::new();
        for (key, action) in calls {
            clear::write_frame(&mut frames, self.shape.width, &key.to_le_bytes(), *action);
        }
        frames
    }

    fn epoch(&mut self, bundles: &[(&str, Rights, &Calls)]) -> Vec<Answer> {
        let encode = |&(name, rights, calls): &(_, _, _)| (name, rights, self.frames(calls));
        let replies = self.raw(&bundles.iter().map(encode).collect::<Vec<_>>());
        let own = |row| clear::read_reply(row).map(<[u8]>::to_vec);
        replies.chunks(self.shape.row_bytes()).map(own).collect()
    }

    fn run(&mut self, calls: &[(u32, Action)]) -> Vec<Answer> {
        self.epoch(&[("admin", ADMIN, calls)])
    }

    /// Replays each log, with a pass after every `run` batches, and compares every byte.
    fn check_replay(&self, run: usize) {
        let contents =
            |table: &Table| Vec::from_iter(table.clone().into_bins().iter().map(|bin| bytes(bin)));
        for (shard, log) in self.logs.iter().enumerate() {
            let (mut table, mut backlog) =
                (Table::empty(self.shape, shard), Backlog::new(&self.shape));
            for batches in log.chunks(run) {
                batches.iter().for_each(|(batch, answers)| backlog.add(batch, answers).unwrap());
                backlog.apply(&mut table).unwrap();
            }
            assert!(contents(&table) == contents(&self.tables[shard]));
            let records =
                table.clone().into_bins().iter().flat_map(|bin| clear::records(bin)).count();
            assert_eq!([table.records().0, self.tables[shard].records().0], [records as u64; 2]);
        }
    }
}

#[test]
fn frames_act_in_order_of_arrival_as_on_a_map() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (keys, shards, bins) in [(1, 1, 1), (5, 3, 2), (300, 1, 1), (2000, 2, 1), (2000, 3, 5)] {
        let (mut cluster, mut model) = (Cluster::new(keys as usize, shards, bins), HashMap::new());
        for len in [1, 2, 900, 3, 64, 1, 2500, 17, 400, 1] {
            let values: Vec<Vec<u8>> =
                (0..len).map(|_| vec![rng.random(); rng.random_range(0..=40)]).collect();
            let mut call = |value| {
                let actions = [Action::Get, Action::Set(value), Action::Set(value), Action::Delete];
                (rng.random_range(0..keys), actions[rng.random_range(0..4)])
            };
            let calls: Vec<_> = values.iter().map(|value| call(value)).collect();
            let expect = |&(key, action): &(u32, Action)| match action {
                Action::Set(value) => {
                    model.insert(key, value.to_vec());
                    Response::Done
                }
                Action::Delete => model.remove(&key).map_or(Response::Done, |_| found(b"")),
                _ => model.get(&key).map_or(Response::Done, |value| found(value)),
            };
            assert_eq!(cluster.run(&calls), calls.iter().map(expect).collect::<Vec<_>>());
        }
        [1, 3, 100].into_iter().for_each(|run| cluster.check_replay(run));
    }
}

#[test]
fn inserts_are_admitted_by_arrival_against_the_room_at_the_start() {
    let mut cluster = Cluster::new(1000, 1, 4);
    let sets =
        |keys: std::ops::Range<u32>| Vec::from_iter(keys.map(|key| (key, Action::Set(b"v"))));
    cluster.run(&sets(0..600));
    // Overwrites take no room, and a delete makes none until the next batch.
    let mut calls = vec![(0, Action::Delete)];
    calls.extend(sets(1..3000));
    let answers = cluster.run(&calls);
    assert!(answers[1..1000].iter().all(|answer| *answer == Response::Done));
    assert!(answers[1000..].iter().all(|answer| *answer == Response::Full));

    let (set, get) = (Action::Set(b"w"), Action::Get);
    assert_eq!(
        cluster.run(&[(5000, set), (6000, set), (6000, get), (5000, get), (1, set), (1000, get)]),
        [
            Response::Done,
            Response::Full,
            Response::Done,
            found(b"w"),
            Response::Done,
            Response::Done
        ]
    );
    // A replay must not count a delete's room as missing, nor admit what was refused.
    [1, 2, 100].into_iter().for_each(|run| cluster.check_replay(run));
}

#[test]
fn a_full_table_can_be_emptied_and_filled_in_single_batches() {
    let mut cluster = Cluster::new(64, 1, 1);
    for start in [0, 100] {
        let all = |action| Vec::from_iter((start..start + 64).map(|key| (key, action)));
        assert_eq!(cluster.run(&all(Action::Set(b"v"))), vec![Response::Done; 64]);
        assert_eq!(cluster.run(&all(Action::Get)), vec![found(b"v"); 64]);
        assert_eq!(cluster.run(&all(Action::Delete)), vec![found(b""); 64]);
    }
    let bins = cluster.tables[0].clone().into_bins();
    assert!(
        bytes(&bins[0]) == bytes(&Table::empty(cluster.shape, 0).into_bins()[0]),
        "no trace stays"
    );
}

#[test]
fn a_full_table_replays_inserts_that_took_the_room_of_deletes() {
    let mut cluster = Cluster::new(3, 1, 1);
    cluster.run(&[0, 1, 2].map(|key| (key, Action::Set(b"first"))));
    for key in 0..20 {
        cluster.run(&[(key, Action::Delete)]);
        assert_eq!(cluster.run(&[(key + 3, Action::Set(b"later"))]), [Response::Done]);
    }
    (1..=12).for_each(|run| cluster.check_replay(run));
}

#[test]
fn a_client_does_only_what_its_rights_and_grants_allow() {
    let mut cluster = Cluster::new(100, 2, 1);
    let grant = |client: &'static str, read, write| Action::Grant {
        client: client.as_bytes(),
        read,
        write,
    };
    let (get, mine) = (Action::Get, Action::Set(b"mine"));
    cluster.run(&[1, 2, 3].map(|key| (key, Action::Set(b"theirs"))));
    cluster.run(&[
        (1, grant("app", true, false)),
        (2, grant("app", false, true)),
        (3, grant("other", true, true)),
    ]);

    let (app, reader) = (
        Rights { has_grants: true, ..Rights::default() },
        Rights { reads: true, ..Rights::default() },
    );
    let answers = cluster.epoch(&[
        ("reader", reader, &[(1, mine), (1, Action::Delete), (3, get)]),
        ("app", app, &[(1, mine), (1, get), (2, mine), (2, get), (3, get), (4, get)]),
        ("other", app, &[(3, grant("app", true, true)), (1, get), (3, mine)]),
        ("admin", ADMIN, &[(1, get), (2, get), (3, get)]),
    ]);
    let (denied, theirs) = (|| Response::Denied, || found(b"theirs"));
    assert_eq!(answers[..3], [denied(), denied(), theirs()]);
    assert_eq!(answers[3..9], [denied(), theirs(), Response::Done, denied(), denied(), denied()]);
    assert_eq!(
        answers[9..],
        [denied(), denied(), Response::Done, theirs(), found(b"mine"), found(b"mine")]
    );

    assert_eq!(cluster.run(&[(1, grant("app", false, false))]), [found(b"")]);
    assert_eq!(cluster.epoch(&[("app", app, &[(1, get)])]), [denied()]);
}

#[test]
fn a_reply_holds_nothing_but_its_own_answer() {
    let mut cluster = Cluster::new(100, 2, 1);
    cluster.run(&[(1, Action::Set(b"secret")), (2, Action::Set(b"secret"))]);
    let writes = cluster.frames(&[(1, Action::Set(b"x")), (2, Action::Delete), (2, Action::Get)]);
    let read = cluster.frames(&[(1, Action::Get)]);
    let replies = cluster.raw(&[("admin", ADMIN, writes), ("nobody", Rights::default(), read)]);
    for (reply, control) in
        replies.chunks(cluster.shape.row_bytes()).zip([0, Head::FOUND, 0, Head::DENIED])
    {
        let expected =
            [Head { control, ..Head::default() }.lane(), Lane::default(), Lane::default()];
        assert_eq!(reply, Lane::bytes(&expected));
    }
}

#[test]
fn random_frames_do_no_harm_to_other_keys() {
    let (mut rng, mut cluster) = (ChaCha8Rng::seed_from_u64(2), Cluster::new(5000, 2, 2));
    cluster.run(&[(1, Action::Set(b"kept"))]);
    let noise: Vec<u8> = (0..1000 * cluster.shape.row_bytes()).map(|_| rng.random()).collect();
    let reads = noise
        .chunks(cluster.shape.row_bytes())
        .flat_map(|row| [&row[..24], &[0; 72]].concat())
        .collect();
    cluster.raw(&[("admin", ADMIN, noise)]);
    let replies = cluster.raw(&[("admin", ADMIN, reads)]);
    let told = replies.chunks(cluster.shape.row_bytes()).map(clear::read_reply);
    assert!(told.filter(|told| matches!(told, Response::Found(_))).count() > 100);
    assert_eq!(cluster.run(&[(1, Action::Get)]), [found(b"kept")]);
}

fn with_ids(shape: &Shape, ids: impl Iterator<Item = u64>, control: u64) -> Rows {
    let mut rows = Rows::zeroed(shape.width, 0);
    ids.for_each(|id| rows.resize(rows.len() + 1, Head { id: [id, 0], len: 0, control }.lane()));
    rows
}

#[test]
fn ids_that_were_chosen_to_collide_are_refused_and_change_nothing() {
    let Cluster { shape, mut tables, .. } = Cluster::new(4000, 2, 4);
    assert_eq!(Epoch::new(with_ids(&shape, 0..1000, 0), 2).err(), Some(Error::Overflow));
    assert_eq!(tables[0].answer(with_ids(&shape, 0..1000, 0)).err(), Some(Error::Overflow));
    let (rows, table) = (shape.bin_rows as u64, &mut tables[0]);
    for start in (0..rows).step_by(50) {
        table.answer(with_ids(&shape, start..rows.min(start + 50), Head::SET)).unwrap();
    }
    assert_eq!(table.answer(with_ids(&shape, rows..=rows, Head::SET)).err(), Some(Error::Overflow));
    assert_eq!(clear::records(&table.clone().into_bins()[0]).count(), shape.bin_rows);
}

#[test]
fn a_shard_refuses_a_batch_that_no_balancer_made_for_it() {
    let Cluster { shape, mut tables, .. } = Cluster::new(100, 2, 1);
    for (ids, control) in
        [(&[2, 1][..], 0), (&[1, 1], 0), (&[1 << 63], 0), (&[], 0), (&[1], Head::FOUND)]
    {
        let batch = with_ids(&shape, ids.iter().copied(), control);
        assert_eq!(tables[0].answer(batch).err(), Some(Error::Malformed));
    }
}
