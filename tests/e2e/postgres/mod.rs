//! `tacit postgres` with Debian's PostgreSQL, and with the newest from conda-forge.

mod crashes;
mod moving;
mod privacy;
mod starting;

use std::fs;

use tacit_harness::eventually;

/// The processes that a process has started, and theirs in turn.
fn descendants(id: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    let children: Vec<u32> =
        lists.collect::<String>().split_whitespace().map(|it| it.parse().expect("an id")).collect();
    children.into_iter().flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// Waits until none of these runs. One whose parent has gone may wait to be reaped.
fn wait_until_gone(ids: &[u32]) {
    let runs = |id| {
        fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|it| !it.contains("State:\tZ"))
    };
    eventually("PostgreSQL's processes to end", || (!ids.iter().any(runs)).then_some(()));
}
