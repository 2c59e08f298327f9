//! Searches for one option of each choice, such that their edges and real time make no cycle.

use std::collections::{BTreeMap, VecDeque};

use super::{Anomaly, Dependency, Transaction};

/// How many wrong guesses the search may make. A real server's history needs few or none.
const MOST_GUESSES: usize = 100_000;

/// The first transaction must precede the second.
#[derive(Clone, Copy)]
pub struct Edge(pub usize, pub Dependency, pub usize);

/// Options, of which one must hold. Each is a path.
pub type Choice = Vec<Vec<Edge>>;

struct Graph<'a> {
    history: &'a [Transaction],
    edges: Vec<Edge>,
    /// A row of bits for each transaction: all that it must precede, directly or not.
    closure: Vec<u64>,
    row_words: usize,
    /// The places and old contents of the words that edges have changed.
    undo: Vec<(usize, u64)>,
    wrong_guesses: usize,
}

pub fn search(history: &[Transaction], mut choices: Vec<Choice>) -> Result<(), Anomaly> {
    // A server mostly orders transactions as they began, so those options are tried first.
    let surprise = |&Edge(a, _, b): &Edge| history[a].start.saturating_sub(history[b].start);
    for choice in &mut choices {
        choice.sort_by_key(|path| path.iter().map(surprise).max());
    }
    // Choices that affect each other are made in a row, so that a wrong guess shows soon.
    choices.sort_by_key(|choice| (choice.len() > 1, history[choice[0][0].0].start));
    Graph::new(history).solve(choices.iter().collect())
}

impl<'a> Graph<'a> {
    fn new(history: &'a [Transaction]) -> Self {
        let row_words = history.len().div_ceil(64);
        let mut closure = vec![0; history.len() * row_words];
        for (a, first) in history.iter().enumerate() {
            for (b, second) in history.iter().enumerate() {
                closure[a * row_words + b / 64] |= u64::from(first.end < second.start) << (b % 64);
            }
        }
        Self { history, edges: Vec::new(), closure, row_words, undo: Vec::new(), wrong_guesses: 0 }
    }

    fn solve(&mut self, open: Vec<&Choice>) -> Result<(), Anomaly> {
        let open = self.make_forced(open)?;
        let Some((choice, rest)) = open.split_first() else { return Ok(()) };
        let (edges, changes) = (self.edges.len(), self.undo.len());
        for path in *choice {
            if self.add(path).and_then(|()| self.solve(rest.to_vec())).is_ok() {
                return Ok(());
            }
            self.wrong_guesses += 1;
            if self.wrong_guesses > MOST_GUESSES {
                return Err(Anomaly::Undecided);
            }
            self.edges.truncate(edges);
            for (place, word) in self.undo.drain(changes..).rev() {
                self.closure[place] = word;
            }
        }
        Err(Anomaly::NoOrder)
    }

    /// Makes every choice that has one option left, and returns those that are still open.
    fn make_forced<'c>(&mut self, mut open: Vec<&'c Choice>) -> Result<Vec<&'c Choice>, Anomaly> {
        loop {
            let before = open.len();
            for choice in std::mem::take(&mut open) {
                if choice.iter().any(|path| path.iter().all(|edge| self.precedes(edge.0, edge.2))) {
                    continue;
                }
                let mut possible = choice.iter().filter(|path| self.allows(path));
                match (possible.next(), possible.next()) {
                    (_, Some(_)) => open.push(choice),
                    // If no option is left, the first one shows a cycle.
                    (only, None) => self.add(only.unwrap_or(&choice[0]))?,
                }
            }
            if open.len() == before {
                return Ok(open);
            }
        }
    }

    fn precedes(&self, a: usize, b: usize) -> bool {
        self.closure[a * self.row_words + b / 64] >> (b % 64) & 1 == 1
    }

    fn allows(&self, path: &[Edge]) -> bool {
        (0..path.len()).all(|i| path[i..].iter().all(|later| !self.precedes(later.2, path[i].0)))
    }

    fn add(&mut self, path: &[Edge]) -> Result<(), Anomaly> {
        for &edge @ Edge(a, _, b) in path {
            if self.precedes(b, a) {
                return Err(Anomaly::Cycle(self.cycle(edge)));
            }
            self.edges.push(edge);
            for earlier in 0..self.history.len() {
                if (earlier == a || self.precedes(earlier, a)) && !self.precedes(earlier, b) {
                    self.inherit(earlier, b);
                }
            }
        }
        Ok(())
    }

    /// Makes `a` precede `b` and all that follows it.
    fn inherit(&mut self, a: usize, b: usize) {
        for word in 0..self.row_words {
            let gained =
                self.closure[b * self.row_words + word] | u64::from(word == b / 64) << (b % 64);
            let place = a * self.row_words + word;
            if gained & !self.closure[place] != 0 {
                self.undo.push((place, self.closure[place]));
                self.closure[place] |= gained;
            }
        }
    }

    /// The shortest cycle that an edge would close.
    fn cycle(&self, Edge(a, dependency, b): Edge) -> Vec<(usize, Dependency)> {
        let between = |&id: &usize| self.precedes(b, id) && (id == a || self.precedes(id, a));
        let nodes: Vec<_> = (0..self.history.len()).filter(between).collect();
        let mut reached_from = BTreeMap::from([(b, (a, dependency))]);
        let mut queue = VecDeque::from([b]);
        while let Some(from) = queue.pop_front() {
            let later = nodes.iter().filter(|&&to| self.history[from].end < self.history[to].start);
            let edges = self.edges.iter().copied().filter(|e| e.0 == from && between(&e.2));
            for Edge(_, why, to) in
                edges.chain(later.map(|&to| Edge(from, Dependency::RealTime, to)))
            {
                reached_from.entry(to).or_insert_with(|| {
                    queue.push_back(to);
                    (from, why)
                });
            }
        }
        let mut cycle = vec![reached_from[&a]];
        while cycle[0].0 != a {
            cycle.insert(0, reached_from[&cycle[0].0]);
        }
        cycle
    }
}
