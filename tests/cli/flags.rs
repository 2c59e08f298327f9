//! Flags from the config file and the environment, the log's format, completions and man pages.

use super::*;

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let tacit = machine();
    let config = file(
        &tacit,
        "tacit.toml",
        "store = 'vault'\n[init]\ncapacity = 1_048_576\nblock_size = 256\nmemory = '64MiB'\n[info]\njson = true\n[serve]\nstandby = true\nlisten = '127.0.0.1:0'",
    );
    let variables = [("TACIT_BLOCK_SIZE", "512"), ("TACIT_MEMORY", "32MiB")];
    succeeds(tacit.bare("init").envs(variables).arg("--config").arg(&config).arg("--memory=48MiB"));
    let tacit = tacit.with_variables([("TACIT_CONFIG", config)]);
    let info: Value = serde_json::from_str(&succeeds(&mut tacit.bare("info")).out).unwrap();
    let sizes = ["capacity_bytes", "block_size", "memory_bytes"]
        .map(|name| info["geometry"][name].as_u64().unwrap());
    assert_eq!((sizes, info["store"].as_str().unwrap()), ([1 << 20, 512, 48 << 20], tacit.store()));
    assert_has(&succeeds(tacit.bare("info").env("TACIT_JSON", "No")).out, "block size");
    assert!(!tacit.serve(&["--shared"]).log().contains("Standing by"));
    assert_has(&tacit.serve(&[]).log(), "Standing by");
}

#[test]
fn a_wrong_key_or_value_is_named_whichever_command_is_run() {
    let tacit = machine();
    for (text, cause) in [
        (
            "[serve]\nlisen = 'x'",
            "line 2: unknown key `lisen` in [serve], where the keys are store, listen,",
        ),
        ("[serv]", "line 1: unknown key `serv` at the top"),
        ("listen = 'x'", "unknown key `listen` at the top"),
        ("[key.rotate]\nforce = true", "`force` in [key.rotate]"),
        (
            "[serve]\n\npace = 'fast'",
            "line 3: `pace`: write one of burst, on-demand, stepped, fixed",
        ),
        ("[serve]\ncreate = 'maybe'", "`create`: write true or false"),
        ("[init]\ncapacity = 'lots'", "`capacity`: write a size"),
        ("[serve.listen]", "it takes a value"),
    ] {
        assert_eq!(
            fails(tacit.command("init").arg("--config").arg(file(&tacit, "t.toml", text)), cause),
            2
        );
    }
    assert_eq!(
        fails(tacit.command("init").env("TACIT_CAPACITY", "lots"), "TACIT_CAPACITY: write a size"),
        2
    );
    assert!(!Path::new(tacit.store()).exists());
}

#[test]
fn a_log_in_json_has_nothing_else() {
    let tacit = machine().with_variables([("TACIT_LOG_FORMAT", "json")]);
    let mut server = Process::spawn(serve(&tacit).arg("--create").args(SMALL));
    server.wait_for_line("Ready for Redis clients").unwrap();
    let mut second = Process::spawn(&mut serve(&tacit));
    assert_eq!(second.wait().code(), Some(6));
    let log = server.log() + &second.log();
    let levels: Vec<_> = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["level"].clone())
        .collect();
    assert!(levels[0] == "INFO" && levels[levels.len() - 1] == "ERROR");
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let tacit = machine();
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&succeeds(tacit.bare("completions").arg(shell)).out, "accept-rollback");
    }
    let pages = tacit.folder().join("man1");
    succeeds(tacit.bare("manpages").arg(&pages));
    assert_has(&fs::read_to_string(pages.join("tacit.1")).unwrap(), "Exit status");
    assert_has(&fs::read_to_string(pages.join("tacit-key-rotate.1")).unwrap(), "master key");
}

#[test]
fn the_help_says_how_an_address_takes_a_nodes_number() {
    let help = succeeds(machine().bare("cluster init").arg("--help")).out;
    assert_has(&help, "or one with an n in curly braces for the number");
}
