//! Redis clients, files and the disk, from one server.

use std::fs;

use tacit_harness::{Client, Mounted, Signal, command, run};

use crate::site::Site;

fn serve(site: &Site, args: &[&str]) -> (Mounted, Client) {
    let (path, mut server) = (site.tacit.folder().join("mount"), site.tacit.command("serve"));
    fs::create_dir_all(&path).expect("a folder");
    server.args(["--listen=127.0.0.1:0", "--mount"]).arg(&path).args(args);
    let mount = Mounted::start(&mut server, &path, "Ready for Redis clients on ");
    let log = mount.process.log();
    let port =
        log.lines().find_map(|line| line.strip_prefix("Ready for Redis clients on 127.0.0.1:"));
    (mount, Client::connect(port.and_then(|it| it.parse().ok()).expect("a port")))
}

#[test]
fn all_three_are_ready_together_and_a_clean_stop_keeps_all() {
    let site = Site::directory();
    let socket = site.tacit.folder().join("disk").display().to_string();
    let disk = ["--disk-socket", &socket, "--disk-size=1MiB"];
    let (mut mount, mut client) =
        serve(&site, &[&disk[..], &["--create", "-o", "writeback"]].concat());
    assert_eq!(client.call(&["SET", "key", "value"]), b"+OK\r\n");
    mount.sh(&format!(
        "head -c 1M /dev/urandom > image; nbdcopy image 'nbd+unix:///?socket={socket}'"
    ));
    mount.process.signal(Signal::TERM);
    assert!(mount.process.wait().success(), "{}", mount.process.log());
    drop(mount);

    let (mount, mut client) = serve(&site, &disk[..2]);
    mount.sh(&format!("nbdcopy 'nbd+unix:///?socket={socket}' - | cmp - image"));
    run(command("umount").arg("-l").arg(mount.path()));
    assert_eq!(client.call(&["GET", "key"]), b"$5\r\nvalue\r\n", "unmounting ends only the mount");
}

#[test]
fn a_shared_site_serves_both_and_is_refused_beside_a_server_that_does_not_share() {
    let site = Site::directory();
    let alone = site.tacit.serve(&["--create"]);
    let refused = site
        .tacit
        .command("serve")
        .args(["--shared", "--listen=127.0.0.1:0"])
        .output()
        .expect("tacit");
    let said = String::from_utf8_lossy(&refused.stderr);
    assert!(
        refused.status.code() == Some(6)
            && said.contains("without --shared")
            && !said.contains("Ready"),
        "{said}"
    );
    alone.stop();

    let (mount, mut client) = serve(&site, &["--shared"]);
    assert_eq!(client.call(&["SET", "key", "value"]), b"+OK\r\n");
    assert_eq!(mount.sh("echo text > file; cat file"), "text\n");
}
