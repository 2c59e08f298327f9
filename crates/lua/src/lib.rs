//! A sandbox that runs Lua 5.1 scripts as Redis does.
