//! What CLL's programs share: printing, and a server for Prometheus metrics. Nothing here needs an
//! async runtime.
//!
//! This crate has no stable API: it is public only for those programs, and any release may change it.

#![forbid(unsafe_code)]

mod metrics;

use std::{
    error::Error,
    fmt::Display,
    io::{self, Write},
    ops::ControlFlow,
};

#[doc(hidden)]
pub use metrics::MetricsServer;

/// Writes a line to standard output. Unlike `println!` it never panics, and a closed pipe, as
/// after `| head`, is no error.
#[doc(hidden)]
pub fn print(line: impl Display) -> Result<(), Box<dyn Error>> {
    try_print(line).map(drop)
}

/// Like [`print()`], and breaks once the pipe is closed, so that an endless output can stop.
#[doc(hidden)]
pub fn try_print(line: impl Display) -> Result<ControlFlow<()>, Box<dyn Error>> {
    match writeln!(io::stdout(), "{line}") {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(format!("cannot write to standard output: {error}").into()),
    }
}
