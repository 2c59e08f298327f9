//! A command that is refused changes nothing.

use super::*;
use crate::clear::Action::{Delete, Get, Set};
use crate::clear::Response::{Denied, Done, Full};

const APP: Rights = Rights { reads: false, writes: false, administers: false, has_grants: true };

impl Cluster {
    fn pipeline(&self, deferral: Deferral, commands: &[&Calls]) -> Pipeline {
        let mut pipeline = Pipeline::new(self.shape.width, deferral, 0);
        for calls in commands {
            let keys: Vec<_> = calls.iter().map(|(key, _)| key.to_le_bytes()).collect();
            pipeline.add(keys.iter().zip(*calls).map(|(key, (_, action))| (&key[..], *action)));
        }
        pipeline
    }

    /// Runs pipelines side by side until each has its answers, and counts the epochs.
    fn side_by_side(
        &mut self,
        rights: Rights,
        mut pipelines: Vec<Pipeline>,
    ) -> (Vec<Vec<Answer>>, usize) {
        let mut waiting: Vec<_> = pipelines.iter_mut().map(Pipeline::start).enumerate().collect();
        let (mut answers, mut epochs) = (vec![Vec::new(); pipelines.len()], 0);
        while !waiting.is_empty() {
            let bundles = waiting.iter().map(|(_, frames)| ("app", rights, frames.clone()));
            let all = self.raw(&bundles.collect::<Vec<_>>());
            let mut rest = &all[..];
            waiting.retain_mut(|(at, frames)| {
                let replies = rest.split_off(..frames.len()).unwrap();
                let responses = pipelines[*at].responses(replies).into_iter();
                answers[*at] = responses.map(|it| it.map(<[u8]>::to_vec)).collect();
                pipelines[*at].revise(replies).map(|next| *frames = next).is_some()
            });
            epochs += 1;
        }
        (answers, epochs)
    }

    fn commands(&mut self, rights: Rights, commands: &[&Calls]) -> Vec<Answer> {
        let pipeline = self.pipeline(Deferral::Resend, commands);
        self.side_by_side(rights, vec![pipeline]).0.remove(0)
    }
}

fn sets(keys: std::ops::Range<u32>, value: &[u8]) -> Vec<(u32, Action<'_>)> {
    keys.map(|key| (key, Set(value))).collect()
}

#[test]
fn a_command_with_one_key_that_is_not_allowed_changes_no_key() {
    let mut cluster = Cluster::new(100, 2, 1);
    let grant = Action::Grant { client: b"app", read: true, write: true };
    cluster.run(&[&sets(1..4, b"old")[..], &[(1, grant), (2, grant)]].concat());
    for keys in [[3, 1, 2], [1, 3, 2], [1, 2, 3]] {
        for action in [Set(b"new"), Delete] {
            let told =
                cluster.commands(APP, &[&[(1, Get)], &keys.map(|it| (it, action)), &[(2, Get)]]);
            assert_eq!(told, [found(b"old"), Denied, Denied, Denied, found(b"old")]);
        }
    }
    assert_eq!(cluster.commands(APP, &[&sets(1..3, b"new")]), [Done, Done]);
    let told = cluster.run(&[1, 2, 3].map(|key| (key, Get)));
    assert_eq!(told, [found(b"new"), found(b"new"), found(b"old")]);
}

#[test]
fn pipelines_on_a_cluster_that_is_nearly_full_act_as_on_a_map_with_a_limit() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for shards in [1, 3] {
        let (mut cluster, mut model) = (Cluster::new(12, shards, 1), HashMap::new());
        let mut refusals = 0;
        for round in 0..300_u32 {
            let value = round.to_le_bytes();
            let mut command = |_| {
                let action =
                    [Get, Set(&value), Set(&value), Set(&value), Delete][rng.random_range(0..5)];
                Vec::from_iter(
                    (0..rng.random_range(2..5)).map(|_| (rng.random_range(0..24), action)),
                )
            };
            let commands: Vec<_> = (0..3).map(&mut command).collect();
            // A delete makes no room until the next epoch.
            let (mut counted, mut expected) = (model.clone(), Vec::new());
            for calls in &commands {
                let mut with = counted.clone();
                let stored = calls.iter().filter(|(_, action)| matches!(action, Set(_)));
                with.extend(stored.map(|(key, _)| (*key, value)));
                if with.len() > 12 {
                    expected.extend(calls.iter().map(|_| Full));
                    refusals += 1;
                    continue;
                }
                counted = with;
                expected.extend(calls.iter().map(|(key, action)| match action {
                    Set(_) => model.insert(*key, value).map_or(Done, |_| Done),
                    Delete => model.remove(key).map_or(Done, |_| found(b"")),
                    _ => model.get(key).map_or(Done, |value| found(value)),
                }));
            }
            let commands: Vec<_> = commands.iter().map(|calls| &calls[..]).collect();
            assert_eq!(cluster.commands(ADMIN, &commands), expected, "round {round}");
        }
        assert!((100..500).contains(&refusals), "{refusals}");
        cluster.check_replay(7);
    }
}

