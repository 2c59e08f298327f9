//! Flags from the environment and from the config file.
//!
//! Each is added to the command line unless that has it, so all three are read and checked alike.

use std::any::TypeId;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use tacit_db::Location;
use tacit_resp::ConfigFile;
use toml::de::{DeTable, DeValue};

/// The key that stands for the argument STORE, and that argument's id.
const STORE: (&str, &str) = ("store", "location");

/// A flag that the file sets, for the command at `path` and those below it.
struct Setting {
    path: Vec<String>,
    name: String,
    words: Vec<OsString>,
}

fn name_of(arg: &Arg) -> Option<&str> {
    let is_store = arg.is_positional() && arg.get_id() == STORE.1;
    arg.get_long()
        .filter(|long| !["help", "version"].contains(long))
        .or(is_store.then_some(STORE.0))
}

/// The words that give `arg` a value. A relative path starts from `folder`.
fn words(arg: &Arg, name: &str, value: OsString, folder: &Path) -> Result<Vec<OsString>> {
    let switch = match value.to_string_lossy().trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    };
    let counts = arg.get_num_args().unwrap_or_default();
    match switch {
        Some(true) if counts.min_values() == 0 => return Ok(vec![format!("--{name}").into()]),
        Some(false) if !counts.takes_values() => return Ok(Vec::new()),
        _ => ensure!(counts.takes_values(), "write true or false"),
    }
    let kind = arg.get_value_parser().type_id();
    let is_directory = || matches!(value.to_string_lossy().parse(), Ok(Location::Directory(_)));
    let is_path =
        kind == TypeId::of::<PathBuf>() || kind == TypeId::of::<Location>() && is_directory();
    let value = match switch {
        _ if is_path && !value.is_empty() && value != "-" => folder.join(value).into(),
        Some(false) if counts.min_values() == 0 => "off".into(),
        _ => value,
    };
    let mut word =
        OsString::from(if arg.is_positional() { String::new() } else { format!("--{name}=") });
    word.push(&value);

    let alone =
        Arg::new("value").value_parser(arg.get_value_parser().clone()).allow_hyphen_values(true);
    let alone =
        alone.ignore_case(arg.is_ignore_case_set()).value_delimiter(arg.get_value_delimiter());
    match Command::new("")
        .no_binary_name(true)
        .disable_help_flag(true)
        .arg(alone)
        .try_get_matches_from([value])
    {
        Ok(_) => Ok(vec![word]),
        Err(error) => {
            let choices: Vec<_> =
                arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            let usual = if choices.is_empty() {
                "it is empty".to_owned()
            } else {
                format!("write one of {}", choices.join(", "))
            };
            bail!(cause.unwrap_or(usual))
        }
    }
}

/// Checks every key of a table, whichever command is run, and gathers what they set.
fn gather(
    file: &ConfigFile,
    table: &DeTable<'_>,
    command: &Command,
    path: &[String],
    all: &mut Vec<Setting>,
) -> Result<()> {
    let serve = command.find_subcommand("serve").filter(|_| path.is_empty());
    let store = serve.into_iter().flat_map(Command::get_positionals);
    let args: Vec<_> =
        command.get_arguments().filter(|arg| arg.get_id() != "config").chain(store).collect();
    for (key, value) in table {
        let name = key.get_ref().replace('_', "-");
        let fault = |place: Range<usize>, cause: String| anyhow!(file.fault(place, cause));
        if path.is_empty() && ConfigFile::TABLES.contains(&&*name) {
            continue;
        }
        if let (DeValue::Table(inner), Some(subcommand)) =
            (value.get_ref(), command.find_subcommand(&name))
        {
            gather(file, inner, subcommand, &[path, &[name]].concat(), all)?;
            continue;
        }
        let Some(arg) = args.iter().find(|arg| name_of(arg) == Some(&name)) else {
            let tables =
                command.get_subcommands().map(Command::get_name).filter(|name| *name != "help");
            let own = ConfigFile::TABLES.into_iter().filter(|_| path.is_empty());
            let known: Vec<_> =
                args.iter().filter_map(|arg| name_of(arg)).chain(own).chain(tables).collect();
            let within = if path.is_empty() {
                "at the top".to_owned()
            } else {
                format!("in [{}]", path.join("."))
            };
            let cause = format!(
                "unknown key `{}` {within}, where the keys are {}",
                name.escape_debug(),
                known.join(", ")
            );
            return Err(fault(key.span(), cause));
        };
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items);
        let mut setting = Setting { path: path.to_vec(), name, words: Vec::new() };
        for item in items {
            let text = match item.get_ref() {
                DeValue::String(text) => Ok(text.to_string()),
                DeValue::Table(_) | DeValue::Array(_) => {
                    Err(anyhow!("it takes a value, not a table"))
                }
                _ => Ok(file.text[item.span()].replace('_', "")),
            };
            let folder = file.path.parent().unwrap_or(Path::new(""));
            let words = text.and_then(|text| words(arg, &setting.name, text.into(), folder));
            setting.words.extend(
                words
                    .map_err(|cause| fault(item.span(), format!("`{}`: {cause}", setting.name)))?,
            );
        }
        all.push(setting);
    }
    Ok(())
}

