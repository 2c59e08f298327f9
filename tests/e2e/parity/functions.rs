//! Libraries of functions.

use super::dumps::contents;
use super::{Differences, Pair, collect, commands, compare_also_in_multi};

/// What stands for each name in the script. Redis lists libraries and functions in no fixed order.
const LIBRARIES: [(&str, &str); 3] = [
    (
        "$MAIN",
        "#!lua name=main
        local function get(keys) return redis.call('get', keys[1]) end
        local function set(keys, args) return redis.call('set', keys[1], args[1]) end
        local function register(name, callback, flag)
            redis.register_function{function_name = name, callback = callback, flags = {flag}}
        end
        redis.register_function('echo', function(keys, args) return {keys, args} end)
        redis.register_function('set', set)
        register('get', get, 'no-writes')
        register('lie', set, 'no-writes')
        register('fail', function() error('no') end)
        register('refuse', function() return redis.error_reply('MINE no') end)
        register('global', function() return KEYS end)
        register('assign', function() x = 1 end)
        register('late', function() redis.register_function('x', get) end)
        register('resp3', function(keys) redis.setresp(3) return redis.call('hgetall', keys[1]) end)
        register('libraries', function() return {cjson.encode{1}, bit.band(6, 3), cmsgpack.pack(1)} end)",
    ),
    (
        "$ONE",
        "#!lua name=one
        redis.register_function{function_name = 'f', callback = function() return 1 end,
            description = 'Gives 1', flags = {'no-writes', 'allow-stale'}}",
    ),
    ("$TWO", "#!lua name=one\nredis.register_function('g', function() return 2 end)"),
];

const SCRIPT: &str = r##"
FUNCTION FLUSH; FUNCTION LIST; FUNCTION STATS; FCALL f 0; FUNCTION DELETE one; FUNCTION KILL; FUNCTION x
^FUNCTION HELP; FUNCTION LOAD $ONE; FUNCTION LOAD $ONE; FCALL f 0; FCALL F 0; FCALL_RO f 0; FUNCTION LIST
FUNCTION LIST WITHCODE; FUNCTION LIST libraryname o* withcode; FUNCTION LIST LIBRARYNAME x; FUNCTION STATS
FUNCTION LIST x; FUNCTION LIST LIBRARYNAME; FUNCTION LIST WITHCODE WITHCODE; FUNCTION LOAD x $ONE
FUNCTION LOAD replace $TWO; FCALL f 0; FCALL g 0; FCALL_RO g 0; FUNCTION LIST; FLUSHALL; SCRIPT FLUSH
SELECT 1; FCALL g 0; DBSIZE; KEYS *; SELECT 0; FUNCTION DELETE ONE; FUNCTION DELETE one; FCALL g 0

FUNCTION LOAD $MAIN; %FUNCTION LIST; FCALL echo 1 a b c; FCALL echo 0; FCALL echo 2 a; FCALL echo -1
FCALL echo x; FCALL none x; FCALL set 1 k v; FCALL get 1 k; FCALL_RO get 1 k; FCALL_RO set 1 k w
FCALL lie 1 k w; GET k; HSET h f v; FCALL get 1 h; FCALL resp3 1 h; FCALL fail 0; FCALL refuse 0
FCALL global 0; FCALL assign 0; ^FCALL late 0; FCALL libraries 0; COMMAND GETKEYS FCALL f 2 a b c
EVAL "return redis.pcall('fcall', 'echo', 0)" 0; WATCH k; FCALL set 1 k v; MULTI; EXEC

FUNCTION LOAD "return 1"; FUNCTION LOAD "#!lua name=a"; FUNCTION LOAD "#!lua\n"; FUNCTION LOAD "#!x name=a\n"
FUNCTION LOAD "#!lua name=a x=1\n"; FUNCTION LOAD "#!lua name=a name=b\n"; FUNCTION LOAD "#!lua name=a-b\n"
FUNCTION LOAD "#!lua name=a\n"; FUNCTION LOAD "#!lua name=a\nnot lua"; ^FUNCTION LOAD "#!lua name=a\nerror('x')"
^FUNCTION LOAD "#!lua name=a\nredis.call('ping')"
FUNCTION LOAD "#!lua name=a\nredis.register_function('echo', function() end)"
FUNCTION LOAD "#!lua name=a\nredis.register_function('a b', function() end)"
FUNCTION LOAD "#!lua name=a\nredis.register_function('a', 1)"
FUNCTION LOAD "#!lua name=a\nredis.register_function('a')"
FUNCTION LOAD "#!lua name=a\nredis.register_function{function_name='a'}"
FUNCTION LOAD "#!lua name=a\nredis.register_function{function_name='a', callback=function() end, flags={'x'}}"
FUNCTION LOAD "#!lua name=a\nfor _ = 1, 2 do redis.register_function('a', function() end) end"
^FUNCTION LOAD REPLACE "#!lua name=main\nnot lua"; FCALL echo 0; FUNCTION STATS

^FUNCTION DUMP; ^FUNCTION RESTORE x; FUNCTION RESTORE x y; FUNCTION FLUSH x; FUNCTION FLUSH ASYNC
MULTI; FUNCTION LOAD $ONE; FCALL f 0; FUNCTION DELETE one; FCALL f 0; EXEC
MULTI; FUNCTION LOAD $ONE; DISCARD; FUNCTION LIST
"##;

fn with_libraries(script: &str) -> String {
    LIBRARIES.iter().fold(script.to_owned(), |script, (name, code)| {
        script.replace(name, &format!(r#""{}""#, code.as_bytes().escape_ascii()))
    })
}

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(&with_libraries(SCRIPT));
}

#[test]
fn each_server_restores_the_libraries_of_the_other() {
    let (pair, mut differences) = (Pair::start(), Differences::default());
    let clients = &mut pair.connect("2");
    let load = with_libraries("FUNCTION LOAD $MAIN; FUNCTION LOAD $ONE");
    collect(&mut differences, clients, &commands(&load), 1);
    let payloads = clients.each_mut().map(|client| contents(&client.call(&["FUNCTION", "DUMP"])));
    let before = with_libraries("FUNCTION FLUSH; FUNCTION LOAD $TWO");
    for policy in ["APPEND", "REPLACE", "FLUSH"] {
        differences.begin_afresh(policy.to_owned());
        collect(&mut differences, clients, &commands(&before), 2);
        let replies = [0, 1].map(|at| {
            let restore = [b"FUNCTION", &b"RESTORE"[..], &payloads[1 - at], policy.as_bytes()];
            clients[at].call(&restore).escape_ascii().to_string()
        });
        differences.compare("FUNCTION RESTORE", "", &replies);
        collect(
            &mut differences,
            clients,
            &["%FUNCTION LIST WITHCODE", "FCALL f 0", "FCALL g 0"],
            3,
        );
    }
    differences.assert_none();
}
