use std::fs;

use sev::firmware::guest::AttestationReport;

use super::{Evidence, Minimums, Policy, Product, Tcb, Tsm, Verifier, mock};
use crate::{Authority, Identity, Peer, Trust};

/// A day in 2025.
const NOW: u64 = 1_750_000_000;
const DATA: [u8; 64] = [5; 64];

#[track_caller]
fn refused<T>(result: crate::Result<T>, cause: &str) {
    let error = result.err().expect("a refusal").to_string();
    assert!(error.contains(cause), "{error}");
}

fn verify(policy: &Policy, evidence: &Evidence, data: &[u8; 64]) -> crate::Result<()> {
    Verifier::new(policy)?.verify(evidence, data, NOW)
}

/// A real report, the policy that it meets, and the data in it.
fn milan() -> (Evidence, Policy, [u8; 64]) {
    let report = include_bytes!("../../tests/data/milan-report.bin").to_vec();
    let measurements = vec![hex::encode(&report[0x90..0xc0])];
    let old = Minimums {
        snp: Some(8),
        microcode: Some(0),
        alias_check: Some(false),
        ..Minimums::default()
    };
    let policy = Policy {
        measurements,
        products: [(Product::Milan, old)].into(),
        allow_milan: true,
        allow_visible_ciphertext: true,
        ..Policy::default()
    };
    let data = report[0x50..0x90].try_into().unwrap();
    (
        Evidence { report, signer: include_bytes!("../../tests/data/milan-vcek.der").into() },
        policy,
        data,
    )
}

#[test]
fn a_real_report_passes_under_amds_chain_alone() {
    let (evidence, policy, data) = milan();
    assert_eq!(verify(&policy, &evidence, &data), Ok(()));
    refused(verify(&policy, &evidence, &DATA), "another key");
    refused(
        verify(&Policy { chain: mock::policy().chain, ..policy.clone() }, &evidence, &data),
        "trusted chain",
    );
    refused(verify(&policy, &mock::attest(&data, |_| {}), &data), "trusted chain");
    refused(
        verify(&Policy { allow_visible_ciphertext: false, ..policy.clone() }, &evidence, &data),
        "does not hide",
    );
    let min_tcb = Tcb { snp: 9, ..Tcb::default() };
    refused(
        verify(&Policy { min_tcb, ..policy.clone() }, &evidence, &data),
        "snp version is 8, below",
    );
    for now in [1_600_000_000, 1_950_000_000] {
        refused(Verifier::new(&policy).unwrap().verify(&evidence, &data, now), "expired");
    }
}

#[test]
fn the_real_report_is_refused_by_default_for_each_of_its_faults() {
    let (evidence, lenient, data) = milan();
    let check = |policy| verify(&policy, &evidence, &data);
    refused(check(Policy { allow_milan: false, ..lenient.clone() }), "--allow-milan");
    let usual = Policy { products: [].into(), ..lenient.clone() };
    refused(check(usual), "reported snp version is 8, below the minimum of 27 for milan");
    let old = Minimums { alias_check: None, ..lenient.products[&Product::Milan] };
    refused(check(Policy { products: [(Product::Milan, old)].into(), ..lenient }), "aliases");
}

#[test]
fn each_product_has_its_own_minimums_for_every_version_in_a_report() {
    type Which = fn(&mut AttestationReport) -> &mut sev::firmware::host::TcbVersion;
    let places: [(&str, Which); 3] = [
        ("launch", |report| &mut report.launch_tcb),
        ("committed", |report| &mut report.committed_tcb),
        ("current", |report| &mut report.current_tcb),
    ];
    let policy = Policy { allow_milan: true, ..mock::policy() };
    for (product, snp, microcode) in [
        (Product::Milan, 27, 222),
        (Product::MilanX, 27, 71),
        (Product::Genoa, 27, 86),
        (Product::GenoaX, 27, 81),
        (Product::Bergamo, 27, 27),
        (Product::Turin, 4, 81),
        (Product::TurinDense, 4, 78),
    ] {
        for (which, place) in places {
            let check = |snp, microcode| {
                let evidence = mock::attest_as(product, &DATA, |report| {
                    (place(report).snp, place(report).microcode) = (snp, microcode);
                });
                verify(&policy, &evidence, &DATA)
            };
            assert_eq!(check(snp, microcode), Ok(()), "{product}");
            refused(check(snp - 1, microcode), &format!("{which} snp version"));
            refused(check(snp, microcode - 1), &format!("{which} microcode version"));
        }
        let aliased = mock::attest_as(product, &DATA, |report| report.plat_info = 0.into());
        refused(verify(&policy, &aliased, &DATA), "aliases");
        let by_default = verify(&mock::policy(), &mock::attest_as(product, &DATA, |_| {}), &DATA);
        assert_eq!(by_default.is_err(), product.is_milan(), "{product}");
    }
}

