//! How many accesses a transaction costs on demand.

use tacit_kv::records::{Charges, Effects, Extent, Shape, Space, Stage, key_cost};

use super::plan::Need;

/// What a transaction has paid for in earlier epochs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Paid {
    #[default]
    Nothing,
    /// A read of each key. A write of each is still to pay, whether it makes one or not.
    Reads,
    /// Each key's share. It pays only for what it still needs.
    Everything,
}

/// The accesses that a run of a transaction costs: what it was charged, or what it needs if more.
///
/// A read is free only if its value is cached, or `is_fetched` anyway.
pub fn accesses(
    effects: &Effects,
    stage: Option<&Stage>,
    paid: Paid,
    space: &Space,
    mut is_fetched: impl FnMut(Extent) -> bool,
) -> usize {
    let (mut needed, mut named) = (effects.cuts.len(), 0);
    // What was charged for the free reads, and how many of the unnamed ones are free and are not.
    let (mut refund, mut unnamed_free, mut unnamed_paid) = (0, 0, 0usize);
    for (key, touch) in &effects.touches {
        let Need { read, write } = Need::of(key, touch, stage, space);
        let free = read.filter(|&extent| is_fetched(extent)).or_else(|| touch.prefetched(space));
        let read = read.or(free);
        let pays_for_key = write.is_some()
            || touch.named && free.is_none() && (paid != Paid::Everything || read.is_some());
        let blocks = read.map_or(0, |extent| space.shape_of(extent).cost());
        if free.is_some() {
            refund += blocks - 1 + usize::from(touch.named) * key_cost(key);
        }
        if !touch.named && read.is_some() {
            *if free.is_some() { &mut unnamed_free } else { &mut unnamed_paid } += 1;
        }
        let read = if free.is_some() { 0 } else { blocks };
        let write = write.filter(|&shape| shape != Shape::Empty).map_or(0, Shape::cost);
        needed += if pays_for_key { key_cost(key) - 1 + (read + write).max(1) } else { read };
        named += usize::from(touch.named) * key_cost(key);
    }
    let Charges { keys, updates, mut unnamed_reads, unnamed_writes, long_reads, long_writes } =
        effects.charges;
    if unnamed_free > 0 {
        let rounded = if unnamed_paid == 0 { 0 } else { unnamed_paid.next_power_of_two() };
        unnamed_reads = rounded.min(unnamed_reads.saturating_sub(unnamed_free));
    }
    let charged = match paid {
        Paid::Nothing => {
            keys.max(named) + updates + unnamed_reads + unnamed_writes + long_reads + long_writes
        }
        Paid::Reads => named + unnamed_writes,
        Paid::Everything => 0,
    };
    let is_all_free = refund + unnamed_free > 0 && !effects.may_write();
    needed.max(charged.saturating_sub(refund)).max(usize::from(!is_all_free))
}

/// The accesses that a step of an interactive transaction leaves for its end to pay.
pub fn debt(effects: &Effects, space: &Space) -> usize {
    if !effects.reads {
        return accesses(effects, None, Paid::Nothing, space, |_| false);
    }
    let written = effects.touches.iter().filter(|(_, touch)| touch.named && touch.may_write);
    let keys: usize = written.map(|(key, _)| key_cost(key)).sum();
    keys + effects.charges.unnamed_writes + effects.charges.long_writes
}
