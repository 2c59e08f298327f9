//! A whole trace from public parameters and a seed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use crate::bursts::least_delay;
use crate::shape::PREFIX;
use crate::simulator::Simulator;
use crate::timetable::Timetable;
use crate::trace::stem;
use crate::{Burst, Cue, Event, Ladder, Line, Ranges, Request, Schedule, Start, VERSION};

struct Simulation {
    simulator: Simulator,
    rng: ChaCha20Rng,
    /// Each object's whole name, and the slots that have been read of it.
    objects: HashMap<String, (String, BTreeSet<u64>)>,
    lines: Vec<Line>,
}

/// What a store that answers at once sees of `records` batches on a schedule's top rung, without the
/// listings that collections make.
///
/// Returns `None` unless a clock could start so: with no intent open and no eviction or piece due.
pub fn simulate(start: &Start, schedule: &Schedule, records: u64, seed: u64) -> Option<Vec<Line>> {
    let event = Event::Clock { schedule: schedule.clone(), started: 0 };
    let mut simulation =
        Simulation::new(start, event, seed).filter(|_| schedule.is_possible(&start.shape))?;
    let mut timetable = Timetable::on_a_clock(schedule.clone(), 0);
    for _ in 0..records {
        let at = timetable.due + timetable.interval()?;
        simulation.record(&mut timetable, at, Some(0))?;
    }
    Some(simulation.lines)
}

/// The same for bursts, a second apart. It also returns `None` if the pace has no such choices.
pub fn simulate_bursts(
    start: &Start,
    ladder: Ladder,
    bursts: &[Burst],
    seed: u64,
) -> Option<Vec<Line>> {
    let mut simulation = Simulation::new(start, Event::Bursts(ladder), seed)
        .filter(|_| ladder.is_possible(&start.shape))?;
    let mut timetable = Timetable::in_bursts(ladder);
    let delay = least_delay(&start.shape, ladder.width(ladder.top));
    for Burst { rungs, .. } in bursts {
        timetable.due += 1_000_000;
        for rung in rungs.iter().copied().map(Some).chain([None]) {
            loop {
                let at = timetable.due + delay;
                simulation.record(&mut timetable, at, rung)?;
                if timetable.is_between_stages() {
                    break;
                }
            }
        }
    }
    Some(simulation.lines)
}

impl Simulation {
    fn new(start: &Start, pace: Event, seed: u64) -> Option<Self> {
        let known = start.objects.iter().chain(&start.orphans);
        let objects = known.map(|name| (stem(name).to_owned(), (name.clone(), BTreeSet::new())));
        let opening = [Event::Open(VERSION), Event::Start(start.clone().into()), pace];
        Some(Self {
            simulator: Simulator::new(start)?,
            rng: ChaCha20Rng::seed_from_u64(seed),
            objects: objects.collect(),
            lines: opening.into_iter().map(|event| Line { at: 0, event }).collect(),
        })
    }

    /// Adds a record on this rung, or with no intent, and all that follows it.
    fn record(&mut self, timetable: &mut Timetable, at: u64, rung: Option<u8>) -> Option<()> {
        let counts = timetable.record(&self.simulator, at, rung.unwrap_or(0), rung.is_none());
        let is_allowed = counts.tick == Some((at, rung.unwrap_or(0))) && !timetable.has_stopped;
        self.follow(at, Cue::Record(counts)).filter(|()| is_allowed)?;
        self.follow(at, Cue::Durable)?;
        for cue in timetable.maintenance(&self.simulator) {
            self.follow(at, cue)?;
        }
        if rung.is_some() {
            let batch = self.draw_reads();
            self.send(at, Request::Ranges(batch));
        }
        Some(())
    }

    fn follow(&mut self, at: u64, cue: Cue) -> Option<()> {
        self.lines.push(Line { at, event: Event::Cue(cue) });
        for request in self.simulator.follow(cue).ok()? {
            let request = match request {
                Request::Create(name, bytes) => Request::Create(self.salted(name), bytes),
                Request::Get(names) => Request::Get(self.all_salted(names)),
                Request::Delete(names) => Request::Delete(self.all_salted(names)),
                other => other,
            };
            self.send(at, request);
        }
        Some(())
    }

    fn send(&mut self, at: u64, request: Request) {
        self.lines.extend([Event::Request(request), Event::Answer].map(|event| Line { at, event }));
    }

    fn salted(&mut self, name: String) -> String {
        let whole = format!("{name}-{:032x}", self.rng.random::<u128>());
        if stem(&whole) != name {
            return name;
        }
        self.objects.entry(name).or_insert((whole, BTreeSet::new())).0.clone()
    }

    fn all_salted(&mut self, names: Vec<String>) -> Vec<String> {
        names.into_iter().map(|name| self.salted(name)).collect()
    }

    /// One unread slot of each written bucket on some uniform paths.
    fn draw_reads(&mut self) -> Vec<Ranges> {
        let Self {
            simulator: Simulator { shape, objects: current, open, .. }, rng, objects, ..
        } = self;
        let mut batch = BTreeMap::new();
        for _ in 0..open.reads {
            let leaf = rng.random_range(0..shape.leaves());
            for height in 0..shape.levels.len() {
                let Some((node, _, bucket)) = current.on_path(shape, height, leaf) else {
                    continue;
                };
                let slots = shape.level(node).map_or(0, |level| level.slots);
                let object = objects.get_mut(&bucket.name);
                let Some((name, read)) = object.filter(|(_, read)| read.len() < slots.into())
                else {
                    continue;
                };
                let mut draws = std::iter::repeat_with(|| rng.random_range(0..slots.into()));
                let slot = draws.find(|&slot| read.insert(slot));
                let len = shape.slot_bytes();
                let new = || Ranges { name: name.clone(), len, offsets: Vec::new() };
                let offsets = &mut batch.entry(node).or_insert_with(new).offsets;
                offsets.extend(slot.map(|slot| PREFIX + slot * len));
                offsets.sort_unstable();
            }
        }
        batch.into_values().collect()
    }
}
