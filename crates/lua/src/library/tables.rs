//! `table`. Moving elements is paid for first, because a small table can have a huge length.

use mlua::{Function, MultiValue, Result};

use super::Module;
use crate::native::Call;

/// Makes each comparison of a sort run Lua code, which the meter counts.
const COMPARISON: &str =
    "local less = ... return function(a, b) if less then return less(a, b) end return a < b end";

pub(super) fn fill(table: &Module) -> Result<()> {
    table.keep("concat getn maxn")?;
    table.guard("insert", insert)?;
    table.guard("remove", remove)?;
    let comparison = table.lua.load(COMPARISON).set_name("=sort").into_function()?;
    table.guard("sort", move |call, sort| {
        let items = call.own_table(1)?;
        if !call.get(2).is_nil() && !call.get(2).is_function() {
            return Err(call.expected(2, "function"));
        }
        call.invoke((sort, items, comparison.call::<Function>(call.get(2))?))
    })
}

fn pay_for_moves(call: &Call, position: i64, len: i64) -> Result<()> {
    Ok(call.lib.meter.spend(usize::try_from(len - position).unwrap_or(0))?)
}

fn insert(call: &Call, stock: &Function) -> Result<()> {
    let table = call.own_table(1)?;
    let len = table.raw_len() as i64;
    match call.args.len() {
        2 => table.raw_set(len + 1, call.get(2)),
        3 => {
            let position = call.int(2, None)?;
            pay_for_moves(call, position, len)?;
            call.invoke((stock, table, position, call.get(3))).map(drop)
        }
        _ => Err(call.fail("wrong number of arguments to 'insert'")),
    }
}

fn remove(call: &Call, stock: &Function) -> Result<MultiValue> {
    let table = call.own_table(1)?;
    let len = table.raw_len() as i64;
    let position = call.int(2, Some(len))?;
    if !(1..=len).contains(&position) {
        return Ok(MultiValue::new());
    }
    pay_for_moves(call, position, len)?;
    call.invoke((stock, table, position))
}
