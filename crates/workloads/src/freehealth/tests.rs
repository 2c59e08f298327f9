use futures::executor::block_on;

use super::*;
use crate::check::keys;
use crate::testing::Bench;

fn bench() -> Bench<FreeHealth> {
    Bench::after(FreeHealth::new(Scale::Small), Workload::Freehealth)
}

#[test]
fn the_mix_is_whole() {
    assert_eq!(MIX.iter().map(|(share, _)| share).sum::<u32>(), 100);
}

#[test]
fn a_drug_is_refused_while_the_patient_takes_one_that_interacts() {
    let bench = bench();
    let client = &mut Client::new(&bench.system.db);
    let visit = |drug| Visit { patient: 7, doctor: 7, surname: 0, drug, detail: 0 };
    while block_on(visit(0).stop_prescription(client)).unwrap() {}
    assert!(block_on(visit(11).prescribe(client)).unwrap());
    assert!(!block_on(visit(12).check_interactions(client)).unwrap());
    assert!(!block_on(visit(12).prescribe(client)).unwrap());
    assert!(block_on(visit(22).prescribe(client)).unwrap());
    let taken = keys(&bench.system.db, &Key::new(PRESCRIPTION, &[7])).unwrap();
    assert_eq!(taken, [[7, 11], [7, 22]]);
}

#[test]
fn each_invariant_finds_its_damage() {
    let bench = bench();
    assert!(bench.suite().opened.get() > 0 && bench.suite().registered.get() > 0);
    let episode = || Key::new(EPISODE, &[7, 0]);
    bench.without(episode(), &["episodes:", "notes:", "serial numbers:", "ledger: the episodes"]);
    bench.changed(episode(), |row: &mut Episode| row.serial += 1, &["serial numbers:"]);
    bench.without(Key::new(NOTE, &[7, 0, 0]), &["notes:"]);
    bench.changed(Key::new(CHART, &[7]), |row: &mut Chart| row.conditions += 1, &["history:"]);
    let surname = bench.get::<Patient>(&Key::new(PATIENT, &[7])).surname;
    bench.without(by_surname(surname, 7), &["patients:"]);
    bench.without(Key::new(PATIENT, &[7]), &["patients:", "ledger: the patients"]);

    let [patient, taken] = keys(&bench.system.db, &Key::new(PRESCRIPTION, &[])).unwrap()[0];
    let drug = Drug::numbered(taken).interactions[0];
    bench.with(
        Key::new(PRESCRIPTION, &[patient, drug]),
        &Prescription { drug, doctor: 0 },
        &["interactions:", "ledger: the prescriptions"],
    );
}