#[test]
fn only_a_command_that_might_not_fit_takes_a_second_epoch() {
    let mut cluster = Cluster::new(1000, 2, 1);
    for (keys, told, epochs) in [(0..600, Done, 1), (0..1000, Done, 2), (500..1001, Full, 2)] {
        let pipeline = cluster.pipeline(Deferral::Resend, &[&sets(keys.clone(), b"v")]);
        let expected = (vec![vec![told; keys.len()]], epochs);
        assert_eq!(cluster.side_by_side(ADMIN, vec![pipeline]), expected);
    }
    // One key may still use a shard's margin.
    let told = cluster.commands(ADMIN, &[&sets(1000..1002, b"v"), &sets(1002..1003, b"v")]);
    assert_eq!(told, [Full, Full, Done]);
}

#[test]
fn clients_that_race_for_the_last_room_get_all_of_it_or_none() {
    let mut cluster = Cluster::new(4, 1, 1);
    let racers = [sets(0..3, b"first"), sets(3..6, b"second")];
    let pipelines = racers.each_ref().map(|calls| cluster.pipeline(Deferral::Resend, &[calls]));
    assert_eq!(cluster.side_by_side(ADMIN, pipelines.into()).0, [vec![Done; 3], vec![Full; 3]]);

    // Single keys that come earlier, or later for the same key, do not take what is reserved.
    let mut cluster = Cluster::new(3, 1, 1);
    let pipelines = [
        cluster.pipeline(Deferral::Resend, &[&sets(7..8, b"v"), &sets(8..9, b"v")]),
        cluster.pipeline(Deferral::Resend, &[&sets(0..2, b"v")]),
        cluster.pipeline(Deferral::Resend, &[&sets(1..2, b"later")]),
    ];
    let told = cluster.side_by_side(ADMIN, pipelines.into()).0;
    assert_eq!(told, [vec![Done, Full], vec![Done, Done], vec![Done]]);
}

#[test]
fn with_no_second_epoch_a_command_that_might_not_fit_is_refused_alone() {
    let mut cluster = Cluster::new(3, 2, 1);
    cluster.run(&sets(0..2, b"old"));
    let commands = [&sets(1..4, b"new")[..], &[(1, Get)], &sets(0..1, b"new")];
    let pipeline = cluster.pipeline(Deferral::Refuse, &commands);
    let told = vec![Full, Full, Full, found(b"old"), Done];
    assert_eq!(cluster.side_by_side(ADMIN, vec![pipeline]), (vec![told], 1));
}

#[test]
fn a_deferred_frame_tells_no_value_and_ties_no_other_client() {
    let mut cluster = Cluster::new(2, 1, 1);
    cluster.run(&sets(0..2, b"secret"));
    let frames = cluster.pipeline(Deferral::Resend, &[&sets(0..3, b"x")]).start();
    let (row, writer) = (cluster.shape.row_bytes(), Rights { writes: true, ..Rights::default() });
    let replies = cluster.raw(&[("writer", writer, frames.clone())]);
    assert!(replies.chunks(row).all(|reply| reply[32..].iter().all(|byte| *byte == 0)));

    // This bundle begins in the middle of a command, which is denied.
    let own = cluster.frames(&[(0, Get)]);
    let replies = cluster
        .raw(&[("admin", ADMIN, own), ("nobody", Rights::default(), frames[row..].to_vec())]);
    assert!(clear::read_reply(&replies[..row]) == Response::Found(&b"secret"[..]));
}
