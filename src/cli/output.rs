//! Printing. Much of it was written by users, so nothing in it may drive the terminal.

use std::io::{ErrorKind, Write};

use comfy_table::{Table, presets};
use jiff::Timestamp;

use crate::text::printable;

pub fn text(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(printable(text).as_bytes()) {
        // `| head` has had enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub fn line(line: &str) -> anyhow::Result<()> {
    text(&format!("{line}\n"))
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    line(&serde_json::to_string_pretty(value)?)
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    line(&table.trim_fmt())
}

pub fn time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}