#[test]
fn a_config_changes_one_minimum_of_one_product() {
    let raised = Minimums { snp: Some(31), ..Minimums::default() };
    let lowered = Minimums { snp: Some(1), ..Minimums::default() };
    let products = [(Product::GenoaX, raised), (Product::Turin, lowered)].into();
    let policy = Policy { products, ..mock::policy() };
    let check = |product, change: fn(&mut AttestationReport)| {
        verify(&policy, &mock::attest_as(product, &DATA, change), &DATA)
    };
    refused(check(Product::GenoaX, |_| {}), "minimum of 31 for genoa-x");
    assert_eq!(check(Product::Genoa, |_| {}), Ok(()));
    assert_eq!(check(Product::Turin, |report| report.launch_tcb.snp = 1), Ok(()));
    refused(check(Product::Turin, |report| report.launch_tcb.microcode = 1), "launch microcode");
}

#[test]
fn a_milan_s_key_cannot_pass_for_a_genoa_s() {
    let forged = mock::attest_as(Product::Milan, &DATA, |report| report.cpuid_mod_id = Some(0x11));
    refused(verify(&mock::policy(), &forged, &DATA), "not the report's processor");
}

#[test]
fn a_changed_or_cut_report_is_refused() {
    let (evidence, policy, data) = milan();
    let verifier = Verifier::new(&policy).unwrap();
    for at in [0, 0x0a, 0x30, 0x50, 0x90, 0x186, 0x1a0, 0x2a0, 0x2e8] {
        let mut changed = evidence.clone();
        changed.report[at] ^= 8;
        assert!(verifier.verify(&changed, &data, NOW).is_err(), "{at}");
        changed.report.truncate(at);
        refused(verifier.verify(&changed, &data, NOW), "malformed");
        changed = Evidence { signer: evidence.signer[..at].to_vec(), ..evidence.clone() };
        refused(verifier.verify(&changed, &data, NOW), "malformed");
    }
}

#[test]
fn a_signed_report_must_meet_each_part_of_the_policy() {
    type Change = fn(&mut AttestationReport);
    let check = |change: Change| verify(&mock::policy(), &mock::attest(&DATA, change), &DATA);
    assert_eq!(check(|_| {}), Ok(()));
    refused(check(|report| report.measurement[47] ^= 1), "measurement");
    refused(check(|report| report.policy.set_debug_allowed(true)), "debug");
    refused(check(|report| report.policy.set_migrate_ma_allowed(true)), "migration");
    refused(check(|report| report.policy.set_ciphertext_hiding(false)), "does not hide");
    refused(check(|report| report.vmpl = 1), "privilege level 1");
    refused(check(|report| report.reported_tcb.microcode = 201), "another microcode version");
}

#[test]
fn the_fmc_version_is_checked_where_a_processor_has_one() {
    let policy = |fmc| Policy { min_tcb: Tcb { fmc, ..Tcb::default() }, ..mock::policy() };
    let turin = |fmc| mock::attest(&DATA, |report| report.reported_tcb.fmc = Some(fmc));
    assert_eq!(verify(&policy(4), &turin(4), &DATA), Ok(()));
    refused(verify(&policy(5), &turin(4), &DATA), "fmc version is 4, below");
    refused(verify(&policy(5), &turin(5), &DATA), "another fmc version");
    for version in [2, 3] {
        let as_milan = mock::attest(&DATA, |report| {
            (report.version, report.reported_tcb.fmc) = (version, None);
            (report.cpuid_fam_id, report.cpuid_mod_id) = (Some(0x19), Some(1));
        });
        assert!(verify(&policy(5), &as_milan, &DATA).is_err());
    }
    let (evidence, real, data) = milan();
    assert_eq!(verify(&Policy { min_tcb: policy(5).min_tcb, ..real }, &evidence, &data), Ok(()));
}

#[test]
fn a_policy_that_no_node_could_meet_is_refused() {
    refused(Policy::default().check(), "at least one");
    refused(
        Policy { measurements: vec!["abcd".into()], ..Policy::default() }.check(),
        "96 hexadecimal",
    );
    refused(Policy { chain: Some("text".into()), ..mock::policy() }.check(), "a chain is");
}

