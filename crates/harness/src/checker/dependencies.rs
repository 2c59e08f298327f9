//! Finds what each read says about the order of the transactions.

use std::collections::{BTreeMap, BTreeSet};

use super::Dependency::{ReadWrite, WriteRead, WriteWrite};
use super::order::{Choice, Edge};
use super::{Anomaly, Op, Outcome, Transaction};

pub struct Dependencies {
    pub choices: Vec<Choice>,
    /// The transactions of unknown outcome whose writes were seen.
    pub resolved: usize,
}

/// The last that each transaction wrote to one register.
type Versions = BTreeMap<usize, Option<u64>>;
/// All that each transaction appended to one list.
type Runs = BTreeMap<usize, Vec<u64>>;

/// Every write in a history, whatever became of it.
#[derive(Default)]
struct Writes<'a> {
    authors: BTreeMap<(&'a str, u64), usize>,
    registers: BTreeMap<&'a str, Versions>,
    lists: BTreeMap<&'a str, Runs>,
}

/// What committed transactions saw of other transactions' writes.
#[derive(Default)]
struct Reads<'a> {
    /// A key, its reader, and the writer of the value.
    values: Vec<(&'a str, usize, usize)>,
    /// A key, a reader that saw no value of it, and whether it was present.
    presences: Vec<(&'a str, usize, bool)>,
    /// For each key, its readers with the writers of their lists in order.
    lists: BTreeMap<&'a str, Vec<(usize, Vec<usize>)>>,
}

struct Analysis<'a> {
    history: &'a [Transaction],
    writes: &'a Writes<'a>,
    reads: Reads<'a>,
    /// The longest state of each list that an acknowledged transaction saw.
    longest: BTreeMap<&'a str, &'a [u64]>,
    committed: BTreeSet<usize>,
    /// Committed transactions whose reads are still to be looked at.
    unread: Vec<usize>,
}

pub fn find(history: &[Transaction]) -> Result<Dependencies, Anomaly> {
    let unread: Vec<_> =
        (0..history.len()).filter(|&id| history[id].outcome == Outcome::Committed).collect();
    let acknowledged = unread.len();
    let mut longest = BTreeMap::<&str, &[u64]>::new();
    for op in unread.iter().flat_map(|&id| &history[id].ops) {
        if let Op::List(key, list) = op {
            let known = longest.entry(key).or_default();
            *known = std::cmp::max_by_key(*known, list, |list| list.len());
        }
    }
    let mut analysis = Analysis {
        history,
        writes: &Writes::of(history),
        reads: Reads::default(),
        longest,
        committed: unread.iter().copied().collect(),
        unread,
    };
    while let Some(reader) = analysis.unread.pop() {
        analysis.add_reads(reader)?;
    }
    let mut choices = analysis.list_choices()?;
    choices.extend(analysis.value_choices());
    choices.extend(analysis.presence_choices()?);
    Ok(Dependencies { choices, resolved: analysis.committed.len() - acknowledged })
}

impl<'a> Writes<'a> {
    fn of(history: &'a [Transaction]) -> Self {
        let mut writes = Self::default();
        for (id, transaction) in history.iter().enumerate() {
            for op in &transaction.ops {
                match op {
                    Op::Write(key, value) => {
                        writes.registers.entry(key).or_default().insert(id, *value);
                    }
                    Op::Append(key, element) => {
                        writes.lists.entry(key).or_default().entry(id).or_default().push(*element);
                    }
                    _ => {}
                }
                if let Op::Write(key, Some(value)) | Op::Append(key, value) = op {
                    let earlier = writes.authors.insert((key, *value), id);
                    assert_eq!(earlier, None, "{value} is written twice to {key}");
                }
            }
        }
        writes
    }
}

impl<'a> Analysis<'a> {
    fn add_reads(&mut self, reader: usize) -> Result<(), Anomaly> {
        let mut written = BTreeMap::<&str, Option<u64>>::new();
        let mut appended = BTreeMap::<&str, Vec<u64>>::new();
        for op in &self.history[reader].ops {
            let mut seen = BTreeMap::new();
            match op {
                Op::Write(key, value) => _ = written.insert(key, *value),
                Op::Append(key, element) => appended.entry(key).or_default().push(*element),
                Op::Read(key, value) => _ = seen.insert(key.as_str(), *value),
                Op::Exists(key) => match written.get(key.as_str()) {
                    Some(Some(_)) => {}
                    Some(None) => return Err(Anomaly::Internal(reader, key.clone())),
                    None => self.reads.presences.push((key, reader, true)),
                },
                Op::Scan { min, max, found } => {
                    let bounds = min.as_str()..=max.as_str();
                    for (key, value) in found {
                        let repeated = seen.insert(key, Some(*value)).is_some();
                        if repeated || !bounds.contains(&key.as_str()) {
                            return Err(Anomaly::Garbage(reader, key.clone()));
                        }
                    }
                    // The scan also says that all else that was ever in its range is absent.
                    for (key, _) in self.writes.registers.range(bounds) {
                        seen.entry(key).or_insert(None);
                    }
                }
                Op::List(key, list) => self.add_list(reader, key, list, &appended)?,
                Op::Length(key, len) => {
                    let longest = self.longest.get(key.as_str()).copied().unwrap_or_default();
                    if let Some(list) = longest.get(..*len) {
                        self.add_list(reader, key, list, &appended)?;
                    }
                }
            }
            for (key, value) in seen {
                match written.get(key) {
                    Some(own) if *own == value => {}
                    Some(_) => return Err(Anomaly::Internal(reader, key.to_owned())),
                    None => self.add_register(reader, key, value)?,
                }
            }
        }
        Ok(())
    }

