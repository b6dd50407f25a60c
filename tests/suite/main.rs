//! The library and the command, through their public surface. One binary links faster than many.

mod arrays;
mod bad_input;
mod casts;
mod columns;
mod command;
mod command_io;
mod decthings;
mod frames;
mod frozen;
mod hex;
mod labels;
mod models;
mod peers;
mod properties;
mod snapshots;
mod streams;
mod support;
