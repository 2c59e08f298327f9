//! `string`, with the functions that search or repeat put under the meter.

use std::ops::Range;

use mlua::{Function, IntoLua, IntoLuaMulti, LuaString, MultiValue, Nil, Result, Value};

use super::Module;
use super::pattern::{Capture, Matcher};
use crate::convert::VALUE_STEPS;
use crate::meter::Buffer;
use crate::native::{Call, is_true, type_name};

/// A pattern without any of these is plain text.
const SPECIALS: &[u8] = b"^$*+?.([%-";

pub(super) fn fill(string: &Module) -> Result<()> {
    string.keep("byte char format len lower reverse sub upper")?;
    string.define("rep", rep)?;
    string.define("find", find)?;
    string.define("match", first_match)?;
    string.define("gsub", gsub)?;
    let step = string.lib.function(string.lua, "gmatch", next_match)?;
    string.define("gmatch", move |call| {
        let state = call.lua.create_sequence_from([call.string(1)?, call.string(2)?])?;
        state.raw_push(0)?;
        call.lib.bind.call::<Function>((&step, state))
    })
}

fn rep(call: &Call) -> Result<LuaString> {
    let piece = call.string(1)?.as_bytes();
    let count = usize::try_from(call.int(2, None)?).unwrap_or(0);
    let len = piece.len().saturating_mul(count);
    call.lib.meter.allow_bytes(len)?;
    call.lib.meter.spend_bytes(len)?;
    call.lua.create_string(if len == 0 { Vec::new() } else { piece.repeat(count) })
}

/// The index at which `find` and `match` start.
fn start(call: &Call, len: usize) -> Result<usize> {
    let (position, len) = (call.int(3, Some(1))?, len as i64);
    Ok(if position < 0 { len + position } else { position - 1 }.clamp(0, len) as usize)
}

/// A matcher for a pattern that may start with `^`, and whether it does.
fn anchorable<'a>(call: &'a Call, text: &'a [u8], pattern: &'a [u8]) -> (Matcher<'a>, bool) {
    let rest = pattern.strip_prefix(b"^");
    (Matcher::new(call, text, rest.unwrap_or(pattern)), rest.is_some())
}

fn piece(call: &Call, bytes: &[u8]) -> Result<Value> {
    call.lib.meter.spend_bytes(bytes.len())?;
    call.lua.create_string(bytes).map(Value::String)
}

/// One capture of the match `whole`, which is itself the first if the pattern has none.
fn capture(call: &Call, matcher: &Matcher, whole: &Range<usize>, index: usize) -> Result<Value> {
    call.lib.meter.spend(VALUE_STEPS)?;
    match matcher.captures.get(index) {
        Some(&Capture::Closed(start, end)) => piece(call, &matcher.text[start..end]),
        Some(Capture::Position(at)) => (at + 1).into_lua(call.lua),
        Some(Capture::Open(_)) => Err(call.fail("unfinished capture")),
        None if index == 0 => piece(call, &matcher.text[whole.clone()]),
        None => Err(call.fail("invalid capture index")),
    }
}

/// The captures of a match: at least `least` of them.
fn captures(
    call: &Call,
    matcher: &Matcher,
    whole: &Range<usize>,
    least: usize,
) -> Result<MultiValue> {
    let count = matcher.captures.len().max(least);
    (0..count).map(|index| capture(call, matcher, whole, index)).collect()
}

fn find(call: &Call) -> Result<MultiValue> {
    let (text, pattern) = (call.string(1)?.as_bytes(), call.string(2)?.as_bytes());
    let from = start(call, text.len())?;
    let mut symbols = pattern.iter().take_while(|&&byte| byte != 0);
    if is_true(call.get(4)) || !symbols.any(|byte| SPECIALS.contains(byte)) {
        let offset = memchr::memmem::find(&text[from..], &pattern);
        call.lib.meter.spend_bytes(offset.unwrap_or(text.len() - from) + pattern.len())?;
        let Some(offset) = offset else { return Nil.into_lua_multi(call.lua) };
        return (from + offset + 1, from + offset + pattern.len()).into_lua_multi(call.lua);
    }
    let (mut matcher, anchored) = anchorable(call, &text, &pattern);
    let Some(whole) = matcher.search(from, anchored)? else { return Nil.into_lua_multi(call.lua) };
    (whole.start + 1, whole.end, captures(call, &matcher, &whole, 0)?).into_lua_multi(call.lua)
}

