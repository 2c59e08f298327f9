//! The Helm chart is rendered, and its pods' commands are run. No Kubernetes takes part.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tacit_harness::{Client, Process, command, eventually, run};

use crate::site::Site;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/tacit");
const ADDRESSES: &str = "--trust-hosts --shards 3 --shard-address tacit-shard-{n}.tacit-shard:7200 \
                         --balancers 2 --balancer-address balancer{n}.example.com:443";
const ANY_ID: &str = "0123456789abcdef0123456789abcdef";
const READY: &str = "Ready for Redis clients on 127.0.0.1:";

fn init(site: &Site, args: &str) {
    let mut init = site.tacit.command("cluster init");
    run(init.args(["--records", "100", "--dir"]).arg(site.tacit.folder()).args(args.split(' ')));
}

fn helm(site: &Site, words: &str) -> Command {
    let config = format!("config={}/cluster.toml", site.tacit.folder().display());
    let mut helm = command("helm");
    helm.args(words.split(' ')).args([CHART, "--set", "image=tacit:test", "--set-file", &config]);
    helm
}

fn helm_for_proxy(words: &str, store: &str, id: &str) -> Command {
    let proxy = format!("mode=proxy,image=tacit:test,proxy.store={store},proxy.storeId={id}");
    let mut helm = command("helm");
    helm.args(words.split(' ')).args([CHART, "--set", &proxy]);
    helm
}

fn lint(mut helm: Command) {
    let mut lint = Process::spawn(&mut helm);
    let (status, printed) = (lint.wait(), lint.log());
    assert!(status.success(), "{printed}");
    // A template that refuses its values is only logged.
    assert!(!printed.to_lowercase().replace("0 chart(s) failed", "").contains("fail"), "{printed}");
}

fn refusal(mut helm: Command) -> String {
    let mut helm = Process::spawn(&mut helm);
    assert_eq!(helm.wait().code(), Some(1));
    helm.log()
}

/// What follows `field` on each line that has it.
fn values<'a>(manifests: &'a str, field: &str) -> Vec<&'a str> {
    manifests.lines().filter_map(|line| Some(line.trim().strip_prefix(field)?.trim())).collect()
}

fn manifest<'a>(manifests: &'a str, kind: &str, name: &str) -> &'a str {
    let head = format!("kind: {kind}\nmetadata:\n  name: {name}\n");
    manifests.split("\n---\n").find(|manifest| manifest.contains(&head)).expect(&head)
}

/// A server's or a worker's pod, with a folder for each of its volumes.
struct Pod<'a> {
    site: &'a Site,
    root: PathBuf,
    manifest: String,
}

impl<'a> Pod<'a> {
    fn new(site: &'a Site, name: &str, manifest: &str, secrets: &[PathBuf]) -> Self {
        let root = site.tacit.folder().join(name);
        let mut manifest = manifest.to_owned();
        for path in values(&manifest, "mountPath:") {
            fs::create_dir_all(format!("{}{path}", root.display())).expect("a volume");
        }
        for path in ["/etc/tacit", "/run/tacit", "/var/lib/tacit", "/var/cache/tacit"] {
            manifest = manifest.replace(path, &format!("{}{path}", root.display()));
        }
        run(command("install").arg("-m440").args(secrets).arg(root.join("etc/tacit-keys")));
        Self { site, root, manifest }
    }

    /// The arguments and variables of the init container, which is 0, or of the main one.
    fn container(&self, index: usize) -> (Vec<String>, Vec<(String, String)>) {
        let line = |field: &str| values(&self.manifest, field)[index];
        let text = |value: &Value| value.as_str().expect("text").to_owned();
        let variables: Vec<Value> = serde_json::from_str(line("env:")).expect("a list");
        let variables = variables.iter().map(|it| (text(&it["name"]), text(&it["value"])));
        (serde_json::from_str(line("args:")).expect("a list"), variables.collect())
    }

