//! Prints the seconds that each way of reading a table takes. `peers/tables.py` runs it beside polars.

use std::io;
use std::time::Instant;

use talweg::io::Csv;
use talweg::prelude::*;
use talweg::table::{Family, Reader, Training};

fn timed<R>(name: &str, work: impl FnOnce() -> talweg::Result<R>) -> talweg::Result<R> {
    let start = Instant::now();
    let result = work()?;
    println!("{name} {}", start.elapsed().as_secs_f64());
    Ok(result)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("give a table")?;
    let data = timed("read", || Reader::new().read(&path, Family::Squared))?;
    let model = Training::new().with_l2(1e-3).fit(&data)?.model;
    drop(data);
    timed("predict", || model.write_predictions(&path, &Reader::new(), io::sink()))?;
    let stream = Reader::new().streamed().read(&path, Family::Squared)?;
    timed("pass", || stream.scan(&mut |_| Ok(())))?;
    // The strict reader refuses a table with words, which then gets no line.
    let _ = timed("strict", || Csv::new().read(&path));
    Ok(())
}
