//! What the store sees of different work: every write, look and deletion, and its time.

use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep_until;

use super::*;
use crate::streams::{self, Side};

/// A quick directory and a bucket 30 ms away: the lag of a frame, and the time of a batch of the log.
const STORES: [((u64, u64), u64); 2] = [((1, 2), 2), ((35, 55), 60)];

/// The bytes of a request, the batches that the holder needs for it, and the bytes of its reply.
type Command = (usize, u64, usize);

const SHORT: [&[Command]; 9] = [
    // A hit, a miss, a write, an INCR and a small hash.
    &[(30, 1, 200)],
    &[(30, 1, 5)],
    &[(230, 1, 5)],
    &[(30, 2, 4)],
    &[(30, 4, 3000)],
    // A value of 16 blocks, written and read.
    &[(64 << 10, 4, 5), (30, 4, 64 << 10)],
    // A transaction.
    &[(15, 0, 5), (30, 2, 200), (230, 2, 5), (30, 4, 4), (16, 2, 5)],
    // A small file, read and written.
    &[(40, 2, 90), (20, 2, 90), (30, 0, 9), (30, 4, 20_000), (10, 0, 0)],
    &[(40, 2, 9), (60, 4, 90), (30, 2, 9), (20_000, 4, 9), (10, 0, 0)],
];

/// Opens a stream on an idle link, and runs commands on it one after another. Returns what the store
/// sees until the first heartbeat could be due.
async fn run(pace: Pace, seed: u64, commands: &[Command]) -> View {
    let (world, (lag, batch)) = (World::new(seed, 0.0, pace), STORES[seed as usize % 2]);
    *world.provider.lag.lock() = lag;
    let [mut holder, mut guest] = world.links().await;
    let ((dialer, mut requests), (opened, mut incoming)) =
        (mpsc::channel::<streams::Request>(1), mpsc::unbounded_channel::<streams::Stream>());
    let ask = async {
        let (request, stream) = oneshot::channel::<streams::Stream>();
        dialer.send(request).await.unwrap();
        let mut io = stream.await.unwrap().io;
        for &(request, _, reply) in commands {
            io.write_all(&vec![1; request]).await.unwrap();
            io.read_exact(&mut vec![0; reply]).await.unwrap();
        }
        io.shutdown().await.unwrap();
        io
    };
    let reply = async {
        let mut io = incoming.recv().await.unwrap().io;
        for &(request, batches, reply) in commands {
            io.read_exact(&mut vec![0; request]).await.unwrap();
            sleep(ms(batches * batch)).await;
            io.write_all(&vec![2; reply]).await.unwrap();
        }
        assert_eq!(io.read(&mut [0]).await.unwrap(), 0);
    };
    let work = async {
        sleep_until(world.provider.started + ms(5000)).await;
        world.view();
        let (_io, ()) = tokio::join!(ask, reply);
        sleep_until(world.provider.started + ms(14_900)).await;
        world.view()
    };
    tokio::select! {
        biased;
        ended = streams::run(&mut holder, Side::Holder(&opened)) => panic!("{ended:?}"),
        ended = streams::run(&mut guest, Side::Guest(&mut requests)) => panic!("{ended:?}"),
        done = work => done,
    }
}

/// The frames of each round, after a check that the holder answers each with as many.
fn rounds(writes: &[(bool, usize)]) -> Vec<usize> {
    assert!(writes.chunks(2).all(|it| it == [(false, it[0].1), (true, it[0].1)]), "{writes:?}");
    writes.iter().step_by(2).map(|it| it.1).collect()
}

#[tokio::test(start_paused = true)]
async fn all_short_work_looks_the_same_in_a_burst_and_not_on_demand() {
    for seed in 0..4 {
        let burst = run(Pace::Burst, seed, SHORT[0]).await;
        assert_eq!(rounds(&burst.writes()), [1; 24]);
        let mut on_demand = Vec::new();
        for commands in SHORT {
            assert!(run(Pace::Burst, seed, commands).await == burst, "{seed}: {commands:?}");
            let view = run(Pace::OnDemand, seed, commands).await;
            if !on_demand.contains(&view) {
                on_demand.push(view);
            }
        }
        // Only the hit, the miss and the write are alike.
        assert!(on_demand.len() >= 6, "seed {seed}: {}", on_demand.len());
    }
}

