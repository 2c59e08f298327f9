//! What a link delivers, and when it gives up.

use rand::seq::IteratorRandom;
use tacit_log::{Pin, Pinner};

use super::*;
use crate::mailbox::FRAME_BYTES;

#[tokio::test(start_paused = true)]
async fn whatever_the_store_does_a_side_gets_the_start_of_what_was_sent_and_nothing_else() {
    for pace in [Pace::OnDemand, Pace::Burst] {
        deliver_under_faults(pace).await;
    }
}

async fn deliver_under_faults(pace: Pace) {
    let (mut whole, mut cut) = (0, 0);
    for seed in 0..40 {
        let (mut rng, world) = (
            ChaCha20Rng::seed_from_u64(!seed),
            World::new(seed, 0.05 * (seed % 3) as f64, pace.clone()),
        );
        let [(mut holder, _), (mut guest, _)] = world.link().await;
        // Late frames overtake each other.
        *world.provider.lag.lock() = (0, [0, 0, 0, 20, 300][seed as usize % 5]);
        // The bytes go from the guest to the holder, or the other way.
        let (from, to, side) = if seed % 4 < 2 {
            (&mut guest, &mut holder, "-0-")
        } else {
            (&mut holder, &mut guest, "-1-")
        };
        let sent: Vec<u8> =
            (0..rng.random_range(1..900_000u32)).map(|at| (at % 251) as u8).collect();
        let part = rng.random_range(10_000..200_000u32) as usize;
        let send = async {
            for part in sent.chunks(part) {
                from.write_all(part).await.ok();
                // In half of the runs, the store now and then puts an earlier frame in the place of the next.
                let frames = world.provider.frames.lock().clone();
                let own: Vec<_> = frames
                    .iter()
                    .filter(|(name, _)| name.contains(side) && !name.ends_with("-0"))
                    .collect();
                if seed % 2 == 1
                    && let Some((name, frame)) =
                        own.iter().choose(&mut rng).filter(|_| rng.random())
                {
                    let name = format!("{}-{:x}", name.rsplit_once('-').unwrap().0, own.len() + 1);
                    world.provider.shown.lock().insert(name.clone(), Instant::now());
                    world
                        .provider
                        .store
                        .with_objects(|objects| objects.insert(name, (*frame).clone()));
                }
                sleep(Duration::from_millis(rng.random_range(0..500))).await;
            }
        };
        let (mut got, mut to) = (Vec::new(), to.take(sent.len() as u64));
        tokio::join!(send, to.read_to_end(&mut got)).1.unwrap();
        assert!(
            sent.starts_with(&got) && (seed % 2 == 1 || got.len() == sent.len()),
            "seed {seed}"
        );
        *if got.len() == sent.len() { &mut whole } else { &mut cut } += 1;
        assert_eq!(*world.provider.sizes.lock(), [16, FRAME_BYTES].into());
    }
    assert!(whole >= 20 && cut > 5, "{whole} and {cut}");
}

#[tokio::test(start_paused = true)]
async fn a_link_that_is_replayed_from_its_request_delivers_nothing() {
    for pace in [Pace::OnDemand, Pace::Burst] {
        let world = World::new(0, 0.0, pace);
        let [(mut holder, _), (mut guest, _)] = world.link().await;
        guest.write_all(b"pay").await.unwrap();
        holder.read_exact(&mut [0; 3]).await.unwrap();
        drop((holder, guest));
        sleep(Duration::from_secs(60)).await;
        let mut frames = world.provider.frames.lock().clone();
        frames.retain(|name, _| !name.contains("-1-"));
        let (knock, nonce) = frames.iter().find(|it| it.0.ends_with("knock")).unwrap();
        let (again, nonce) = (format!("{knock}1"), nonce.clone());
        world.provider.shown.lock().insert(again.clone(), Instant::now());
        frames.insert(again, nonce);
        world.provider.store.with_objects(|objects| *objects = frames);
        let (mut holder, ended) = carry(world.grant().await);
        assert_eq!(holder.read(&mut [0; 3]).await.unwrap(), 0);
        assert!(ended.await.unwrap().unwrap_err().to_string().contains("fails authentication"));
    }
}

