//! What keeps secrets off the network and off the disk, unless the user says otherwise.

use super::*;

#[test]
#[cfg(target_os = "linux")]
fn a_server_dumps_no_core_and_has_its_keys_locked_in_memory() {
    let tacit = with_store();
    let server = tacit.serve(&[]);
    let words = |file: &str, start: &str| {
        let text = fs::read_to_string(format!("/proc/{}/{file}", server.id())).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(start)).unwrap();
        line.split_whitespace().map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(words("limits", "Max core file size"), ["0", "0", "bytes"]);
    assert!(words("status", "VmLck:")[0].parse::<u64>().unwrap() >= 8);
}

#[test]
fn nothing_listens_beyond_loopback_without_tls_unless_it_is_told_to() {
    let tacit = with_store();
    let users = file(&tacit, "tacit.toml", "[users.default]\npassword = \"a long password\"\n");
    let mut everywhere = tacit.command("serve");
    everywhere.args(["--listen", "0.0.0.0:0", "--config"]).arg(users);
    assert_eq!(fails(&mut everywhere, "--allow-plaintext"), 2);
    assert_eq!(
        fails(serve(&tacit).args(["--metrics", "0.0.0.0:0"]), "--allow-plaintext-metrics"),
        2
    );
}