fn variable(name: &str) -> Option<(String, OsString)> {
    let variable = format!("TACIT_{}", name.replace('-', "_").to_ascii_uppercase());
    std::env::var_os(&variable).filter(|value| !value.is_empty()).map(|value| (variable, value))
}

/// The command line with all that the environment and the file add, and the file if there is one.
pub fn complete(
    mut root: Command,
    mut line: Vec<OsString>,
) -> Result<(Vec<OsString>, Option<ConfigFile>)> {
    let Ok(given) = root.clone().ignore_errors(true).try_get_matches_from(&line) else {
        return Ok((line, None));
    };
    root.build();
    let (mut command, mut given, mut path) = (&root, &given, Vec::new());
    while let Some((name, inner)) = given.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        (command, given) = (subcommand, inner);
        path.push(name.to_owned());
    }
    let named = given.try_get_one::<PathBuf>("config").ok().flatten().cloned();
    let named = named.or_else(|| Some(variable("config")?.1.into()));
    let file = named.map(|path| ConfigFile::read(&path)).transpose()?;
    let mut settings = Vec::new();
    if let Some(file) = &file {
        let table = DeTable::parse(&file.text).map_err(|error| file.syntax_fault(&error))?;
        gather(file, table.get_ref(), &root, &[], &mut settings)?;
    }
    settings.retain(|setting| path.starts_with(&setting.path));

    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    line.splice(end..end, additions(command, given, &settings)?);
    Ok((line, file))
}

fn additions(command: &Command, given: &ArgMatches, settings: &[Setting]) -> Result<Vec<OsString>> {
    let is_given =
        |arg: &&Arg| given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
    // With several places to name, a missing one would shift the others.
    let is_alone = command.get_positionals().skip(1).all(|arg| arg.get_id() == "fingerprint");
    let may_be_set = |arg: &&Arg| !arg.is_positional() || is_alone;
    let args =
        command.get_arguments().filter(may_be_set).filter_map(|arg| Some((arg, name_of(arg)?)));
    let (mut set, others): (Vec<_>, Vec<_>) = args.partition(|(arg, _)| is_given(arg));
    let mut added = Vec::new();
    for is_file in [false, true] {
        // What has been set more strongly also stands in place of what it conflicts with.
        let stronger: Vec<&Arg> = set.iter().map(|(arg, _)| *arg).collect();
        let conflicts = |a: &Arg, b: &Arg| command.get_arg_conflicts_with(a).contains(&b);
        let is_open = |arg: &Arg| {
            stronger
                .iter()
                .all(|&other| other != arg && !conflicts(arg, other) && !conflicts(other, arg))
        };
        for &(arg, name) in others.iter().filter(|(arg, _)| is_open(arg)) {
            let words = if is_file {
                let innermost =
                    settings.iter().filter(|it| it.name == name).max_by_key(|it| it.path.len());
                innermost.map(|setting| setting.words.clone())
            } else {
                let read = |(variable, value)| {
                    words(arg, name, value, Path::new(""))
                        .map_err(|cause| anyhow!("{variable}: {cause}"))
                };
                variable(name).map(read).transpose()?
            };
            set.extend(words.is_some().then_some((arg, name)));
            added.extend(words.into_iter().flatten());
        }
    }
    Ok(added)
}
