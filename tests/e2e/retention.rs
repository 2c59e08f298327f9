//! Buckets that hold on to what is deleted, under the manual's policy, and keys from a profile.

use tacit_harness::{Process, eventually, run};

use crate::minio;
use crate::site::{SMALL, Site};

const VERSIONS: &str = "keeps old versions";
const DELETES: &str = "denies deletes";

/// A server with no rights but the manual's, which keeps writing and deleting.
fn serve() -> (Site, Process) {
    let mut site = Site::minio();
    minio::set_policy(site.server_port(), &minio::manuals_policy());
    site.tacit = site.tacit.with_variables([("AWS_SKIP_SIGNATURE", "true")]);
    run(site.tacit.command("init").args(SMALL));
    let pace = ["--pace=fixed", "--interval=10ms", "--read-batch-size=12"];
    let server = site.tacit.serve(&[&pace[..], &["--metrics=127.0.0.1:0"]].concat());
    (site, server)
}

fn wait_for_flag(server: &Process, name: &str, is_set: bool) {
    let what = format!("{name} {}", u8::from(is_set));
    eventually(&what, || ((server.metric(name) > 0.0) == is_set).then_some(()));
}

#[test]
fn versioning_is_noticed_by_a_running_server_and_by_init() {
    let (site, server) = serve();
    site.wait_for_collection(&server);
    wait_for_flag(&server, "tacit_store_keeps_versions", false);
    assert!(!server.log().contains(VERSIONS));

    minio::set_versioning(site.server_port(), "Enabled");
    wait_for_flag(&server, "tacit_store_keeps_versions", true);
    site.wait_for_collection(&server);
    assert_eq!(server.log().matches(VERSIONS).count(), 1, "{}", server.log());
    let mut init = site.tacit.bare("init");
    let init = init.arg(format!("{}/another", site.tacit.store())).args(SMALL).output().unwrap();
    assert!(init.status.success() && String::from_utf8_lossy(&init.stderr).contains(VERSIONS));

    minio::set_versioning(site.server_port(), "Suspended");
    wait_for_flag(&server, "tacit_store_keeps_versions", false);
    server.stop();
}

#[test]
fn denied_deletes_are_noticed_and_collection_goes_on_once_they_are_allowed() {
    let ((site, server), mut policy) = (serve(), minio::manuals_policy());
    wait_for_flag(&server, "tacit_store_denies_deletes", false);
    policy["Statement"][0]["Action"] = serde_json::json!(["s3:GetObject", "s3:PutObject"]);
    minio::set_policy(site.server_port(), &policy);
    wait_for_flag(&server, "tacit_store_denies_deletes", true);
    eventually("a warning", || server.log().contains(DELETES).then_some(()));
    let mut init = site.tacit.bare("init");
    let init = init.arg(format!("{}/another", site.tacit.store())).args(SMALL).output().unwrap();
    assert_eq!(init.status.code(), Some(5));
    assert!(String::from_utf8_lossy(&init.stderr).contains("s3:DeleteObject"));

    minio::set_policy(site.server_port(), &minio::manuals_policy());
    wait_for_flag(&server, "tacit_store_denies_deletes", false);
    site.wait_for_collection(&server);
    server.stop();
    run(&mut site.tacit.command("check"));
}

#[test]
fn keys_from_a_profile_are_accepted() {
    let site = Site::minio();
    let (home, mut config) = (site.tacit.folder(), "[profile work]\n".to_owned());
    let mut init = site.tacit.command("init");
    for (name, value) in minio::variables(site.server_port()) {
        let key = match name.to_str().unwrap() {
            "AWS_ALLOW_HTTP" | "AWS_ENDPOINT_URL" => continue,
            "AWS_REGION" => "region".to_owned(),
            name => name.to_lowercase(),
        };
        config += &format!("{key} = {}\n", value.display());
        init.env_remove(name);
    }
    std::fs::write(home.join("config"), config).unwrap();
    init.env("HOME", home).env("AWS_CONFIG_FILE", home.join("config"));
    run(init.envs([("AWS_PROFILE", "work"), ("AWS_EC2_METADATA_DISABLED", "true")]).args(SMALL));
    run(&mut site.tacit.command("check"));
}
