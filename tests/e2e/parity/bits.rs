//! Strings as arrays of bits.

use super::{compare_also_in_multi, compare_briefly};

pub const SCRIPT: &str = r#"
GETBIT b 0; SETBIT b 7 1; SETBIT b 7 1; GET b; SETBIT b 100 0; STRLEN b; GETBIT b 7; GETBIT b 9999
SETBIT b -1 1; SETBIT b x 1; SETBIT b 4294967296 1; SETBIT b 0 2; SETBIT b 0 x; SETBIT b #1 1
GETBIT b -1; GETBIT b 4294967295; GETBIT b 4294967296; EXPIRE b 1000; SETBIT b 0 1; ~TTL b
SETBIT far 100000 1; STRLEN far; BITCOUNT far; BITPOS far 1; SET n 12; SETBIT n 6 1; INCR n

SET s "\xff\xf0\x00\x0f"; SET e ""; SET ones "\xff\xff"; BITCOUNT s; BITCOUNT s 1 -1; BITCOUNT s 2 1
BITCOUNT s -100 100; BITCOUNT s -1 -2; BITCOUNT s -100 -99; BITCOUNT s 5 13 BIT; BITCOUNT s -5 -2 bit
BITCOUNT s 0 0 byte; BITCOUNT s 0; BITCOUNT s x 1; BITCOUNT s 0 1 x; BITCOUNT s 0 1 BIT x; BITCOUNT e
BITCOUNT e 0 -1 BIT; BITCOUNT none; BITCOUNT none 0; BITCOUNT none x x
BITPOS s 0; BITPOS s 1; BITPOS s 1 2; BITPOS s 1 2 2; BITPOS s 0 -1; BITPOS s 1 12 30 BIT; BITPOS s 2
BITPOS s 0 3 9 BIT; BITPOS s x; BITPOS s 1 x; BITPOS s 1 0 x; BITPOS s 1 0 1 x; BITPOS s 1 0 1 BIT x
BITPOS ones 0; BITPOS ones 0 1; BITPOS ones 0 0 -1; BITPOS ones 0 9; BITPOS e 0; BITPOS e 1
BITPOS none 0; BITPOS none 1; BITPOS none 0 x; BITPOS none 2

BITOP AND d s ones; GET d; BITOP or d s ones none; GET d; BITOP XOR d s ones d; GET d; BITOP NOT d s
GET d; BITOP AND d s none; GET d; BITOP NOT d s s; BITOP x d s; EXPIRE d 1000; BITOP OR d s; TTL d
BITOP NOT d none; EXISTS d; BITOP OR d e; EXISTS d

BITFIELD f; BITFIELD f GET u8 0; EXISTS f; BITFIELD f SET u8 0 255 GET i8 0 GET u4 #1; GET f
BITFIELD f INCRBY u8 0 10 OVERFLOW SAT INCRBY u8 0 300 INCRBY i8 0 -300 overflow fail INCRBY i8 0 -1
BITFIELD f SET i64 3 -9223372036854775808 INCRBY i64 3 -1 GET u63 3 SET u63 #1 -1 GET i1 70; GET f
BITFIELD g OVERFLOW FAIL SET u2 100 9; STRLEN g; BITFIELD f GET u64 0; BITFIELD f GET i65 0
BITFIELD f GET i0 0; BITFIELD f GET x8 0; BITFIELD f GET U8 0; BITFIELD f GET u8 -1; BITFIELD f GET u8
BITFIELD f GET u8 #x; BITFIELD f GET u8 4294967296; BITFIELD f SET u8 0 x; BITFIELD f OVERFLOW x
BITFIELD f OVERFLOW; BITFIELD f x; BITFIELD f SET u8 0 1 x; BITFIELD_RO f GET u8 0 GET i5 #3
BITFIELD_RO f SET u8 0 1; BITFIELD_RO f INCRBY u8 0 1; BITFIELD_RO f OVERFLOW SAT; BITFIELD_RO none

RPUSH l a; GETBIT l 0; SETBIT l 0 1; SETBIT l 0 2; BITCOUNT l; BITPOS l 1; BITOP OR d s l; BITFIELD l
BITFIELD l SET u8 0 1; BITFIELD_RO l GET u8 0; BITOP OR l s; TYPE l
WATCH s; SETBIT s 0 1; BITFIELD s GET u8 0; MULTI; EXEC; WATCH s; SETBIT s 0 0; MULTI; EXEC
"#;

const TEMPLATES: &str =
    "SETBIT K O B; SETBIT K O 1; GETBIT K O; BITCOUNT K; BITCOUNT K N N U; GET K
    BITPOS K B; BITPOS K B N; BITPOS K B N N U; BITOP P K K K; BITOP NOT K K; DEL K
    BITFIELD K OVERFLOW W SET T O V GET T O; BITFIELD K OVERFLOW W INCRBY T O V INCRBY T #2 V
    BITFIELD K OVERFLOW W SET T 5 V INCRBY T 5 V; BITFIELD_RO K GET T O";

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(SCRIPT);
}

#[test]
fn random_sequences() {
    compare_briefly(TEMPLATES, |word| match word {
        "K" => vec!["a", "b", "c"],
        "O" => vec!["0", "1", "7", "8", "13", "63", "64", "130", "9000"],
        "B" => vec!["0", "1"],
        "N" => vec!["0", "1", "3", "9", "70", "-1", "-2", "-11", "-9999"],
        "U" => vec!["", "BYTE", "BIT", "BIT"],
        "P" => vec!["AND", "OR", "XOR"],
        "W" => vec!["WRAP", "SAT", "FAIL"],
        "T" => vec!["u1", "i1", "u5", "i8", "u16", "i33", "u63", "i64"],
        "V" => vec!["0", "1", "-1", "100", "-129", "4294967296", "-4611686018427387904"],
        _ => vec![word],
    });
}
