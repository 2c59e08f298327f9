//! HyperLogLogs, whose estimates must equal those of Redis.

use super::{Pair, compare, compare_also_in_multi};

pub const SCRIPT: &str = r#"
PFCOUNT h; PFCOUNT h g; PFADD h; PFADD h; PFCOUNT h; TYPE h; GETRANGE h 0 3; PFADD h a b c; PFADD h a
PFCOUNT h; PFADD h "" "\x00\xff"; PFCOUNT h; PFADD g c d; PFCOUNT h g none; PFCOUNT g g
PFMERGE m h g none; PFCOUNT m; PFMERGE g h; PFCOUNT g; PFMERGE empty; PFCOUNT empty; EXISTS empty
PFMERGE m m; EXPIRE m 1000; PFADD m z; PFMERGE m h; PFCOUNT m; ~TTL m; COPY m c; PFCOUNT c
EVAL "return redis.call('set', 'd', redis.call('get', 'm'))" 0; PFADD d y; PFCOUNT d
SET s text; SET e ""; RPUSH l a; PFADD s a; PFADD e; PFCOUNT s; PFCOUNT h s; PFMERGE s h; PFMERGE h s
PFADD l a; PFCOUNT l; PFCOUNT h l; PFMERGE l h; PFMERGE new l; EXISTS new
SET short "HYLL\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80x"; PFCOUNT short
SET cut "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x00"; PFCOUNT cut; PFMERGE new cut
SET sparse "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x80\x7f\xfe"; PFCOUNT sparse
WATCH h; PFADD h a; MULTI; EXEC; WATCH h; PFADD h new; MULTI; EXEC
"#;

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(SCRIPT);
}

/// Redis changes from its sparse form to its dense one on the way.
#[test]
fn estimates_from_one_to_sixty_thousand() {
    let (mut sequence, mut added) = (Vec::new(), 0);
    for step in 0..57 {
        let (key, len) = (["a", "b", "b"][step % 3], 1 + step * step);
        let elements: String = (added..added + len).map(|number| format!(" e{number}")).collect();
        added += len;
        sequence.push(format!("PFADD {key}{elements}"));
        sequence.extend([format!("PFCOUNT {key}"), "PFCOUNT a b".to_owned()]);
        if step % 8 == 0 {
            sequence.extend(["PFMERGE m a b", "PFCOUNT m", "PFADD m e0"].map(String::from));
        }
    }
    compare(&mut Pair::start().connect("2"), &sequence, 25);
}
