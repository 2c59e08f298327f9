//! The metered matcher gives what Lua's own gives.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{LIMITS, run};
use crate::Sandbox;

const TEXT: &str = r"a a a b b A 1 ( ) - ] % ^ \32 \11 \0 \200";
const PATTERN: &str = r"a a b . . * + - ? ( ) ( ) () (.) (a*) [ ] [^ [ab] [^a] [a-c] [%d-] %a %S %s
    %w %p %z %c %x %U % %% %1 %2 %0 %b() %b %f[a] %f[^%z] %f ^ $ \0";
const TEMPLATE: &str = "x %0 %1 %2 %% %";

/// Shows a call's results, or its error without the place.
const SHOW: &str = "local function show(ok, ...)
    local parts = {}
    for i = 1, select('#', ...) do parts[i] = string.format('%q', tostring((select(i, ...)))) end
    return tostring(ok) .. table.concat(parts, ','):gsub('user_script:%d+: ', ''):gsub('\\200', '!')
end
local function all(s, p)
    local found = {}
    for a, b in s:gmatch(p) do found[#found + 1] = a .. '/' .. tostring(b) end
    return table.concat(found, ';')
end";

#[test]
fn random_patterns() {
    let (sandbox, stock) = (&mut Sandbox::new(LIMITS), mlua::Lua::new());
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..6000 {
        let at = random.random_range(-4..6);
        let mut string = |pieces: &str, most| -> String {
            let pieces: Vec<_> = pieces.split_whitespace().collect();
            let count = random.random_range(0..=most);
            // An escape gets three digits, so that a digit after it stays apart.
            let piece = |piece: &&str| match piece.strip_prefix('\\') {
                Some(code) => format!(r"\{code:0>3}"),
                None => piece.to_string(),
            };
            (0..count).map(|_| pieces.choose(&mut random).map(piece).unwrap()).collect()
        };
        let (text, pattern, template) = (string(TEXT, 8), string(PATTERN, 5), string(TEMPLATE, 3));
        let source = format!(
            "{SHOW} local s, p = '{text}', '{pattern}' return table.concat({{
                show(pcall(s.find, s, p, {at})), show(pcall(s.find, s, p, {at}, true)),
                show(pcall(s.match, s, p, {at})), show(pcall(all, s, p)),
                show(pcall(s.gsub, s, p, '{template}')), show(pcall(s.gsub, s, p, 7, {at})),
                show(pcall(s.gsub, s, p, {{a = 1, b = false, A = true}})),
                show(pcall(s.gsub, s, p, function(a, b) return b end))}}, ' ')"
        );
        let expected: String = stock.load(&source).set_name("@user_script").eval().unwrap();
        assert_eq!(run(sandbox, &source), expected, "{text} {pattern} {template} {at}");
    }
}
