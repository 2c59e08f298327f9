//! Scripts. Some crash Redis 7.0, such as `error({})`, and are tested without it.

use super::{Pair, commands, compare};

/// One script on each line, run with the keys `a` and `b` and the arguments `x` and `7`. A leading
/// `^` means that only the type of the reply is the same. `\N` is a line break.
const SCRIPTS: &str = r#"
return
return {KEYS, ARGV, #KEYS, _VERSION, _G.KEYS[1]}
return {3.9, -3.9, 2^53, true, false, type, cjson.null, '', 'a\0\255', {{}, {1, nil, 2}}}
return 1, 2
return {{double = 1.5}, {double = 1/0}, {map = {a = {1}}}, {set = {a = 1}}, {double = '1'}}
return {verbatim_string = {format = 'txt', string = 'a\nb'}}
return {{ok = 'a\r\nb'}, {ok = 'a\0b'}, {err = 'x'}, {err = ''}, {err = '-x\r\ny\n'}}
return {err = 1, ok = 2, 3}
return setmetatable({}, {__index = function() return 1 end})
redis.setresp(3) return {true, false}
redis.setresp(3) return {type(redis.call('get', 'none')), redis.call('mget', 'none', 'none')}
return {redis.call('get', 'none') == false, redis.call('mget', 'none', 'none')}
return {redis.call('set', KEYS[1], ARGV[1]), redis.call('set', KEYS[2], ARGV[2]).ok}
return {redis.call('incrby', 'b', 3) + 1, redis.call('GET', 'b'), redis.call('type', 'b')}
return {redis.call('ping'), redis.call('ping', 1), #redis.call('time'), redis.call('dbsize')}
local r = {} for i, n in ipairs{0.1, 1e15, 1e17, -1/0, 1e8, -7} do r[i] = redis.call('echo', n) end return r
local r = redis.call('keys', '*') table.sort(r) return r
return {redis.call('sadd', 's', 'x'), redis.call('smembers', 's'), redis.call('sismember', 's', 'x'), redis.pcall('get', 's')}
return {redis.call('zadd', 'z', 1.5, 'x', 2, 'y'), redis.call('zscore', 'z', 'x'), redis.call('zrange', 'z', 0, -1, 'withscores')}
redis.setresp(3) return {redis.call('smembers', 's'), redis.call('zscore', 'z', 'x'), redis.call('zrange', 'z', 0, -1, 'withscores')}
redis.call('sadd', 'z', 1)
return {redis.call('hset', 'h', 'f', 1), redis.call('hgetall', 'h'), redis.call('hmget', 'h', 'f', 'g')}
redis.setresp(3) return {redis.call('hgetall', 'h'), redis.call('hgetall', 'h').map.f}
return {redis.call('rpush', 'l', 1, 2), redis.call('lrange', 'l', 0, -1), redis.call('lpop', 'none', 2)}

x x
return 'unfinished
return x
x = 1
redis.x = 1
string.len = nil
rawset(_G, 'a', 1)
error('x')
\N\Nerror('x', 0)
error()
error(5)
error({err = 'CODE text'})
error(redis.error_reply('x y'))
local function f()\Nreturn redis.call('incr', 'a')\Nend\Nreturn f()
return 1 + {}
assert(false, 'why')
local function f() return 1 + f() end return f()
return redis.call()
return redis.call('get', {})
return redis.call('nosuch')
return redis.call('get')
return redis.call('config')
return redis.call('config', 'x')
return redis.call('multi')
return redis.call('eval', 'return', 0)
return redis.call('script', 'flush')
return redis.call('client', 'id')
return {redis.pcall('incr', 'a'), redis.pcall('nosuch'), redis.pcall(), redis.pcall('incr', 'a').err}
return {pcall(redis.call, 'incr', 'a')}
return {xpcall(function() redis.call('incr', 'a') end, function(e) return e.err end)}
return {{pcall(error, {err = 'x'})}, {pcall(error, {1})}, {pcall(error)}, {pcall(math.max, 1, 2)}}
return {{xpcall(error, error)}, {xpcall(function() return 1, 2 end, error)}}
return xpcall(error)
local e = redis.error_reply return {e('x'), e(''), e('x y'), e('-x y\r\n'), e('-x'), e(1), e()}
return {redis.status_reply('a\nb'), redis.status_reply()}
return {redis.sha1hex(''), redis.sha1hex('abc'), redis.sha1hex(1), redis.sha1hex({})}
return redis.sha1hex()
return {redis.log(redis.LOG_DEBUG, 'x', 1), redis.set_repl(redis.REPL_ALL)}
return {redis.replicate_commands(), redis.LOG_WARNING, redis.REDIS_VERSION_NUM}
redis.log()
redis.log('x', 'y')
redis.log(9, 'y')
redis.setresp()
redis.setresp(4)

#!lua\Nreturn 1
#!lua flags=no-writes,allow-stale\Nreturn redis.call('del', 'a')
#!lua flags=\N\Nerror('x')
#!lua flags=x\Nreturn 1
#!lua x=1\Nreturn 1
#!js\Nreturn 1
#!lua

return {unpack({1, 2, 3}, 2)}
return {select('#', unpack({}, -1, 3)), select('#', unpack({}))}
return unpack({}, 1, 1e5)
local t = {3} table.insert(t, 1) table.insert(t, 1, 2) return {table.concat(t), table.remove(t, 1), table.remove(t), t, table.remove({})}
table.insert({}, 1, 2, 3)
table.insert(nil, 1)
local t = {'b', 'c', 'a'} table.sort(t, function(a, b) return a > b end) return t
return {pcall(table.sort, {1, 2}, function() error({7}) end)}
table.sort({}, 1)
return {rawset({}, 1, 2), ('ab'):rep(3), ('ab'):rep(-1), string.rep(1, '2'), ('%5.2f'):format(1)}
return string.rep('x', {})
return {('a=1, b=2'):gsub('(%w+)=(%w+)', '%2=%1')}
return {{('hello'):find('l+')}, {('a.b'):find('.', 1, true)}, {(' x '):match('^%s*(.-)%s*$')}}
local r = {} for word in ('one two'):gmatch('%a+') do r[#r + 1] = word end return r
return ('x'):find('[')
return ('x'):gsub('x', '%2')
return string.gsub('x', 'x')
local f = coroutine.wrap(function(a) return coroutine.yield(redis.call('get', a)) end) return {f('a'), f(2), pcall(f)}
local c = coroutine.create(function() error('x') end) return {coroutine.status(c), coroutine.resume(c)}
return {math.random(1), math.random(-4, -4), math.random() < 1, math.floor(-0.5)}
math.random(0)
math.random(2, 1)
math.random(1, 2, 3)
return {bit.tobit(2^32 + 1.5), bit.tobit(2.5), bit.tobit(-1), bit.tobit('0xffffffff'), bit.bnot(0), bit.bswap(0x12345678)}
return {bit.band(7, 6, 12), bit.bor(1), bit.bor(1, 2^31), bit.bxor(5, 3), bit.lshift(1, 33), bit.lshift(1, -1)}
return {bit.rshift(-256, 8), bit.arshift(-256, 8), bit.rol(0x12345678, 12), bit.ror(0x12345678, 12)}
return {bit.tohex(255), bit.tohex(-1, -2), bit.tohex(1, 0), bit.tohex(1, 99)}
bit.band()

return cjson.encode({1, 'a', true, false, cjson.null, {}, {{}}, 0.1, 1e15, 1e14 - 1, 1/3, -0.0})
return cjson.encode({name = 'x', tags = {'a'}, age = 3, [1.5] = 1, [7] = 2})
return {cjson.encode(nil), cjson.encode({[3] = 1}), cjson.encode({[0] = 1}), cjson.encode({[10] = 1})}
local t = {} for i = 0, 255 do t[i + 1] = string.char(i) end return cjson.encode(table.concat(t))
cjson.encode({1, [100] = 2})
cjson.encode({[true] = 1})
cjson.encode({type})
cjson.encode(0/0)
cjson.encode()
return cjson.encode(cjson.decode(' {"z": [1, -2.5e3, 0.1, null, true], "y": {}, "x": [], "w": 12345678901234567890} '))
return {cjson.decode('"\\u00e9\\ud83d\\ude00\\n\\/\\u0000\195\169"'), cjson.decode('null') == cjson.null, cjson.decode(5)}
cjson.decode({})
^cjson.decode('{')
^cjson.decode('')
^cjson.decode('1 2')
^cjson.decode('[1,]')
^local t = {} t[1] = t cjson.encode(t)
local c = cjson.new() return {c.encode_max_depth(), c.decode_max_depth(), c.encode_number_precision(), c.encode_keep_buffer(), c.encode_invalid_numbers(), c.decode_invalid_numbers(), c.encode_sparse_array()}
local c = cjson.new() return {c.encode_number_precision(3), c.encode({1/3, 12345}), cjson.encode(1/3), c.new().encode(1/3), c.decode('null') == c.null}
local c = cjson.new() return {c.encode_invalid_numbers('null'), c.encode(0/0), c.encode_invalid_numbers(true), c.encode({0/0, 1/0, -1/0})}
local c = cjson.new() c.encode_sparse_array(true) return c.encode({[20] = 1})
local c = cjson.new() c.encode_sparse_array('off', 0) return c.encode({[12] = 1})
local c = cjson.new() c.encode_sparse_array(nil, 1, 2) c.encode({[3] = 1})
local c = cjson.new() c.encode_max_depth(1) c.encode({{}})
cjson.encode_max_depth(0)
cjson.encode_number_precision(15)
cjson.encode_keep_buffer('x')
cjson.encode_keep_buffer(1, 2)
cjson.encode_sparse_array(false, -1)
redis.set_repl()
redis.set_repl(9)

return cmsgpack.pack(0, 127, 128, 255, 256, 65535, 65536, 2^32 - 1, 2^32, 2^53, 2^63, 2^64)
return cmsgpack.pack(-1, -32, -33, -128, -129, -32768, -32769, -2^31, -2^31 - 1, -2^63, -2^64)
return cmsgpack.pack(nil, true, false, type, cjson.null, '', 'a\0\255')
return cmsgpack.pack({}, {1, {2}}, {a = 1}, {[2] = 1}, {1, nil, 3}, {[0] = 1}, {[1.5] = 1}, {[true] = {}}, {1, x = 2})
return cmsgpack.pack({name = 'x', tags = {'a'}, age = 3, [7] = 2})
cmsgpack.pack()
return {cmsgpack.unpack(cmsgpack.pack(1, -1, 200, -200, 70000, -70000, 2^40, -2^40, 'a', {1, {2}}, true, false))}
return cjson.encode({cmsgpack.unpack(cmsgpack.pack(1.5, 0.1, {a = {b = 'c'}}, ('x'):rep(40)))})
return cjson.encode(cmsgpack.unpack('\222\0\4\168attempts\3\165delay\205\3\232\162ts\203\66\121\0\0\0\0\0\0\167backoff\222\0\2\164type\165fixed\161x\192'))
local t = cmsgpack.unpack('\153\161p\160\161n\1\192\192\192\192\2') return {#t, t[3], t[9]}
return {#cmsgpack.unpack('\147\1\192\3'), #cmsgpack.unpack('\148\1\2\3\192'), #cmsgpack.unpack('\146\192\1')}
return {cmsgpack.unpack('\221\0\0\0\1\219\0\0\0\1a\223\0\0\0\0\218\0\1b\208\255\220\0\0')}
return tostring(cmsgpack.unpack('\207\255\255\255\255\255\255\255\255'))
return {select('#', cmsgpack.unpack('')), select('#', cmsgpack.unpack('\192\192')), cmsgpack.unpack(12)}
return {{cmsgpack.unpack_one('\1\2')}, {cmsgpack.unpack_one('\1\2', 1)}, {cmsgpack.unpack_one('\1\2', 2)}}
local u = cmsgpack.unpack_limit return {{u('\1\2\3', 2)}, {u('\1\2\3', 9, 1)}, {u('\1\2', 0)}, {u('\1\2', 0, 1)}}
cmsgpack.unpack_one('\1\2', 3)
cmsgpack.unpack_one('\1\2', -1)
cmsgpack.unpack_limit('\1\2', -1, 1)
cmsgpack.unpack_limit('\1')
cmsgpack.unpack()
cmsgpack.unpack('\196\1a')
cmsgpack.unpack('\212\0\0')
cmsgpack.unpack('\193')
cmsgpack.unpack('\205\1')
cmsgpack.unpack('\219\255\255\255\255a')
cmsgpack.unpack('\221\255\255\255\255\1')
cmsgpack.unpack('\129\192\1')
cmsgpack.unpack('\129\203\255\248\0\0\0\0\0\0\1')
return {cmsgpack._NAME, cmsgpack._VERSION, cjson._NAME, cjson._VERSION}

return struct.pack('bBhHiIlLT', -1, 257, -2, 2, -3, 3, -4, 4, '5')
return struct.pack('>hi3I16 <i3i12i0', 1, -2, 3, 4, -5, 6)
return struct.pack('fd>fdf', 1.5, 0.1, 1.5, 0.1, 1e300)
return struct.pack('cc3c0sxs', 'ab', 'abcd', 'xyz', 'a\0b', 12)
return struct.pack('!bdbh!2bibc2!4bi3xi', 1, 2, 3, 4, 5, 6, 7, 'ab', 8, 9, 10)
return struct.pack('b\0b', 1)
struct.pack('i33', 1)
struct.pack('!3i4', 1)
struct.pack('!0')
struct.pack('bi', 1)
struct.pack('b', {})
struct.pack('y')
struct.pack('=b', 1)
struct.pack('c3', 'a')
struct.pack('s')
struct.pack()
return {struct.unpack('bBhH>i3I3', '\255\255\254\255\254\255\255\0\1\255\0\1')}
return cjson.encode({struct.unpack('f>d', struct.pack('f>d', 1.5, 0.1))})
return {struct.unpack('Bc0sxc2', '\2hiname\0-abc')}
return {struct.unpack('c1c0', '2abc')}
return {{struct.unpack('!4bi', '\1...\2\0\0\0')}, {struct.unpack('b', 'ab', 2)}, {struct.unpack('', 'a', 30)}, {struct.unpack('i0', '')}}
struct.unpack('b', 'a', 0)
struct.unpack('b', 'a', -1)
struct.unpack('h', 'a')
struct.unpack('c0', 'a')
struct.unpack('bc0', '\255a')
struct.unpack('s', 'a')
struct.unpack('y', 'a')
struct.unpack('b')
return {struct.size(''), struct.size('bhilTfdxc9'), struct.size('!bd'), struct.size('!4bi3bd'), struct.size('y5')}
struct.size('s')
struct.size('c0')
struct.size('?')
struct.size('c2147483648')
"#;

/// `SHA` is the name of `return 1`.
const COMMANDS: &str = r#"
EVAL return x; EVAL return -1; EVAL return 1; EVAL "" 0; EVAL "return #ARGV" 0 a b; EVALSHA x x
SCRIPT FLUSH; SCRIPT EXISTS SHA x; EVALSHA SHA 0; EVALSHA SHA x; SCRIPT LOAD "return 1"
SCRIPT EXISTS SHA x; EVALSHA SHA 1 a; EVALSHA E0E1F9FABFC9D4800C877A703B823AC0578FF8DB 0
EVALSHA_RO SHA 0; SCRIPT FLUSH x; SCRIPT FLUSH ASYNC x; SCRIPT FLUSH async; EVALSHA_RO SHA 0
EVAL "return 1" 0; EVALSHA SHA 0; SCRIPT LOAD "x x"; SCRIPT KILL; SCRIPT x; ^SCRIPT HELP
SET a 1; EVAL_RO "return redis.call('get', KEYS[1])" 1 a; EVAL_RO "redis.call('del', 'a')" 0
EVAL_RO "return redis.pcall('del', 'a')" 0; EVAL_RO "\x23!lua\nreturn 1" 0
EVAL_RO "\x23!lua flags=no-writes\nreturn 1" 0; COMMAND GETKEYS EVAL x 2 a b c
MULTI; EVAL "return redis.call('incr', 'a')" 0; EVAL "error('x')" 0; GET a; EXEC
WATCH a; EVAL "redis.call('incr', 'a')" 1 a; MULTI; EXEC; WATCH a; EVALSHA SHA 1 a; MULTI; EXEC
"#;

/// A line of `SCRIPTS` as an inline command.
fn eval(line: &str) -> String {
    let (mark, script) = line.split_at(usize::from(line.starts_with('^')));
    let script = script.replace(r"\N", "\n");
    format!(r#"{mark}EVAL "{}" 2 a b x 7"#, script.as_bytes().escape_ascii())
}

#[test]
fn conversions_libraries_and_errors() {
    let pair = Pair::start();
    let scripts: Vec<_> = SCRIPTS.lines().filter(|line| !line.is_empty()).map(eval).collect();
    for (protocol, depth) in [("2", 1), ("3", 1), ("2", 1000)] {
        compare(&mut pair.connect(protocol), &scripts, depth);
    }
}

#[test]
fn the_commands_that_run_and_remember_scripts() {
    let pair = Pair::start();
    let script = COMMANDS.replace(" SHA", " e0e1f9fabfc9d4800c877a703b823ac0578ff8db");
    for (protocol, depth) in [("2", 1), ("3", 1), ("3", 1000)] {
        compare(&mut pair.connect(protocol), &commands(&script), depth);
    }
}
