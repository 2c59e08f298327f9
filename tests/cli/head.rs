//! `tacit head`.

use tacit_harness::Tacit;

use crate::{fails, files_in, restore, serve, set, succeeds, with_store};

fn head(tacit: &Tacit) -> String {
    succeeds(&mut tacit.command("head")).out
}

fn write(tacit: &Tacit, count: usize) {
    let server = tacit.serve(&[]);
    (0..count).for_each(|number| set(&server, "key", &number.to_string()));
    server.stop();
}

#[test]
fn two_sites_agree_on_one_history_and_notice_a_fork() {
    let here = with_store();
    let empty = head(&here);
    fails(with_store().command("head").arg(&empty), "does not include");
    write(&here, 1);
    let (there, common, fork) = (here.on_another_machine(), head(&here), files_in(here.store()));
    assert!(head(&there) == common && common != empty);

    write(&here, 2);
    let ours = head(&here);
    for earlier in [&empty, &common, &ours] {
        assert_eq!(succeeds(here.command("head").arg(earlier)).out, ours);
    }
    // The store shows the other site the old history, which it then extends.
    restore(&here, &fork);
    crate::fails_after_opening(there.command("head").arg(&ours), 4, "it ends at record");
    write(&there, 4);
    succeeds(there.command("head").arg(&common));
    fails(there.command("head").arg(&ours), "in its place");
    // The two can never be joined again.
    fails(&mut here.command("head"), "rolled back or forked");
    fails(&mut serve(&here), "rolled back or forked");
}

#[test]
fn a_machine_with_no_pin_is_told_so() {
    let tacit = with_store();
    write(&tacit, 1);
    std::fs::remove_file(crate::trusted(&tacit, "pin")).unwrap();
    crate::assert_has(&succeeds(&mut tacit.command("head")).err, "cannot rule out a rollback");
}
