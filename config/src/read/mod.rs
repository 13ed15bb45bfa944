//! From the text of one file to typed values.

pub mod file_text;
pub mod merge;
pub mod section;
