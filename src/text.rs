//! Making text from outside fit to show.

/// Removes what a terminal would obey: colour codes and other control characters.
pub fn printable(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c == '\x1b' && chars.next_if_eq(&'[').is_some() {
            chars.find(|c| !(' '..='?').contains(c));
        } else if !c.is_control() || c == '\n' || c == '\t' {
            clean.push(c);
        }
    }
    clean
}

/// One printable line, short enough for a message.
pub fn one_line(text: &str) -> String {
    const LIMIT: usize = 600;
    let mut line = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() > LIMIT {
        line.truncate(line.floor_char_boundary(LIMIT));
        line.push('…');
    }
    line
}

/// `1 GPU`, `2 GPUs`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_do_not_survive() {
        assert_eq!(printable("\x1b[1;31mred\x1b[0m\r\n\x1b]0;t\x07\u{9b}"), "red\n]0;t");
    }

    #[test]
    fn a_long_line_is_cut_between_characters() {
        let line = one_line(&format!("a\n{}", "€".repeat(400)));
        assert!(line.starts_with("a €") && line.ends_with("€…") && line.len() < 610);
    }
}
