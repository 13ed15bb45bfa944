//! A PDF's text.

use std::io;

use super::reader::Reader;

const MOST_TEXT: usize = 1 << 20;

pub const READER: Reader = Reader {
    word: "__pdf",
    convert: |pdf| {
        let mut text = pdf_extract::extract_text_from_mem(pdf)?;
        text.truncate(text.floor_char_boundary(MOST_TEXT));
        Ok(text.into())
    },
};

pub async fn text_of(pdf: Vec<u8>) -> io::Result<String> {
    let text = READER.run(&pdf).await?.ok_or(io::Error::other("its text cannot be read"))?;
    match String::from_utf8_lossy(&text).trim() {
        "" => Err(io::Error::other("it holds no text, as a scan does not")),
        text => Ok(text.into()),
    }
}