#[tokio::test(start_paused = true)]
async fn guests_that_come_together_each_ask_under_a_new_name_and_only_the_last_stays() {
    let (world, began) = (World::new(0, 0.0, Pace::OnDemand), Instant::now());
    let ask = |_| Link::ask(world.mailboxes[1].clone(), world.pace.clone(), FENCE);
    let grant_all = async {
        for _ in 0..20 {
            world.grant().await;
        }
    };
    let (links, ()) = tokio::join!(futures::future::try_join_all((0..20).map(ask)), grant_all);
    assert_eq!(links.unwrap().len(), 20);
    assert!(began.elapsed() < Duration::from_secs(1));
    let knocks = || {
        let names = world.provider.store.list("mail").unwrap();
        names.iter().filter(|name| name.contains("knock")).count()
    };
    sleep(Duration::from_secs(1)).await;
    assert_eq!(knocks(), 20);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(knocks(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_idle_link_backs_off_stays_alive_and_notices_a_death() {
    for pace in [Pace::OnDemand, Pace::Burst] {
        let world = World::new(0, 0.0, pace);
        let [(mut holder, holding), (mut guest, visiting)] = world.link().await;
        sleep(Duration::from_secs(10)).await;
        world.view();
        sleep(Duration::from_secs(1000)).await;
        let view = world.view();
        assert!((2000..2500).contains(&view.looks()));
        // Heartbeats, and nothing else.
        assert!(
            (198..=202).contains(&view.writes().len()) && view.writes().iter().all(|it| it.1 == 1)
        );
        assert!(world.provider.store.with_objects(|objects| objects.len()) < 35);

        let pin = Pin { fence: FENCE, record: Mark { number: 9, ..FENCE } };
        world.homes[0].0.pin(ID).save(&pin).unwrap();
        holder.write_all(b"paid").await.unwrap();
        guest.read_exact(&mut [0; 4]).await.unwrap();
        assert_eq!(world.homes[1].0.pins(ID).unwrap(), [pin]);

        holding.abort();
        assert!(visiting.await.unwrap().unwrap_err().to_string().contains("gone silent"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_guest_waits_for_a_slow_reply_but_not_for_a_holder_that_has_not_heard_it() {
    for pace in [Pace::OnDemand, Pace::Burst] {
        let world = World::new(0, 0.0, pace);
        let [(_holder, holding), (mut guest, visiting)] = world.link().await;
        guest.write_all(b"BLPOP").await.unwrap();
        sleep(Duration::from_secs(63)).await;
        assert!(!visiting.is_finished());
        holding.abort();
        guest.write_all(b"INCR").await.unwrap();
        sleep(Duration::from_secs(4)).await;
        assert!(visiting.is_finished());
    }
}

#[tokio::test(start_paused = true)]
async fn a_frame_that_is_lost_anywhere_in_a_burst_ends_the_link_in_time() {
    // The ninth round is the first with two frames each way.
    for (side, number) in [0, 1].into_iter().flat_map(|side| [1, 5, 9, 10].map(|it| (side, it))) {
        let world = World::new(0, 0.0, Pace::Burst);
        let [(mut holder, _), (mut guest, visiting)] = world.link().await;
        let welcome = world.provider.frames.lock().keys().find(|it| it.ends_with("-1-0")).cloned();
        let lost = welcome.unwrap().replace("-1-0", &format!("-{side}-{number:x}"));
        world.provider.shown.lock().insert(lost, Instant::now() + ms(1 << 30));
        let (sent, mut got) = ((0..2 << 20).map(|at| (at % 251) as u8).collect::<Vec<_>>(), vec![]);
        let began = Instant::now();
        let gives_up = async { (guest.write_all(&sent).await.is_err(), began.elapsed()) };
        let ((has_failed, took), _) = tokio::join!(gives_up, holder.read_to_end(&mut got));
        assert!(has_failed && took < ms(4500) && sent.starts_with(&got), "{side}-{number}");
        assert!(visiting.await.unwrap().unwrap_err().to_string().contains("gone silent"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_is_not_taken_for_the_answer_in_a_burst() {
    let world = World::new(0, 0.0, Pace::Burst);
    let [(_holder, holding), (mut guest, visiting)] = world.link().await;
    *world.provider.lag.lock() = (500, 500);
    sleep(ms(10_100)).await;
    holding.abort();
    guest.write_all(b"INCR").await.unwrap();
    sleep(ms(4000)).await;
    assert!(visiting.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_guest_with_another_pace_than_the_holder_is_refused() {
    let paces = [Pace::OnDemand, Pace::Burst, clock(20_000), clock(30_000)];
    for (ours, theirs) in (0..4).flat_map(|ours| (0..4).map(move |theirs| (ours, theirs))) {
        let world = World::new(0, 0.0, paces[theirs].clone());
        let ask = Link::ask(world.mailboxes[1].clone(), paces[ours].clone(), FENCE);
        let asked = tokio::join!(world.grant(), ask).1;
        assert_eq!(matches!(asked, Err(tacit_log::Error::OtherPace)), ours != theirs);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_patient_guest_keeps_its_link_on_a_store_that_takes_seconds() {
    for is_patient in [false, true] {
        let world = World::new(0, 0.0, Pace::Burst);
        if is_patient {
            world.mailboxes[1].be_patient();
        }
        let [(mut holder, _), (mut guest, _)] = world.link().await;
        *world.provider.lag.lock() = (4000, 4000);
        guest.write_all(b"sync").await.unwrap();
        holder.read_exact(&mut [0; 4]).await.unwrap();
        holder.write_all(b"done").await.unwrap();
        assert_eq!(guest.read_exact(&mut [0; 4]).await.is_ok(), is_patient);
    }
}
