//! Reads text with any kind of line end as text with line feeds.

use std::io::{self, Read};

/// Turns each carriage return, with the line feed that may follow it, into one line feed.
pub(crate) struct LineFeeds<R> {
    input: R,
    after_return: bool,
}

impl<R> LineFeeds<R> {
    pub fn new(input: R) -> LineFeeds<R> {
        LineFeeds { input, after_return: false }
    }
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.input.read(buffer)?;
            if len == 0 || !(self.after_return || buffer[..len].contains(&b'\r')) {
                return Ok(len);
            }
            let mut kept = 0;
            for at in 0..len {
                let byte = buffer[at];
                let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
                if !(after_return && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            // Returning nothing would mean the end of the input.
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_end_is_one_line_feed_wherever_a_read_stops() {
        let text = b"a\rb\r\nc\n\r\r\nd\r";
        for cut in 0..text.len() {
            let (first, second) = text.split_at(cut);
            assert_eq!(io::read_to_string(LineFeeds::new(first.chain(second))).unwrap(), "a\nb\nc\n\n\nd\n");
        }
    }
}
