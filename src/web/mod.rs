//! What people see in a browser.

pub mod console;
pub mod form;
