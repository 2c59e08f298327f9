//! Channels, patterns and shard channels.

use super::scenes::compare_scenes;

const SCENES: &str = r#"
PUBLISH c m; SPUBLISH c m; PUBSUB CHANNELS; PUBSUB NUMSUB; PUBSUB NUMSUB c; PUBSUB NUMPAT; PUBSUB x
PUBSUB SHARDCHANNELS; PUBSUB SHARDNUMSUB c; PUBSUB CHANNELS a b; PUBSUB NUMPAT a; ^PUBSUB HELP
a= UNSUBSCRIBE; a= PUNSUBSCRIBE; a= SUNSUBSCRIBE; a= UNSUBSCRIBE c d; a= PUNSUBSCRIBE p; GET k

b= SUBSCRIBE c d c ""; c= SUBSCRIBE c; PUBLISH c one; PUBLISH d "\x00\r\n"; PUBLISH "" ""; PUBLISH e m
b=; c=; %PUBSUB CHANNELS; PUBSUB CHANNELS [d-z]; PUBSUB NUMSUB c none d c; b= UNSUBSCRIBE c none
PUBLISH c two; b=; c=; b= UNSUBSCRIBE ""; b= UNSUBSCRIBE; b: GET k; PUBSUB NUMSUB c d
SELECT 3; PUBLISH c three; c=; c= SUBSCRIBE d e; %c= UNSUBSCRIBE; PUBSUB CHANNELS

b= PSUBSCRIBE n.* n.* ?; c= PSUBSCRIBE n.*; c= SUBSCRIBE n.1; PUBSUB NUMPAT; PUBSUB CHANNELS
PUBLISH n.1 m; PUBLISH n m; PUBLISH nn m; b=; c=; b= PSUBSCRIBE [m-o].\*; PUBLISH n.* m; %b=; c=
b= PUNSUBSCRIBE n.* none; c= UNSUBSCRIBE; c: GET k; c= PUNSUBSCRIBE; PUBSUB NUMPAT; %b= PUNSUBSCRIBE

b= SSUBSCRIBE c d; b= SUBSCRIBE c; b= PSUBSCRIBE *; c= SSUBSCRIBE c; SPUBLISH c shard; PUBLISH c plain
b=; c=; %PUBSUB SHARDCHANNELS; PUBSUB SHARDCHANNELS d*; PUBSUB SHARDNUMSUB c d e; PUBSUB NUMSUB c d
b= UNSUBSCRIBE; b= PUNSUBSCRIBE; b: GET k; b= SUNSUBSCRIBE c; b= SUNSUBSCRIBE; b: GET k; SPUBLISH d m

b= SUBSCRIBE c; b: PING; b: PING x; b: PING x y; b: GET k; b: SET k 1; b: nosuch; b: GET; b: SELECT 0
b: CLIENT GETNAME; b: PUBSUB NUMPAT; %b= PUBLISH c own; b: SUBSCRIBE; b: RESET; b: PING; PUBLISH c m
c= PSUBSCRIBE *; c: QUIT; c<

b= SUBSCRIBE c; MULTI; PUBLISH c 1; SET k 1; PUBLISH c 2; b=; EXEC; b=; MULTI; PUBLISH c 3; DISCARD
MULTI; PUBLISH c 4; nosuch; EXEC; WATCH k; SET k 2; MULTI; PUBLISH c 5; EXEC; PUBLISH c 6; b=
EVAL "return redis.call('publish', 'c', 7)" 0; b=
EVAL "return redis.pcall('subscribe', 'c')" 0
EVAL_RO "return redis.call('publish', 'c', 9)" 0; b=

b= SUBSCRIBE c; a+ PUBLISH c 1; a+ SET k 1; a+ PUBLISH c 2; a+ INCR k; a+ PUBLISH c 3; a=; b=
PUBLISH c LARGE; b=

b= SUBSCRIBE c; ^CLIENT LIST TYPE pubsub; CLIENT KILL TYPE pubsub; b<
"#;

#[test]
fn every_command_option_and_error() {
    compare_scenes(&SCENES.replace("LARGE", &"m".repeat(50_000)));
}
