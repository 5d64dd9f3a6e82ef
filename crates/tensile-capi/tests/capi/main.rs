//! Tests of libtensile, from C.

#[path = "../../../../tests/built.rs"]
mod built;
mod header;
mod programs;