    /// Runs the init container, and returns the main one's command with other addresses.
    fn start(&self, addresses: &[(&str, u16)]) -> Command {
        let (args, variables) = self.container(0);
        run(command("sh").arg("-ec").args(args).envs(variables));
        let (mut args, variables) = self.container(1);
        for &(address, port) in addresses {
            *args.iter_mut().find(|arg| arg.as_str() == address).expect(address) =
                format!("127.0.0.1:{port}");
        }
        let mut tacit = self.site.tacit.bare(&args[0]);
        tacit.args(&args[1..]).envs(variables);
        tacit
    }

    /// Starts a server, whose `port` is that of its probes, and logs in to it.
    fn serve(&self) -> (Process, Client) {
        let config = self.root.join("etc/tacit/tacit.toml");
        fs::write(config, "[users.default]\npassword = 'secret'\n").expect("a config");
        let mut server = Process::on_free_port(READY, |port| {
            self.start(&[("0.0.0.0:6379", 0), ("0.0.0.0:7380", 0), ("0.0.0.0:9379", port)])
        });
        let port = server.wait_for_line(READY).and_then(|port| port.parse().ok());
        let mut client = Client::connect(port.expect("a port"));
        assert_eq!(client.call(&["AUTH", "secret"]), b"+OK\r\n");
        (server, client)
    }

    /// Whether the server passes the probe of this name.
    fn passes(&self, server: &Process, probe: &str) -> bool {
        let (_, probe) = self.manifest.split_once(probe).expect("a probe");
        let url = format!("http://127.0.0.1:{}{}", server.port(), values(probe, "path:")[0]);
        run(command("curl").args(["-sS", "-o", "/dev/null", "-w", "%{http_code}", &url])) == "200"
    }
}

#[test]
fn the_pods_follow_the_config_and_their_commands_run() {
    let site = Site::minio();
    init(&site, ADDRESSES);
    let manifests = run(&mut helm(&site, "template tacit"));
    assert_eq!(values(&manifests, "replicas:"), ["2", "3"]);
    assert_eq!(values(&manifests, "secretName:"), ["\"tacit-balancers\"", "\"tacit-shards\""]);
    assert_eq!(values(&manifests, "port: 443").len(), 2);

    // The balancer would call the shards by their names in DNS, so only a shard is started.
    let args = values(&manifests, "args:")[1]
        .replace("/etc/tacit", &site.tacit.folder().display().to_string())
        .replace("$(INDEX)", "2")
        .replace("0.0.0.0:7200", "127.0.0.1:0");
    let args: Vec<String> = serde_json::from_str(&args).expect("a list");
    let mut shard = site.tacit.bare(&args[0]);
    Process::announcing(shard.args(&args[1..]), "Ready as shard 2 on 127.0.0.1:").stop();

    init(&site, &format!("--measurement {}", "ab".repeat(48)));
    let manifests = run(&mut helm(&site, "template tacit --set runtimeClassName=snp"));
    assert_eq!(values(&manifests, "runtimeClassName:"), ["\"snp\""; 2]);
    assert!(values(&manifests, "secretName:").is_empty());

    assert!(refusal(helm(&site, "template other")).contains("other-shard-{n}.other-shard:7200"));
    // This is the name that `helm lint` gives the release.
    init(&site, "--shard-address test-release-shard-{n}.test-release-shard:7200");
    lint(helm(&site, "lint --strict"));
}

#[test]
fn a_store_that_a_pod_would_lose_is_refused() {
    let site = Site::directory();
    init(&site, ADDRESSES);
    assert!(refusal(helm(&site, "template tacit")).contains("the store is a directory"));
}

