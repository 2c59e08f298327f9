//! Running an epoch's transactions against the blocks in hand.

use tacit_oram::Batch;

use super::SessionId;
use super::compaction::Compaction;
use super::cost::Paid;
use super::lane::{Lane, Mode, Role};
use super::plan::Share;
use super::runner::{Runner, Verdict};
use super::scheduler::{LOOK_AHEAD, Scheduler, Turn, Work, check_setbacks};
use crate::records::{Hand, Setback};
use crate::{Error, Result};

/// How often a transaction may look for other holes in a store with no empty block.
const CRAMPED_TRIES: u32 = 2;

impl Scheduler {
    /// Runs the epoch's transactions: in the order that they were planned, but the long ones last.
    pub fn execute(&mut self, batch: Batch) -> Batch {
        let mut hand = Hand::new(batch);
        let mut turns = std::mem::take(&mut self.running);
        for carry in turns.iter_mut().filter_map(|turn| turn.lane.carry.as_mut()) {
            carry.gather(&self.runner.records, &hand);
        }
        // Publishing goes last, as the others were planned on the blocks that it replaces.
        turns.sort_by_key(|turn| turn.lane.long || turn.lane.mode == Mode::Publish);
        for Turn { mut lane, work } in turns {
            let results = match work {
                Work::Whole(shares) => self.execute_whole(&mut lane, &shares, &mut hand),
                Work::Part(share) => {
                    self.execute_part(&mut lane, &share, &mut hand).into_iter().collect()
                }
                Work::Refusal(error) => vec![Err(error)],
            };
            if results.is_empty() {
                self.runner.waiting.push(lane);
                continue;
            }
            lane.drop_carry(&mut self.runner.records);
            lane.awaits_log |= !(self.runner.is_clocked && lane.role(0) == Role::Within);
            self.runner.conclude(lane, results);
        }
        if let Some(prefetcher) = &mut self.runner.prefetcher {
            prefetcher.execute(&mut self.runner.records, &mut hand);
        }
        // A transaction may have failed while its lane was in the epoch.
        self.runner.transactions.has_failures |= self.runner.transactions.count() > 0;
        self.runner.effects.reset();
        hand.batch
    }

    fn execute_whole(
        &mut self,
        lane: &mut Lane,
        shares: &[Share],
        hand: &mut Hand,
    ) -> Vec<Result<()>> {
        let mut results = Vec::with_capacity(shares.len());
        for (index, share) in shares.iter().enumerate() {
            if index % LOOK_AHEAD == 0 && index + 1 < shares.len() {
                let likely = LOOK_AHEAD.min(shares.len() - index);
                self.runner.records.directory.warm(lane.likely_keys(index, likely));
            }
            hand.credit(share.accesses, share.spare);
            // Nothing may overtake a transaction that has to run again.
            if results.len() == index && (index == 0 || !lane.pauses_before(index)) {
                results.extend(self.execute_one(lane, index, share, hand));
            }
        }
        results
    }

    /// Returns `None` if the transaction must run again.
    fn execute_one(
        &mut self,
        lane: &mut Lane,
        index: usize,
        share: &Share,
        hand: &mut Hand,
    ) -> Option<Result<()>> {
        let verdict = self.runner.execute(lane, index, self.now, &hand.batch);
        let installed = match verdict {
            Verdict::Ended(result) => return Some(result),
            Verdict::Early => return None,
            Verdict::Stalled => Err(Setback::Replan),
            Verdict::Install if lane.mode == Mode::Publish => self.publish_load(lane.session),
            Verdict::Install => {
                let Runner { records, effects, .. } = &mut self.runner;
                records.install(effects, lane.stage_of(index), hand, &share.hints)
            }
        };
        let Runner { records, effects, .. } = &mut self.runner;
        match installed {
            Ok(()) => {
                lane.carry.iter_mut().filter(|_| index == 0).for_each(|carry| carry.stage = None);
                self.runner.installed(lane, index);
                Some(Ok(()))
            }
            Err(Setback::Full | Setback::Cramped) if records.awaits_room() => None,
            Err(Setback::Full) if index > 0 => {
                Compaction::for_writes(effects, records).is_none().then_some(Err(Error::Full))
            }
            Err(Setback::Full) => {
                let carry = lane.carry_on(self.now);
                (!carry.compact(effects, records)).then_some(Err(Error::Full))
            }
            Err(_) if index > 0 => None,
            Err(setback) => {
                lane.urgent = true;
                let carry = lane.carry_on(self.now);
                carry.keep_values(effects, records);
                carry.paid = Paid::Everything;
                if setback == Setback::Cramped && carry.setbacks > CRAMPED_TRIES {
                    return Some(Err(Error::Full));
                }
                check_setbacks(carry).err().map(Err)
            }
        }
    }

    fn publish_load(&mut self, session: SessionId) -> std::result::Result<(), Setback> {
        let Some(stage) = self.loads.remove(&session) else { return Ok(()) };
        let Runner { records, transactions, .. } = &mut self.runner;
        if let Err(setback) = records.publish(&stage) {
            match records.can_grow {
                true => drop(self.loads.insert(session, stage)),
                false => records.abandon(&stage),
            }
            return Err(setback);
        }
        transactions.fail_started("a bulk load was published");
        Ok(())
    }

    /// Returns a result once there is one.
    fn execute_part(
        &mut self,
        lane: &mut Lane,
        share: &Share,
        hand: &mut Hand,
    ) -> Option<Result<()>> {
        hand.credit(share.accesses, share.spare);
        let carry = lane.carry.as_mut()?;
        if carry.stage(&mut self.runner.records, hand) == Err(Setback::Full) {
            return (!self.runner.records.awaits_room()).then_some(Err(Error::Full));
        }
        if lane.mode != Mode::Load || carry.is_busy() || carry.is_making_room() {
            return None;
        }
        self.loads.extend(carry.stage.take().map(|stage| (lane.session, stage)));
        Some(Ok(()))
    }
}