fn first_match(call: &Call) -> Result<MultiValue> {
    let (text, pattern) = (call.string(1)?.as_bytes(), call.string(2)?.as_bytes());
    let (mut matcher, anchored) = anchorable(call, &text, &pattern);
    match matcher.search(start(call, text.len())?, anchored)? {
        Some(whole) => captures(call, &matcher, &whole, 1),
        None => Nil.into_lua_multi(call.lua),
    }
}

/// Where to look for the match after `whole`. An empty one must not be found again.
fn after(whole: &Range<usize>) -> usize {
    whole.end + usize::from(whole.is_empty())
}

/// One turn of `gmatch`, whose state is the text, the pattern and an index.
fn next_match(call: &Call) -> Result<MultiValue> {
    let state = call.table(1)?;
    let string = |index| state.raw_get::<LuaString>(index).map(|string| string.as_bytes());
    let (text, pattern) = (string(1)?, string(2)?);
    let mut matcher = Matcher::new(call, &text, &pattern);
    let Some(whole) = matcher.search(state.raw_get(3)?, false)? else {
        return Ok(MultiValue::new());
    };
    state.raw_set(3, after(&whole))?;
    captures(call, &matcher, &whole, 1)
}

fn gsub(call: &Call) -> Result<(LuaString, i64)> {
    let (text, pattern) = (call.string(1)?.as_bytes(), call.string(2)?.as_bytes());
    let template = call.lua.coerce_string(call.get(3).clone())?.map(|text| text.as_bytes());
    let most = call.int(4, Some(i64::MAX))?;
    if template.is_none() && !call.get(3).is_function() && !call.get(3).is_table() {
        return Err(call.bad(3, "string/function/table expected"));
    }
    let (mut matcher, anchored) = anchorable(call, &text, &pattern);
    let most = if anchored { most.min(1) } else { most };
    let (mut output, mut copied, mut from, mut count) = (Buffer::new(&call.lib.meter), 0, 0, 0);
    while count < most
        && let Some(whole) = matcher.search(from, anchored)?
    {
        output.push(&text[copied..whole.start])?;
        match &template {
            Some(template) => expand(call, &matcher, &whole, template, &mut output)?,
            None => match look_up(call, &matcher, &whole)? {
                Some(replacement) => output.push(&replacement.as_bytes())?,
                None => output.push(&text[whole.clone()])?,
            },
        }
        (copied, from, count) = (whole.end, after(&whole), count + 1);
    }
    output.push(&text[copied..])?;
    Ok((output.finish(call.lua)?, count))
}

/// Writes `template` with the captures in place of `%1` and the like.
fn expand(
    call: &Call,
    matcher: &Matcher,
    whole: &Range<usize>,
    mut template: &[u8],
    output: &mut Buffer,
) -> Result<()> {
    while let Some(mark) = memchr::memchr(b'%', template) {
        call.lib.meter.spend(1)?;
        output.push(&template[..mark])?;
        match template.get(mark + 1).copied().unwrap_or(0) {
            b'0' => output.push(&matcher.text[whole.clone()])?,
            digit @ b'1'..=b'9' => {
                let capture = capture(call, matcher, whole, usize::from(digit - b'1'))?;
                output.push(&call.lua.unpack::<LuaString>(capture)?.as_bytes())?;
            }
            other => output.push(&[other])?,
        }
        template = template.get(mark + 2..).unwrap_or_default();
    }
    Ok(output.push(template)?)
}

/// What the table or function that was given to `gsub` puts in place of a match, if anything.
fn look_up(call: &Call, matcher: &Matcher, whole: &Range<usize>) -> Result<Option<LuaString>> {
    let value = match call.get(3) {
        Value::Table(table) => table.get(capture(call, matcher, whole, 0)?)?,
        function => {
            let mut results = call.invoke((function, captures(call, matcher, whole, 1)?))?;
            results.pop_front().unwrap_or_default()
        }
    };
    if !is_true(&value) {
        return Ok(None);
    }
    let kind = type_name(&value);
    let invalid = || call.fail(&format!("invalid replacement value (a {kind})"));
    call.lua.coerce_string(value)?.ok_or_else(invalid).map(Some)
}