#[test]
fn a_proxy_a_standby_and_a_worker_run_as_their_pods_would() {
    let site = Site::minio();
    let passphrase = site.tacit.folder().join("passphrase");
    fs::write(&passphrase, "correct horse battery\n").unwrap();
    run(site.tacit.command("init").arg("--passphrase-file").arg(&passphrase));
    let mut stores = fs::read_dir(site.tacit.home().join("stores")).unwrap();
    let id = stores.next().unwrap().unwrap().file_name().into_string().unwrap();
    let secrets = [site.tacit.home().join(format!("stores/{id}/key")), passphrase];
    let words =
        "template tacit --set proxy.standbys=1,worker.replicas=1,proxy.passphraseSecret=words";
    let manifests = run(&mut helm_for_proxy(words, site.tacit.store(), &id));
    let servers = manifest(&manifests, "StatefulSet", "tacit-proxy");
    let [first, second] = ["first", "second"].map(|name| Pod::new(&site, name, servers, &secrets));

    let (mut writer, mut client) = first.serve();
    eventually("a ready server", || first.passes(&writer, "readinessProbe").then_some(()));
    assert_eq!(client.call(&["SET", "chart", "stable"]), b"+OK\r\n");
    let kept = first.root.join("var/lib/tacit/home/stores").join(&id);
    assert!(kept.join("pin").is_file());
    assert!(kept.join("key").canonicalize().unwrap().ends_with("run/tacit/key"));
    assert_eq!(kept.join("key").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let pod =
        Pod::new(&site, "worker", manifest(&manifests, "Deployment", "tacit-worker"), &secrets);
    let mut worker =
        Process::spawn(&mut pod.start(&[("tacit-writer:7380", writer.workers_port())]));
    worker.wait_for_line("INFO working for").expect("it stopped before it had joined");
    worker.stop();

    let (standby, mut client) = second.serve();
    assert!(second.passes(&standby, "livenessProbe"));
    assert!(!second.passes(&standby, "readinessProbe"));
    writer.stop();
    eventually("a takeover", || second.passes(&standby, "readinessProbe").then_some(()));
    assert_eq!(client.call(&["GET", "chart"]), b"$6\r\nstable\r\n");

    // The first comes back on its old volume, and leaves the store to the second.
    let (restarted, _) = first.serve();
    assert!(!first.passes(&restarted, "readinessProbe"));
    assert_eq!(client.call(&["SET", "chart", "better"]), b"+OK\r\n");
}

#[test]
fn clients_reach_only_a_ready_proxy_and_no_rollout_waits_for_a_standby() {
    let helm = |words: &str| helm_for_proxy(words, "s3://bucket/charts", ANY_ID);
    let alone = run(&mut helm("template tacit"));
    assert_eq!(values(&alone, "kind:"), ["Service", "Service", "StatefulSet"]);
    assert_eq!(values(&alone, "replicas:"), ["1"]);
    assert!(alone.contains("type: RollingUpdate") && alone.contains("\"--standby\""));
    assert!(!alone.contains("--workers") && !alone.contains("passphrase"));

    let all = "--set proxy.standbys=2,worker.replicas=4,proxy.passphraseSecret=words";
    let manifests = run(&mut helm(&format!("template tacit {all}")));
    assert_eq!(values(&manifests, "replicas:"), ["4", "3"]);
    assert_eq!(values(&manifests, "enableServiceLinks:"), ["false"; 2]);
    assert_eq!(values(&manifests, "name: \"words\"").len(), 2);
    let servers = manifest(&manifests, "StatefulSet", "tacit-proxy");
    assert_eq!(values(servers, "podManagementPolicy:"), ["Parallel"]);
    assert!(servers.contains("type: OnDelete"));
    let (pod, claims) = servers.split_once("volumeClaimTemplates:").unwrap();
    assert_eq!(values(claims, "name:"), ["state"]);
    assert!(!pod.split_once("volumes:").unwrap().1.contains("name: state"));
    for name in ["tacit", "tacit-writer"] {
        let service = manifest(&manifests, "Service", name);
        assert_eq!(values(service, "app.kubernetes.io/component:"), ["proxy"]);
        assert!(!service.contains("publishNotReadyAddresses"));
    }
    lint(helm(&format!("lint --strict {all}")));
}

#[test]
fn a_proxy_that_could_not_start_is_refused() {
    let store = "s3://bucket/charts";
    for (words, store, id, cause) in [
        ("template tacit", "/srv/vault", ANY_ID, "the store is a directory"),
        ("template tacit", "", ANY_ID, "give the store"),
        ("template tacit", store, "../key", "proxy.storeId must be"),
        ("template tacit --set proxy.standbys=-1", store, ANY_ID, "must be a count"),
        ("template tacit --set proxy.configSecret=", store, ANY_ID, "a config with users"),
        ("template tacit --set-string mode=server", store, ANY_ID, "cluster or proxy"),
    ] {
        let printed = refusal(helm_for_proxy(words, store, id));
        assert!(printed.contains(cause), "{printed}");
    }
}
