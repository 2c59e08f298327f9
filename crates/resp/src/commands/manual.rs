//! Writes the tables of `docs/commands.md` from the table of commands.
