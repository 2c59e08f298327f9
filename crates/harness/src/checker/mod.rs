//! Decides whether a history of transactions is strictly serializable.
//!
//! The method follows Elle. No value is written twice to a key, so a read names its writer, and a
//! list shows the order of its appends. That gives a graph of what must precede what, and a cycle
//! in it is an anomaly. Overwrites and deletes leave no such trace, so each gives a choice between
//! edges, and `order` searches for choices that make no cycle.
//!
//! A transaction of unknown outcome counts as committed if a committed one saw a value of its own.
//! Otherwise all that it can do is explain why a key that it wrote was absent, or present.

mod dependencies;
mod order;
#[cfg(test)]
mod tests;

/// What a transaction did to a key, or saw there. A key is either a register or a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// Sets a register, or deletes it.
    Write(String, Option<u64>),
    /// Reads a register, which may be absent.
    Read(String, Option<u64>),
    /// Sees that a register is present, but not its value.
    Exists(String),
    /// Reads all registers in a range.
    Scan {
        /// The first key of the range.
        min: String,
        /// The last key of the range.
        max: String,
        /// The registers that were present.
        found: Vec<(String, u64)>,
    },
    /// Adds an element at the end of a list.
    Append(String, u64),
    /// Reads a whole list.
    List(String, Vec<u64>),
    /// Reads a list's length. It is ignored unless a committed transaction read as many elements.
    Length(String, usize),
}

/// What a client knows of its transaction's fate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The commit was acknowledged.
    Committed,
    /// It was refused or rolled back, or no commit was sent. Its reads may be anything.
    Aborted,
    /// The commit was sent, and not confirmed.
    Unknown,
}

/// One transaction as its client saw it.
#[derive(Clone, Debug)]
pub struct Transaction {
    /// A time before its first request was sent.
    pub start: u64,
    /// A time after which it cannot take effect.
    pub end: u64,
    /// Its fate.
    pub outcome: Outcome,
    /// Its operations in order, without the reads that got no reply.
    pub ops: Vec<Op>,
}

/// Why one transaction must precede another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependency {
    /// The other wrote the next version of a key that this one wrote.
    WriteWrite,
    /// The other read what this one wrote.
    WriteRead,
    /// The other wrote what this one did not see.
    ReadWrite,
    /// The other began after this one had ended.
    RealTime,
}

/// What is wrong with a history. Transactions are named by their places in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Anomaly {
    /// A transaction saw a value that nobody wrote, an element twice, or a key outside its range.
    Garbage(usize, String),
    /// A transaction saw a value that an aborted one wrote.
    AbortedRead(usize, String),
    /// A transaction saw a state that another went on to change before it committed.
    IntermediateRead(usize, String),
    /// A transaction's read contradicts its own writes.
    Internal(usize, String),
    /// A transaction saw a list that is no prefix of the longest one seen.
    Fork(usize, String),
    /// Each of these must precede the next, and the last the first.
    Cycle(Vec<(usize, Dependency)>),
    /// The overwrites and deletes can be ordered in several ways, and each makes a cycle.
    NoOrder,
    /// The search for an order took too long.
    Undecided,
}

/// Checks a history that starts from an empty database.
///
/// Returns how many transactions of unknown outcome were shown to have committed.
///
/// # Panics
/// If the history writes a value twice to one key.
pub fn check(history: &[Transaction]) -> Result<usize, Anomaly> {
    let found = dependencies::find(history)?;
    order::search(history, found.choices)?;
    Ok(found.resolved)
}
