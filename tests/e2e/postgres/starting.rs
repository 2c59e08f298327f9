//! Starting and stopping: passwords, settings, users, versions, and what is refused.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use tacit_harness::postgres::{READY, point_at, psql, sql};
use tacit_harness::{Process, command, run};

use super::{descendants, wait_until_gone};
use crate::site::Site;

/// Where `.ci/install` puts it. Root's home would be closed to the user `postgres`.
const NEWEST: &str = "/opt/tacit-e2e/postgresql/bin";

#[track_caller]
fn assert_refused(server: &mut Command, status: i32, cause: &str) {
    let output = server.output().expect("tacit");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && said.contains(cause), "{said}");
}

fn url(server: &Process) -> String {
    server.log().lines().find(|it| it.starts_with("postgresql://")).expect("a URL").to_owned()
}

fn logs_in(url: &str) -> bool {
    psql(0, "SELECT").env_remove("PGPASSWORD").arg(url).output().expect("psql").status.success()
}

#[test]
fn a_random_password_is_shown_once_and_settings_pass_through() {
    let tacit = Site::directory().tacit;
    let with_no_password = |args| {
        let mut server = tacit.postgres_command(args);
        server.env_remove("TACIT_POSTGRES_PASSWORD");
        server
    };
    // Nobody has seen the password of a first start that fails, so the next makes another.
    assert_refused(&mut with_no_password(&["--create", "-c", "work_mem=lots"]), 1, "\"lots\"");
    let server = Process::announcing(&mut with_no_password(&[]), READY);
    let (first, listen) = (url(&server), format!("--listen=127.0.0.1:{}", server.port()));
    assert!(logs_in(&first));
    let processes = descendants(server.id());
    server.stop();
    wait_until_gone(&processes);

    let server = tacit.postgres(&["--create", &listen]);
    assert_eq!(url(&server), format!("postgresql://postgres@127.0.0.1:{}/postgres", server.port()));
    assert!(logs_in(&first) && !logs_in(&url(&server)));
    server.stop();

    let server = tacit.postgres(&["--reset-password", &listen, "-c", "work_mem = '17MB'"]);
    assert!(!logs_in(&first));
    let shown = "SELECT current_setting('work_mem'), current_setting('fsync'), \
                 pg_read_file(pg_current_logfile()) ~ 'not properly shut down'";
    assert_eq!(sql(server.port(), shown), "17MB|on|f");
    server.stop();

    let mount = tacit.mount(&["-o", "uid=7"]);
    assert_eq!(mount.sh("stat -c %u postgres/log"), "7\n");
    mount.sh("rmdir postgres/pg_twophase");
    mount.unmount();
    // This error is only in the log.
    assert_refused(&mut tacit.postgres_command(&[]), 1, "directory \"pg_twophase\"");

    let mount = tacit.mount(&[]);
    mount.sh("echo 'host all all all trust' >> postgres/pg_hba.conf");
    mount.unmount();
    assert_refused(&mut tacit.postgres_command(&[]), 1, "has the method trust");
}

#[test]
fn what_cannot_work_makes_no_store() {
    let tacit = Site::directory().tacit;
    let taken = TcpListener::bind("127.0.0.1:0").expect("a port");
    let taken = format!("--listen={}", taken.local_addr().expect("its address"));
    for (flag, status, cause) in [
        ("--postgres-bin=/nowhere", 1, "Install Debian's package postgresql,"),
        ("--setting=fsync=off", 2, "fsync cannot be changed"),
        ("--setting=log_directory=/var/log", 2, "stay in the store"),
        ("--listen=0.0.0.0:0", 2, "without TLS"),
        ("--run-as=root", 2, "refuses to run as root"),
        (&taken, 1, "is in use"),
    ] {
        assert_refused(&mut tacit.postgres_command(&["--create", flag]), status, cause);
        assert!(!Path::new(tacit.store()).exists(), "{flag}");
    }
    run(&mut tacit.command("init"));
    assert_refused(&mut tacit.postgres_command(&[]), 7, "Give --create");
}

#[test]
fn slow_an_ordinary_user_and_root_take_turns_and_only_the_same_version_opens_it() {
    let tacit = Site::directory().tacit;
    let folder = tacit.folder();
    run(command("cp").arg(env!("CARGO_BIN_EXE_tacit")).arg(folder.join("tacit")));
    run(command("chown").args(["-R", "65534:65534"]).arg(folder));
    // In a namespace of its own, /dev/fuse is open to all, as it is on most machines.
    let script = "
        mkdir dev && mount -t tmpfs tmpfs dev && mknod -m 666 dev/fuse c 10 229
        mount --bind dev/fuse /dev/fuse
        export TACIT_HOME=home XDG_CACHE_HOME=$PWD/cache TACIT_POSTGRES_PASSWORD=$PGPASSWORD
        exec setpriv --reuid 65534 --regid 65534 --clear-groups \
            ./tacit postgres vault --create --listen 127.0.0.1:0";
    let mut user = command("unshare");
    user.args(["--mount", "bash", "-euc", script]).current_dir(folder);
    point_at(&mut user, 0).env("PATH", format!("{NEWEST}:/usr/sbin:/usr/bin"));
    let mut server = Process::announcing(&mut user, READY);
    sql(server.port(), "CREATE TABLE t AS SELECT generate_series(1, 200000) n");
    assert_eq!(sql(server.port(), "SHOW data_checksums"), "off");
    let mounts = std::fs::read_to_string(format!("/proc/{}/mounts", server.id())).expect("a list");
    assert!(!mounts.lines().any(|it| it.contains("fuse.tacit") && it.contains("user_id=65534")));
    let processes = descendants(server.id());
    server.kill();
    wait_until_gone(&processes);

    assert_refused(&mut tacit.postgres_command(&[]), 1, "conda-forge's postgresql=18");
    let server = tacit.postgres(&["--postgres-bin", NEWEST]);
    assert_eq!(sql(server.port(), "SELECT count(*) FROM t"), "200000");
    server.stop();
}