#[test]
fn a_report_vouches_for_one_key_name_and_context() {
    let authority = Authority::new(&[1; 32], "test").unwrap();
    let plain = Trust::new(authority.certificate()).unwrap();
    let trust = plain.clone().with_attestation(&mock::policy(), [2; 32]).unwrap();
    let mut stolen = None;
    let attested = Identity::attested("shard-0", &[2; 32], |data| {
        Ok(stolen.insert(mock::attest(data, |_| {})).clone())
    })
    .unwrap();
    assert_eq!(trust.check(&attested), Ok(()));
    refused(plain.check(&attested), "authority");

    let thief = Identity::attested("shard-0", &[2; 32], |_| Ok(stolen.unwrap()));
    refused(trust.check(&thief.unwrap()), "another key");
    let elsewhere = Identity::attested("shard-0", &[3; 32], |data| Ok(mock::attest(data, |_| {})));
    refused(trust.check(&elsewhere.unwrap()), "another key, name or config");

    let issued = |peer| Identity::from_pem(&authority.issue(&peer).unwrap()).unwrap();
    refused(trust.check(&issued(Peer::node("shard-0"))), "no attestation report");
    assert_eq!(trust.check(&issued(Peer { name: "app".into(), role: "read".into() })), Ok(()));
}

#[test]
fn the_kernel_is_asked_for_a_report_and_the_hosts_table_is_not_believed() {
    let folder = tempfile::tempdir().unwrap();
    let tsm = Tsm { folder: folder.path().into(), signer: None };
    let entry = folder.path().join("tacit-0505050505050505");
    let guid = hex::decode("63da758de6644564adc5f4b93be8accd").unwrap();
    let table = |offset: u32| {
        [&[9; 24][..], &guid, &offset.to_le_bytes(), &[4, 0, 0, 0], &[0; 24], b"vcek"].concat()
    };
    fs::create_dir(&entry).unwrap();
    for (name, contents) in
        [("provider", &b"sev_guest\n"[..]), ("outblob", b"report"), ("auxblob", &table(72))]
    {
        fs::write(entry.join(name), contents).unwrap();
    }
    let evidence = tsm.attest(&DATA).unwrap();
    assert_eq!((&evidence.report[..], &evidence.signer[..]), (&b"report"[..], &b"vcek"[..]));
    assert_eq!(fs::read(entry.join("inblob")).unwrap(), DATA);

    for table in [table(73), table(u32::MAX), Vec::new()] {
        fs::write(entry.join("auxblob"), table).unwrap();
        refused(tsm.attest(&DATA), "--vcek");
    }
    let tsm = Tsm { signer: Some(include_str!("../../tests/data/vcek-turin.pem").into()), ..tsm };
    assert_eq!(tsm.attest(&DATA).unwrap().signer, mock::attest(&DATA, |_| {}).signer);
    fs::write(entry.join("provider"), "tdx_guest\n").unwrap();
    refused(tsm.attest(&DATA), "tdx_guest");
    refused(
        Tsm { folder: folder.path().join("none"), signer: None }.attest(&DATA),
        "SEV-SNP guest",
    );
}

#[test]
fn reserved_versions_and_a_certificates_outer_algorithm_may_not_change() {
    let changed = |change: &dyn Fn(&mut Evidence)| {
        let (mut evidence, policy, data) = milan();
        change(&mut evidence);
        verify(&policy, &evidence, &data)
    };
    // An unused byte among the firmware's versions.
    refused(changed(&|evidence| evidence.report[0x182] = 1), "reserved");
    // The hash that the outer algorithm names, and the signature's count of unused bits.
    for at in [800, 847] {
        refused(changed(&|evidence| evidence.signer[at] ^= 1), "malformed");
    }
}

#[test]
fn a_fuzzed_report_passes_only_with_all_that_is_signed() {
    let (Evidence { report, signer }, policy, data) = milan();
    let verifier = Verifier::new(&policy).unwrap();
    let passes = |report: &[u8], signer: &[u8]| {
        let evidence = Evidence { report: report.into(), signer: signer.into() };
        verifier.verify(&evidence, &data, 1_790_000_000).is_ok()
    };
    assert!(passes(&report, &signer));
    tacit_harness::fuzz(&[&report], 100, |bytes| {
        assert!(!passes(bytes, &signer) || bytes[..0x2a0] == report[..0x2a0]);
    });
    tacit_harness::fuzz(&[&signer], 100, |bytes| {
        assert!(!passes(&report, bytes) || bytes.starts_with(&signer));
    });
}
