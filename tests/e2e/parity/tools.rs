//! What tools call. Where a server describes itself, only the shape of its reply is compared.

use super::scenes::compare_scenes;
use super::{Pair, commands, compare, compare_also_in_multi};

const SCRIPT: &str = r#"
#TIME; #LASTSAVE; SET s text; SET n 12; RPUSH l a; HSET h f v; SADD t a; ZADD z 1 a; XADD x 1 f v
#MEMORY USAGE s; #MEMORY USAGE l SAMPLES 0; #MEMORY USAGE h samples 5; #MEMORY USAGE x; MEMORY USAGE none
MEMORY USAGE s x; MEMORY USAGE s SAMPLES x; MEMORY USAGE s SAMPLES -1; MEMORY x; ^MEMORY HELP
^OBJECT ENCODING s; ^OBJECT ENCODING n; ^OBJECT ENCODING l; ^OBJECT ENCODING h; ^OBJECT ENCODING t
^OBJECT ENCODING z; OBJECT ENCODING x; OBJECT ENCODING none; OBJECT REFCOUNT s; OBJECT REFCOUNT none
#OBJECT IDLETIME s; OBJECT IDLETIME none; ^OBJECT FREQ s; OBJECT FREQ none; OBJECT x s; ^OBJECT HELP
WAIT 0 0; WAIT 1 1; WAIT x 0; WAIT 0 x; WAIT 0 -1
SLOWLOG RESET; #SLOWLOG LEN; SLOWLOG GET 0; ^SLOWLOG GET; ^SLOWLOG GET -1; SLOWLOG GET -2; SLOWLOG GET x
SLOWLOG x; ^SLOWLOG HELP; CLIENT UNBLOCK 9999; CLIENT UNBLOCK x; CLIENT UNBLOCK 9999 x
CLIENT KILL ID 9999; CLIENT KILL ID x; CLIENT KILL ID 0; CLIENT KILL 127.0.0.1:1; CLIENT KILL TYPE x
CLIENT KILL ADDR 127.0.0.1:1; CLIENT KILL LADDR 127.0.0.1:1; CLIENT KILL USER nobody; CLIENT KILL x y
CLIENT KILL ID 9999 SKIPME x; CLIENT KILL ID 9999 TYPE; CLIENT KILL TYPE replica
CONFIG SET nosuch 1; CONFIG SET databases 4; CONFIG SET slowlog-max-len x; CONFIG SET slowlog-max-len 1 x
CONFIG SET slowlog-max-len 5 slowlog-max-len 6; CONFIG SET slowlog-max-len 7 SLOWLOG-log-slower-than -1
CONFIG SET slowlog-max-len 9 nosuch 1; CONFIG GET slowlog-max-len; CONFIG GET slowlog-log-slower-than
"#;

const SCENES: &str = r#"
b: PING; c: PING; CLIENT KILL ID $b; b<; CLIENT KILL ID $a; CLIENT KILL ID $c TYPE pubsub; c: PING
c> BLPOP l 0; CLIENT KILL ID $c TYPE normal USER default; c<; RPUSH l kept; LLEN l
CLIENT KILL ID $a SKIPME no; a<

b> BLPOP l 0; CLIENT UNBLOCK $b; b<; CLIENT UNBLOCK $b; b> BLMOVE l m LEFT LEFT 0
CLIENT UNBLOCK $b timeout; b<; b> XREAD BLOCK 0 STREAMS x $; CLIENT UNBLOCK $b ERROR; b<
b> BZPOPMIN z 0; CLIENT UNBLOCK $b error; b<; ZADD z 1 kept; b: ZCARD z

a+ CLIENT REPLY OFF; a+ INCR n; a+ nosuch; a+ CLIENT REPLY SKIP; a+ INCR n; CLIENT REPLY ON; GET n
a+ CLIENT REPLY SKIP; a+ INCR n; INCR n; a+ CLIENT REPLY OFF; a+ MULTI; a+ INCR n; a+ EXEC
CLIENT REPLY ON; GET n; a=

PING; b: MONITOR; SET k "a \"b\"\r\n\xff"; #b<; SELECT 2; #b<; get k; #b<; nosuch; GET; ECHO ""; #b<
MULTI; INCR n; EXEC; #b<; #b<; #b<; EVAL "return 1" 0; #b<; AUTH secret; #b<
b: RESET; GET k; b: PING

CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 2; CLIENT SETNAME me; SET k v; GET k; SLOWLOG LEN
GET k; #SLOWLOG GET 1; CONFIG SET slowlog-log-slower-than -1; SLOWLOG RESET; GET k; SLOWLOG GET
"#;

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(SCRIPT);
}

/// Only once, since Redis refuses to save while it saves in the background.
#[test]
fn saving() {
    let script = "SET k 1; SAVE; #LASTSAVE; BGSAVE x; MULTI; SAVE; EXEC; BGSAVE; GET k";
    compare(&mut Pair::start().connect("2"), &commands(script), 1);
}

#[test]
fn other_clients() {
    compare_scenes(SCENES);
}