#[tokio::test(start_paused = true)]
async fn long_work_shows_its_class_and_not_its_direction() {
    let mut classes = Vec::new();
    for sizes in [[220 << 10, 380 << 10], [660 << 10, 950 << 10]] {
        let view = run(Pace::Burst, 0, &[(sizes[0], 2, 5)]).await;
        for command in sizes.into_iter().flat_map(|size| [(size, 2, 5), (30, 2, size)]) {
            assert!(run(Pace::Burst, 0, &[command]).await == view, "{command:?}");
        }
        classes.push(rounds(&view.writes()));
    }
    assert_eq!(classes[0], [[1; 8], [2; 8], [1; 8]].concat());
    assert_eq!(classes[1], [[1; 8], [2; 8], [4; 8]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_long_dialogue_of_small_commands_is_one_narrow_burst() {
    for seed in 0..2 {
        let view = run(Pace::Burst, seed, &[(30, 4, 200); 12]).await;
        let rounds = rounds(&view.writes());
        assert!(rounds.len().is_multiple_of(8) && rounds.iter().all(|&frames| frames == 1));
    }
}

#[tokio::test(start_paused = true)]
async fn heavy_work_widens_a_burst_to_the_limit_in_both_directions_at_once() {
    let world = World::new(0, 0.0, Pace::Burst);
    *world.provider.lag.lock() = (1, 9);
    let [holder, guest] = world.link().await;
    world.view();
    let sent: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(22_000);
    let exchange = async |(pipe, _): End, after| {
        sleep(ms(after)).await;
        let ((mut from, mut to), mut got) = (tokio::io::split(pipe), vec![0; sent.len()]);
        tokio::try_join!(to.write_all(&sent), from.read_exact(&mut got)).unwrap();
        sleep(ms(2000)).await;
        assert!(got == sent);
    };
    tokio::join!(exchange(guest, 0), exchange(holder, 12));
    let stages = [1, 2, 4, 8, 16].map(|frames| [frames; 8]);
    assert_eq!(rounds(&world.view().writes()), stages.concat());
}

#[tokio::test(start_paused = true)]
async fn what_the_holder_says_unasked_starts_one_burst_even_if_the_guest_does_too() {
    let view = async |unasked: usize, request: usize| {
        let world = World::new(0, 0.0, Pace::Burst);
        *world.provider.lag.lock() = (35, 55);
        let [(mut holder, _), (mut guest, _)] = world.link().await;
        sleep(ms(2000)).await;
        world.view();
        holder.write_all(&vec![1; unasked]).await.unwrap();
        guest.write_all(&vec![2; request]).await.unwrap();
        sleep(ms(7000)).await;
        let view = world.view();
        guest.read_exact(&mut vec![0; unasked]).await.unwrap();
        holder.read_exact(&mut vec![0; request]).await.unwrap();
        view
    };
    for request in [0, 30] {
        let small = view(20, request).await;
        assert!(view(100_000, request).await == small);
        let mut writes = small.writes();
        writes.remove(writes.iter().position(|&(is_holder, _)| is_holder).unwrap());
        assert_eq!(rounds(&writes), [1; 24]);
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_clock_the_store_sees_the_same_busy_or_idle() {
    let view = async |bytes: usize| {
        let world = World::new(0, 0.0, clock(20_000));
        *world.provider.lag.lock() = (1, 2);
        let [(mut holder, _), (mut guest, _)] = world.link().await;
        world.view();
        let (sent, mut got) = (vec![7; bytes], vec![0; bytes]);
        let (written, read, ()) =
            tokio::join!(guest.write_all(&sent), holder.read_exact(&mut got), sleep(ms(3010)));
        assert_eq!((written.is_ok(), read.is_ok(), got), (true, true, sent));
        world.view()
    };
    let idle = view(0).await;
    assert_eq!(idle.writes().len(), 120);
    assert!(view(1 << 20).await == idle);
}