    /// Who wrote a value that `reader` saw. That transaction has committed.
    fn author(&mut self, reader: usize, key: &str, value: u64) -> Result<usize, Anomaly> {
        let anomaly = match self.writes.authors.get(&(key, value)) {
            None => Anomaly::Garbage,
            Some(&author) if author == reader => Anomaly::Internal,
            Some(&author) if self.history[author].outcome == Outcome::Aborted => {
                Anomaly::AbortedRead
            }
            Some(&author) => {
                if self.committed.insert(author) {
                    self.unread.push(author);
                }
                return Ok(author);
            }
        };
        Err(anomaly(reader, key.to_owned()))
    }

    fn add_register(
        &mut self,
        reader: usize,
        key: &'a str,
        value: Option<u64>,
    ) -> Result<(), Anomaly> {
        let Some(value) = value else {
            self.reads.presences.push((key, reader, false));
            return Ok(());
        };
        let author = self.author(reader, key, value)?;
        if self.writes.registers[key][&author] != Some(value) {
            return Err(Anomaly::IntermediateRead(reader, key.to_owned()));
        }
        self.reads.values.push((key, reader, author));
        Ok(())
    }

    fn add_list(
        &mut self,
        reader: usize,
        key: &'a str,
        list: &[u64],
        appended: &BTreeMap<&str, Vec<u64>>,
    ) -> Result<(), Anomaly> {
        let others = list.strip_suffix(appended.get(key).map_or(&[][..], Vec::as_slice));
        let mut list = others.ok_or_else(|| Anomaly::Internal(reader, key.to_owned()))?;
        let mut authors = Vec::new();
        while let Some(&first) = list.first() {
            let author = self.author(reader, key, first)?;
            if authors.contains(&author) {
                return Err(Anomaly::Garbage(reader, key.to_owned()));
            }
            // A transaction's appends are seen all together, or not at all.
            let rest = list.strip_prefix(self.writes.lists[key][&author].as_slice());
            list = rest.ok_or_else(|| Anomaly::IntermediateRead(reader, key.to_owned()))?;
            authors.push(author);
        }
        self.reads.lists.entry(key).or_default().push((reader, authors));
        Ok(())
    }

    /// Lists leave nothing open, so each of these choices has one option.
    fn list_choices(&self) -> Result<Vec<Choice>, Anomaly> {
        let mut edges = Vec::new();
        for (&key, reads) in &self.reads.lists {
            let lists = reads.iter().map(|(_, authors)| authors.as_slice());
            let longest = lists.max_by_key(|authors| authors.len()).unwrap_or_default();
            let writers = self.writes.lists.get(key).into_iter().flat_map(Runs::keys).copied();
            let unseen: Vec<_> =
                writers.filter(|id| self.committed.contains(id) && !longest.contains(id)).collect();
            // Those that may be the next to append after the first `count`.
            let next = |count: usize| longest.get(count..=count).unwrap_or(&unseen);

            for (place, &writer) in longest.iter().enumerate() {
                edges.extend(next(place + 1).iter().map(|&later| Edge(writer, WriteWrite, later)));
            }
            for (reader, authors) in reads {
                if !longest.starts_with(authors) {
                    return Err(Anomaly::Fork(*reader, key.to_owned()));
                }
                edges.extend(authors.last().map(|&writer| Edge(writer, WriteRead, *reader)));
                let missed = next(authors.len()).iter().filter(|&writer| writer != reader);
                edges.extend(missed.map(|&writer| Edge(*reader, ReadWrite, writer)));
            }
        }
        Ok(edges.into_iter().map(|edge| vec![vec![edge]]).collect())
    }

    /// Those who may have written a register, but for `reader`, and whether they left a value.
    fn writers(&self, key: &str, reader: usize) -> impl Iterator<Item = (usize, bool)> + Clone {
        let versions = self.writes.registers.get(key).into_iter().flatten();
        let writers = versions.map(|(&id, value)| (id, value.is_some()));
        writers.filter(move |&(id, _)| id != reader && self.history[id].outcome != Outcome::Aborted)
    }

    /// Nothing is written between a write and its read.
    fn value_choices(&self) -> Vec<Choice> {
        let mut choices = Vec::new();
        for &(key, reader, author) in &self.reads.values {
            choices.push(vec![vec![Edge(author, WriteRead, reader)]]);
            for (rival, _) in self.writers(key, reader) {
                if rival != author && self.committed.contains(&rival) {
                    let edges = [Edge(reader, ReadWrite, rival), Edge(rival, WriteWrite, author)];
                    choices.push(edges.map(|edge| vec![edge]).into());
                }
            }
        }
        choices
    }

    /// A write that contradicts a read came after it, or was undone before it.
    fn presence_choices(&self) -> Result<Vec<Choice>, Anomaly> {
        let mut choices = Vec::new();
        for &(key, reader, present) in &self.reads.presences {
            let sources = self.writers(key, reader).filter(|&(_, left)| left == present);
            let reads = sources.map(|(source, _)| Edge(source, WriteRead, reader));
            if present {
                let some_write: Choice = reads.clone().map(|read| vec![read]).collect();
                if some_write.is_empty() {
                    return Err(Anomaly::Garbage(reader, key.to_owned()));
                }
                choices.push(some_write);
            }
            for (rival, left) in self.writers(key, reader) {
                if left != present && self.committed.contains(&rival) {
                    let undone =
                        reads.clone().map(|read| vec![Edge(rival, WriteWrite, read.0), read]);
                    let later = vec![Edge(reader, ReadWrite, rival)];
                    choices.push([later].into_iter().chain(undone).collect());
                }
            }
        }
        Ok(choices)
    }
}
