//! `tacit nbd`, used by libnbd, QEMU, fio and the kernel's ext4.

use std::fs;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tacit_harness::{Link, Process, Relay, command, run};

use crate::site::Site;

on_each_store!(nbdcopy_and_qemu_img_read_back_what_they_wrote);

/// Runs a script in the machine's folder, with the server's address in `$disk`.
fn sh(site: &Site, socket: &Path, script: &str) -> String {
    let mut shell = command("bash");
    shell.env("disk", format!("nbd+unix:///?socket={}", socket.display()));
    run(shell.args(["-euo", "pipefail", "-c", script]).current_dir(site.tacit.folder()))
}

fn nbdcopy_and_qemu_img_read_back_what_they_wrote(site: Site) {
    let (mut server, socket) = site.tacit.nbd(&["--create", "--size", "8MiB"]);
    sh(
        &site,
        &socket,
        r#"
        for can in flush fua trim zero fast-zero multi-conn; do nbdinfo --can $can "$disk"; done
        nbdinfo --list "$disk"
        head -c 8M /dev/urandom > full && nbdcopy full "$disk" && qemu-img compare -f raw -F raw full "$disk"
        head -c 1000001 /dev/urandom > sparse && truncate -s 8M sparse
        qemu-img convert -n -f raw -O raw sparse "$disk""#,
    );
    server.kill();
    let (server, socket) = site.tacit.nbd(&[]);
    sh(&site, &socket, r#"nbdcopy "$disk" - | cmp - sparse"#);
    server.stop();
}

#[test]
fn a_write_waits_for_a_store_that_goes_silent() {
    let (site, relay) = Site::minio_behind(Relay::to);
    let (server, socket) = site.tacit.nbd(&["--create", "--size", "1MiB"]);
    relay.set(Link::Silent);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_secs(10));
            relay.set(Link::Up);
        });
        sh(&site, &socket, r#"head -c 1M /dev/urandom > full && nbdcopy full "$disk""#);
    });
    sh(&site, &socket, r#"nbdcopy "$disk" - | cmp - full"#);
    assert!(server.log().contains("refusing commands"), "{}", server.log());
}

#[test]
fn fio_verifies_random_writes_of_any_size_at_depth() {
    let site = Site::directory();
    let (_server, socket) = site.tacit.nbd(&["--create", "--size", "16MiB"]);
    let printed = sh(
        &site,
        &socket,
        r#"fio --name=check --ioengine=nbd --uri="$disk" --size=16M \
        --rw=randwrite --bsrange=512-64k --iodepth=32 --verify=crc32c --verify_fatal=1 --loops=2"#,
    );
    assert!(printed.contains("err= 0") && printed.contains("READ:"), "{printed}");
}

#[test]
fn ext4_on_it_is_clean_under_e2fsck() {
    let site = Site::directory();
    let attached = |script: &str| {
        format!(
            r#"
        mkdir -p fuse ext4 && rm -f ready && {{ nbdfuse -P ready fuse/disk "$disk" & }} && client=$!
        trap 'umount -q ext4 || true; fusermount3 -uz fuse; wait $client' EXIT
        until [[ -s ready ]]; do kill -0 $client; sleep 0.05; done
        {script}"#
        )
    };
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/db");
    let (server, socket) = site.tacit.nbd(&["--create", "--size", "64MiB"]);
    sh(
        &site,
        &socket,
        &attached(&format!(
            "mkfs.ext4 -q fuse/disk && mount -o loop fuse/disk ext4
        cp -r '{source}' ext4/kept && cp -r '{source}' ext4/gone && sync -f ext4
        rm -r ext4/gone && sync -f ext4 && fstrim ext4 && umount ext4"
        )),
    );
    server.stop();
    let (_server, socket) = site.tacit.nbd(&[]);
    sh(
        &site,
        &socket,
        &attached(&format!(
            "e2fsck -fn fuse/disk && mount -o loop,ro fuse/disk ext4 && diff -r '{source}' ext4/kept"
        )),
    );
}

/// Writes an authority and the certificates that it signs, under the names that libnbd looks for.
fn write_certificates(folder: &Path) {
    let key = || KeyPair::generate().expect("a key");
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(params, key()).expect("an authority");
    fs::create_dir(folder).expect("a folder");
    let write = |name: String, text: String| fs::write(folder.join(name), text).expect("a file");
    write("ca-cert.pem".into(), authority.pem());
    for side in ["server", "client"] {
        let (params, key) =
            (CertificateParams::new(["127.0.0.1".to_owned()]).expect("a name"), key());
        write(
            format!("{side}-cert.pem"),
            params.signed_by(&key, &authority).expect("a certificate").pem(),
        );
        write(format!("{side}-key.pem"), key.serialize_pem());
    }
}

#[test]
fn over_tcp_only_a_client_with_a_certificate_gets_in() {
    let site = Site::directory();
    let [own, foreign] = ["own", "foreign"].map(|name| site.tacit.folder().join(name));
    [&own, &foreign].into_iter().for_each(|folder| write_certificates(folder));
    fs::copy(own.join("ca-cert.pem"), foreign.join("ca-cert.pem")).expect("a copy");
    let mut nbd = site.tacit.command("nbd");
    nbd.args(["--create", "--size", "1MiB", "--listen", "127.0.0.1:0", "--tls-certificates"])
        .arg(&own);
    let server = Process::announcing(&mut nbd, " on 127.0.0.1:");
    let size = |scheme: &str, query: String| {
        let uri = format!("{scheme}://127.0.0.1:{}/{query}", server.port());
        command("nbdinfo").args(["--size", &uri]).output().expect("nbdinfo").stdout
    };
    let with = |folder: &Path| format!("?tls-certificates={}", folder.display());
    assert_eq!(size("nbd", String::new()), b"");
    assert_eq!(size("nbds", with(&foreign)), b"");
    assert_eq!(size("nbds", with(&own)), b"1048576\n");
}
